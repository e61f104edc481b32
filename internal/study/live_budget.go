package study

import (
	"math"
	"sync/atomic"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// tokenBudget reserves a request's expected tokens before it is sent and
// settles when it ends, so that requests in flight cannot overrun the budget.
type tokenBudget struct {
	perRequest int64
	left       atomic.Int64
	spent      atomic.Bool
}

// newTokenBudget is one shard's share of what the run has left, or nil if it has no budget.
func newTokenBudget(run *result.Run, shards int) *tokenBudget {
	if run.Plan.Goal.TokenBudget == 0 {
		return nil
	}
	b := &tokenBudget{perRequest: int64(math.Ceil(sizing.TokensPerRequest(run).Total()))}
	b.left.Store((run.Plan.Goal.TokenBudget - sizing.TokensUsed(run)) / int64(shards))
	return b
}

func (b *tokenBudget) admit() bool {
	if b.left.Add(-b.perRequest) < 0 {
		b.spent.Store(true)
	}
	return !b.spent.Load()
}

// Record implements attack.Sink. A request that broke off keeps its reservation, as it may be billed.
func (b *tokenBudget) Record(_ int, s *attack.Sample) {
	if used := int64(s.InputTokens + s.OutputTokens); used > 0 {
		b.left.Add(b.perRequest - used)
	} else if s.Kind == attack.Unsent || s.Cause == attack.CauseConnect || s.Status/100 == 4 {
		b.left.Add(b.perRequest)
	}
}

// admitOnly admits so many requests, of those that also admits, if it is set.
func admitOnly(requests int, also func() bool) func() bool {
	var admitted atomic.Int64
	return func() bool { return admitted.Add(1) <= int64(requests) && (also == nil || also()) }
}
