package study_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

// A range holds if, in every five minutes, the misses to be expected are within the objectives' shares.
//
// One play cannot show that. Among 288 windows some go over by chance, and misses come in runs, so they go further over
// than a binomial would. So a day's play only names suspects: its worst windows over their share. Each is then replayed
// with fresh arrivals and service times. The replays had no part in choosing it, so the number of windows does not bias
// them. They are independent of each other, so their spread includes the runs, however long those are.
//
// A window is bad if its replays' mean is over the share by more than chance gives. Between the share and that bound
// lies doubt, which never counts against the sizer: a rival has to be within the share itself, and on further days too.
const (
	suspects, replays = 4, 16
	// Student's t with 15 degrees of freedom passes this 0.12% of the time, so under 1% for 4 suspects x 2 objectives.
	beyondChance = 3.65
	rivalDays    = 3
)

// slotRange is a minimum and a maximum concurrency.
type slotRange struct{ low, high int }

func (r slotRange) String() string { return fmt.Sprintf("%d to %d", r.low, r.high) }

// window counts five minutes of requests. A refused one is late too.
type window struct{ sent, refused, late float64 }

// overs are the misses as multiples of those that errors<0.1% and the p99 allow.
func (w window) overs() [2]float64 {
	return [2]float64{w.refused / (0.001 * max(w.sent, 1)), w.late / (0.01 * max(w.sent, 1))}
}

func (w window) over() float64 { return max(w.overs()[0], w.overs()[1]) }

type dayPlay struct {
	slotRange
	draw uint64
}

type playedDay struct {
	windows   []window
	meanSlots float64
}

// play plays n windows from the first, after a lead-in. All ranges get the same arrivals from one seed.
func (h *trueDay) play(r slotRange, first, n int, seed uint64) playedDay {
	const begin, length = leadIn * time.Second, windowSeconds * time.Second
	endpoint, p := simulated.Autoscale(h.design(seed), r.low, r.high), playedDay{windows: make([]window, n)}
	var unscored float64
	for at := range h.rates[first*windowSeconds : leadIn+(first+n)*windowSeconds].Arrivals(seed) {
		if at >= begin && unscored == 0 {
			unscored = endpoint.SlotHours(begin)
		}
		reply := endpoint.Serve(at, result.Load{})
		if at < begin {
			continue
		}
		w := &p.windows[(at-begin)/length]
		w.sent++
		if reply.Kind != attack.OK {
			w.refused++
		}
		if reply.Kind != attack.OK || reply.Took >= h.p99 {
			w.late++
		}
	}
	span := time.Duration(n) * length
	p.meanSlots = (endpoint.SlotHours(begin+span) - unscored) / span.Hours()
	return p
}

// day plays all of it. Draw 0 has the arrivals that the sizer was given.
func (h *trueDay) day(r slotRange, draw uint64) playedDay {
	key := dayPlay{r, draw}
	if _, ok := h.played[key]; !ok {
		h.played[key] = h.play(r, 0, (len(h.rates)-leadIn)/windowSeconds, h.seed+draw)
	}
	return h.played[key]
}

func (p playedDay) suspects() (worst []int) {
	for i, w := range p.windows {
		if w.over() > 1 {
			worst = append(worst, i)
		}
	}
	slices.SortFunc(worst, func(a, b int) int { return cmp.Compare(p.windows[b].over(), p.windows[a].over()) })
	return worst[:min(len(worst), suspects)]
}

func (h *trueDay) replay(r slotRange, i, draw int) [2]float64 {
	return h.play(r, i, 1, h.seed+uint64(rivalDays+i*replays+draw)).windows[0].overs()
}

// fault describes a bad window. It is empty if the range holds.
func (h *trueDay) fault(r slotRange) string {
	for _, i := range h.day(r, 0).suspects() {
		var means, squares [2]float64
		for draw := range replays {
			for k, over := range h.replay(r, i, draw) {
				means[k], squares[k] = means[k]+over/replays, squares[k]+over*over/replays
			}
		}
		for k, misses := range []string{"errors", "late replies"} {
			if means[k]-1 > beyondChance*math.Sqrt(max(squares[k]-means[k]*means[k], 0)/(replays-1)) {
				return fmt.Sprintf("%.1f times the %s allowed at %v", means[k], misses,
					time.Duration(i)*windowSeconds*time.Second)
			}
		}
	}
	return ""
}

// leavesNoDoubt reports whether the replays of each suspect in so many days are within the shares.
func (h *trueDay) leavesNoDoubt(r slotRange, days uint64) bool {
	over := func(i int) bool {
		var sums [2]float64
		for draw := 0; draw < replays && max(sums[0], sums[1]) <= replays; draw++ {
			overs := h.replay(r, i, draw)
			sums[0], sums[1] = sums[0]+overs[0], sums[1]+overs[1]
		}
		return max(sums[0], sums[1]) > replays
	}
	// Most ranges that fail do so where another did, which takes no whole day to find.
	if slices.ContainsFunc(h.breakers, over) {
		return false
	}
	for draw := range days {
		for _, i := range h.day(r, draw).suspects() {
			if !slices.Contains(h.breakers, i) && over(i) {
				h.breakers = slices.Insert(h.breakers, 0, i)
				return false
			}
		}
	}
	return true
}

// cheapest finds the cheapest range that leaves no doubt, and whose maximum keeps the busiest five minutes to 80% use.
// More slots never hurt, so it takes the lowest minimum that holds and the lowest maximum for that. It then trades a
// higher minimum for a lower maximum for as long as that pays.
func (h *trueDay) cheapest(days uint64) (best slotRange) {
	smallest := func(low, high int, holds func(int) bool) int {
		return low + trueStep*sort.Search((high-low)/trueStep, func(i int) bool { return holds(low + trueStep*i) })
	}
	floor := inTrueSteps(h.busiest() * h.hold.Seconds() / trueUse)
	// With no queue, two choices keep refusals to 0.1% at a little under 40% use.
	r := slotRange{trueStep, inTrueSteps(3 * slices.Max(h.rates) * h.hold.Seconds())}
	for ; r.high >= max(floor, r.low) && h.leavesNoDoubt(slotRange{r.high, r.high}, days); r.high -= trueStep {
		r.low = smallest(r.low, r.high, func(n int) bool { return h.leavesNoDoubt(slotRange{n, r.high}, days) })
		r.high = smallest(max(floor, r.low), r.high, func(n int) bool {
			return h.leavesNoDoubt(slotRange{r.low, n}, days)
		})
		if best.low > 0 && h.day(r, 0).meanSlots >= h.day(best, 0).meanSlots {
			break
		}
		best = r
	}
	return best
}

// One replica with no queue loses Erlang B's share: 0.094% of 0.43 erlangs, and 0.45% of 0.68.
func TestChanceAloneBreaksNoRange(t *testing.T) {
	t.Parallel()
	flat := func(erlangs float64) *trueDay {
		const hold = 20 * time.Millisecond
		return &trueDay{
			hold: hold, sigma: 0.5, p99: time.Second, played: map[dayPlay]playedDay{},
			rates: slices.Repeat(simulated.Rates{erlangs / hold.Seconds()}, leadIn+12*windowSeconds),
		}
	}
	one := slotRange{4, 4}
	if h := flat(0.43); len(h.day(one, 0).suspects()) == 0 || h.fault(one) != "" || h.day(one, 0).meanSlots != 4 {
		t.Errorf("just within the limit: got the fault %q from %+v", h.fault(one), h.day(one, 0))
	}
	if h := flat(0.68); h.fault(one) == "" || h.cheapest(1).low == 4 {
		t.Errorf("well over the limit: got the fault %q, and %v as the cheapest", h.fault(one), h.cheapest(1))
	}
}
