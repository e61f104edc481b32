package sizing

import (
	"cmp"
	"slices"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
)

// Decision is what a run supports, before any of it is put into words.
type Decision struct {
	// Verdict is Pass if a size meets the goal, Fail if none can, and Invalid if the run cannot tell.
	Verdict    result.Verdict
	Basis      Basis
	Bottleneck Bottleneck

	*evidence
	// obstacle is why there is no size. Doubts are why there is one that cannot be promised.
	obstacle *problem
	doubts   []*problem
	// excesses are the platform's limits that the size breaks.
	excesses []platform.Excess

	units    []*unit
	tailsOf  []tail
	faulty   faultEvidence
	proof    proof
	embedder embedderEvidence
	// asItIs is set for a target with no size to change, which holds the peak. For a shared model, held is the step in which it did.
	asItIs bool
	held   step
	// correction multiplies the models' sizes, where one of those was seen to fail.
	correction     float64
	minimumsChosen bool
}

// Decide sizes a run's target for its Plan.Goal and Plan.Objectives.
func Decide(run *result.Run) *Decision {
	d := &Decision{Verdict: result.Pass, Basis: BasisModelled, Bottleneck: LimitNone, evidence: gather(run)}
	d.proof = d.proofOf()
	if d.obstacle = d.unusable(); d.obstacle == nil {
		switch kind := run.Target.Kind; {
		case kind == result.SearchIndex:
			d.obstacle = d.sizeIndex()
		case kind == result.Provisioned:
			d.obstacle = d.sizeThroughput()
		case kind.UsesTokens():
			d.obstacle = d.checkQuotas()
		default:
			d.obstacle = d.sizeConcurrency()
		}
	}
	d.conclude()
	return d
}

// Size is the maximum in the target's own unit, as in result.Step.Size, or zero if there is none.
// A size may be in doubt: only a Pass promises it.
func (d *Decision) Size() (size int) {
	if d.obstacle != nil || d.asItIs {
		return 0
	}
	for _, u := range d.units {
		size += u.most
	}
	return size
}

func (d *Decision) tested() (size int) {
	for _, u := range d.units {
		size += u.tested
	}
	return size
}

func (d *Decision) unusable() *problem {
	switch target := d.run.Target; {
	case !(d.goal.PeakQPS > 0):
		return cannotTell(noGoal, LimitUnknown)
	case target.Kind == result.SearchIndex && target.Index == nil, target.Kind.UsesTokens() && target.Endpoint == nil:
		return cannotTell(noTarget, LimitUnknown)
	case d.run.TargetChanged && (target.Index == nil || !target.Index.Scaling):
		return cannotTell(targetChanged, LimitUnknown)
	case d.late > 0 && len(d.run.StepsFor(result.Measure)) > 0:
		return cannotTell(invalidRun, LimitClient)
	}
	return nil
}

func (d *Decision) doubt(p *problem) {
	if !slices.ContainsFunc(d.doubts, func(earlier *problem) bool { return earlier.reason == p.reason }) {
		d.doubts = append(d.doubts, p)
	}
}

// conclude sets the verdict and the basis.
func (d *Decision) conclude() {
	if p := d.obstacle; p != nil {
		d.Verdict, d.Bottleneck, d.Basis, d.doubts = p.verdict, p.bottleneck, BasisModelled, nil
		if p.reason == overCeiling {
			d.Basis = BasisFormula
		} else if p.verdict == result.Fail {
			d.Basis = BasisMeasured
		}
		return
	}
	size := d.Size()
	switch _, held := d.proof.held[size]; {
	case held:
		// A proof settles every doubt but spare capacity and a cache, which flatter it too.
		d.Basis = BasisVerified
		d.doubts = slices.DeleteFunc(d.doubts, func(p *problem) bool { return p.reason != bursting && p.reason != cached })
	case d.proof.unfinished:
		d.doubt(cannotTell(notVerified, d.Bottleneck).in(d.proof.failed))
	case len(d.units) > 0 && (d.asItIs || size == d.tested()) && d.heldPeak() && d.cache == nil &&
		!slices.ContainsFunc(d.units, func(u *unit) bool { return !u.fit.Saturated }):
		d.Basis = BasisMeasured
	}
	switch {
	case len(d.excesses) > 0:
		d.Verdict = result.Fail
	case len(d.doubts) > 0:
		d.Verdict, d.Bottleneck = result.Invalid, cmp.Or(d.doubts[0].bottleneck, d.Bottleneck)
	}
}

// screen finds what rules out every size, from the steps alone.
func (d *Decision) screen() *problem {
	all := slices.Concat(d.alone, d.loaded)
	if len(all) == 0 || len(d.alone) == 0 {
		return cmp.Or(d.ceilingProblem(), d.allFailed(all), d.tooLittle())
	}
	d.faulty, d.tailsOf = d.faultEvidence(), d.tails()
	return cmp.Or(d.emptyProblem(all.sum()), d.faultProblem(), d.ceilingProblem(), d.limitProblem(),
		d.resizeProblem(), d.sampleProblem(), d.tailProblem())
}

// size fits the units and finds the size of each. Every kind of target goes through it.
func (d *Decision) size(units ...*unit) *problem {
	d.units = units
	judge, peak := d.newJudge(d.tailsOf, min(d.faulty.share(), d.allowedErrors()/2)), d.goal.PeakQPS
	for _, u := range units {
		u.judge = judge
		if s, ok := d.contradiction(u); ok {
			return cannotTell(noModelFits, LimitUnknown).in(s)
		}
		if u.most, u.deciding, u.unbounded = u.smallest(peak, 0); u.most == 0 {
			return d.noSizeProblem()
		}
		if u.unbounded {
			d.doubt(cannotTell(uncertain, LimitUnknown))
		}
	}
	// What was seen to fail outranks what a model says would pass.
	modelled := d.Size()
	d.correction = max(d.proof.atLeast()/float64(modelled), 1)
	if len(d.brokeBelowPeak()) > 0 && d.tested() > 0 {
		d.correction = max(d.correction, float64(d.tested()+1)/float64(modelled))
	}
	for _, u := range units {
		u.most = roundUpTo(float64(u.most)*d.correction, u.step)
		if d.demand != nil && !d.holdTraffic(u) {
			return d.noSizeProblem()
		}
		if u.least = u.most; d.demand == nil {
			u.least = d.sizeBelowPeak(u, baseline(d.goal))
		}
	}
	d.doubtEvidence()
	return nil
}

// sizeBelowPeak is a unit's size for a steady rate, up to its maximum.
func (d *Decision) sizeBelowPeak(u *unit, qps float64) int {
	if qps >= d.goal.PeakQPS {
		return u.most
	}
	size, _, _ := u.smallest(qps, 0)
	return min(roundUpTo(float64(cmp.Or(size, u.most))*d.correction, u.step), u.most)
}

// doubtEvidence withholds a promise where the steps are too few for it.
func (d *Decision) doubtEvidence() {
	for _, t := range d.tailsOf {
		if !t.shown {
			d.doubt(&problem{reason: tooFewRequests, verdict: result.Invalid, tail: t})
		}
	}
	if f := d.faulty; f.faults > 0 && f.share() >= d.allowedErrors()/2 {
		if shareAtMost(f.faults, f.sent, leaning) >= d.allowedErrors() {
			d.doubt(&problem{reason: failures, verdict: result.Invalid, bottleneck: LimitUnknown, share: f.share(), cause: f.cause})
		}
	}
	if d.limitUnshown() {
		d.doubt(cannotTell(limitUnshown, LimitUnknown))
	}
	// The longest forecast must have room for some tens of misses.
	if d.allowedRefusals()*longestForecast < missesToCount/10 {
		d.doubt(&problem{reason: uncertain, verdict: result.Invalid, share: d.allowedRefusals(), cause: "budget"})
	}
	if d.late > 0 && !d.heldPeak() && slices.ContainsFunc(d.units, func(u *unit) bool { return len(u.fitted) < 2 || !u.fit.Saturated }) {
		d.doubt(cannotTell(lateClient, LimitClient))
	}
}
