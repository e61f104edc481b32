package sizing

import (
	"cmp"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// tail is how an objective on a time stands before any request has to wait.
type tail struct {
	result.Objective
	// shown is set if the steps show that it holds, and broken if they show that it does not. Both can be unset.
	shown, broken bool
	// observed is its figure for one client, from so many samples. Seen of the samples were over the limit.
	observed time.Duration
	samples  int64
	seen     float64
	// unseen is the share of requests that may be over the limit beyond those seen.
	unseen float64
}

// tails holds each objective on a time to the target's unloaded times.
func (e *evidence) tails() (all []tail) {
	alone, others := e.alone, e.loaded.where(func(s step) bool { return s.Step != e.alone[0].Step })
	ratio := 1.0
	if e.hidesTail() {
		alone, others = alone.where(step.firstTime), others.where(step.firstTime)
	} else if e.cache != nil {
		ratio, _ = e.cache.slight()
		alone, others = alone.where(step.firstTime), slices.Concat(alone.where(func(s step) bool { return !s.firstTime() }), others)
	}
	for _, o := range e.objectives {
		if !o.IsShare() {
			all = append(all, tailOf(o, slo.Clock(alone.sum(), o), others, ratio))
		}
	}
	return all
}

// tailOf also draws on loaded steps. Waiting only adds time, so what holds under load holds alone.
// Their requests may be quicker by a ratio, from a cache.
func tailOf(o result.Objective, alone result.Histogram, loaded steps, ratio float64) tail {
	t := tail{Objective: o, samples: alone.Count()}
	if o.Percentile == 0 {
		mean, standardError := meanAndError(alone)
		t.observed = alone.Mean()
		t.shown = t.samples >= fewestReplies && mean+2*standardError < o.Limit.Seconds()
		t.broken = mean-2*standardError >= o.Limit.Seconds()
		return t
	}
	misses, n, allowed := alone.Count()-alone.CountBelow(o.Limit), alone.Count(), slo.Allowed(o)
	t.observed, t.seen = alone.Percentile(o.Percentile), float64(misses)/float64(max(n, 1))
	t.broken = shareAtLeast(misses, n, beyondDoubt) > allowed

	loaded = slices.Clone(loaded)
	slices.SortStableFunc(loaded, func(a, b step) int { return cmp.Compare(a.rate(), b.rate()) })
	likely := 1.0
	for i := 0; ; i++ {
		t.shown = t.shown || !t.broken && shareAtMost(misses, n, sure) <= allowed
		likely = min(likely, shareAtMost(misses, n, leaning))
		if i == len(loaded) {
			break
		}
		h := slo.Clock(loaded[i].Step, o)
		misses, n = misses+h.Count()-h.CountBelow(seconds(ratio*o.Limit.Seconds())), n+h.Count()
	}
	// A quarter of the room is left for waits, so that a run too short to show the objective still gives a size to try.
	t.unseen = min(max(likely-t.seen, 0), 0.75*max(allowed-t.seen, 0))
	return t
}
