package sizing

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/queueing"
)

// Each size that is tried replays at most so many requests, in so many minutes, which takes about a tenth of a second.
const (
	mostReplayedRequests = 2_000_000
	mostReplayedMinutes  = 240
)

// burst is a minute that is simulated request by request.
type burst struct {
	queueing.Burst
	player *player
	// exact is set if its own arrivals are replayed, and not random ones at its rates.
	exact bool
	// spent is what a request spends of each objective, by size.
	spent map[int][]float64
}

// chooseBursts takes all that there is time for. Otherwise it takes the most crowded at each level of traffic
// in turn, since each level has its own size, and first those that the rates by the second do not show.
func (p *player) chooseBursts(exact bool) {
	const levelsApart = 1.25
	hidden := func(b queueing.Burst) bool { return b.Grain < time.Second }
	all := slices.Clone(p.demand.Bursts)
	slices.SortStableFunc(all, func(a, b queueing.Burst) int { return cmp.Compare(b.Crowding, a.Crowding) })
	turn, taken := map[int]int{}, map[[2]int]int{}
	for _, b := range all {
		level := [2]int{int(math.Log(b.Requests) / math.Log(levelsApart)), int(min(b.Grain, time.Second))}
		if turn[b.Minute] = taken[level]; !hidden(b) {
			turn[b.Minute] += len(all)
		}
		taken[level]++
	}
	slices.SortStableFunc(all, func(a, b queueing.Burst) int { return cmp.Compare(turn[a.Minute], turn[b.Minute]) })
	p.bursts = map[int]*burst{}
	var requests float64
	for _, b := range all[:min(len(all), mostReplayedMinutes)] {
		if requests += b.Requests * p.share; requests > mostReplayedRequests && (len(p.bursts) > 0 || !hidden(b)) {
			break
		}
		p.bursts[b.Minute] = &burst{Burst: b, player: p, exact: exact || hidden(b), spent: map[int][]float64{}}
	}
}

// lead is the seconds before a burst that are replayed to fill the queues.
func (p *player) lead() int { return min(5+int(10*p.model.FullHold()), queueing.Minute) }

// amend sets what a minute's requests spend by a replay at its lowest size. That knows better than the seconds
// did, but it errs high if the minute had larger sizes too, and low if an older backlog lingered.
func (b *burst) amend(spent []float64, requests float64, size int, resized, lingering bool) {
	hidden := b.Grain < time.Second
	if lingering && !hidden {
		return
	}
	for i, each := range b.spentAt(size) {
		switch replayed := each * requests; {
		case lingering:
			spent[i] = max(spent[i], replayed)
		case resized && !hidden:
			spent[i] = min(spent[i], replayed)
		default:
			spent[i] = replayed
		}
	}
}

func (b *burst) spentAt(size int) []float64 {
	p := b.player
	if b.spent[size] == nil {
		m := p.model
		// Capacity that is not counted on comes to the same as more arrivals.
		share := p.share * p.margin * m.Saturation() / p.saturation(m)
		requests := min(p.judge.requests/4, mostReplayedRequests/len(p.bursts))
		arrivals := p.demand.Expected
		if b.exact {
			arrivals = p.demand.Arrivals
		}
		outcome := m.Replay(p.servers(size), arrivals(b.Burst, p.lead()), share, requests)
		b.spent[size] = p.spentIn(p.judge.stepOf(outcome))
	}
	return b.spent[size]
}
