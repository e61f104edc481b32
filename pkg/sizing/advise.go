package sizing

import (
	"fmt"
	"slices"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/snippet"
	"github.com/loadtest/loadtest/pkg/result"
)

// Advise sizes a run's target for its Plan.Goal and Plan.Objectives, and says why.
func Advise(run *result.Run) Advice { return Decide(run).Advice() }

// Advice puts a decision into words, with its neighbours, its cost and the change to paste.
func (d *Decision) Advice() Advice {
	w := &writer{Decision: d, advice: Advice{Verdict: d.Verdict, Recommendation: d.Sizes()}}
	r := w.Recommendation
	if p := d.obstacle; p != nil {
		finding, headline := w.finding(p)
		w.add(finding)
		if p.reason == noGoal || p.reason == noTarget || p.reason == invalidRun {
			return Advice{Verdict: d.Verdict, Findings: w.Findings}
		}
		r.Headline = headline
	}
	r.Capacity, r.Curve = d.capacity(), d.curve()
	w.explainMeasurements()
	if d.obstacle != nil {
		return w.advice
	}
	if size := d.Size(); size > 0 && d.Basis != BasisFormula {
		r.Options = d.options()
	}
	r.Cost, r.Traffic = d.cost(r), d.Traffic()
	d.expect(r.Cost, r.Traffic)
	w.explainSize()
	for i, p := range slices.Backward(d.doubts) {
		finding, headline := w.finding(p)
		if w.Findings = slices.Insert(w.Findings, 0, finding); i == 0 {
			r.Headline = w.tentative() + headline
		}
	}
	w.exceed(d.excesses, d.goal.PeakQPS)
	if d.Verdict == result.Pass {
		r.Changes = d.changes(r)
	}
	return w.advice
}

// Sizes is the decision's sizes alone, with no words.
func (d *Decision) Sizes() *Recommendation {
	r := &Recommendation{Basis: d.Basis, Bottleneck: d.Bottleneck}
	if d.Size() == 0 {
		return r
	}
	d.chooseMinimums()
	if d.run.Target.Kind == result.SearchIndex {
		r.TargetQPS = d.Size()
		return r
	}
	for _, u := range d.units {
		e := EntitySize{Name: u.entity.Name}
		switch {
		case u.entity.ModelUnits > 0:
			e.ModelUnits = u.most
		case d.run.Target.Kind == result.Provisioned:
			e.MinThroughput, e.MaxThroughput = u.least, u.most
		default:
			e.MinConcurrency, e.MaxConcurrency = u.least, u.most
		}
		if e.Name != "" {
			r.Entities = append(r.Entities, e)
		}
		r.MinConcurrency, r.MaxConcurrency = r.MinConcurrency+e.MinConcurrency, r.MaxConcurrency+e.MaxConcurrency
		r.MinThroughput, r.MaxThroughput = r.MinThroughput+e.MinThroughput, r.MaxThroughput+e.MaxThroughput
		r.ModelUnits += e.ModelUnits
	}
	if len(d.units) == 1 && r.MaxConcurrency > 0 {
		r.WorkloadSize = platform.NearestWorkloadSize(r.MaxConcurrency)
	}
	return r
}

func (d *Decision) changes(r *Recommendation) (changes []Change) {
	var spelt []snippet.Change
	switch target := d.run.Target; {
	case target.Index != nil && r.TargetQPS > 0 && r.TargetQPS != target.Index.TargetQPS:
		spelt = snippet.ForIndex(target.Index.Endpoint, r.TargetQPS)
	case target.Endpoint != nil:
		var sizes []snippet.Size
		for _, e := range r.Entities {
			sizes = append(sizes, snippet.Size(e))
		}
		spelt = snippet.ForEndpoint(target.Name, target.Endpoint, sizes)
	}
	for _, change := range spelt {
		changes = append(changes, Change(change))
	}
	return changes
}

// writer turns a decision into advice. It decides nothing.
type writer struct {
	*Decision
	advice
}

// advice is embedded under another name, as Decision has a method called Advice.
type advice = Advice

func (a *Advice) add(f result.Finding) { a.Findings = append(a.Findings, f) }

func (a *Advice) workf(format string, args ...any) {
	a.Recommendation.Working = append(a.Recommendation.Working, fmt.Sprintf(format, args...))
}

// exceed states the platform's limits that a size breaks. It stays as a statement of need.
func (a *Advice) exceed(excesses []platform.Excess, peak float64) {
	for _, e := range slices.Backward(excesses) {
		a.Verdict, a.Recommendation.Headline = result.Fail, e.Problem(peak)
		a.Findings = slices.Insert(a.Findings, 0, e.Finding(peak))
	}
}
