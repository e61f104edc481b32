package sizing

import (
	"slices"

	"github.com/loadtest/loadtest/pkg/result"
)

// proof is what a run's Verify steps show about its goal, in the target's own unit of size.
type proof struct {
	// held lists the sizes that met the objectives at the peak or above.
	held map[int]step
	// failed is the step of the largest size that broke them at the peak or below. Its Step is nil if there is none.
	failed step
	// unfinished is set if the last size tried did not hold, for whatever reason.
	unfinished bool
}

func (e *evidence) proofOf() proof {
	p, peak := proof{held: map[int]step{}}, e.goal.PeakQPS
	for _, s := range e.proofs {
		switch {
		case s.verdict == result.Pass && s.Elapsed >= s.Duration && s.Supports(e.objectives) && s.Rate >= peak:
			p.held[s.Size] = s
		case s.verdict == result.Fail && s.Rate <= peak && (p.failed.Step == nil || s.Size > p.failed.Size):
			p.failed = s
		}
		_, held := p.held[s.Size]
		p.unfinished = s.Rate == peak && !held
	}
	return p
}

// atLeast is the size to try after the largest failure, before rounding, or zero if there was none.
func (p proof) atLeast() float64 {
	if p.failed.Step == nil {
		return 0
	}
	// A resize takes many minutes, so the next try is a clear step up, though never a leap on one step's evidence.
	const leastGrowth, mostGrowth = 1.2, 4
	shortfall := p.failed.PerSecond(p.failed.Counts.Sent) / max(p.failed.Served, 1e-9)
	return float64(p.failed.Size) * min(leastGrowth*max(shortfall, 1), mostGrowth)
}

// resizeProblem finds a resize that fell short and served little more than a much smaller size had,
// so that a limit which does not grow with the target is not met with ever larger sizes.
func (d *Decision) resizeProblem() *problem {
	size := max(d.trialSize, d.run.Target.Concurrency)
	if index := d.run.Target.Index; index != nil {
		size = max(size, index.TargetQPS)
	}
	for _, n := range servingEntities(d.run.Target) {
		size += max(n.MaxConcurrency, n.MaxThroughput, n.ModelUnits)
	}
	var served float64
	for _, s := range d.loaded {
		served = max(served, s.Served)
	}
	// Two fifths more of anything that matters serves over a tenth more.
	const muchLarger, littleMore, fellShort = 1.4, 1.1, 0.95
	for _, s := range slices.Clone(d.proofs) {
		switch {
		case size == 0 || s.Served >= littleMore*served:
			size, served = s.Size, s.Served
		case float64(s.Size) >= muchLarger*float64(size) && s.Served < fellShort*s.PerSecond(s.Counts.Sent) && s.verdict == result.Fail:
			if d.run.Payload.TextQueries {
				return fails(embedderLimit, LimitEmbedder).in(s).at(s.Served)
			}
			return fails(resizeDidNoGood, LimitUnknown).in(s)
		}
	}
	return nil
}
