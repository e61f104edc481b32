package platform

import (
	"cmp"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
)

// Rule names a limit of the platform. It is also the code of the finding on it.
type Rule string

// The limits on a rate, which no size lifts.
const (
	OptimizedQPS   Rule = "optimized_qps"
	NotOptimized   Rule = "not_optimized"
	WorkspaceURL   Rule = "workspace_url"
	ProvisionedQPS Rule = "provisioned_qps"
	GatewayLimit   Rule = "gateway_rate_limit"
	TokenQuota     Rule = "token_quota"
)

// What to do about a limit, whether it was configured or met under load.
const (
	OptimizeRemedy = "Serve the model from a route-optimized endpoint, which this limit does not bind. " +
		"That takes a new endpoint, and OAuth in every caller. Until then, send several rows in each request."
	GatewayRemedy = "Have the endpoint's owner raise or remove the rate limit in its AI Gateway settings."
	batchRemedy   = "Send several rows in each request, or use more workspaces."
)

// QuotaRemedy is what to do about the quota of a kind of model.
func QuotaRemedy(kind result.TargetKind) string {
	switch kind {
	case result.External:
		return "Ask the model's provider for a higher limit, or move to a model that Databricks serves with provisioned throughput."
	case result.PayPerToken:
		return "The goal needs provisioned throughput, which has no token quotas: create the smallest such endpoint and size that. " +
			"Or ask Databricks for a higher quota."
	}
	return "The quota belongs to a model that this target calls: move that model to provisioned throughput, or ask Databricks for more."
}

func onRequest(override string) string {
	return fmt.Sprintf(" Databricks raises this on request; if it has for you, say so with --set %s=NUMBER.", override)
}

// Request is what the mean request takes of a limit on tokens.
type Request struct {
	InputTokens, OutputTokens float64
	// Reserved is the part of max_tokens that a reply does not use, times the share of a minute for which it runs.
	Reserved float64
	// Estimated is set until replies have stated their usage.
	Estimated bool
}

// Ceiling is a rate that no size of the target lifts.
type Ceiling struct {
	Rule Rule
	QPS  float64
	// Name reads as "the quota of 20,000 output tokens a minute".
	Name, Remedy string
	// Span is the time over which the limit counts.
	Span time.Duration
	// Firm is set where the limit is known to bind this traffic. Typical marks a
	// figure that differs by model, which Override would replace with the real one.
	Firm, Typical bool
	Override      string
	// comfortable is the share of the limit that the goal may take without a warning.
	comfortable float64
}

// Ceilings lists the limits on the rate of a run's target.
func (l Limits) Ceilings(run *result.Run, request Request) []Ceiling {
	var all []Ceiling
	if c, ok := l.routeCeiling(run.Target); ok {
		all = append(all, c)
	}
	if run.Target.Endpoint != nil {
		all = append(all, l.gatewayCeilings(run.Target, request)...)
	}
	if kind := run.Target.Kind; kind == result.PayPerToken || kind == result.External {
		all = append(all, l.quotas(run, request)...)
	}
	return all
}

func (l Limits) routeCeiling(t result.Target) (Ceiling, bool) {
	// The workspace's other endpoints take their part of these.
	const othersShare = 0.5
	shared := func(rule Rule, qps float64, by, remedy string) (Ceiling, bool) {
		return Ceiling{
			Rule: rule, QPS: qps, Span: time.Second, Firm: true, comfortable: 1 - othersShare, Remedy: remedy,
			Name: fmt.Sprintf("the %s QPS that a workspace's %s share", spell.Figure(qps), by),
		}, true
	}
	const ordinary = "endpoints off the optimized route"
	switch {
	case t.Kind == result.Provisioned:
		return shared(ProvisionedQPS, l.ProvisionedQPS, "provisioned-throughput endpoints", batchRemedy+onRequest("provisioned_qps"))
	case t.Kind.UsesTokens() || t.Kind == result.SearchIndex:
		return Ceiling{}, false
	case t.Route != result.Workspace:
		return shared(OptimizedQPS, l.OptimizedQPS, "route-optimized endpoints", batchRemedy+onRequest("optimized_qps"))
	case t.Endpoint != nil && t.Endpoint.RouteOptimized:
		return shared(WorkspaceURL, l.WorkspaceQPS, ordinary,
			"The URL given is the workspace's, but the endpoint has an optimized route: name it with --endpoint to use that.")
	}
	return shared(NotOptimized, l.WorkspaceQPS, ordinary, OptimizeRemedy+onRequest("workspace_qps"))
}

func (l Limits) gatewayCeilings(t result.Target, request Request) []Ceiling {
	var all []Ceiling
	for _, limit := range t.Endpoint.RateLimits {
		// A limit for each caller binds only if the traffic comes from few of them, as a language model's usually does.
		firm, scope := limit.Key == "user" && t.Kind.UsesTokens(), "each "+limit.Key
		if limit.Key == "endpoint" {
			firm, scope = true, "the endpoint"
		}
		add := func(amount int64, unit string, each float64, firm bool) {
			if amount > 0 && each > 0 {
				all = append(all, Ceiling{
					Rule: GatewayLimit, QPS: float64(amount) / time.Minute.Seconds() / each, Span: time.Minute,
					Name:   fmt.Sprintf("the AI Gateway limit of %s %s a minute for %s", spell.Figure(float64(amount)), unit, scope),
					Remedy: GatewayRemedy, Firm: firm, comfortable: l.MaxUse,
				})
			}
		}
		add(limit.Calls, "calls", 1, firm)
		add(limit.Tokens, "tokens", request.InputTokens+request.OutputTokens, firm && !request.Estimated)
	}
	return all
}

// quotas are those of a pay-per-token model. For an external one they are a yardstick.
func (l Limits) quotas(run *result.Run, request Request) []Ceiling {
	var all []Ceiling
	add := func(override, unit string, amount float64, span time.Duration, each float64) {
		_, known := run.Plan.Goal.Overrides[override]
		article := map[bool]string{true: "the", false: "a typical"}[known]
		if each > 0 {
			all = append(all, Ceiling{
				Rule: TokenQuota, QPS: amount / span.Seconds() / each, Span: span, Override: override,
				Name:   fmt.Sprintf("%s quota of %s %s", article, spell.Figure(amount), unit),
				Remedy: QuotaRemedy(run.Target.Kind), Firm: known && !request.Estimated, Typical: !known, comfortable: l.MaxUse,
			})
		}
	}
	add("input_tokens_per_minute", "input tokens a minute", l.InputTokensPerMinute, time.Minute, request.InputTokens)
	add(OutputQuota, "output tokens a minute", l.OutputTokensPerMinute, time.Minute, request.OutputTokens+request.Reserved)
	if run.Target.Kind == result.PayPerToken {
		add("queries_per_hour", "queries an hour", l.QueriesPerHour, time.Hour, 1)
	}
	return all
}

// OutputQuota is the Override of the quota against which max_tokens is reserved.
const OutputQuota = "output_tokens_per_minute"

// Binds reports whether the ceiling is known to refuse some of a rate.
func (c Ceiling) Binds(qps float64) bool { return c.Firm && qps > c.QPS }

// Problem says in one sentence how a rate over the ceiling stands to it.
func (c Ceiling) Problem(qps float64) string {
	problem := fmt.Sprintf("%s QPS is over %s", spell.Figure(qps), c.Name)
	if c.Span > time.Second {
		problem += fmt.Sprintf(", which allows %s QPS", spell.Figure(c.QPS))
	}
	return problem + "."
}

// Against is what to say of a peak under the ceiling, if anything. A peak of zero is no goal.
func (c Ceiling) Against(peak float64) (result.Finding, bool) {
	code := string(c.Rule)
	switch {
	case c.Typical:
	case c.Binds(peak):
		return result.Error.Findingf(code, "%s %s", c.Problem(peak), c.Remedy), true
	case peak > c.QPS:
		return result.Warning.Findingf(code, "%s It may bind. %s", c.Problem(peak), c.Remedy), true
	case peak > c.comfortable*c.QPS:
		return result.Warning.Findingf(cmp.Or(nearCodes[c.Rule], code),
			"The peak takes %s of %s, so a busy minute or another caller will meet 429s at any size. %s",
			spell.Percent(peak/c.QPS), c.Name, c.Remedy), true
	case c.Rule == WorkspaceURL:
		return result.Warning.Findingf(code, "Requests count against %s. %s", c.Name, c.Remedy), true
	case peak == 0 && (c.Rule == NotOptimized || c.Rule == GatewayLimit):
		return result.Note.Findingf(code, "No size lifts %s. %s", c.Name, c.Remedy), true
	}
	return result.Finding{}, false
}

var nearCodes = map[Rule]string{GatewayLimit: "near_quota", TokenQuota: "near_quota"}

// GatewayQPS is the tightest AI Gateway limit on calls that is known to bind, or zero.
func GatewayQPS(target result.Target) (tightest float64) {
	if target.Endpoint == nil {
		return 0
	}
	for _, c := range (Limits{}).gatewayCeilings(target, Request{}) {
		if c.Firm {
			tightest = min(cmp.Or(tightest, c.QPS), c.QPS)
		}
	}
	return tightest
}
