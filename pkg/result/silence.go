package result

import "time"

// ticksPerSecond makes a tick about 2 ms, well under any pause that fills a queue.
const ticksPerSecond = 512

// shortestSilence keeps the ordinary gaps between replies out of a step's Silences.
const shortestSilence = 10 * time.Millisecond

// ticks marks the parts of a second in which some success came back. Unlike gaps, marks can be made in any order.
type ticks [ticksPerSecond / 64]uint64

func (t *ticks) mark(offset time.Duration) {
	i := int(max(offset, 0) % time.Second * ticksPerSecond / time.Second)
	t[i/64] |= 1 << (i % 64)
}

func (t *ticks) add(other ticks) {
	for i := range t {
		t[i] |= other[i]
	}
}

// silencesIn are the stretches between two instants in which no success came back.
func silencesIn(seconds []ticks, from, to time.Duration) (silences Histogram) {
	const tick = time.Second / ticksPerSecond
	last := -1
	for i := int(from / tick); i < min(int(to/tick), len(seconds)*ticksPerSecond); i++ {
		if within := i % ticksPerSecond; seconds[i/ticksPerSecond][within/64]>>(within%64)&1 == 0 {
			continue
		}
		if gap := time.Duration(i-last) * tick; last >= 0 && gap >= shortestSilence {
			silences.Record(gap)
		}
		last = i
	}
	return silences
}
