package result

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"path/filepath"
	"slices"
	"time"
)

// MaxTrafficIntervals bounds Traffic.Counts to 32 MB, which holds 97 days by the second.
const MaxTrafficIntervals = 1 << 23

// Traffic is the load that a target gets in production, as requests in each of a row of equal intervals.
// It holds no request bodies. It is read-only once it is part of a Run, so copies of the run share it.
type Traffic struct {
	// Source is the base name of the file, or the name of the table.
	Source   string        `json:"source"`
	Start    time.Time     `json:"start"`
	Interval time.Duration `json:"interval_ns"`
	// Counts are the requests in each interval, before any growth. They need not be whole numbers.
	// They are saved in a file of their own, so Peek leaves them out.
	Counts []float32 `json:"-"`
	// Exact is set where the counts come from one row for each request, and not from rates or totals.
	Exact bool `json:"exact"`
	// ReadAs says in words which columns, unit and time zone were used, and how gaps were treated.
	ReadAs string `json:"read_as"`
}

// Span is the time that the traffic covers.
func (t *Traffic) Span() time.Duration { return time.Duration(len(t.Counts)) * t.Interval }

// Requests is the sum of the counts.
func (t *Traffic) Requests() (sum float64) {
	for _, count := range t.Counts {
		sum += float64(count)
	}
	return sum
}

// same reports whether two runs were given the same traffic, under whatever name.
func (t *Traffic) same(other *Traffic) bool {
	if t == nil || other == nil {
		return t == other
	}
	return t.Start.Equal(other.Start) && t.Interval == other.Interval && slices.Equal(t.Counts, other.Counts)
}

func (t *Traffic) check() error {
	n := len(t.Counts)
	if n == 0 || n > MaxTrafficIntervals || t.Interval <= 0 || t.Interval > math.MaxInt64/time.Duration(n) {
		return fmt.Errorf("its traffic cannot have %d intervals of %v", n, t.Interval)
	}
	if slices.ContainsFunc(t.Counts, func(count float32) bool { return !(count >= 0 && count <= mostRequests) }) {
		return errors.New("its traffic has an impossible count")
	}
	return nil
}

const (
	countBytes = 4
	// mostTrafficBytes leaves room for counts that do not compress.
	mostTrafficBytes = 2 * countBytes * MaxTrafficIntervals
)

func trafficFile(checksum uint32) string { return fmt.Sprintf("traffic-%08x.bin", checksum) }

// packCounts deflates little-endian floats. Small whole numbers, which most counts are, take under a byte each.
func packCounts(counts []float32) []byte {
	var packed bytes.Buffer
	// The level is valid and the buffer takes every write, so nothing here can fail.
	w, _ := flate.NewWriter(&packed, flate.BestSpeed)
	_ = binary.Write(w, binary.LittleEndian, counts)
	_ = w.Close()
	return packed.Bytes()
}

func readCounts(dir string, checksum uint32) ([]float32, error) {
	path := filepath.Join(dir, trafficFile(checksum))
	packed, err := readUpTo(path, mostTrafficBytes)
	if err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(packed) != checksum {
		return nil, fmt.Errorf("%s fails its checksum", path)
	}
	// One count too many is enough for check to refuse the file.
	data, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(packed)),
		countBytes*(MaxTrafficIntervals+1)))
	if err != nil || len(data)%countBytes != 0 {
		return nil, fmt.Errorf("%s does not hold counts", path)
	}
	counts := make([]float32, len(data)/countBytes)
	_, err = binary.Decode(data, binary.LittleEndian, counts)
	return counts, err
}

// saveTraffic writes the counts, unless they are those of the last save, and returns their file's checksum.
func (f *Folder) saveTraffic(t *Traffic) (uint32, error) {
	if t == f.traffic && f.files[trafficFile(f.trafficChecksum)] {
		return f.trafficChecksum, nil
	}
	if err := t.check(); err != nil {
		return 0, fmt.Errorf("cannot save the run: %w", err)
	}
	data := packCounts(t.Counts)
	checksum := crc32.ChecksumIEEE(data)
	if err := f.writePart(trafficFile(checksum), data); err != nil {
		return 0, err
	}
	f.traffic, f.trafficChecksum = t, checksum
	return checksum, nil
}
