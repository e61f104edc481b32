package sizing

import (
	"cmp"
	"math"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
)

// mostCredit is the most QPS for each QPS of target that a larger target is
// trusted to deliver. A small one may deliver more only because an endpoint has a least size.
const mostCredit = 1.25

// leastCredit is the least that a target which has not been measured is taken to deliver.
const leastCredit = 0.5

// sizeIndex works out the target_qps of an index's endpoint.
func (d *Decision) sizeIndex() *problem {
	index := d.run.Target.Index
	switch {
	case index.SlowRoute != "":
		return cannotTell(slowRoute, LimitRoute)
	case index.Scaling:
		return cannotTell(scaling, LimitUnknown)
	}
	if p := d.screen(); p != nil {
		return p
	}
	u := &unit{part: part{share: 1}, tested: cmp.Or(d.trialSize, index.TargetQPS), step: targetStep(d.goal.PeakQPS)}
	if u.fitting = d.fit(u.part, queueing.Known{Pooled: true, Outside: d.outsideIndex()}); len(u.fitted) == 0 {
		return d.tooLittle()
	}
	d.units, d.embedder = []*unit{u}, d.examineEmbedder()
	d.countOnWhatWasShown(u)
	delivered := u.saturation(u.fit.Likeliest())
	hasTarget := u.tested > 0 && !index.StorageOptimized
	if !hasTarget {
		// The present capacity stands for a target that it is the least credit of.
		u.tested = roundUpTo(delivered/leastCredit, 1)
	}
	u.scale = func(m queueing.Model, size int) float64 {
		scale := u.inProportion(m, size)
		return min(scale, max(1, mostCredit*float64(size)/u.saturation(m)))
	}
	p := d.size(u)
	holds := p == nil && len(d.brokeBelowPeak()) == 0 && d.proof.failed.Step == nil && u.holds(u.tested, d.goal.PeakQPS) &&
		(!u.burstsDecide || u.most <= u.tested)
	if text := d.embedder.text; d.embedder.limits && !holds {
		// The models are then the embedder's, which does not grow, so the peak must fit as things are.
		if d.goal.PeakQPS > d.limits.MaxUse*delivered || len(d.brokeBelowPeak()) > 0 {
			return fails(embedderLimit, LimitEmbedder).in(text).at(text.Served)
		}
		if holds = true; !d.heldPeak() {
			d.doubt(cannotTell(limitUnshown, LimitEmbedder))
		}
	}
	d.doubtRefusals()
	switch {
	case p != nil:
		return p
	case hasTarget:
		if holds {
			u.most = min(u.most, u.tested) // which need not be a round number
		}
		if u.most > index.TargetQPS {
			d.Bottleneck = LimitIndex
		}
	case holds:
		d.asItIs = true
	default:
		return d.withoutTarget(u, delivered)
	}
	return nil
}

// holds reports whether every plausible model expects a size to meet the objectives at a rate.
func (u *unit) holds(size int, qps float64) bool {
	_, ok := u.firstToMiss(u.fit.Plausible, size, qps)
	return !ok
}

func (u *unit) firstToMiss(models []queueing.Model, size int, qps float64) (queueing.Model, bool) {
	for _, m := range models {
		if !u.meets(m, size, qps) {
			return m, true
		}
	}
	return queueing.Model{}, false
}

// withoutTarget covers an endpoint that does not hold the peak and has no target_qps to scale from.
func (d *Decision) withoutTarget(u *unit, delivered float64) *problem {
	switch index := d.run.Target.Index; {
	case index.StorageOptimized && !u.fit.Saturated && len(d.brokeBelowPeak()) == 0:
		return cannotTell(neverFull, LimitUnknown).at(delivered)
	case index.StorageOptimized:
		return fails(storageOptimized, LimitIndex).at(delivered)
	case !index.EndpointRead:
		return cannotTell(endpointUnread, LimitIndex).at(delivered)
	}
	d.Basis, d.Bottleneck = BasisFormula, LimitIndex
	return nil
}

// TrialTarget is the target_qps to measure where an endpoint needs one and has
// none: small enough for twice the peak to fill it. It is zero for any other decision.
func (d *Decision) TrialTarget() int {
	if d.run.Target.Kind != result.SearchIndex || d.obstacle != nil || d.Basis != BasisFormula {
		return 0
	}
	return roundUpTo(d.goal.PeakQPS/d.limits.MaxUse, targetStep(d.goal.PeakQPS))
}

// outsideIndex is the seconds of a query that the index's own capacity does not pay for.
func (d *Decision) outsideIndex() float64 {
	if t := d.run.Probe.Index; t != nil && t.Response > 0 {
		return (max(d.alone.sum().Service.Percentile(50)-t.Response, 0) + t.Embedding + t.Rerank).Seconds()
	}
	return d.run.Probe.RoundTrip.Seconds()
}

// targetStep rounds a target to a figure that a person would write, by at most 5%.
func targetStep(peak float64) int { return max(1, int(math.Pow(10, math.Floor(math.Log10(peak)))/20)) }
