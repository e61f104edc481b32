package result

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"math/bits"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// longest is the largest duration that has a bucket of its own; longer ones share it.
const longest = 24 * time.Hour

// Histogram counts durations to the microsecond and three significant digits,
// beside their exact sum and extremes. The zero value is empty and ready. It is
// not safe for concurrent use, and a copy shares its buckets with the original.
type Histogram struct {
	buckets  *hdr.PackedHistogram
	sum      float64 // of nanoseconds, which would overflow an integer in a long run
	min, max time.Duration
}

func newBuckets(digits int) *hdr.PackedHistogram {
	return hdr.NewPacked(1, longest.Microseconds(), digits)
}

// count clamps, because the library drops what is out of range: the worst of the tail.
func count(buckets *hdr.PackedHistogram, d time.Duration, n int64) {
	_ = buckets.RecordValues(min(max(d, 0), longest).Microseconds(), n)
}

// Record adds one duration.
func (h *Histogram) Record(d time.Duration) { h.RecordN(d, 1) }

// RecordN adds a duration n times.
func (h *Histogram) RecordN(d time.Duration, n int64) {
	if n <= 0 {
		return
	}
	d = max(d, 0)
	h.widen(d, d)
	count(h.buckets, d, n)
	h.sum += float64(d) * float64(n)
}

func (h *Histogram) widen(low, high time.Duration) {
	if h.buckets == nil {
		h.buckets, h.min = newBuckets(3), low
	}
	h.min, h.max = min(h.min, low), max(h.max, high)
}

// Add adds all of other.
func (h *Histogram) Add(other Histogram) {
	if other.buckets == nil {
		return
	}
	h.widen(other.min, other.max)
	h.buckets.Merge(other.buckets)
	h.sum += other.sum
}

// IsZero reports whether nothing has been recorded.
func (h Histogram) IsZero() bool { return h.buckets == nil }

// Count is the number of durations recorded.
func (h Histogram) Count() int64 {
	if h.buckets == nil {
		return 0
	}
	return h.buckets.TotalCount()
}

// Mean is exact, and zero for an empty histogram.
func (h Histogram) Mean() time.Duration {
	return time.Duration(h.sum / float64(max(h.Count(), 1)))
}

// Min is exact.
func (h Histogram) Min() time.Duration { return h.min }

// Max is exact.
func (h Histogram) Max() time.Duration { return h.max }

// Buckets yields each occupied bucket's duration and count, shortest first.
// The duration is the bucket's upper end, so rounding never flatters a target.
func (h Histogram) Buckets() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		if h.buckets == nil {
			return
		}
		h.buckets.ForEachBucket(func(micros, n int64) bool {
			const exactBits = 11 // three digits hold 2,048 values exactly
			micros += 1<<max(0, bits.Len64(uint64(micros))-exactBits) - 1
			return yield(min(max(time.Duration(micros)*time.Microsecond, h.min), h.max), n)
		})
	}
}

// Percentile is the shortest duration that p percent of the samples do not exceed.
func (h Histogram) Percentile(p float64) time.Duration { return h.AtRank(Rank(p, h.Count())) }

// Rank is the place, from 1, of percentile p among n samples. It rounds up,
// where the library rounds to nearest and so can understate a small sample's tail.
func Rank(p float64, n int64) int64 {
	return max(1, int64(math.Ceil(p/100*float64(n)*(1-1e-12))))
}

// AtRank is the duration of the sample in that place, from 1, or the longest one.
func (h Histogram) AtRank(rank int64) time.Duration {
	if rank >= h.Count() {
		return h.max
	}
	for d, n := range h.Buckets() {
		if rank -= n; rank <= 0 {
			return d
		}
	}
	return h.max
}

// CountBelow is the number of samples shorter than limit.
func (h Histogram) CountBelow(limit time.Duration) int64 {
	var below int64
	for d, n := range h.Buckets() {
		if d >= limit {
			break
		}
		below += n
	}
	return below
}

var errDamagedHistogram = errors.New("a histogram is damaged")

type savedHistogram struct {
	Sum     float64       `json:"sum_ns"`
	Min     time.Duration `json:"min_ns"`
	Max     time.Duration `json:"max_ns"`
	Buckets Sketch        `json:"buckets"`
}

// MarshalJSON implements json.Marshaler.
func (h Histogram) MarshalJSON() ([]byte, error) {
	return json.Marshal(savedHistogram{h.sum, h.min, h.max, pack(h.buckets)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (h *Histogram) UnmarshalJSON(data []byte) error {
	var saved savedHistogram
	if err := json.Unmarshal(data, &saved); err != nil {
		return err
	}
	*h = saved.Buckets.Histogram()
	// Until they are replaced, the extremes are the lower ends of the outer buckets.
	within := func(d, bucket time.Duration) bool {
		return d >= bucket && min(d, longest) <= bucket+bucket/1000+time.Microsecond
	}
	n := float64(h.Count())
	if !within(saved.Min, h.min) || !within(saved.Max, h.max) || saved.Min > saved.Max ||
		saved.Sum < 0.999*n*float64(saved.Min) || saved.Sum > 1.001*n*float64(saved.Max) {
		return errDamagedHistogram
	}
	h.sum, h.min, h.max = saved.Sum, saved.Min, saved.Max
	return saved.Buckets.check()
}

// Sketch is a histogram's buckets in a few bytes: pairs of unsigned varints,
// the step in microseconds from the bucket before and the count. Unlike
// HdrHistogram's compressed form it is cheap enough to keep for every second.
// A Sketch is never changed in place.
type Sketch []byte

func pack(buckets *hdr.PackedHistogram) Sketch {
	if buckets == nil {
		return nil
	}
	s := make(Sketch, 0, 3*buckets.Populated())
	var last int64
	buckets.ForEachBucket(func(micros, n int64) bool {
		s, last = s.put(uint64(micros-last), uint64(n)), micros
		return true
	})
	return s
}

func (s Sketch) put(step, n uint64) Sketch {
	return binary.AppendUvarint(binary.AppendUvarint(s, step), n)
}

// next splits off the first pair. Its count is zero at the end, or where s is damaged.
func (s Sketch) next() (step, n uint64, rest Sketch) {
	const mostInABucket = 1 << 44
	step, a := binary.Uvarint(s)
	if a <= 0 || step > 2*uint64(longest.Microseconds()) {
		return 0, 0, s
	}
	n, b := binary.Uvarint(s[a:])
	if b <= 0 || n == 0 || n > mostInABucket {
		return 0, 0, s
	}
	return step, n, s[a+b:]
}

func (s Sketch) check() error {
	for n := uint64(1); n > 0; {
		_, n, s = s.next()
	}
	if len(s) > 0 {
		return errDamagedHistogram
	}
	return nil
}

// Buckets yields each occupied bucket's duration and count, shortest first.
func (s Sketch) Buckets() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		var d time.Duration
		for step, n, rest := s.next(); n > 0; step, n, rest = rest.next() {
			d = min(d+time.Duration(step)*time.Microsecond, longest)
			if !yield(d, int64(n)) {
				return
			}
		}
	}
}

// Histogram unpacks the sketch.
func (s Sketch) Histogram() Histogram {
	var h Histogram
	for d, n := range s.Buckets() {
		h.RecordN(d, n)
	}
	return h
}

// Plus is the sum of two sketches.
func (s Sketch) Plus(other Sketch) Sketch {
	if len(s) == 0 {
		return other
	}
	if len(other) == 0 {
		return s
	}
	sum := make(Sketch, 0, max(len(s), len(other))+16)
	stepA, a, s := s.next()
	stepB, b, other := other.next()
	for a > 0 || b > 0 {
		switch {
		case b == 0 || a > 0 && stepA < stepB:
			sum, stepB = sum.put(stepA, a), stepB-stepA
			stepA, a, s = s.next()
		case a == 0 || stepB < stepA:
			sum, stepA = sum.put(stepB, b), stepA-stepB
			stepB, b, other = other.next()
		default:
			sum = sum.put(stepA, a+b)
			stepA, a, s = s.next()
			stepB, b, other = other.next()
		}
	}
	return sum
}

// Millis is a duration in milliseconds, to the microsecond, as summaries state times.
func Millis(d time.Duration) float64 { return math.Round(float64(d)/float64(time.Microsecond)) / 1000 }
