package study

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
	"github.com/loadtest/loadtest/pkg/slo"
)

// pastSaturation is the rate offered to a target that refuses, as a multiple of the most that it has served.
const pastSaturation = 1.5

// overload holds the target full, which shows how long a request takes a worker and how many can wait.
func (s *sizer) overload(ctx context.Context) (step *result.Step, err error) {
	load, served, err := s.scout(ctx, 0)
	if err == nil && s.autoscales() {
		load, served, err = s.scaleUp(ctx, load, served)
	}
	// A cache that warms up can outgrow the load that the scouts found.
	for tries := 1; err == nil; tries++ {
		trial := Trial{Load: load, Enough: s.backedUp}
		trial.Purpose, trial.Duration = result.Overload, s.lengthFor(loadedRequests, served, overloadShare)
		if step, err = s.measured(ctx, trial); err != nil {
			break
		}
		reading := slo.Read(step)
		if reading.Saturated(s.latency) || reading.Late || load.Rate >= s.maxRate || tries == 3 || s.hurried() {
			break
		}
		load, served, err = s.scout(ctx, reading.Served)
	}
	return step, err
}

// scout doubles the clients of a closed loop until the target refuses them or keeps them waiting. A closed loop
// bounds the backlog whatever the target does. It gives a load that overloads the target, and the most that was served.
func (s *sizer) scout(ctx context.Context, known float64) (load result.Load, served float64, err error) {
	const (
		requests = 30
		// Doubling the clients of a target with room doubles what it serves.
		plateau = 1.25
		// A target that refuses this share has a queue that it bounds itself.
		refusing, mostlyRefusing = 0.05, 0.5
		// So many waiting for each worker are more than even a random balancer needs room for at 80% use.
		deepEnough = 16
	)
	clients := max(2, s.slots(), int(2*known*s.latency.Seconds()))
	clients = max(2, min(clients, int(math.Ceil(2*s.maxRate*s.latency.Seconds()))))
	for wait := s.latency; ; {
		// A refused client comes back after half a request's time, and not at once.
		pace := min(s.maxRate, 2*float64(clients)/s.latency.Seconds())
		length := max(500*time.Millisecond, 3*wait, timeFor(requests, pace))
		scout := result.Load{Purpose: result.Warmup, Name: sizing.ScoutName, Concurrency: clients, MaxRate: pace}
		scout.Duration = min(length, max(s.share(scoutShare), wait))
		step, err := s.offer(ctx, Trial{Load: scout})
		if err != nil {
			return load, served, err
		}
		before, lost := served, step.Counts.ErrorShare()
		served, wait = max(served, slo.Read(step).Served, 0.001), max(step.Service.Mean(), s.latency)
		open := result.Steady(result.Overload, min(pastSaturation*served, s.maxRate), 0)
		hurried := s.hurried()
		deep := wait >= s.deepWait() || s.slots() > 0 && served*(wait-s.latency).Seconds() >= deepEnough*float64(s.slots()) && wait >= 2*s.latency
		switch {
		case lost >= mostlyRefusing, lost >= refusing && (served < plateau*before || hurried || deep):
			return open, served, nil
		case deep, hurried && wait >= 2*s.latency:
			return result.Load{Concurrency: clients, MaxRate: min(s.maxRate, 2*served)}, served, nil
		case hurried:
			return open, served, nil
		case float64(clients) >= 2*s.maxRate*wait.Seconds():
			// The highest rate allowed is all that holds the clients back.
			return result.Steady(result.Overload, s.maxRate, 0), served, nil
		}
		if lost == 0 && wait < s.latency*5/4 && s.slots() == 0 && float64(4*clients) <= 2*s.maxRate*wait.Seconds() {
			clients *= 4 // nothing is near full yet
			continue
		}
		growth := min(2, 1.15*s.deepWait().Seconds()/wait.Seconds())
		clients, wait = int(math.Ceil(growth*float64(clients))), time.Duration(float64(wait)*min(growth, wait.Seconds()/s.latency.Seconds()))
	}
}

// deepWait is the latency up to which a queue is explored. What lies beyond an objective's limit cannot help to meet it,
// and five to twelve requests' time covers the queue at 80% use. Two seconds is as long as a gentle test keeps anyone.
func (s *sizer) deepWait() time.Duration {
	wait := 12 * s.latency
	for _, o := range s.run.Plan.Objectives {
		if o.Metric == result.MetricLatency && o.Percentile > 0 {
			wait = min(wait, max(o.Limit*3/2, 5*s.latency))
		}
	}
	return min(wait, max(2*time.Second, 4*s.latency))
}

// scaleUp holds the load until the throughput has stopped rising, as a size that changes under a step would spoil it.
func (s *sizer) scaleUp(ctx context.Context, load result.Load, served float64) (result.Load, float64, error) {
	const (
		// The autoscaler decides every 5 s. It takes up to a minute to act, so a target that is
		// plainly short of its maximum gets that long, and one that may have reached it two decisions.
		decision, longPatience, shortPatience = 5 * time.Second, 65 * time.Second, 10 * time.Second
		mostOfRound                           = 0.35
		// The smallest step up, from 16 to 20, is a quarter.
		growth = 1.15
	)
	began, grew := s.spent, s.spent
	for load.Rate < s.maxRate && s.spent-began < s.share(mostOfRound) {
		patience := longPatience
		if slots := s.slots(); slots > 0 && served*(s.latency-s.run.Probe.RoundTrip).Seconds() >= 0.8*float64(slots) {
			patience = shortPatience
		}
		if s.spent-grew >= patience {
			break
		}
		hold := load
		hold.Purpose, hold.Name, hold.Duration = result.Warmup, sizing.ScaleUpName, min(max(decision, 5*s.latency), s.share(mostOfRound/3))
		step, err := s.offer(ctx, Trial{Load: hold, Enough: s.backedUp})
		if err != nil {
			return load, served, err
		}
		if now := slo.Read(step).Served; now > growth*served {
			if load, served, err = s.scout(ctx, now); err != nil {
				return load, served, err
			}
			grew = s.spent
		}
	}
	return load, served, nil
}

// slots is the most concurrency that the target is configured with, or zero if that is not known.
func (s *sizer) slots() int {
	slots := s.run.Target.Concurrency
	if endpoint := s.run.Target.Endpoint; endpoint != nil {
		for _, e := range endpoint.Entities {
			if e.TrafficPercent > 0 || len(endpoint.Entities) == 1 {
				slots += e.MaxConcurrency
			}
		}
	}
	return slots
}

func (s *sizer) autoscales() bool {
	endpoint := s.run.Target.Endpoint
	return endpoint != nil && slices.ContainsFunc(endpoint.Entities, platform.Autoscales)
}
