package sizing

import (
	"cmp"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

func (d *Decision) tooLittle() *problem {
	if d.late > 0 {
		return cannotTell(lateClient, LimitClient)
	}
	return cannotTell(tooFewRequests, LimitUnknown)
}

// allFailed covers a run with too few successes to have a step that stands for one client.
func (d *Decision) allFailed(all steps) *problem {
	sum := all.sum()
	if sum.Counts.Failed < fewestReplies || sum.Counts.Failed < sum.Counts.Sent/2 {
		return nil
	}
	p := fails(failures, LimitUnknown)
	p.share, p.cause = sum.Counts.ErrorShare(), commonest(sum, result.KindFailed).Name
	return p
}

func (d *Decision) emptyProblem(all *result.Step) *problem {
	empty := all.Count(result.CauseEmptyResult)
	if 2*empty <= all.Counts.OK {
		return nil
	}
	p := fails(emptyResults, LimitUnknown)
	p.share = float64(empty) / float64(all.Counts.OK)
	return p
}

func (d *Decision) faultProblem() *problem {
	if f := d.faulty; shareAtLeast(f.faults, f.sent, sure) > d.allowedErrors() {
		p := fails(failures, LimitUnknown)
		p.share, p.cause = f.share(), f.cause
		return p
	}
	return nil
}

func (d *Decision) ceilings() []platform.Ceiling {
	each := TokensPerRequest(d.run)
	latency := cmp.Or(d.loaded.sum().Service.Mean(), d.run.Probe.Latency)
	return d.limits.Ceilings(d.run, platform.Request{
		InputTokens: each.Input, OutputTokens: each.Output,
		// All of max_tokens counts while a request runs, and the unused part is refunded at its end.
		Reserved: max(d.run.Payload.MaxTokens-each.Output, 0) * min(latency.Minutes(), 1),
	})
}

var ceilingLimits = map[platform.Rule]Bottleneck{
	platform.OptimizedQPS: LimitWorkspaceQPS, platform.NotOptimized: LimitWorkspaceQPS, platform.WorkspaceURL: LimitWorkspaceQPS,
	platform.ProvisionedQPS: LimitWorkspaceQPS, platform.GatewayLimit: LimitGateway, platform.TokenQuota: LimitTokenQuota,
}

// ceilingProblem finds the lowest of the platform's limits that the peak is over. One by the second has been raised if the peak held.
func (d *Decision) ceilingProblem() *problem {
	binding := slices.DeleteFunc(d.ceilings(), func(c platform.Ceiling) bool {
		peak := d.peakOver(c.Span)
		return !c.Binds(peak) || c.Span <= time.Second && d.heldRate(peak)
	})
	if len(binding) == 0 {
		return nil
	}
	c := slices.MinFunc(binding, func(a, b platform.Ceiling) int { return cmp.Compare(a.QPS, b.QPS) })
	p := fails(overCeiling, ceilingLimits[c.Rule])
	p.ceiling = c
	return p
}

// limitProblem finds a limit in front of the servers that the test met, at or below the peak.
func (d *Decision) limitProblem() *problem {
	if d.run.Payload.TextQueries {
		if s, ok := d.metLimit(embedderRefusals); ok {
			p := fails(embedderLimit, LimitEmbedder).in(s)
			p.share = float64(embedderRefusals(s.Step)) / float64(s.Counts.Sent)
			return p
		}
		return nil
	}
	for _, limit := range outerLimits {
		if s, ok := d.metLimit(func(s *result.Step) int64 { return s.Count(limit.cause) }); ok {
			p := fails(metLimit, limit.bottleneck).in(s)
			p.cause = limit.cause
			return p
		}
	}
	return nil
}

// sampleProblem refuses a run with too little in it, or a study that was meant to press the target and never did.
func (d *Decision) sampleProblem() *problem {
	replies := slices.Concat(d.alone, d.loaded).sum().Counts.OK
	switch {
	case d.alone.sum().Counts.OK == 0 || replies < fewestReplies:
		return d.tooLittle()
	case slices.ContainsFunc(d.tailsOf, func(t tail) bool { return t.samples == 0 }):
		return cannotTell(notMeasured, LimitUnknown)
	case len(d.loaded) > 0 || slices.ContainsFunc(d.tailsOf, func(t tail) bool { return t.broken }):
	case d.late > 0:
		return cannotTell(lateClient, LimitClient)
	case d.run.Partial:
		return cannotTell(partialRun, LimitUnknown)
	}
	return nil
}

// tailProblem finds an objective that requests miss even alone.
func (d *Decision) tailProblem() *problem {
	i := slices.IndexFunc(d.tailsOf, func(t tail) bool { return t.broken })
	if i < 0 {
		return nil
	}
	t := d.tailsOf[i]
	if d.queued && slo.Clock(d.alone.sum(), t.Objective).Min() < t.Limit {
		return cannotTell(noUnloadedStep, LimitUnknown)
	}
	p := cmp.Or(d.networkProblem(d.alone.sum()), d.slowEmbedderProblem(), fails(slowModel, LimitModelLatency))
	p.tail = t
	return p
}

// farAway is the least round trip that a test from the target's own region would not have.
const farAway = 5 * time.Millisecond

// networkProblem blames the network for a step that is too slow, if it would not be without the round trip.
func (d *Decision) networkProblem(s *result.Step) *problem {
	roundTrip := d.run.Probe.RoundTrip
	shortened := func(h result.Histogram) (nearby result.Histogram) {
		for value, count := range h.Buckets() {
			nearby.RecordN(max(value-roundTrip, 0), count)
		}
		return nearby
	}
	nearby := &result.Step{Group: result.Group{Counts: s.Counts, Service: shortened(s.Service)}, FirstToken: shortened(s.FirstToken), PerToken: s.PerToken}
	if roundTrip < farAway || d.tooSlow(nearby) {
		return nil
	}
	p := fails(slowNetwork, LimitNetwork)
	p.time = s.Service.Percentile(50)
	return p
}

// noSizeProblem is for a likeliest model that meets the objectives at no size.
func (d *Decision) noSizeProblem() *problem {
	if d.queued {
		return cannotTell(noUnloadedStep, LimitUnknown)
	}
	for _, t := range d.tailsOf {
		if !t.shown || t.seen > slo.Allowed(t.Objective)/2 {
			p := cannotTell(tooClose, LimitModelLatency)
			p.tail = t
			return p
		}
	}
	return cannotTell(noSize, LimitUnknown)
}

// brokeBelowPeak are the steps in which the size under test broke an objective, by more than chance, at no more than the peak.
func (d *Decision) brokeBelowPeak() steps {
	peak := d.goal.PeakQPS
	if d.heldPeak() {
		return nil
	}
	return d.loaded.where(func(s step) bool {
		return s.Concurrency == 0 && s.Rate <= peak && (s.Backlog != nil || len(slo.ClearlyBroken(s.Step, d.objectives)) > 0)
	})
}

// FailsAlone reports whether a run's steps of one client already rule out every size.
func FailsAlone(run *result.Run) bool {
	d := &Decision{evidence: gather(run)}
	if len(d.alone) == 0 {
		return false
	}
	d.faulty, d.tailsOf = d.faultEvidence(), d.tails()
	return cmp.Or(d.emptyProblem(d.alone.sum()), d.faultProblem(), d.tailProblem()) != nil
}

// contradiction finds a step that the unit's likeliest model is far from. The scouts were not fitted, so they
// are a free check: one that served far less than the model does shows that the target has grown since.
func (d *Decision) contradiction(u *unit) (step, bool) {
	if len(u.fit.Misfits) > 0 {
		return u.fitted[u.fit.Misfits[0]], true
	}
	if d.cache != nil || d.trialSize > 0 || u.share < 1 || platform.Autoscales(u.entity) || !u.fit.Saturated {
		return step{}, false
	}
	const farLess = 0.6 // and beyond the luck of some tens of requests
	for _, s := range d.scouts {
		load := queueing.Load{Clients: s.Concurrency, Rate: s.MaxRate, Seconds: s.Elapsed.Seconds()}
		if s.Elapsed >= s.Duration && s.Counts.OK >= 3*fewestReplies && d.outerRefusals(s.Step) == 0 &&
			float64(s.Counts.OK) < farLess*u.fit.Likeliest().Serves(load) {
			return s, true
		}
	}
	return step{}, false
}
