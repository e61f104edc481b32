package result

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const (
	runFile     = "run.json"
	timelineDir = "timeline"
)

// savedRun is run.json.
type savedRun struct {
	Run
	// Timelines has, for each step, the checksum of each chunk of its timeline.
	Timelines [][]uint32 `json:"timelines"`
	// TrafficChecksum names the file that holds the counts of Traffic.
	TrafficChecksum uint32 `json:"traffic_crc,omitempty"`
}

// Folder is where one run is saved. It writes whole files only, with no append
// and no seek, so it can be on a Unity Catalog Volume. It is safe for concurrent use.
type Folder struct {
	dir     string
	existed bool

	mu    sync.Mutex
	saved bool
	// chunks are the ones last written, and files all that are on disk.
	chunks map[chunkID]writtenChunk
	files  map[string]bool
	// traffic is the one last written.
	traffic         *Traffic
	trafficChecksum uint32
}

type writtenChunk struct {
	seconds  []Second
	checksum uint32
}

// Create claims dir, which must be new or empty, for one run.
func Create(dir string) (*Folder, error) {
	_, absent := os.Stat(dir)
	if err := claim(dir); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s is not empty, and a run never overwrites anything: name a new or empty folder", dir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot save a run in %s: %w", dir, err)
	}
	return &Folder{dir: dir, existed: absent == nil, chunks: map[chunkID]writtenChunk{}, files: map[string]bool{}}, nil
}

func claim(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !strings.HasPrefix(e.Name(), ".") }) {
		return fs.ErrExist
	}
	// Of two processes that both found the folder empty, only one can make this file.
	file, err := os.OpenFile(filepath.Join(dir, runFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return file.Close()
}

// Dir is the path given to Create.
func (f *Folder) Dir() string { return f.dir }

// Release gives up the claim on a folder in which no run was saved, so that a
// command that failed early can be repeated. After a Save it does nothing.
func (f *Folder) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.saved {
		return
	}
	f.removeChunksBut(nil)
	_ = os.Remove(filepath.Join(f.dir, timelineDir))
	_ = os.Remove(filepath.Join(f.dir, runFile))
	if !f.existed {
		_ = os.Remove(f.dir) // only if it holds nothing else
	}
}

// Save replaces the saved run. Whenever it fails or is killed, the save before
// it still opens: changed chunks of a timeline get new names, and the old ones
// are removed only once run.json has stopped naming them.
func (f *Folder) Save(run *Run) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	saved := savedRun{Run: *run, Timelines: make([][]uint32, len(run.Steps))}
	saved.Format = Format
	named := map[string]bool{}
	for i, step := range run.Steps {
		for seconds := range slices.Chunk(step.Timeline, chunkSeconds) {
			id := chunkID{step: i, chunk: len(saved.Timelines[i])}
			checksum, err := f.saveChunk(id, seconds)
			if err != nil {
				return err
			}
			saved.Timelines[i] = append(saved.Timelines[i], checksum)
			named[id.file(checksum)] = true
		}
	}
	if run.Traffic != nil {
		var err error
		if saved.TrafficChecksum, err = f.saveTraffic(run.Traffic); err != nil {
			return err
		}
		named[trafficFile(saved.TrafficChecksum)] = true
	}
	if err := f.WriteFile(runFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(saved) }); err != nil {
		return err
	}
	f.saved = true
	f.removeChunksBut(named)
	return nil
}

func (f *Folder) saveChunk(id chunkID, seconds []Second) (uint32, error) {
	last := f.chunks[id]
	if f.files[id.file(last.checksum)] && slices.EqualFunc(last.seconds, seconds, Second.equal) {
		return last.checksum, nil
	}
	if err := os.MkdirAll(filepath.Join(f.dir, timelineDir), 0o777); err != nil {
		return 0, fmt.Errorf("cannot save the timeline: %w", err)
	}
	data := appendSeconds(id.header(), seconds)
	checksum := crc32.ChecksumIEEE(data)
	if err := f.writePart(id.file(checksum), data); err != nil {
		return 0, err
	}
	f.chunks[id] = writtenChunk{slices.Clone(seconds), checksum}
	return checksum, nil
}

// writePart writes a file that lasts for as long as run.json names it.
func (f *Folder) writePart(name string, data []byte) error {
	err := f.WriteFile(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if err == nil {
		f.files[name] = true
	}
	return err
}

func (f *Folder) removeChunksBut(keep map[string]bool) {
	// A file that cannot be removed now does no harm, and is tried again at the next save.
	maps.DeleteFunc(f.files, func(name string, _ bool) bool {
		return !keep[name] && os.Remove(filepath.Join(f.dir, name)) == nil
	})
}

// WriteFile puts what write produces in the folder under name, whole or not at
// all. Calls for one name must not overlap.
func (f *Folder) WriteFile(name string, write func(io.Writer) error) error {
	path := filepath.Join(f.dir, name)
	draft := path + ".tmp"
	err := writeThrough(draft, write)
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	return nil
}

func writeThrough(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriterSize(file, 64<<10)
	if err = write(buffer); err == nil {
		err = buffer.Flush()
	}
	// A network mount reports a failed upload only at Close.
	return errors.Join(err, file.Close())
}
