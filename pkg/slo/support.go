package slo

import (
	"math"
	"slices"

	"github.com/loadtest/loadtest/pkg/result"
)

// Allowed is the share of requests that may miss an objective, or zero for a mean.
func Allowed(o result.Objective) float64 {
	if o.Percentile > 0 {
		return 1 - o.Percentile/100
	}
	return o.Share
}

// Support is how many requests, with no miss, show a percentile at 95% confidence: 299 for p99.
func Support(o result.Objective) int64 {
	if o.Percentile == 0 {
		return 1
	}
	return int64(math.Ceil(math.Log(0.05) / math.Log(o.Percentile/100)))
}

// Supports reports whether the step had the requests to show every percentile among the objectives.
func (r Reading) Supports(objectives []result.Objective) bool {
	return !slices.ContainsFunc(objectives, func(o result.Objective) bool { return r.sent < Support(o) })
}

// Clock is the target's own times that an objective on a time bounds.
func Clock(step *result.Step, o result.Objective) result.Histogram {
	switch o.Metric {
	case result.MetricFirstToken:
		return step.FirstToken
	case result.MetricPerToken:
		return step.PerToken
	}
	return step.Service
}
