package emulator

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"time"
)

// instants is a min-heap of times.
type instants []time.Time

func (h *instants) Len() int           { return len(*h) }
func (h *instants) Less(i, j int) bool { return (*h)[i].Before((*h)[j]) }
func (h *instants) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

// Push and Pop only grow and shrink the slice: passing times through them would allocate.
func (h *instants) Push(any) { *h = append(*h, time.Time{}) }

func (h *instants) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *instants) add(t time.Time) {
	h.Push(nil)
	last := len(*h) - 1
	(*h)[last] = t
	heap.Fix(h, last)
}

// after forgets the times up to now and counts the rest.
func (h *instants) after(now time.Time) int {
	for len(*h) > 0 && !(*h)[0].After(now) {
		heap.Pop(h)
	}
	return len(*h)
}

// slots is a set of servers behind a bounded first-come, first-served queue. It reads no clock.
type slots struct {
	count   int
	queue   Queue
	busy    instants // when each slot in use is free again, queued work included
	waiting instants // when each queued request starts
}

// used is the share of slots in use.
func (s *slots) used(now time.Time) float64 {
	return min(1, float64(s.busy.after(now))/float64(s.count))
}

// active counts the requests that hold a slot or wait for one.
func (s *slots) active(now time.Time) int { return s.busy.after(now) + s.waiting.after(now) }

// take books the earliest free slot, unless the queue is full. Successive calls must not go back in time.
func (s *slots) take(now time.Time, hold time.Duration) (start time.Time, ok bool) {
	start = now
	if s.busy.after(now) >= s.count {
		if s.waiting.after(now) >= s.queue.Depth+int(s.queue.PerSlot*float64(s.count)) {
			return now, false
		}
		// After a shrink, more than one slot has to finish before there is room.
		for len(s.busy) >= s.count {
			start = s.busy[0]
			heap.Pop(&s.busy)
		}
		s.waiting.add(start)
	}
	s.busy.add(start.Add(hold))
	return start, true
}

func (t ServiceTime) draw(random *rand.Rand, requestBytes int) time.Duration {
	d := t.Mean
	if t.SlowShare > 0 && random.Float64() < t.SlowShare {
		d = t.SlowMean
	}
	if t.Sigma > 0 {
		d = scaled(d, math.Exp(t.Sigma*random.NormFloat64()-t.Sigma*t.Sigma/2))
	}
	return d + scaled(t.PerKB, float64(requestBytes)/1024)
}

func scaled(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
