// Package study decides the order of a test's steps (probe, warm up, search,
// verify), offers them through a Driver, and sums up the run.
package study

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
	"github.com/loadtest/loadtest/pkg/slo"
)

// The most that each phase takes of the budget. Each ends sooner once it has
// enough samples, and the capacity search gets what is left.
const (
	warmupShare   = 0.03
	unloadedShare = 0.22
	scaleUpShare  = 0.15
	overloadShare = 0.42
)

// shortestStep keeps rounding from leaving a step too short to mean anything.
const shortestStep = 100 * time.Millisecond

// Size takes the measurements that sizing.Advise needs, within the budget and
// the highest rate of run.Plan.Goal.
func Size(ctx context.Context, driver Driver, run *result.Run) error {
	run.Plan.Goal.MaxRate = highestRate(run.Plan.Goal)
	s := newSizer(driver, run)
	measure := s.measure
	switch target := run.Target; {
	case target.Index != nil:
		measure = s.measureIndex
	case target.Endpoint != nil && target.Kind.UsesTokens():
		measure = s.measureTokens
	}
	err := measure(ctx)
	if errors.Is(err, ErrTokenBudget) {
		return nil
	}
	return err
}

// sizer is a study under way.
type sizer struct {
	driver  Driver
	run     *result.Run
	budget  time.Duration
	maxRate float64
	// latency is the best knowledge so far of the mean time of an unloaded request.
	latency time.Duration
}

func highestRate(goal result.Goal) float64 { return cmp.Or(goal.MaxRate, 2*goal.PeakQPS) }

func newSizer(driver Driver, run *result.Run) *sizer {
	goal := run.Plan.Goal
	s := &sizer{
		driver: driver, run: run,
		budget:  cmp.Or(goal.Budget, sizing.DefaultBudget),
		maxRate: highestRate(goal),
		latency: max(run.Probe.Latency, time.Millisecond),
	}
	// Load that a gateway turns away teaches nothing, and spoils the rest of the minute.
	if limit := sizing.GatewayQPS(run.Target); limit > 0 {
		s.maxRate = min(s.maxRate, 0.9*limit)
	}
	return s
}

func (s *sizer) measure(ctx context.Context) error {
	if !(s.maxRate > 0) {
		return errors.New("there is no peak rate to size for; give --peak-qps")
	}
	if err := s.warmUp(ctx); err != nil {
		return err
	}
	if sound, err := s.unloaded(ctx); err != nil || !sound {
		return err
	}
	if err := s.overload(ctx); err != nil {
		return err
	}
	return s.search(ctx)
}

func (s *sizer) judge(step *result.Step) result.Verdict { return slo.Try(step, s.run.Plan.Objectives) }

func (s *sizer) share(of float64) time.Duration { return time.Duration(of * float64(s.budget)) }

func (s *sizer) left() time.Duration {
	left := s.budget
	for _, step := range s.run.Steps {
		left -= step.Elapsed
	}
	return left
}

// offer runs a trial, shortened to fit the budget.
func (s *sizer) offer(ctx context.Context, load result.Load, enough func(*result.Step) bool) (*result.Step, error) {
	load.Duration = max(min(load.Duration, s.left()).Truncate(time.Millisecond), time.Millisecond)
	return s.driver.Offer(ctx, Trial{Load: load, Enough: enough})
}

// slots gives how many requests at once are sure not to queue, and how many
// would fill every served entity. Where the slots are unknown it guesses low.
func (s *sizer) slots() (quiet int, full float64) {
	target := s.run.Target
	if target.Endpoint == nil || len(target.Endpoint.Entities) == 0 {
		return 1, sizing.ConcurrencyStep
	}
	if target.Kind.UsesTokens() {
		return 1, s.batchGuess()
	}
	quiet = math.MaxInt32
	for _, e := range target.Endpoint.Entities {
		if e.TrafficPercent > 0 || len(target.Endpoint.Entities) == 1 {
			quiet = min(quiet, max(e.MinConcurrency, sizing.ConcurrencyStep))
			full = max(full, float64(max(e.MaxConcurrency, sizing.ConcurrencyStep))*100/float64(cmp.Or(e.TrafficPercent, 100)))
		}
	}
	if full == 0 {
		return 1, sizing.ConcurrencyStep
	}
	return quiet, full
}

func (s *sizer) autoscales() bool {
	if s.run.Target.Endpoint == nil {
		return false
	}
	for _, e := range s.run.Target.Endpoint.Entities {
		if e.MaxConcurrency > max(e.MinConcurrency, sizing.ConcurrencyStep) || e.MaxThroughput > e.MinThroughput {
			return true
		}
	}
	return false
}

// warmUp opens connections, and gives a better idea of the latency than one probe.
func (s *sizer) warmUp(ctx context.Context) error {
	quiet, _ := s.slots()
	rate := min(s.maxRate/2, float64(quiet)/2/s.latency.Seconds())
	step, err := s.offer(ctx, result.Steady(result.Warmup, rate, s.share(warmupShare)), nil)
	if err == nil && step.Counts.OK > 0 {
		s.latency = max(min(step.Service.Mean(), step.Service.Percentile(50)), time.Microsecond)
	}
	return err
}

// unloaded measures the latency of requests that never queue, and reports
// whether more load could teach anything. A failure here decides the whole
// study, so it is tried again.
func (s *sizer) unloaded(ctx context.Context) (sound bool, err error) {
	const plenty = 5000
	load := s.quietLoad()
	for range 2 {
		step, err := s.offer(ctx, load, func(step *result.Step) bool {
			return step.Counts.Sent >= plenty && step.Elapsed >= load.Duration/4 || step.Counts.Throttled == 0 && s.hopeless(step)
		})
		if err != nil {
			return false, err
		}
		if step.Counts.OK > 0 {
			s.latency = max(step.Service.Mean(), time.Microsecond)
		}
		if s.judge(step) != result.Fail || step.Counts.Throttled > step.Counts.Failed {
			return true, nil
		}
		if sizing.Contended(step, s.run.Probe) {
			load.Concurrency = 1
		}
	}
	return false, nil
}

// quietLoad is a closed loop, which gathers samples fastest and which the driver
// holds to the highest rate. Behind a rate limit, seen or configured, it is a light open loop.
func (s *sizer) quietLoad() result.Load {
	quiet, _ := s.slots()
	length := s.share(unloadedShare)
	warm := result.Sum(s.run.StepsFor(result.Warmup))
	if sizing.GatewayQPS(s.run.Target) > 0 || warm.Counts.Throttled-warm.Count(result.CauseConcurrency) > warm.Counts.Sent/10 {
		return result.Steady(result.Unloaded, min(s.maxRate, float64(quiet)/4/s.latency.Seconds()), length)
	}
	clients := min(float64(quiet), math.Ceil(s.maxRate*s.latency.Seconds()))
	return result.Load{Purpose: result.Unloaded, Concurrency: int(clients), Duration: length}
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
	best.Counts.Add(result.Counts{Scheduled: rest, Sent: rest, OK: rest})
	for _, h := range []*result.Histogram{&best.Latency, &best.Service, &best.FirstToken, &best.PerToken} {
		if !h.IsZero() {
			h.RecordN(h.Min(), rest)
		}
	}
	return s.judge(best) == result.Fail
}
