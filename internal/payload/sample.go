package payload

import (
	"iter"
	"math"
	"math/rand/v2"
)

// The random streams of a seed, kept apart so that one use never shifts another.
const (
	sampleStream = iota + 1
	orderStream
	traceStream
	syntheticStream
)

func seeded(seed, stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) }

// sample keeps every record while they fit its budget, and a seeded choice of them after that.
// Each record draws a lot, and those under a falling bar stay, so all have the same chance
// whatever their size or place.
type sample struct {
	budget   int
	overhead int // what a record costs beyond its own bytes, once it is a body
	random   *rand.Rand
	bar      uint64

	offered int
	data    []byte
	entries []entry
	parts   []*part
}

// entry holds no pointer, so the collector never scans the millions of them.
type entry struct{ end, lot, part, line, number uint32 }

// record is one that was kept; number counts all those offered before it.
type record struct {
	at     place
	number int
	data   []byte
}

func newSample(seed uint64, budget, overhead int) *sample {
	return &sample{budget: budget, overhead: overhead, random: seeded(seed, sampleStream), bar: math.MaxUint32 + 1}
}

func (s *sample) offer(at place, data []byte) error {
	if s.offered++; s.offered > maxRecords {
		return at.errorf("there are more than %d records; give a part of them", maxRecords)
	}
	lot := s.random.Uint32()
	if uint64(lot) >= s.bar {
		return nil
	}
	if len(s.parts) == 0 || s.parts[len(s.parts)-1] != at.part {
		s.parts = append(s.parts, at.part)
	}
	if need := len(s.data) + len(data); need > cap(s.data) {
		// Few large steps leave less garbage than append's many small ones.
		s.data = append(make([]byte, 0, max(need, min(8*need, s.budget+defaultMaxBytes))), s.data...)
	}
	s.data = append(s.data, data...)
	s.entries = append(s.entries, entry{uint32(len(s.data)), lot, uint32(len(s.parts) - 1), uint32(at.line), uint32(s.offered - 1)})
	for len(s.entries) > 1 && len(s.data)+len(s.entries)*s.overhead > s.budget {
		s.thin()
	}
	return nil
}

// thin lowers the bar and closes the gaps in place. It never drops the last record.
func (s *sample) thin() {
	lowest := 0
	for i, e := range s.entries {
		if e.lot < s.entries[lowest].lot {
			lowest = i
		}
	}
	s.bar = s.bar * 3 / 4
	kept, size, start := s.entries[:0], uint32(0), uint32(0)
	for i, e := range s.entries {
		data := s.data[start:e.end]
		start = e.end
		if uint64(e.lot) < s.bar || i == lowest {
			size += uint32(copy(s.data[size:], data))
			e.end = size
			kept = append(kept, e)
		}
	}
	s.entries, s.data = kept, s.data[:size]
}

func (s *sample) len() int { return len(s.entries) }

func (s *sample) record(i int) record {
	e, start := s.entries[i], uint32(0)
	if i > 0 {
		start = s.entries[i-1].end
	}
	return record{place{s.parts[e.part], int(e.line)}, int(e.number), s.data[start:e.end]}
}

func (s *sample) records() iter.Seq[record] {
	return func(yield func(record) bool) {
		for i := range s.len() {
			if !yield(s.record(i)) {
				return
			}
		}
	}
}
