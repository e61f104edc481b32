package sizing

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// finding is a problem and what to do about it. The headline is the problem alone.
func (w *writer) finding(p *problem) (f result.Finding, headline string) {
	code := string(p.reason)
	switch {
	case p.reason == overCeiling:
		code = string(p.ceiling.Rule)
	case p.reason == metLimit || p.reason == slowEmbedder:
		code = string(p.bottleneck)
	case p.reason == failures && p.cause == result.CauseRerankFailed:
		code = p.cause
	case p.reason == slowModel && w.run.Target.Index != nil:
		code = "query_latency"
	}
	for _, wording := range []func(*problem) (string, string){w.onTheRun, w.onLimits, w.onTheModel, w.onAnIndex} {
		if headline, remedy := wording(p); headline != "" {
			return result.Error.Findingf(code, "%s %s", headline, remedy), headline
		}
	}
	panic("sizing: no words for " + code)
}

// tentative opens the headline of a size that is in doubt.
func (w *writer) tentative() string {
	if w.Size() == 0 {
		return ""
	}
	return fmt.Sprintf("%s QPS may need %s, but the run cannot promise it. ", spell.Figure(w.goal.PeakQPS), w.sizeInWords())
}

func (w *writer) longerTest() string {
	switch {
	case w.hidesTail():
		return "Only first-time requests count, as repeats are cached: give a payload with more distinct bodies."
	case w.run.Target.Kind.UsesTokens():
		return "Raise --budget, --token-budget or --max-rate."
	}
	return "Raise --budget or --max-rate."
}

func (w *writer) onTheRun(p *problem) (problem, remedy string) {
	switch p.reason {
	case noGoal:
		return "There is no peak rate to size for.", "Give --peak-qps."
	case noTarget:
		return "The run does not describe its target.", "Run size again with --endpoint or --index."
	case invalidRun:
		return "The client did not offer the run's load, so it is not sized from.", "Fix what its report names and run it again."
	case targetChanged:
		return "The target was updated during the test, so it is not known which size or model was measured.",
			"Size again once the update is done, and keep deploys away from it meanwhile."
	case partialRun:
		return "The test stopped before it had measured the target under load.", "Let it run to its end."
	case lateClient:
		return fmt.Sprintf("The client could not offer the load in %d of the steps.", w.late),
			"Stop other work on the client, give it more cores, or share the load with loadtest job."
	case notMeasured:
		return "The replies cannot be held to the objectives.", "ttft and tpot apply to streams only."
	case noUnloadedStep:
		return "The run cannot tell whether a size would meet the objectives: even its lightest step leaves no room under them, but it may have queued.",
			"Run size against the target, or run it again at a lower rate."
	case tooFewRequests:
		if o := p.tail.Objective; o.Metric != "" {
			return fmt.Sprintf("Too few requests show that %s holds even with no wait: that takes at least %s, and more if some are too slow.",
				o, spell.Figure(float64(max(slo.Support(o), fewestReplies)))), w.longerTest()
		}
		return "Too few requests succeeded to size from.", w.longerTest()
	case tooClose:
		return fmt.Sprintf("The run cannot tell whether a size would meet %s: %s unloaded requests gave %s, too close to call.",
			p.tail.Objective, spell.Figure(float64(p.tail.samples)), spell.Millis(p.tail.observed)), w.longerTest() + " Or loosen the objective."
	case peakNotOffered:
		return fmt.Sprintf("No step held %s QPS, so the run cannot say whether the model takes it.", spell.Figure(w.goal.PeakQPS)), w.longerTest()
	case failures:
		return w.onFailures(p)
	case notVerified:
		if s := p.step; s.Step != nil {
			return fmt.Sprintf("A size of %s did not hold the peak.", spell.Figure(float64(s.Size))),
				"If it did no better than smaller sizes, look for a limit in a service that the target calls."
		}
		return "The proof was cut short, the client fell behind, or it had too few requests for the percentile.",
			"Verify again, with a larger --budget or client."
	}
	return "", ""
}

func (w *writer) onFailures(p *problem) (problem, remedy string) {
	problem = fmt.Sprintf("%s of requests failed (mostly %s) with no sign that the target was full.", spell.Percent(p.share), p.cause)
	switch {
	case p.verdict == result.Invalid:
		return problem, "That is too near the objective to call. Fix the cause, or raise --budget."
	case p.cause == result.CauseRerankFailed:
		return problem, "The reranker failed, so the index sent unranked results, sooner than it would ranked ones. " +
			"Check that columns_to_rerank names text columns and that the workspace may use the reranker, or drop it from the queries."
	}
	return problem, "No size cures that. Look at the server's messages in this report and at the endpoint's logs, fix the cause, and size again."
}

var limitNames = map[string]string{
	result.CauseWorkspaceQPS:      "the workspace's QPS limit",
	result.CauseWorkspaceParallel: "the workspace's limit on parallel requests",
	result.CauseGatewayLimit:      "an AI Gateway rate limit",
	result.CauseInputQuota:        "a quota of input tokens",
	result.CauseOutputQuota:       "a quota of output tokens",
	result.CauseQueryQuota:        "a quota of queries",
}

func (w *writer) onLimits(p *problem) (problem, remedy string) {
	s := p.step
	switch p.reason {
	case overCeiling:
		return "No size will help: " + p.ceiling.Problem(w.peakOver(p.ceiling.Span)),
			p.ceiling.Remedy + w.onMaxTokens(p.ceiling.Override == platform.OutputQuota)
	case metLimit:
		refused := s.Count(p.cause)
		return fmt.Sprintf("No size will help: offered %s QPS, %s refused %s of the requests and let about %s QPS through.",
			spell.Figure(s.PerSecond(s.Counts.Sent)), cmp.Or(limitNames[p.cause], "a rate limit that the replies did not name"),
			spell.Percent(float64(refused)/float64(s.Counts.Sent)), spell.Figure(s.PerSecond(s.Counts.Sent-refused))), w.limitRemedy(p)
	case limitUnshown:
		return "A limit that no size lifts refused some requests, and too few were sent at the peak to show that it spares them there.",
			w.longerTest()
	case unknownLimit:
		return fmt.Sprintf("429s of an unknown kind held the target to %s QPS, while it had slots to spare.", spell.Figure(p.qps)),
			"Read the server's message in this report, and look for a rate limit in front of it or in a service that the model calls."
	case resizeDidNoGood:
		return fmt.Sprintf("A larger size will not help: resized to %s, it still served only %s of %s QPS.",
				spell.Figure(float64(s.Size)), spell.Figure(s.Served), spell.Figure(s.Rate)),
			"Look for a limit that does not grow with it, such as a database or an endpoint that it calls, and read the server's messages in this report."
	case quotaUnproved:
		return fmt.Sprintf("The model %s, too short to show a quota. The peak is over %s, so it may need provisioned throughput.", w.heldInWords(), p.ceiling.Name),
			fmt.Sprintf("Hold the peak for over a minute, or give the model's own quota with --set %s=NUMBER.", p.ceiling.Override)
	case slowNetwork:
		return fmt.Sprintf("No size will help: the objectives would be met but for the network's round trip, which takes %s of a median %s.",
				spell.Millis(w.run.Probe.RoundTrip), spell.Millis(p.time)),
			"Test from the target's region and off any VPN, as with loadtest job. If real callers are as far away, move them closer."
	case slowModel:
		return w.onSlowness(p)
	}
	return "", ""
}

func (w *writer) limitRemedy(p *problem) string {
	switch kind := w.run.Target.Kind; {
	case p.bottleneck == LimitGateway:
		return platform.GatewayRemedy
	case p.bottleneck == LimitTokenQuota:
		return platform.QuotaRemedy(kind) + w.onMaxTokens(p.cause == result.CauseOutputQuota)
	case kind.UsesTokens():
		return "The workspace's other endpoints share this limit. Send several inputs in each request, or ask Databricks to raise it."
	}
	return platform.OptimizeRemedy
}

func (w *writer) onMaxTokens(onOutput bool) string {
	most, mean := w.run.Payload.MaxTokens, TokensPerRequest(w.run).Output
	if !onOutput || most <= 1.5*mean {
		return ""
	}
	return fmt.Sprintf(" First try a lower max_tokens: all %s are reserved while a request runs, and the mean reply has %s.", spell.Figure(most), spell.Figure(mean))
}

func (w *writer) onSlowness(p *problem) (problem, remedy string) {
	const quickerReplies = "Ask for shorter replies, send shorter prompts, use a smaller model, or loosen the objective."
	if s := p.step; s.Step != nil {
		var missed []string
		for _, check := range slo.JudgeTrial(s.Step, w.objectives).Checks {
			if check.Verdict == result.Fail {
				missed = append(missed, check.Objective)
			}
		}
		return fmt.Sprintf("The model is too slow at the peak: it missed %s.", cmp.Or(strings.Join(missed, " and "), "the rate")),
			quickerReplies + " It is shared with other customers, so provisioned throughput may be steadier."
	}
	problem = fmt.Sprintf("No size will help: even alone, requests take %s against %s.", spell.Millis(p.tail.observed), p.tail.Objective)
	switch target := w.run.Target; {
	case target.Index != nil && target.Index.StorageOptimized:
		return problem, "Storage-optimized endpoints take 300 to 500 ms a query. Build the index on a standard endpoint, which takes 20 to 50 ms."
	case target.Index != nil:
		return problem, "Ask for fewer results, use ANN in place of hybrid search, drop the reranker, or use fewer dimensions."
	case target.Kind.UsesTokens():
		return problem, quickerReplies
	}
	return problem, "Use a lighter model or fewer rows in a request, or move preprocessing and lookups off the serving path. Try a GPU only after that."
}

func (w *writer) onTheModel(p *problem) (problem, remedy string) {
	switch p.reason {
	case noModelFits:
		return fmt.Sprintf("The steps contradict each other: no model that fits the rest explains the one at %s QPS.", spell.Figure(p.step.rate())),
			"The target may have changed during the test, or have other callers. Look at the timeline and its logs, and size again."
	case noSize:
		return "No size meets the objectives in the model: the target stalls, or sends requests to busy workers, even when nearly idle.",
			"Look for pauses in the timeline and the target's logs, give its workers a queue, or loosen the objectives."
	case uncertain:
		if p.cause != "" {
			return fmt.Sprintf("A budget of %s for errors is too small to forecast.", spell.Percent(p.share)), "Allow 0.001% or more."
		}
		return "The steps also fit a target that no size would satisfy.", w.longerTest()
	case contended:
		return "With every slot busy, requests ran at under half the pace of a lone one, so the slots compete for something.",
			"If that is the endpoint's own cores, this size holds; if it is a service that the model calls, no size will. Size again with --verify to find out."
	case notScaledUp:
		return "The endpoint served less than its maximum promises, so it is not known how many GPUs were measured.",
			"Set its minimum equal to its maximum, and size again."
	case unnamedEntities:
		return "Traffic is split and the replies do not name their served entity, so a slow one cannot be told from a quick one.",
			"Size each alone, by giving its own URL (.../served-models/NAME/invocations) with --url, or prove the size with --verify."
	case cached:
		return "Repeated requests came from a cache, so the load did not show what first-time ones cost.",
			fmt.Sprintf("Give a payload with a distinct body for every request: this test sent %s.", spell.Figure(float64(result.Sum(w.run.Steps).Counts.Sent)))
	case bursting:
		return "Model units burst onto spare capacity by default, which is not reserved and flatters a test and --verify alike.",
			"Set burst_scaling_enabled to false and size again. If it is off already and the workspace does not show that, add --set burst_factor=1."
	case metricsDisagree:
		m := w.run.Metrics
		return fmt.Sprintf("The endpoint's metrics show a concurrency of %s and %s in the model, against the %d and %s that the size was worked from.",
				spell.Figure(m.Concurrency), spell.Millis(m.MeanModel), w.tested(), spell.Millis(p.time)),
			"Size again once no update is under way, or prove the size with --verify."
	}
	return "", ""
}

func (w *writer) onAnIndex(p *problem) (problem, remedy string) {
	const embedderRemedy = "A larger target_qps would not help. Give the embedding endpoint more capacity, or use a smaller or dedicated one, " +
		"which takes a new index. Or embed the queries yourself, and use an index with self-managed embeddings."
	peak := spell.Figure(w.goal.PeakQPS)
	switch p.reason {
	case emptyResults:
		return fmt.Sprintf("%s of the queries came back with no results, so the index did little work and nothing is sized from it.", spell.Percent(p.share)),
			"Check the filters and score threshold of the queries, and that the index has been synced."
	case slowRoute:
		return fmt.Sprintf("Queries took the slow route, which stops near %s QPS whatever target_qps says, so nothing is sized from them.", spell.Figure(w.limits.SlowRouteIndexQPS)),
			"Size again on the optimized route. It was not taken because " + w.run.Target.Index.SlowRoute + "."
	case scaling:
		return "A change of target_qps was in progress, so it is not known which size was measured.",
			"Wait until the endpoint's scaling_info says SCALING_CHANGE_APPLIED, or give a longer --wait, and size again."
	case endpointUnread:
		return fmt.Sprintf("The endpoint delivers %s QPS, and %s QPS needs at least %s times that, but its target_qps could not be read.",
				spell.Figure(p.qps), peak, spell.Figure(max(w.goal.PeakQPS/w.limits.MaxUse/p.qps, 1))),
			"This principal may query the index but not read its endpoint. Ask its owner for the present target, and give it with --current-target-qps."
	case neverFull:
		return fmt.Sprintf("The endpoint delivered %s QPS, and was not offered enough to show room for %s QPS.", spell.Figure(p.qps), peak), w.longerTest()
	case storageOptimized:
		return fmt.Sprintf("This storage-optimized endpoint delivers %s QPS, too little to meet the objectives at %s QPS with room to spare.", spell.Figure(p.qps), peak),
			"It has no target_qps. Build the index on a standard endpoint, or spread the queries over copies of it on several endpoints."
	case slowEmbedder:
		return fmt.Sprintf("The %s is the limit: even alone, text queries take %s against %s.", w.embedderName(), spell.Millis(p.tail.observed), p.tail.Objective), embedderRemedy
	case maskedRefusals:
		return fmt.Sprintf("Too few queries were sent to tell whether the %s refuses some: %d of %d were refused at %s QPS.",
			w.embedderName(), p.step.Counts.Sent-p.step.Counts.OK, p.step.Counts.Sent, spell.Figure(p.step.rate())), "Raise --budget, or prove the size with --verify."
	case embedderLimit:
		if p.share > 0 {
			return fmt.Sprintf("The %s is the limit: offered %s QPS, it refused %s of the queries.", w.embedderName(), spell.Figure(p.step.rate()), spell.Percent(p.share)), embedderRemedy
		}
		return fmt.Sprintf("The %s is the limit: offered %s QPS, text queries were served at %s, which leaves no room for a peak of %s.",
			w.embedderName(), spell.Figure(p.step.rate()), spell.Figure(p.qps), peak), embedderRemedy
	}
	return "", ""
}

func (w *writer) embedderName() string {
	return strings.TrimSpace("embedding endpoint " + w.run.Target.Index.Embedder)
}
