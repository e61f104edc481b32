package result

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrNoRun is wrapped by the error for a folder in which no run was ever started.
var ErrNoRun = errors.New("holds no saved run")

// Open reads the run saved in a folder, or imports a file of vegeta's results.
// A step whose timeline is damaged keeps its totals and has no timeline, and a
// finding says so. Any other damage is an error.
func Open(path string) (*Run, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot open the run: %w", err)
	case info.IsDir():
		return openFolder(path)
	case info.Name() == runFile:
		return openFolder(filepath.Dir(path))
	}
	return importFile(path, info)
}

// Peek reads the conditions of the run saved in dir, and leaves out its steps and its traffic's counts.
// It is much cheaper than Open.
func Peek(dir string) (*Run, error) {
	var head struct {
		Run
		Steps skipped `json:"steps"`
	}
	if _, err := readRunFile(dir, &head, &head.Run); err != nil {
		return nil, err
	}
	return &head.Run, nil
}

func openFolder(dir string) (*Run, error) {
	var before []byte
	for {
		var saved savedRun
		data, err := readRunFile(dir, &saved, &saved.Run)
		if err != nil {
			return nil, err
		}
		if len(saved.Timelines) != len(saved.Steps) {
			return nil, damaged(dir, errors.New("it lists more or fewer timelines than steps"))
		}
		// A run that is under way may have replaced a chunk since run.json was read.
		if whole := saved.readTimelines(dir); !whole && !bytes.Equal(data, before) {
			before = data
			continue
		}
		if saved.Traffic != nil {
			if saved.Traffic.Counts, err = readCounts(dir, saved.TrafficChecksum); err != nil {
				return nil, fmt.Errorf("the run's traffic is damaged (%w): copy the folder again, or repeat the run", err)
			}
		}
		if err := saved.check(); err != nil {
			return nil, damaged(dir, err)
		}
		return &saved.Run, nil
	}
}

// readRunFile decodes run.json into a value of which run is a part.
func readRunFile[T any](dir string, into *T, run *Run) ([]byte, error) {
	data, err := readUpTo(filepath.Join(dir, runFile), mostJSONBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Join(dir, timelineDir)); err == nil {
			return nil, damaged(dir, errors.New("it is missing"))
		}
		return nil, fmt.Errorf("%s %w: name the folder that has %s in it", dir, ErrNoRun, runFile)
	case err != nil:
		return nil, fmt.Errorf("cannot open the run: %w", err)
	case len(data) == 0:
		return nil, fmt.Errorf("the run in %s has saved nothing: it is only starting, or was stopped before it measured", dir)
	}
	switch err := parseJSON(data, into); {
	case run.Format > Format:
		return nil, fmt.Errorf("the run in %s has format %d, and this loadtest reads up to format %d: upgrade loadtest", dir, run.Format, Format)
	case err != nil:
		return nil, damaged(dir, err)
	case run.Format < 1:
		return nil, damaged(dir, errors.New("it states no format"))
	}
	return data, nil
}

func damaged(dir string, cause error) error {
	return fmt.Errorf("%s is damaged (%w): copy the folder again, or repeat the run", filepath.Join(dir, runFile), cause)
}

func (r *savedRun) readTimelines(dir string) (whole bool) {
	whole = true
	for i, step := range r.Steps {
		if step == nil {
			continue
		}
		var err error
		if step.Timeline, err = readTimeline(dir, i, r.Timelines[i]); err != nil && whole {
			whole = false
			r.Findings = append(r.Findings, Warning.Findingf("timeline_damaged",
				"Part of the per-second timeline is left out (%v). Totals and percentiles are whole; copy the folder again to get the rest.", err))
		}
	}
	return whole
}

// readTimeline gives all or nothing, since a hole would read as a time without traffic.
func readTimeline(dir string, step int, checksums []uint32) ([]Second, error) {
	var timeline []Second
	for i, checksum := range checksums {
		id := chunkID{step, i}
		path := filepath.Join(dir, id.file(checksum))
		data, err := readUpTo(path, mostChunkBytes)
		if err != nil {
			return nil, err
		}
		seconds, inPlace := bytes.CutPrefix(data, id.header())
		if !inPlace || crc32.ChecksumIEEE(data) != checksum {
			return nil, fmt.Errorf("%s fails its checksum", path)
		}
		if timeline, err = parseSeconds(timeline, seconds); err != nil || len(timeline) > (i+1)*chunkSeconds {
			return nil, fmt.Errorf("%s is not a chunk of a timeline", path)
		}
	}
	return timeline, nil
}

func readUpTo(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("%s is not a file of at most %d MB", path, limit>>20)
	}
	return os.ReadFile(path)
}
