package platform

import (
	"strings"
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

// codes spells findings briefly, with "!" after an error.
func codes(findings []result.Finding) string {
	var all []string
	for _, f := range findings {
		if f.Severity == result.Error {
			f.Code += "!"
		}
		all = append(all, f.Code)
	}
	return strings.Join(all, " ")
}

func TestReviewOfAnEndpoint(t *testing.T) {
	type run = result.Run
	entity := func(r *run) *result.Entity { return &r.Target.Endpoint.Entities[0] }
	limit := func(l result.RateLimit) func(*run) {
		return func(r *run) { r.Target.Endpoint.RateLimits, r.Payload.PromptTokens = []result.RateLimit{l}, 10 }
	}
	optimize := func(r *run) { r.Target.Route, r.Target.Endpoint.RouteOptimized = result.Optimized, true }
	for i, c := range []struct {
		want   string
		change func(*run)
	}{
		{"", func(*run) {}},
		{"scale_to_zero", func(r *run) { entity(r).ScaleToZero = true }},
		{"", func(r *run) { entity(r).ScaleToZero, entity(r).TrafficPercent = true, 0 }},
		{"no_warm_minimum", func(r *run) { entity(r).MinConcurrency = 0 }},
		{"low_warm_minimum", func(r *run) { entity(r).MaxConcurrency = 20 }},
		{"pending_update", func(r *run) { r.Target.Endpoint.Updating = true }},
		{"update_failed", func(r *run) { r.Target.Endpoint.UpdateFailed = true }},
		{"not_optimized", func(r *run) { r.Plan.Goal = result.Goal{} }},
		{"not_optimized", func(r *run) { r.Plan.Goal.PeakQPS = 200 }},
		{"not_optimized!", func(r *run) { r.Plan.Goal.PeakQPS = 201 }},
		{"", func(r *run) {
			r.Plan.Goal = result.Goal{PeakQPS: 201, Overrides: map[string]float64{"workspace_qps": 1000}}
		}},
		{"", func(r *run) { r.Plan.Goal.PeakQPS, r.Target.Kind = 201, result.PayPerToken }},
		{"provisioned_qps!", func(r *run) { r.Plan.Goal.PeakQPS, r.Target.Kind = 201, result.Provisioned }},
		{"workspace_url", func(r *run) { r.Target.Endpoint.RouteOptimized = true }},
		{"optimized_gives_up", optimize},
		{"optimized_gives_up optimized_qps!", func(r *run) { optimize(r); r.Plan.Goal.PeakQPS = 300_001 }},
		{"", limit(result.RateLimit{Key: "endpoint", Calls: 3750})},
		{"near_quota", limit(result.RateLimit{Key: "endpoint", Calls: 3000})},
		{"gateway_rate_limit!", limit(result.RateLimit{Key: "endpoint", Calls: 2999})},
		{"gateway_rate_limit", limit(result.RateLimit{Key: "user", Calls: 2999})},
		{"gateway_rate_limit", limit(result.RateLimit{Key: "endpoint", Tokens: 29_999})},
		{"", func(r *run) { r.Payload.MaxBytes = 1 << 20 }},
		{"payload_not_logged", func(r *run) { r.Payload.MaxBytes = 16 << 20 }},
		{"payload_too_large!", func(r *run) { r.Payload.MaxBytes = 16<<20 + 1 }},
		{"payload_too_large!", func(r *run) { r.Payload.MaxBytes, r.Target.Endpoint.Agent = 4<<20+1, true }},
		{"payload_too_large!", func(r *run) { r.Payload.MaxBytes, r.Target.Kind = 4<<20+1, result.PayPerToken }},
		{"", func(r *run) { r.Target = result.Target{Kind: result.PlainURL} }},
	} {
		r := &run{Plan: result.Plan{Goal: result.Goal{PeakQPS: 50}}, Target: result.Target{
			Kind: result.CustomModel, Route: result.Workspace,
			Endpoint: &result.Endpoint{Entities: []result.Entity{{TrafficPercent: 100, MinConcurrency: 4, MaxConcurrency: 16}}},
		}}
		c.change(r)
		if got := codes(Review(r)); got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestReviewOfAnIndex(t *testing.T) {
	for want, x := range map[string]result.Index{
		"":                                {TargetQPS: 100},
		"slow_route! scaling_in_progress": {TargetQPS: 100, SlowRoute: "a personal access token", Scaling: true},
		"endpoint_unread":                 {},
		"no_target_qps":                   {EndpointRead: true},
		"storage_optimized":               {EndpointRead: true, StorageOptimized: true},
		"target_below_goal":               {TargetQPS: 99},
		"shared_endpoint shared_embedder": {TargetQPS: 100, Indexes: 2, EmbedderKind: result.PayPerToken},
	} {
		run := &result.Run{Plan: result.Plan{Goal: result.Goal{PeakQPS: 100}}, Target: result.Target{Kind: result.SearchIndex, Index: &x}}
		if got := codes(Review(run)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
