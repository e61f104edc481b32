package sizing

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

// outerLimit is a kind of 429 that no size cures.
type outerLimit struct {
	cause      string
	bottleneck Bottleneck
	// onRate is set for a limit on the rate, which refuses nothing well below it. One on requests in flight does, by chance.
	onRate bool
}

var outerLimits = []outerLimit{
	{result.CauseWorkspaceQPS, LimitWorkspaceQPS, true},
	{result.CauseWorkspaceParallel, LimitWorkspaceParallel, false},
	{result.CauseGatewayLimit, LimitGateway, true},
	{result.CauseInputQuota, LimitTokenQuota, true},
	{result.CauseOutputQuota, LimitTokenQuota, true},
	{result.CauseQueryQuota, LimitTokenQuota, true},
}

// outerRefusals counts the requests that never reached the servers.
func (e *evidence) outerRefusals(s *result.Step) (n int64) {
	if e.run.Payload.TextQueries {
		return embedderRefusals(s)
	}
	for _, limit := range outerLimits {
		n += s.Count(limit.cause)
	}
	return n
}

// losses tells the failures by which a target says that it is full, as with a 503 or a reset, from its faults.
type losses struct {
	overload []string
}

// lossesIn takes a cause for overload if it is common under the heaviest load, and far rarer under lighter ones.
func lossesIn(alone, loaded steps) (l losses) {
	if len(loaded) == 0 {
		return l
	}
	top := slices.MaxFunc(loaded, func(a, b step) int { return cmp.Compare(a.rate(), b.rate()) })
	lighter := loaded.where(func(s step) bool { return s.rate() < 0.8*top.rate() }).sum()
	quiet := alone.where(func(s step) bool { return s.Step != top.Step }).sum()
	for _, c := range top.Causes {
		share := func(s *result.Step) float64 { return float64(s.Count(c.Name)) / float64(max(s.Counts.Sent, 1)) }
		const fewest, plainlyFull, timesRarerAlone, timesRarerUnderLess = 5, 0.1, 5, 2
		under := share(top.Step)
		if c.Kind == result.KindFailed && c.Count >= fewest && quiet.Counts.Sent > 0 && under > timesRarerAlone*share(quiet) &&
			(under >= plainlyFull || lighter.Counts.Sent > 0 && under > timesRarerUnderLess*share(lighter)) {
			l.overload = append(l.overload, c.Name)
		}
	}
	return l
}

// faults counts a step's failures that no size would cure.
func (e *evidence) faults(s step) int64 {
	n := s.Counts.Failed - s.Count(attack.CauseInterrupted)
	if s.Concurrency != 1 {
		for _, cause := range e.losses.overload {
			n -= s.Count(cause)
		}
	}
	return n
}

// faultEvidence is the faults among the requests that would have met them at the peak, whatever the size.
type faultEvidence struct {
	faults, sent int64
	cause        string
}

func (f faultEvidence) share() float64 { return float64(f.faults) / float64(max(f.sent, 1)) }

func (e *evidence) faultEvidence() (f faultEvidence) {
	held := e.heldPeak()
	counted := slices.Concat(e.alone, slices.Concat(e.loaded, e.proofs).where(func(s step) bool {
		// A full target may drop a few requests in odd ways, but a tenth of them is no side effect.
		full := e.saturated(s) && e.faults(s) < s.Counts.Sent/10
		return s.Step != e.alone[0].Step && !full && (!held || s.rate() <= e.goal.PeakQPS)
	}))
	for _, s := range counted {
		f.faults, f.sent = f.faults+e.faults(s), f.sent+s.Counts.Sent
	}
	f.cause = commonest(counted.sum(), result.KindFailed).Name
	return f
}

// commonest is the cause of a kind that most of a step's requests had.
func commonest(s *result.Step, kind result.CauseKind) (most result.Cause) {
	for _, c := range s.Causes {
		if c.Kind == kind && c.Count > most.Count {
			most = c
		}
	}
	return most
}

// metLimit finds a step in which some refusals, which no size cures, broke the objectives and held the rate to the
// peak or less. A later step that was spared at as high a rate overrules it, as a limit's window may still have been full.
func (e *evidence) metLimit(refusals func(*result.Step) int64) (step, bool) {
	met := func(s step) bool {
		return shareAtLeast(refusals(s.Step), s.Counts.Sent, sure) > e.allowedRefusals()
	}
	all := slices.Concat(e.loaded, e.proofs)
	for i, s := range all {
		passed := min(s.PerSecond(s.Counts.Sent-refusals(s.Step)), s.rate())
		overruled := slices.ContainsFunc(all[i+1:], func(later step) bool {
			return !later.Even && later.rate() >= min(s.rate(), e.goal.PeakQPS) && later.Counts.Sent >= s.Counts.Sent/2 && !met(later)
		})
		if met(s) && passed <= e.goal.PeakQPS && !overruled {
			return s, true
		}
	}
	return step{}, false
}

// limitUnshown reports whether a limit that no size lifts refused some requests, and no step shows that it spares the peak.
func (e *evidence) limitUnshown() bool {
	all := slices.Concat(e.loaded, e.proofs)
	met := all.where(func(s step) bool { return e.outerRefusals(s.Step) > 0 })
	if len(met) == 0 {
		return false
	}
	var onRate int64
	sum := met.sum()
	for _, limit := range outerLimits {
		if limit.onRate {
			onRate += sum.Count(limit.cause)
		}
	}
	wellAbove := !slices.ContainsFunc(met, func(s step) bool {
		const measuredTo = 1.05 // a step catches a limit's windows at its two ends by chance
		return measuredTo*e.limits.MaxUse*s.PerSecond(s.Counts.Sent-e.outerRefusals(s.Step)) < e.goal.PeakQPS
	})
	if wellAbove && onRate == e.outerRefusals(sum) {
		return false
	}
	// A higher rate meets the limit more often, so the steps nearest above the peak say most.
	above := all.where(func(s step) bool { return s.Rate >= e.goal.PeakQPS && !s.Even })
	slices.SortStableFunc(above, func(a, b step) int { return cmp.Compare(a.Rate, b.Rate) })
	for i := range above {
		if sum := above[:i+1].sum(); shareAtMost(e.outerRefusals(sum), sum.Counts.Sent, sure) < e.allowedRefusals() {
			return false
		}
	}
	return true
}
