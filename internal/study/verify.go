package study

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
	"github.com/loadtest/loadtest/pkg/slo"
)

const (
	// mostResizes bounds Verify, since each one takes minutes and is billed.
	mostResizes = 3
	// holdRequests are enough to show a p99 and an error share of 0.1%.
	holdRequests = 3000
	// usualHold is long enough for a slow backlog to show.
	usualHold = time.Minute
	// shortestFailure is long enough for a quick one to show.
	shortestFailure = 4 * time.Second
)

// Verify proves the size of a sized run: it has the target resized, with the minimum pinned to the maximum,
// and holds the peak. If that fails it tries the larger size that the sizing then gives. An index with no target
// first gets one to measure. It does nothing where there is no size to prove, and never restores the target.
func Verify(ctx context.Context, driver Driver, run *result.Run, resize func(context.Context, *sizing.Recommendation) error) error {
	s := newSizer(driver, run)
	if goal := run.Plan.Goal; goal.MaxRate > 0 && goal.MaxRate < goal.PeakQPS {
		run.Findings = append(run.Findings, result.Error.Findingf("not_verified",
			"Nothing was resized or verified, because the peak of %v QPS is above the highest rate allowed, %v. Raise --max-rate.",
			goal.PeakQPS, goal.MaxRate))
		return nil
	}
	s.latency = max(result.Sum(run.StepsFor(result.Unloaded)).Service.Mean(), time.Microsecond)
	decision := sizing.Decide(run)
	if s.size = decision.TrialTarget(); s.size > 0 {
		if err := resize(ctx, &sizing.Recommendation{TargetQPS: s.size}); err != nil {
			return fmt.Errorf("setting a first target of %d: %w", s.size, err)
		}
		if err := s.load(ctx); err != nil && !errors.Is(err, errBudgetSpent) {
			return err
		}
		decision = sizing.Decide(run)
	}
	tried := 0
	for range mostResizes {
		size := decision.Size()
		if size <= tried || decision.Verdict == result.Fail {
			return nil
		}
		if err := resize(ctx, decision.Sizes().Pinned()); err != nil {
			return fmt.Errorf("resizing to %d: %w", size, err)
		}
		verdict, err := s.holdPeak(ctx, size)
		if errors.Is(err, ErrTokenBudget) {
			return nil
		}
		if err != nil || verdict != result.Fail {
			return err
		}
		tried, decision = size, sizing.Decide(run)
	}
	return nil
}

// holdPeak ramps a fresh size up and holds the peak, twice if the client fell behind the first time.
func (s *sizer) holdPeak(ctx context.Context, size int) (result.Verdict, error) {
	peak := s.run.Plan.Goal.PeakQPS
	length := max(min(usualHold, s.budget/3), timeFor(holdRequests, peak), timeToSupport(s.run.Plan.Objectives, peak))
	length = min(length, s.budget).Truncate(time.Millisecond)
	ramp := result.Load{Purpose: result.Warmup, Rate: peak / 4, EndRate: peak, Duration: min(usualHold, s.budget/3) / 4}
	if _, err := s.driver.Offer(ctx, Trial{Load: ramp, Size: size}); err != nil {
		return result.Invalid, err
	}
	for range 2 {
		// The step runs on long enough to show by how much a size falls short.
		step, err := s.driver.Offer(ctx, Trial{Load: result.Steady(result.Verify, peak, length), Size: size, Enough: func(step *result.Step) bool {
			return step.Elapsed >= length/4 && s.hopeless(step) || step.Elapsed >= shortestFailure && s.backedUp(step)
		}})
		if err != nil {
			return result.Invalid, err
		}
		if verdict := slo.Try(step, s.run.Plan.Objectives); verdict != result.Invalid {
			return verdict, nil
		}
	}
	return result.Invalid, nil
}

func timeFor(requests, rate float64) time.Duration {
	return time.Duration(min(requests/rate, DefaultBudget.Seconds()*1000) * float64(time.Second))
}

// timeToSupport is how long a rate takes to show every percentile, with a fifth more for the luck of the arrivals.
func timeToSupport(objectives []result.Objective, rate float64) (length time.Duration) {
	for _, o := range objectives {
		length = max(length, timeFor(1.2*float64(slo.Support(o)), rate))
	}
	return length
}

// hopeless reports whether a step under way could no longer pass, even if all its remaining requests did well.
func (s *sizer) hopeless(step *result.Step) bool {
	const fewest = 20
	if step.Counts.Sent < fewest {
		return false
	}
	expected := max(step.Rate, step.PerSecond(step.Counts.Sent)) * step.Duration.Seconds()
	rest := max(0, int64(expected)-step.Counts.Sent)
	best := step.Clone()
	best.Timeline = nil
	best.Counts.Add(result.Counts{Scheduled: rest, Sent: rest, OK: rest})
	for _, h := range []*result.Histogram{&best.Latency, &best.Service, &best.FirstToken, &best.PerToken} {
		if !h.IsZero() {
			h.RecordN(h.Min(), rest)
		}
	}
	return slo.Try(best, s.run.Plan.Objectives) == result.Fail
}
