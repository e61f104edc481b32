package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// mostCredit is the most QPS for each QPS of target that a larger target is
// trusted to deliver. A small one may deliver more only because an endpoint has a least size.
const mostCredit = 1.25

// leastCredit is the least that a target which has not been measured is taken to deliver.
const leastCredit = 0.5

const quickerQueries = "No target_qps makes one query quicker. Ask for fewer results, use ANN in place of hybrid search, drop the reranker, or use fewer dimensions."

// indexSizer works out the target_qps of an index's endpoint.
type indexSizer struct {
	*evidence
	index *result.Index
}

func (s *indexSizer) size() *obstacle {
	if unfit := s.unfit(); unfit != nil {
		return unfit
	}
	if line := timingsLine(s.run.Probe.Index); line != "" {
		s.workf("%s", line)
	}
	embedder, peak := s.examineEmbedder(), s.goal.PeakQPS
	if blocked := cmp.Or(s.emptyResults(), s.slowAlone()); blocked != nil {
		return blocked
	}
	if embedder.limits {
		if peak > s.limits.MaxUse*embedder.qps || slices.ContainsFunc(s.loaded, func(step *result.Step) bool {
			return offeredRate(step) > s.capacity.PassQPS && offeredRate(step) <= peak && s.judge(step) == result.Fail
		}) {
			return s.embedderLimit(embedder)
		}
		// Where the embedder gave out, the index's own ceiling was not seen.
		s.loaded = append(keep(s.loaded, func(step *result.Step) bool { return s.judge(step) == result.Pass }), s.run.StepsFor(result.Vectors)...)
		s.add(result.Note.Findingf("embedder_next", "The %s stops near %s QPS, which is enough for this peak. No target_qps would take text queries past that.",
			s.embedderName(), figure(embedder.qps)))
	}
	p, ok := fitPool(s.quiet, s.loaded, s.outside())
	if blocked := cmp.Or(s.faultObstacle(), s.resizeObstacle()); blocked != nil || !ok {
		return cmp.Or(blocked, s.tooLittle())
	}
	buy := s.newPurchase(p, 1)
	buy.now, buy.step = max(s.index.TargetQPS, 1), targetStep(peak)
	holds := buy.option(buy.now, buy.demand(peak)).Meets

	var blocked *obstacle
	switch {
	case s.index.TargetQPS > 0 && !s.index.StorageOptimized:
		blocked = s.retarget(buy)
	case holds:
		s.Recommendation.Headline = fmt.Sprintf("The endpoint holds %s QPS as it is: it delivers %s.", figure(peak), p.delivery())
	case s.index.StorageOptimized:
		blocked = s.storageOptimized(p)
	case s.index.EndpointRead:
		blocked = s.firstTarget(buy)
	default:
		blocked = &obstacle{result.Invalid, LimitIndex, "endpoint_unread",
			fmt.Sprintf("The endpoint delivers %s, and %s QPS needs at least %s times that, but its target_qps could not be read.",
				p.delivery(), figure(peak), figure(max(peak/s.limits.MaxUse/p.qps, 1))),
			"This principal may query the index but not read its endpoint. Ask its owner for the present target, and give it with --current-target-qps."}
	}
	if blocked != nil {
		return blocked
	}
	if s.Recommendation.TargetQPS == s.index.TargetQPS && s.passedPeak() {
		s.Recommendation.Basis = BasisMeasured
	}
	s.cautionOnEmbedder(embedder)
	s.Recommendation.Cost = s.cost()
	return nil
}

// unfit covers the states in which measurements say nothing of what a target would buy.
func (s *indexSizer) unfit() *obstacle {
	switch {
	case s.index.SlowRoute != "":
		return &obstacle{result.Invalid, LimitRoute, "slow_route",
			fmt.Sprintf("Queries took the slow route, which stops near %s QPS whatever target_qps says, so nothing is sized from them.", figure(s.limits.SlowRouteIndexQPS)),
			"Size again on the optimized route. It was not taken because " + s.index.SlowRoute + "."}
	case s.index.Scaling:
		return &obstacle{result.Invalid, LimitUnknown, "scaling_in_progress",
			"A change of target_qps was in progress, so it is not known which size was measured.",
			"Wait until the endpoint's scaling_info says SCALING_CHANGE_APPLIED, or give a longer --wait, and size again."}
	}
	return nil
}

func (s *indexSizer) emptyResults() *obstacle {
	all := result.Sum(s.run.Steps)
	if empty := all.Count(result.CauseEmptyResult); 2*empty <= all.Counts.OK {
		return nil
	}
	return &obstacle{result.Fail, LimitUnknown, "empty_results",
		"Most queries came back with no results, so the index did little work and nothing is sized from it.",
		"Check the filters and score threshold of the queries, and that the index has been synced."}
}

// slowAlone covers an index that is too slow with no load at all.
func (s *indexSizer) slowAlone() *obstacle {
	if s.queued || !s.tooSlow(s.quiet) {
		return nil
	}
	remedy := quickerQueries
	if s.index.StorageOptimized {
		remedy = "Storage-optimized endpoints take 300 to 500 ms a query. Build the index on a standard endpoint, which takes 20 to 50 ms."
	}
	return cmp.Or(s.networkObstacle(s.quiet), s.slowEmbedder(), &obstacle{result.Fail, LimitModelLatency, "query_latency",
		fmt.Sprintf("Even unloaded the index breaks an objective: its p99 is %s.", millis(s.quiet.Service.Percentile(99).Seconds())), remedy})
}

// outside is the time of a query that the index's own capacity does not pay for.
func (s *indexSizer) outside() time.Duration {
	if t := s.run.Probe.Index; t != nil && t.Response > 0 {
		return max(s.quiet.Service.Percentile(50)-t.Response, 0) + t.Embedding + t.Rerank
	}
	return s.run.Probe.RoundTrip
}

// targetStep rounds a target to a figure that a person would write, by at most 5%.
func targetStep(peak float64) int { return max(1, int(math.Pow(10, math.Floor(math.Log10(peak)))/20)) }

func (p pool) delivery() string {
	if p.saturated {
		return figure(p.qps) + " QPS"
	}
	return "at least " + figure(p.qps) + " QPS"
}

func (s *indexSizer) retarget(buy purchase) *obstacle {
	size := buy.smallest(s.goal.PeakQPS)
	if size == 0 {
		return s.noSizeMeets(quickerQueries)
	}
	if size > buy.now && buy.option(buy.now, buy.demand(s.goal.PeakQPS)).Meets {
		size = buy.now // which need not be a round number
	}
	credit := buy.qps / float64(buy.now)
	if buy.saturated {
		s.workf("With target_qps %s the endpoint delivered %s, which is %s of its target.", figure(float64(buy.now)), buy.delivery(), percent(credit))
	} else {
		s.workf("With target_qps %s the endpoint delivered %s.", figure(float64(buy.now)), buy.delivery())
		s.add(result.Note.Findingf("ceiling_not_reached",
			"The test never reached the endpoint's ceiling, so this target is enough but may be far more than enough. To find the smallest, size again with --max-rate %d.",
			roundUpTo(1.6*max(float64(buy.now), buy.qps), buy.step)))
	}
	s.workf("%s", buy.working(size, "target_qps"))
	if size > buy.now && credit > mostCredit {
		size = roundUpTo(float64(size)*credit/mostCredit, buy.step)
		s.workf("An endpoint's least size may be what flatters so small a target, so a larger one is trusted to deliver %s at most.", percent(mostCredit))
	}
	s.recommend(max(size, roundUpTo(s.proof.atLeast(), buy.step)))
	buy.show(s.Recommendation, s.Recommendation.TargetQPS)
	return nil
}

// TrialTarget is the target_qps to measure where an endpoint needs one and has
// none: small enough for twice the peak to fill it. It is zero for other advice.
func (a Advice) TrialTarget(goal result.Goal) int {
	if r := a.Recommendation; r != nil && r.TargetQPS > 0 && r.Basis == BasisFormula {
		return roundUpTo(1.25*goal.PeakQPS, targetStep(goal.PeakQPS))
	}
	return 0
}

// firstTarget sizes an endpoint that has no target from a trial of one, and without that can only guess.
func (s *indexSizer) firstTarget(buy purchase) *obstacle {
	s.workf("With no target_qps the endpoint delivered %s, too little for %s QPS.", buy.delivery(), figure(s.goal.PeakQPS))
	trials := keep(s.run.StepsFor(result.Verify), func(step *result.Step) bool { return s.judge(step) != result.Invalid })
	if len(trials) > 0 {
		if p, ok := fitPool(s.quiet, trials[:1], s.outside()); ok {
			buy.pool, buy.now, buy.usable, buy.passedQPS, buy.easyQPS = p, trials[0].Size, p.qps*s.limits.MaxUse, 0, 0
			return s.retarget(buy)
		}
	}

	// The present capacity stands for a target that it is the least credit of.
	buy.now = roundUpTo(buy.qps/leastCredit, 1)
	size := buy.smallest(s.goal.PeakQPS)
	if size == 0 {
		return s.noSizeMeets(quickerQueries)
	}
	s.recommend(size)
	s.workf("If a target delivers only %s of itself, the peak takes %s.", percent(leastCredit), figure(float64(size)))
	r := s.Recommendation
	r.Basis = BasisFormula
	r.Headline = fmt.Sprintf("The endpoint needs a target_qps for %s QPS and has none to measure, so %s is only a cautious guess.", figure(s.goal.PeakQPS), figure(float64(size)))
	s.add(result.Warning.Findingf("no_target_qps",
		"What a target delivers depends on the queries, and cannot be known until one is set. The guess holds the peak if that is at least %s of the target, and may be far more than enough. "+
			"To find out, size again with --verify, or set target_qps to %s and size again.", percent(leastCredit), figure(float64(s.TrialTarget(s.goal)))))
	return nil
}

func (s *indexSizer) recommend(size int) {
	r, now := s.Recommendation, s.index.TargetQPS
	r.TargetQPS = size
	verb := "Keep target_qps at"
	switch {
	case size > now:
		verb, r.Bottleneck = "Raise target_qps to", LimitIndex
	case size < now:
		verb = "Lower target_qps to"
	}
	r.Headline = fmt.Sprintf("%s %s for a peak of %s QPS.", verb, figure(float64(size)), figure(s.goal.PeakQPS))
	if size > now && s.capacity.PassQPS >= s.goal.PeakQPS && s.judge(result.Sum(s.loaded)) == result.Pass {
		r.Bottleneck = LimitUnknown
		r.Headline += " The present one passed, but the test was too light to show that it has room."
	}
	if size != now {
		r.Changes = changes(s.run.Target, r)
	}
	terms := "target_qps is best effort, does not autoscale and is billed even when idle."
	if s.index.Indexes > 1 {
		s.add(result.Warning.Findingf("shared_endpoint",
			"Endpoint %s serves %d indexes, which share its capacity, and this target covers one. Add what the others need at their peaks before you set it.", s.index.Endpoint, s.index.Indexes))
	} else {
		terms += " Any other index on the endpoint would share it."
	}
	s.add(result.Note.Findingf("best_effort", "%s", terms))
}

// storageOptimized covers such an endpoint where it does not hold the peak.
func (s *indexSizer) storageOptimized(p pool) *obstacle {
	peak := figure(s.goal.PeakQPS)
	if !p.saturated && s.capacity.FailQPS == 0 {
		return &obstacle{result.Invalid, LimitUnknown, "ceiling_not_reached",
			fmt.Sprintf("The endpoint delivered %s, and was not offered enough to show room for %s QPS.", p.delivery(), peak), "Raise --max-rate or --budget."}
	}
	return &obstacle{result.Fail, LimitIndex, "storage_optimized",
		fmt.Sprintf("This storage-optimized endpoint delivers %s, too little to meet the objectives at %s QPS with room to spare.", p.delivery(), peak),
		"It has no target_qps. Build the index on a standard endpoint, or spread the queries over copies of it on several endpoints."}
}

// cost can price only the index's own units: what a target adds is not published.
func (s *indexSizer) cost() *Cost {
	const unitDimension = 768
	index := s.index
	cost := &Cost{DollarsPerDBU: s.limits.DollarsPerDBU, Note: "The rate at which target_qps is billed is not known."}
	if !index.EndpointRead || index.Dimension == 0 {
		return cost
	}
	vectors, price := s.limits.StandardUnitVectors, s.limits.StandardUnitDBU
	if index.StorageOptimized {
		vectors, price, cost.Note = s.limits.StorageOptimizedUnitVectors, s.limits.StorageOptimizedUnitDBU, ""
	}
	units := float64(roundUpTo(float64(index.Rows)*float64(index.Dimension)/unitDimension/vectors, 1))
	cost.Note = strings.TrimSpace(fmt.Sprintf("One copy of this index takes %s DBU an hour at list prices of %s (units: %s). %s",
		figure(units*price), LimitsDate, figure(units), cost.Note))
	if index.TargetQPS == 0 && index.Indexes <= 1 {
		cost.Now = hourly(units*price, units*price)
	}
	return cost
}
