package platform

import (
	"fmt"

	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
)

// WidestRange is the largest ratio of maximum to minimum among the presets, which Databricks chose.
const WidestRange = 4

// Excess is a concurrency that is over a limit of the platform.
type Excess struct {
	Rule        Rule
	Need, Limit float64
	// Scope reads as "for one model".
	Scope, remedy string
}

// Excesses holds an endpoint's total concurrency, and that of its largest served entity, to the limits.
func (l Limits) Excesses(endpoint *result.Endpoint, total, largest int) []Excess {
	var all []Excess
	add := func(rule Rule, need int, limit float64, scope, remedy string) {
		if float64(need) > limit {
			all = append(all, Excess{rule, float64(need), limit, scope, remedy})
		}
	}
	if endpoint != nil && endpoint.InferenceTables {
		add("inference_table_concurrency", total, l.InferenceTableConcurrency, "for an endpoint with inference tables", "turn inference tables off")
	}
	add("model_concurrency", largest, l.ModelConcurrency, "for one model", "split the traffic between endpoints")
	add("workspace_concurrency", total, l.WorkspaceConcurrency, "for a workspace", "use more workspaces")
	return all
}

// Problem is one sentence on what a peak needs.
func (e Excess) Problem(peak float64) string {
	return fmt.Sprintf("%s QPS needs a concurrency of %s, but the limit is %s %s.",
		spell.Figure(peak), spell.Figure(e.Need), spell.Figure(e.Limit), e.Scope)
}

// Finding is the problem and what to do about it.
func (e Excess) Finding(peak float64) result.Finding {
	return result.Error.Findingf(string(e.Rule), "%s Send several rows in each request, use a lighter model, or %s.%s",
		e.Problem(peak), e.remedy, onRequest(string(e.Rule)))
}

// Autoscales reports whether a served entity can be awake at more than one size.
func Autoscales(n result.Entity) bool {
	return n.MaxConcurrency > max(n.MinConcurrency, ConcurrencyStep) || n.MaxThroughput > n.MinThroughput
}
