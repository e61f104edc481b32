package sizing

import (
	"slices"

	"github.com/loadtest/loadtest/internal/queueing"
)

// windowMinutes is the stretch in which objectives must hold. A window starts at every minute.
const windowMinutes = 5

// playback is what traffic is expected to meet, minute by minute. Its misses are expected ones, and
// so need not be whole: one unlucky request in a quiet window does not break an objective.
type playback struct {
	seconds, objectives int
	minutes             []playedMinute
	// spent is slo.Spent summed over the requests, by minute and then by objective.
	spent []float64
}

type playedMinute struct {
	requests float64
	// size is summed over the seconds, and lowest is the least of them.
	size   float64
	lowest int
}

func newPlayback(seconds, objectives int) *playback {
	minutes := (seconds + queueing.Minute - 1) / queueing.Minute
	return &playback{
		seconds: seconds, objectives: objectives,
		minutes: make([]playedMinute, minutes), spent: make([]float64, minutes*objectives),
	}
}

func (b *playback) spentIn(minute int) []float64 {
	return b.spent[minute*b.objectives : (minute+1)*b.objectives]
}

// add joins the playback of another unit of the same target.
func (b *playback) add(other *playback) {
	for i, m := range other.minutes {
		sum := &b.minutes[i]
		sum.requests, sum.size, sum.lowest = sum.requests+m.requests, sum.size+m.size, sum.lowest+m.lowest
	}
	for i, spent := range other.spent {
		b.spent[i] += spent
	}
}

func (b *playback) meanSize() (size float64) {
	for _, m := range b.minutes {
		size += m.size
	}
	return size / float64(b.seconds)
}

func (b *playback) lowestSize() int {
	return slices.MinFunc(b.minutes, func(x, y playedMinute) int { return x.lowest - y.lowest }).lowest
}

// misses is where a playback breaks the objectives.
type misses struct {
	// bad marks the minutes that break an objective, in a window that does too, and count counts them.
	bad   []bool
	count int
	// The worst window spent so much of this objective, and most of that in this minute.
	spent             float64
	objective, minute int
}

func (b *playback) misses() misses {
	found := misses{bad: make([]bool, len(b.minutes))}
	length := min(windowMinutes, len(b.minutes))
	for from := 0; from+length <= len(b.minutes); from++ {
		for o := range b.objectives {
			var requests, spent float64
			worst := from
			for m := from; m < from+length; m++ {
				requests, spent = requests+b.minutes[m].requests, spent+b.spentIn(m)[o]
				if b.spentIn(m)[o] > b.spentIn(worst)[o] {
					worst = m
				}
			}
			if requests == 0 || spent < requests {
				continue
			}
			for m := from; m < from+length; m++ {
				if n := b.minutes[m].requests; n > 0 && b.spentIn(m)[o] >= n && !found.bad[m] {
					found.bad[m] = true
					found.count++
				}
			}
			if spent/requests > found.spent {
				found.spent, found.objective, found.minute = spent/requests, o, worst
			}
		}
	}
	return found
}

func (b *playback) holds() bool { return b.misses().count == 0 }
