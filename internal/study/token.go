package study

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// ErrTokenBudget comes from a Driver, with the step that it cut short, when
// the run has used its tokens. The study ends there, and is not a failure.
var ErrTokenBudget = errors.New("the token budget is spent")

// quotaSpan is long enough to use up a quota by the minute, and one that starts with a minute in hand.
const quotaSpan = 2 * time.Minute

// holdForQuotas is the study of a model that has no size to find and is paid by the token: it only holds the peak.
func (s *sizer) holdForQuotas(ctx context.Context) error {
	peak, length, _ := Bounds(s.run)
	if !(peak > 0) || sizing.OverKnownQuota(s.run) {
		return nil
	}
	_, err := s.measured(ctx, Trial{Load: result.Steady(result.Search, peak, length), Enough: s.hopeless})
	return err
}

// Bounds are the highest rate and the longest time that Size will offer, and whether it will overload the target.
func Bounds(run *result.Run) (rate float64, length time.Duration, overloads bool) {
	s, goal := newSizer(nil, run), run.Plan.Goal
	if kind := run.Target.Kind; kind.UsesTokens() && kind != result.Provisioned {
		rate = min(goal.PeakQPS, cmp.Or(goal.MaxRate, goal.PeakQPS))
		return rate, min(s.budget, max(quotaSpan, timeToSupport(run.Plan.Objectives, rate))), false
	}
	return s.maxRate, s.budget, true
}

// tokenShares are the most that one step on provisioned throughput may take of the tokens that are left.
var tokenShares = map[result.Purpose]float64{
	result.Warmup: 0.08, result.Unloaded: 0.1, result.Overload: 0.35, result.Search: 0.4,
}

// hurried reports whether half of the time or of the tokens is gone, which leaves none for looking further.
func (s *sizer) hurried() bool {
	tokens := s.run.Plan.Goal.TokenBudget
	return s.left() < s.budget/2 || tokens > 0 && sizing.TokensUsed(s.run) > tokens/2
}

// ration fits a trial to the token budget, so that the first steps do not starve those that decide.
func (s *sizer) ration(trial *Trial) error {
	budget := s.run.Plan.Goal.TokenBudget
	if budget == 0 {
		return nil
	}
	// The rest of a single step's share allows for arrivals and replies that are more than the mean.
	share, provisioned := 0.85, s.run.Target.Kind == result.Provisioned
	if provisioned {
		share = tokenShares[trial.Purpose]
	}
	left := float64(budget-sizing.TokensUsed(s.run)) / max(sizing.TokensPerRequest(s.run).Total(), 1)
	requests := share * left
	if trial.Concurrency > 0 {
		// A closed loop shows nothing until its clients have come round again.
		if requests = max(requests, min(2*float64(trial.Concurrency), left/2)); requests < 1 {
			return ErrTokenBudget
		}
		trial.Requests = min(cmp.Or(trial.Requests, int(requests)), int(requests))
		return nil
	}
	rate := trial.Rate
	if trial.Purpose == result.Overload {
		rate /= pastSaturation // a refused request uses no tokens
	}
	if seconds := requests / rate; seconds < trial.Duration.Seconds() {
		trial.Duration = max(time.Duration(seconds*float64(time.Second)).Truncate(time.Millisecond), time.Millisecond)
		if provisioned && trial.Duration < 3*s.latency {
			return ErrTokenBudget // so short a step would pass at any rate
		}
	}
	return nil
}
