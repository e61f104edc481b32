package sizing

import (
	"cmp"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// OverKnownQuota reports whether a run's peak is over a gateway limit or a given
// quota even if its replies are all but empty, so that load could add nothing.
func OverKnownQuota(run *result.Run) bool {
	goal := run.Plan.Goal
	e := &evidence{run: run, goal: goal}
	e.takeTraffic()
	ceilings := platform.LimitsWith(goal.Overrides).Ceilings(run, platform.Request{InputTokens: TokensPerRequest(run).Input})
	return slices.ContainsFunc(ceilings, func(c platform.Ceiling) bool { return c.Binds(e.peakOver(c.Span)) })
}

// checkQuotas says whether a model that has no size to choose can take the peak.
func (d *Decision) checkQuotas() *problem {
	if p := d.ceilingProblem(); p != nil {
		return p
	}
	var failed step
	for _, s := range d.loaded {
		switch passed := s.verdict == result.Pass; {
		case passed && s.Counts.OK < fewestReplies && s.Elapsed < time.Minute:
		case passed && s.rate() >= d.goal.PeakQPS && (d.held.Step == nil || s.Elapsed > d.held.Elapsed):
			d.held = s
		case !passed && s.rate() <= d.goal.PeakQPS:
			failed = s
		}
	}
	switch {
	case failed.Step != nil && (d.held.Step == nil || failed.Counts.Throttled > 0):
		return d.whyFailed(failed)
	case d.held.Step == nil && d.late > 0:
		return d.tooLittle()
	case d.held.Step == nil:
		return cannotTell(peakNotOffered, LimitUnknown)
	}
	d.asItIs = true
	if d.held.Elapsed >= time.Minute {
		d.Basis = BasisMeasured
	}
	for _, o := range d.objectives {
		if d.held.Counts.Sent < slo.Support(o) {
			d.doubt(&problem{reason: tooFewRequests, verdict: result.Invalid, tail: tail{Objective: o, samples: d.held.Counts.Sent}})
		}
	}
	// A quota may be too large for a short step to use up.
	for _, c := range d.unshownQuotas() {
		if c.Span <= time.Minute {
			d.doubt(&problem{reason: quotaUnproved, verdict: result.Invalid, bottleneck: LimitTokenQuota, ceiling: c})
		}
	}
	return nil
}

// unshownQuotas are the typical quotas that the peak is over, and that the step which held it was too short to use up.
func (d *Decision) unshownQuotas() []platform.Ceiling {
	return slices.DeleteFunc(d.ceilings(), func(c platform.Ceiling) bool {
		return !c.Typical || d.peakOver(c.Span) <= c.QPS || d.held.Elapsed >= c.Span
	})
}

func (d *Decision) whyFailed(s step) *problem {
	switch {
	case s.verdict == result.Invalid:
		return cannotTell(notMeasured, LimitUnknown)
	case s.Counts.Failed > s.Counts.Throttled && float64(s.Counts.Failed) >= d.allowedErrors()*float64(s.Counts.Sent):
		p := fails(failures, LimitUnknown)
		p.share, p.cause = s.Counts.ErrorShare(), commonest(s.Step, result.KindFailed).Name
		return p
	case s.Counts.Throttled > 0 && !d.tooSlow(s.Step):
		p := fails(metLimit, LimitTokenQuota).in(s)
		p.cause = commonest(s.Step, result.KindThrottled).Name
		if i := slices.IndexFunc(outerLimits, func(l outerLimit) bool { return l.cause == p.cause }); i >= 0 {
			p.bottleneck = outerLimits[i].bottleneck
		}
		return p
	}
	return cmp.Or(d.networkProblem(s.Step), fails(slowModel, LimitModelLatency)).in(s)
}
