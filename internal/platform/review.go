package platform

import (
	"fmt"
	"math"

	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
)

// review gathers the findings on one run.
type review struct {
	name     string
	goal     result.Goal
	payload  result.Payload
	limits   Limits
	findings []result.Finding
}

// Review says what in a target's present configuration would hurt in
// production, from the run's target, payload and goal alone. An error means
// that requests will be refused, or that the goal is out of reach as things are.
func Review(run *result.Run) []result.Finding {
	goal := run.Plan.Goal
	r := review{name: run.Target.Name, goal: goal, payload: run.Payload, limits: LimitsWith(goal.Overrides)}
	if e := run.Target.Endpoint; e != nil {
		r.update(e)
		r.warmth(e)
		r.ceilings(run)
		r.payloadSize(run.Target)
	}
	if x := run.Target.Index; x != nil {
		r.index(x)
	}
	return r.findings
}

func (r *review) add(severity result.Severity, code, format string, args ...any) {
	r.findings = append(r.findings, severity.Findingf(code, format, args...))
}

// against is an error if the goal is over a limit, and otherwise the given severity.
func (r *review) against(limitQPS float64, otherwise result.Severity) result.Severity {
	if r.goal.PeakQPS > limitQPS {
		return result.Error
	}
	return otherwise
}

func (r *review) update(e *result.Endpoint) {
	if e.Updating {
		r.add(result.Warning, "pending_update", "An update of %s is in progress, so its size or model may change during a test. "+
			"Wait for it to finish, or give a longer --wait.", r.name)
	}
	if e.UpdateFailed {
		r.add(result.Warning, "update_failed", "The last update of %s failed, so version %d of its configuration still serves. "+
			"Check that this is the one you mean to test.", r.name, e.ConfigVersion)
	}
}

func (r *review) warmth(e *result.Endpoint) {
	for _, n := range e.Entities {
		low, high, field := n.MinConcurrency, n.MaxConcurrency, "min_provisioned_concurrency"
		if n.MaxThroughput > 0 {
			low, high, field = n.MinThroughput, n.MaxThroughput, "min_provisioned_throughput"
		}
		switch {
		case n.TrafficPercent == 0:
		case n.ScaleToZero:
			r.add(result.Warning, "scale_to_zero", "%s scales to zero, so it keeps no warm minimum: after a quiet spell, callers wait "+
				"seconds to minutes for it to start, with no guarantee of capacity. For production, turn scale_to_zero_enabled off.", n.Name)
		case low == 0 && high > 0:
			r.add(result.Warning, "no_warm_minimum", "%s has no warm minimum. Set %s to cover the usual load and its routine bursts.", n.Name, field)
		case high > WidestRange*low:
			r.add(result.Warning, "low_warm_minimum", "%s must grow from %d to %d, and a spike is throttled while it does. "+
				"Raise %s to cover the usual load and its routine bursts.", n.Name, low, high, field)
		}
	}
}

func (r *review) ceilings(run *result.Run) {
	if run.Target.Route == result.Optimized {
		r.add(result.Note, "optimized_gives_up", "A route-optimized endpoint has no AI Gateway rate limits and no usage tracking. "+
			"If you need either, do it in the caller.")
	}
	// No reply has been counted, so each is taken to run to its max_tokens.
	request := Request{InputTokens: r.payload.PromptTokens, OutputTokens: r.payload.MaxTokens, Estimated: true}
	for _, c := range r.limits.Ceilings(run, request) {
		if finding, ok := c.Against(r.goal.PeakQPS); ok {
			r.findings = append(r.findings, finding)
		}
	}
}

func (r *review) payloadSize(t result.Target) {
	largest, limit := float64(r.payload.MaxBytes), r.limits.PayloadBytes
	if t.Endpoint.Agent || t.Kind.UsesTokens() {
		limit = r.limits.AgentPayloadBytes
	}
	switch {
	case largest > limit:
		r.add(result.Error, "payload_too_large", "The largest request has %s, and this endpoint refuses those over %s. "+
			"Send fewer rows in each, or pass a reference to the data.", megabytes(largest), megabytes(limit))
	case largest > r.limits.LoggedPayloadBytes:
		severity := result.Note
		if t.Endpoint.InferenceTables {
			severity = result.Warning
		}
		r.add(severity, "payload_not_logged", "The largest request has %s, and inference tables do not log those over %s. "+
			"Send smaller ones if every request must be on record.", megabytes(largest), megabytes(r.limits.LoggedPayloadBytes))
	}
}

func (r *review) index(x *result.Index) {
	if x.SlowRoute != "" {
		r.add(r.against(r.limits.SlowRouteIndexQPS, result.Warning), "slow_route",
			"Queries take the workspace's route, which stops near %s QPS whatever target_qps is: %s.", spell.Figure(r.limits.SlowRouteIndexQPS), x.SlowRoute)
	}
	if x.Scaling {
		r.add(result.Warning, "scaling_in_progress", "A scaling change of endpoint %s is in progress, so its capacity is not yet that of its "+
			"target_qps. Wait for SCALING_CHANGE_APPLIED, or give a longer --wait.", x.Endpoint)
	}
	switch peak := r.goal.PeakQPS; {
	case !x.EndpointRead && x.TargetQPS == 0:
		r.add(result.Note, "endpoint_unread", "The principal may query %s but not read its endpoint, %s. "+
			"Give the endpoint's target_qps with --current-target-qps.", r.name, x.Endpoint)
	case x.StorageOptimized:
		severity := result.Note
		if peak > r.limits.StorageOptimizedQPS {
			severity = result.Warning
		}
		r.add(severity, "storage_optimized", "Endpoint %s is storage-optimized: it has no target_qps, and typically holds up to %s QPS. "+
			"For more, build the index on a standard endpoint.", x.Endpoint, spell.Figure(r.limits.StorageOptimizedQPS))
	case x.TargetQPS == 0:
		r.add(result.Note, "no_target_qps", "Endpoint %s has no target_qps. It does not autoscale, so load beyond its default capacity gets 429s.", x.Endpoint)
	case peak > float64(x.TargetQPS):
		r.add(result.Warning, "target_below_goal", "The goal of %s QPS is over the target_qps with which endpoint %s was found, %d, and that does not autoscale.",
			spell.Figure(peak), x.Endpoint, x.TargetQPS)
	}
	if x.Indexes > 1 {
		r.add(result.Note, "shared_endpoint", "Endpoint %s serves %d indexes, which share its capacity: a test takes from the others.", x.Endpoint, x.Indexes)
	}
	if x.EmbedderKind == result.PayPerToken && (r.payload.TextQueries || r.payload.Bodies == 0) {
		r.add(result.Note, "shared_embedder", "Text queries are embedded by %s, a pay-per-token endpoint whose quota the whole workspace shares "+
			"and no target_qps raises.", x.Embedder)
	}
}

// megabytes rounds up, so that a size over a limit never reads the same as the limit.
func megabytes(bytes float64) string { return fmt.Sprint(math.Ceil(bytes/(1<<20)*10)/10, " MB") }
