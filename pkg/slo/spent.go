package slo

import "github.com/loadtest/loadtest/pkg/result"

// Spent is how much of what an objective allows a step uses up: its share of misses over the share allowed, or its
// mean over the limit. At 1 the objective is broken. That of several steps is their mean, weighed by requests.
func Spent(step *result.Step, o result.Objective) float64 {
	t := tally(step, o)
	switch {
	case t.misses == 0 && o.IsShare(), t.requests == 0:
		return 0
	case !o.IsShare() && o.Percentile == 0:
		return t.fromSend.Mean().Seconds() / o.Limit.Seconds()
	}
	// An objective that allows no miss at all is broken by one in a billion.
	return float64(t.misses) / float64(t.requests) / max(Allowed(o), 1e-9)
}
