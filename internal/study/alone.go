package study

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
	"github.com/loadtest/loadtest/pkg/slo"
)

const (
	warmUpRequests = 10
	// aloneRequests are twice what supports a p99, and give the mean to a few percent.
	aloneRequests = 600
	restRequests  = 50
)

// timeAlone measures requests that wait for no other, and reports whether more load could teach anything.
// Even as many clients as slots would not do, since a request can wait beside an idle slot.
func (s *sizer) timeAlone(ctx context.Context) (sound bool, err error) {
	// A cache would be warmed too, so this uses up few of the bodies.
	warmUp := Trial{Load: s.oneClient(result.Warmup, s.share(warmUpShare)), Requests: warmUpRequests}
	if distinct := s.run.Payload.Distinct; distinct > 0 {
		warmUp.Requests = min(warmUpRequests, 1+distinct/100)
	}
	warm, err := s.offer(ctx, warmUp)
	if err != nil {
		return false, err
	}
	s.latency = max(cmp.Or(warm.Service.Percentile(50), s.latency), time.Microsecond)
	// A failure here decides the whole study, so it is tried again.
	// A slow model gets longer, if that lets it show the objectives' percentiles.
	const mostOfBudget = 0.3
	length := s.share(aloneShare)
	if needed := timeToSupport(s.run.Plan.Objectives, 1/s.latency.Seconds()); needed.Seconds() < mostOfBudget*s.budget.Seconds() {
		length = max(length, needed)
	}
	for range 2 {
		if err := s.alone(ctx, aloneRequests, length); err != nil {
			return false, err
		}
		if !sizing.FailsAlone(s.run) {
			return true, nil
		}
	}
	if s.run.Payload.TextQueries {
		// The same queries as vectors show whether it is the embedder that is slow.
		trial := Trial{Load: s.oneClient(result.Vectors, s.share(aloneShare)), Requests: aloneRequests}
		if _, err := s.offer(ctx, trial); !errors.Is(err, ErrNoVectors) {
			return false, err
		}
	}
	return false, nil
}

func (s *sizer) oneClient(purpose result.Purpose, length time.Duration) result.Load {
	return result.Load{Purpose: purpose, Concurrency: 1, MaxRate: s.maxRate, Duration: length}
}

// alone sends about so many requests from one client. Bodies that are new and bodies that are repeats get a step each.
func (s *sizer) alone(ctx context.Context, requests int, length time.Duration) error {
	// Even on a fast target the step must be too long for one hiccup to matter.
	const shortest = 1500 * time.Millisecond
	requests = max(requests, int(min(shortest/s.latency, time.Duration(shortest.Seconds()*s.maxRate))))
	for requests > 0 && length > s.latency/2 {
		trial := Trial{Load: s.oneClient(result.Unloaded, length), Requests: requests}
		if fresh := s.run.Payload.Distinct - int(result.Sum(s.run.Steps).Counts.Scheduled); fresh > 0 {
			trial.Requests = min(requests, fresh)
		}
		// Shards with no client of their own wait out the whole length, so it is little more than the requests need.
		trial.Duration = min(length, time.Second+3*timeFor(float64(trial.Requests), min(s.maxRate, 1/s.latency.Seconds()))/2)
		step, err := s.offer(ctx, trial)
		if err != nil {
			return err
		}
		if step.Counts.OK > 0 {
			s.latency = max(step.Service.Mean(), time.Microsecond)
		}
		length -= step.Elapsed + step.Effort.Drain
		if !slo.Read(step).Late {
			requests -= max(int(step.Counts.Scheduled-step.Counts.Throttled), 1)
		}
	}
	return nil
}
