package slo_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// A server gives the time at which the request that arrives at a time is answered, or zero for a 429.
type server func(at time.Duration) time.Duration

// workers serve in order of arrival, and refuse whoever would wait for longer than patience.
func workers(n int, hold func() time.Duration, patience time.Duration) server {
	free := make([]time.Duration, n)
	return func(at time.Duration) time.Duration {
		i := slices.Index(free, slices.Min(free))
		if free[i]-at > patience {
			return 0
		}
		free[i] = max(free[i], at) + hold()
		return free[i]
	}
}

func lognormal(seed uint64, mean time.Duration, sigma float64) func() time.Duration {
	random := rand.New(rand.NewPCG(seed, 1))
	return func() time.Duration {
		return time.Duration(float64(mean) * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2))
	}
}

func offered(seed uint64, s server, load result.Load) *result.Step {
	recorder := result.NewRecorder(time.Time{}, result.Labels{}, load)
	for _, due := range attack.Poisson(seed, load.Stage()) {
		sample := attack.Sample{Due: due, Sent: due, Done: s(due)}
		if sample.Done == 0 {
			sample.Kind, sample.Done = attack.Throttled, due
		}
		recorder.Record(0, &sample)
	}
	return recorder.Steps(load.Duration)[0]
}

const endless = 24 * time.Hour

func TestBacklogFailsAndServedIsTheRateOfReplies(t *testing.T) {
	const hold = 200 * time.Millisecond
	steady := func(rate float64, seconds int) result.Load {
		return result.Steady(result.Measure, rate, time.Duration(seconds)*time.Second)
	}
	for seed := range uint64(20) {
		times := lognormal(seed, hold, 0.3)
		fast, slow, turn := workers(40, times, endless), workers(2, times, endless), 0
		before, after := workers(40, times, endless), workers(12, times, endless)
		for name, c := range map[string]struct {
			server server
			load   result.Load
			served float64 // workers / time, or zero where that is no simple figure
		}{
			"far over":      {workers(12, times, endless), steady(100, 12), 60},
			"for a moment":  {workers(12, times, endless), steady(200, 3), 60},
			"a tenth over":  {workers(20, times, endless), steady(110, 120), 100},
			"a slow model":  {workers(40, lognormal(seed, 10*time.Second, 0.1), endless), steady(6, 120), 4},
			"top of a ramp": {workers(20, times, endless), result.Load{EndRate: 150, Duration: time.Minute}, 0},
			"one replica of four": {func(at time.Duration) time.Duration {
				if turn++; turn%4 == 0 {
					return slow(at)
				}
				return fast(at)
			}, steady(100, 30), 85},
			"slowing midway": {func(at time.Duration) time.Duration {
				if at < 45*time.Second {
					return before(at)
				}
				return after(at)
			}, steady(100, 60), 90},
		} {
			step := offered(seed, c.server, c.load)
			j := slo.Judge(step, nil)
			if j.Verdict != result.Fail || j.Findings[0].Code != "backlog" {
				t.Errorf("%s, seed %d: %s, %v", name, seed, j.Verdict, j.Findings)
			}
			if got := slo.Read(step).Served; c.served > 0 && math.Abs(got/c.served-1) > 0.08 {
				t.Errorf("%s, seed %d: served %.1f QPS, want %v", name, seed, got, c.served)
			}
		}
	}
}

func TestTargetsThatKeepUpHaveNoBacklog(t *testing.T) {
	const hold = 200 * time.Millisecond
	for seed := range uint64(50) {
		times, minute := lognormal(seed, hold, 0.8), result.Steady(result.Measure, 100, time.Minute)
		for name, c := range map[string]struct {
			server server
			load   result.Load
		}{
			"at 85% use":           {workers(24, times, endless), minute},
			"one worker at 70%":    {workers(1, times, endless), result.Steady(result.Measure, 3.5, time.Minute)},
			"slower than the test": {workers(9000, lognormal(seed, 90*time.Second, 0.5), endless), result.Steady(result.Measure, 10, time.Minute)},
			"a full queue refuses": {workers(12, times, time.Second), minute},
			"a jump to a new level": {func(at time.Duration) time.Duration {
				if at > 50*time.Second {
					return at + hold + time.Second
				}
				return at + hold
			}, minute},
			"slowing along a ramp": {func(at time.Duration) time.Duration { return at + 5*time.Second + at/12 },
				result.Load{EndRate: 100, Duration: time.Minute}},
		} {
			step := offered(seed, c.server, c.load)
			r := slo.Read(step)
			if r.Backlog != nil {
				t.Errorf("%s, seed %d: %+v", name, seed, r.Backlog)
			}
			if sent := step.PerSecond(step.Counts.OK); name == "slower than the test" && r.Served != sent {
				t.Errorf("%s, seed %d: served %v of %v QPS", name, seed, r.Served, sent)
			}
		}
	}
}

// Two workers of 50 ms serve 40 requests a second, however many clients wait for them.
func TestClosedLoopIsNotFlatteredByItsEmptyQueueAtTheStart(t *testing.T) {
	load := result.Load{Purpose: result.Measure, Concurrency: 100, Duration: 5 * time.Second}
	recorder := result.NewRecorder(time.Time{}, result.Labels{}, load)
	serve := workers(2, func() time.Duration { return 50 * time.Millisecond }, endless)
	for free := make([]time.Duration, load.Concurrency); free[0] < load.Duration; slices.Sort(free) {
		sample := attack.Sample{Due: free[0], Sent: free[0], Done: serve(free[0])}
		recorder.Record(0, &sample)
		free[0] = sample.Done
	}
	if served := slo.Read(recorder.Steps(load.Duration)...).Served; math.Abs(served-40) > 0.5 {
		t.Errorf("served %v a second, want 40", served)
	}
}
