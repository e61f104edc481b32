// Package study decides the order of a test's steps (probe, one client, overload,
// part loads, proof), offers them through a Driver, and sums up the run.
package study

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
	"github.com/loadtest/loadtest/pkg/slo"
)

const (
	// DefaultBudget bounds a test that does not settle sooner, where the goal sets no budget.
	DefaultBudget = 10 * time.Minute
	// longestFirstRound leaves half of a default budget for the steps that the first round shows to be needed.
	longestFirstRound = DefaultBudget / 2
)

// The most that each step of the first round takes of it. Each ends sooner once it has enough requests.
const (
	warmUpShare   = 0.02
	aloneShare    = 0.2
	scoutShare    = 0.03
	overloadShare = 0.18
	restShare     = 0.04
	partShare     = 0.2
)

// Part loads are shares of the saturated throughput. At these a shared queue hardly waits and separate ones plainly do.
const threeEighths, half, threeQuarters = 0.375, 0.5, 0.75

// loadedRequests fix a throughput to about 1%, and show a few refusals in a thousand.
const loadedRequests = 3000

// Size takes the measurements that sizing needs. It stops when the answer is
// settled, or at the budget of run.Plan.Goal, and keeps to its highest rate.
func Size(ctx context.Context, driver Driver, run *result.Run) error {
	run.Plan.Goal.MaxRate = highestRate(run.Plan.Goal)
	s := newSizer(driver, run)
	measure := s.measure
	switch target := run.Target; {
	case !(s.maxRate > 0):
		return errors.New("there is no peak rate to size for; give --peak-qps")
	case target.Index != nil && (target.Index.SlowRoute != "" || target.Index.Scaling):
		// Nothing will be sized, so there is no cause to overload it.
		measure = func(ctx context.Context) error { return s.alone(ctx, aloneRequests, s.share(aloneShare)) }
	case target.Kind.UsesTokens() && target.Kind != result.Provisioned:
		measure = s.holdForQuotas
	}
	err := measure(ctx)
	if errors.Is(err, ErrTokenBudget) || errors.Is(err, errBudgetSpent) {
		return nil
	}
	return err
}

var errBudgetSpent = errors.New("the budget is spent")

// sizer is a study under way.
type sizer struct {
	driver  Driver
	run     *result.Run
	maxRate float64
	// budget is the most time that the study may take, and spent what it has taken.
	budget, spent time.Duration
	// latency is the best knowledge so far of the mean time of a request that is alone.
	latency time.Duration
	// size marks the steps of a target that was resized in order to be measured.
	size int
}

func highestRate(goal result.Goal) float64 { return cmp.Or(goal.MaxRate, 2*goal.PeakQPS) }

func newSizer(driver Driver, run *result.Run) *sizer {
	goal := run.Plan.Goal
	s := &sizer{
		driver: driver, run: run, budget: cmp.Or(goal.Budget, DefaultBudget), maxRate: highestRate(goal),
		latency: max(run.Probe.Latency, time.Millisecond),
	}
	// Load that a gateway turns away teaches nothing, and spoils the rest of the minute.
	if limit := platform.GatewayQPS(run.Target); limit > 0 {
		s.maxRate = min(s.maxRate, 0.9*limit)
	}
	return s
}

func (s *sizer) measure(ctx context.Context) error {
	if sound, err := s.timeAlone(ctx); err != nil || !sound {
		return err
	}
	if err := s.load(ctx); err != nil {
		return err
	}
	return s.settle(ctx)
}

// load shows how the target behaves when it is full, and then part full.
func (s *sizer) load(ctx context.Context) error {
	overload, err := s.overload(ctx)
	if err != nil {
		return err
	}
	// One client lets a limit by the second forget the overload. By now its bodies may also be repeats, which shows a cache.
	if err := s.alone(ctx, restRequests, s.share(restShare)); err != nil {
		return err
	}
	reading := slo.Read(overload)
	if !reading.Saturated(s.latency) {
		// There is no saturation to take shares of, so one step tries the peak.
		rate := min(s.run.Plan.Goal.PeakQPS, half*max(overload.Rate, reading.Served))
		_, err := s.measured(ctx, s.steady(result.Search, rate, partShare))
		return err
	}
	first, err := s.measured(ctx, s.steady(result.Search, half*reading.Served, partShare))
	if err != nil {
		return err
	}
	// A target that is already too slow at half load will be run at less, so that is where its model must be right.
	second := threeQuarters
	if first.Counts.ErrorShare() == 0 && len(slo.ClearlyBroken(first, s.run.Plan.Objectives)) > 0 {
		second = threeEighths
	}
	if _, err := s.measured(ctx, s.steady(result.Search, second*reading.Served, partShare)); err != nil {
		return err
	}
	return s.examineEmbedder(ctx, overload)
}

// settle offers whatever the sizing is least sure of, in ever longer steps, until it is sure.
func (s *sizer) settle(ctx context.Context) error {
	// An autoscaler comes down after about five minutes below its target, and the endpoint would no longer be the one measured.
	const scaleDown = 4 * time.Minute
	if s.autoscales() {
		s.budget = min(s.budget, s.spent+scaleDown)
	}
	// Bodies that an overload refused are still new, so it can take two more rounds to reach nothing but repeats.
	reloads := 2
	// More rounds than this would be too short to add much, as the budget is spent after about as many.
	const mostRounds = 8
	for round := 0; ; round++ {
		if sizing.MayHideCache(s.run) {
			if err := s.alone(ctx, restRequests, s.share(restShare)); err != nil {
				return err
			}
		}
		for ; reloads > 0 && sizing.SpoiltByCache(s.run) && s.left() > s.share(overloadShare); reloads-- {
			if err := s.alone(ctx, aloneRequests, s.share(restShare)); err != nil {
				return err
			}
			if err := s.load(ctx); err != nil {
				return err
			}
		}
		// Each step adds half as much again, so there are few rounds and little is spent beyond what was needed.
		s.spent += s.thinking()
		length := min(max(s.spent/2, 10*time.Second), s.left()-s.share(restShare))
		if length < max(s.spent/10, 4*s.latency) || round == mostRounds {
			return nil
		}
		load, ok := sizing.Decide(s.run).Next(length, s.maxRate)
		if !ok {
			return nil
		}
		if load.Concurrency == 1 {
			load.MaxRate = s.maxRate
		}
		if _, err := s.measured(ctx, Trial{Load: load, Enough: s.backedUp}); err != nil && !errors.Is(err, ErrNoVectors) {
			return err
		}
	}
}

// thinking is the time allowed for working out a size. It is a fixed allowance, as a study must not depend on the clock.
func (s *sizer) thinking() time.Duration { return min(time.Second, s.budget/20) }

// share is a part of the first round.
func (s *sizer) share(of float64) time.Duration {
	if s.run.Payload.TextQueries {
		of *= 1 - 3*embedderShare
	}
	return time.Duration(of * float64(min(s.budget, longestFirstRound)))
}

// left keeps back the time for the final answer.
func (s *sizer) left() time.Duration { return s.budget - s.spent - s.thinking() }

// lengthFor is how long so many requests take at a rate, within a share of the first round. Even on a fast
// target a step must be too long for one hiccup to matter, and on a slow one much longer than a request.
func (s *sizer) lengthFor(requests, rate, share float64) time.Duration {
	return min(max(timeFor(requests, rate), 3*time.Second, 10*s.latency), s.share(share))
}

func (s *sizer) steady(purpose result.Purpose, rate, share float64) Trial {
	const slowest = 0.001 // so that a target which served nothing still gives a valid rate
	rate = min(max(rate, slowest), s.maxRate)
	return Trial{Load: result.Steady(purpose, rate, s.lengthFor(loadedRequests, rate, share)), Enough: s.backedUp}
}

// offer runs a trial, shortened so that it and the wait for its last replies fit the budget.
func (s *sizer) offer(ctx context.Context, trial Trial) (*result.Step, error) {
	drain := 2 * s.latency
	if n := len(s.run.Steps); n > 0 && trial.Concurrency != 1 {
		drain = max(drain, s.run.Steps[n-1].Effort.Drain)
	}
	trial.Duration = min(trial.Duration, s.left()-drain).Truncate(time.Millisecond)
	if trial.Duration <= 0 {
		return nil, errBudgetSpent
	}
	trial.Size, trial.Within = s.size, s.left()
	if err := s.ration(&trial); err != nil {
		return nil, err
	}
	step, err := s.driver.Offer(ctx, trial)
	if step != nil {
		s.spent += step.Elapsed + step.Effort.Drain
	}
	return step, err
}

// measured offers a trial that the sizing will use, and once more if the client was late for it.
func (s *sizer) measured(ctx context.Context, trial Trial) (*result.Step, error) {
	step, err := s.offer(ctx, trial)
	if err == nil && slo.Read(step).Late && s.left() > 2*trial.Duration {
		return s.offer(ctx, trial)
	}
	return step, err
}

// backedUp ends a step that has more requests waiting than any step is meant to have. A step under way counts only
// those that have ended, so the rest are those that its rate has made due, less three standard errors for luck.
func (s *sizer) backedUp(step *result.Step) bool {
	due := step.Rate * step.Elapsed.Seconds()
	waiting := due - 3*math.Sqrt(due) - float64(step.Counts.Scheduled)
	return waiting > 1.5*s.deepWait().Seconds()*step.Rate
}
