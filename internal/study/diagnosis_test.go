package study_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// failing turns a share of the replies to steps above a rate into 500s.
func failing(e simulated.Endpoint, share, above float64) simulated.Endpoint {
	random := rand.New(rand.NewPCG(1, 1))
	return simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		if load.Rate >= above && random.Float64() < share {
			return simulated.Reply{Outcome: attack.Outcome{Kind: attack.Failed, Cause: "http_500"}, Took: 30 * ms}
		}
		return e.Serve(at, load)
	})
}

func TestLimitsThatConcurrencyDoesNotLift(t *testing.T) {
	t.Parallel()
	slowed := func(hold, outside time.Duration) simulated.Endpoint {
		return &simulated.Queue{Slots: 64, Hold: simulated.Lognormal(1, hold, 0.2), Outside: outside}
	}
	parallel := ranker(8)
	parallel.Cause = result.CauseWorkspaceParallel
	for name, c := range map[string]struct {
		endpoint simulated.Endpoint
		prepare  func(*result.Run)
		verdict  result.Verdict
		limit    sizing.Bottleneck
		code     string
	}{
		"slow model":      {slowed(200*ms, 0), nil, result.Fail, sizing.LimitModelLatency, "model_latency"},
		"VPN":             {slowed(20*ms, 160*ms), func(r *result.Run) { r.Probe.RoundTrip = 155 * ms }, result.Fail, sizing.LimitNetwork, "network"},
		"workspace QPS":   {simulated.Limited(ranker(64), 200, result.CauseWorkspaceQPS), nil, result.Fail, sizing.LimitWorkspaceQPS, "workspace_qps"},
		"parallel cap":    {parallel, nil, result.Fail, sizing.LimitWorkspaceParallel, "workspace_parallel"},
		"gateway":         {simulated.Limited(ranker(64), 10, result.CauseGatewayLimit), nil, result.Fail, sizing.LimitGateway, "gateway_limit"},
		"unknown limit":   {simulated.Limited(ranker(64), 200, result.CauseUnknown429), nil, result.Invalid, sizing.LimitUnknown, "unknown_limit"},
		"all fail":        {failing(ranker(64), 1, 0), nil, result.Fail, sizing.LimitUnknown, "failures"},
		"some fail":       {failing(ranker(64), 0.005, 0), nil, result.Fail, sizing.LimitUnknown, "failures"},
		"fail under load": {failing(ranker(64), 0.05, 300), nil, result.Fail, sizing.LimitUnknown, "failures"},
		"workspace route": {ranker(64), func(r *result.Run) { r.Target.Route, r.Plan.Goal.MaxRate = result.Workspace, 100 }, result.Fail, sizing.LimitWorkspaceQPS, "workspace_url"},
		"not optimized":   {ranker(8), func(r *result.Run) { r.Target.Route, r.Target.Endpoint.RouteOptimized = result.Workspace, false }, result.Fail, sizing.LimitWorkspaceQPS, "not_optimized"},
		"gateway setting": {ranker(64), func(r *result.Run) {
			r.Target.Endpoint.RateLimits = []result.RateLimit{{Key: "endpoint", Calls: 6000}}
		}, result.Fail, sizing.LimitGateway, "gateway_rate_limit"},
	} {
		t.Run(name, func(t *testing.T) {
			run := newRun(64, 500, 150*ms)
			run.Plan.Goal.Budget = 45 * time.Second
			if c.prepare != nil {
				c.prepare(run)
			}
			if r := expect(t, sizeUp(t, run, c.endpoint), c.verdict, c.limit, c.code); r.MaxConcurrency != 0 {
				t.Errorf("recommended %d", r.MaxConcurrency)
			}
		})
	}
}

func TestLimitAboveThePeakIsNotBlamed(t *testing.T) {
	t.Parallel()
	// The budgets end the overload at many points of the limit's window, which the next step then finds full.
	for budget := 20 * time.Second; budget < 23*time.Second; budget += 700 * ms {
		run := newRun(4, 160, 150*ms)
		run.Target.Route, run.Plan.Goal.Budget = result.Workspace, budget
		r := expect(t, sizeUp(t, run, simulated.Limited(ranker(4), 200, result.CauseWorkspaceQPS)), result.Pass, sizing.LimitConcurrency)
		wantSize(t, r.MaxConcurrency, 12, 20)
	}
}

// However a target says that it is full, it needs the same size.
func TestOverloadInAnyFormIsOverload(t *testing.T) {
	t.Parallel()
	for _, full := range []attack.Outcome{
		{Kind: attack.Throttled, Cause: result.CauseUnknown429},
		{Kind: attack.Failed, Cause: "http_503"},
		{Kind: attack.Failed, Cause: attack.CauseConnection},
		{Kind: attack.Failed, Cause: result.CauseErrorInReply},
	} {
		replicas := published(8, 8)
		endpoint := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
			reply := replicas.Serve(at, load)
			if reply.Kind != attack.OK {
				reply.Outcome = full
			}
			return reply
		})
		code := "failures_under_overload"
		if full.Kind == attack.Throttled {
			code = full.Cause
		}
		wantSize(t, expect(t, sizeUp(t, quickRun(8, 1000, 150*ms), endpoint), result.Pass, sizing.LimitConcurrency, code).MaxConcurrency, 28, 28)
	}
}

// Latency that grows with the load, outside any queue, must not pass for a queue that absorbs bursts.
func TestLatencyGainedElsewhereIsNotTakenForAQueue(t *testing.T) {
	t.Parallel()
	queue := ranker(16)
	congested := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		reply := queue.Serve(at, load)
		reply.Took += time.Duration(load.Rate / 200 * float64(ms))
		return reply
	})
	wantSize(t, expect(t, sizeUp(t, quickRun(16, 1000, 150*ms), congested), result.Pass, sizing.LimitConcurrency).MaxConcurrency, 36, 68)
}

func TestTargetThatNoModelExplainsGetsNoSize(t *testing.T) {
	t.Parallel()
	queue, random := ranker(16), rand.New(rand.NewPCG(1, 1))
	queue.Depth = 64
	pausing := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		reply := queue.Serve(at, load)
		if load.Rate > 300 && random.Float64() < 0.05 {
			reply.Took += 200 * ms
		}
		return reply
	})
	expect(t, sizeUp(t, quickRun(16, 1200, 150*ms), pausing), result.Invalid, sizing.LimitUnknown, "no_size_meets")

	// A URL has no description to read again, so only the steps can show that it was resized.
	for code, slots := range map[string][2]int{"no_model_fits": {4, 16}, "contended": {16, 4}} {
		before, after, full := published(slots[0], 8), published(slots[1], 8), false
		resized := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
			if full = full || load.Purpose == result.Search || load.Purpose == result.Overload && slots[0] < slots[1]; full {
				return after.Serve(at, load)
			}
			return before.Serve(at, load)
		})
		run := quickRun(0, 2000, 150*ms)
		run.Target = result.Target{Kind: result.PlainURL, Concurrency: slots[0]}
		expect(t, sizeUp(t, run, resized), result.Invalid, sizing.LimitUnknown, code)
	}
}

func TestSizeIsForFirstTimeRequests(t *testing.T) {
	t.Parallel()
	for _, bodies := range []int{400, 5000} {
		endpoint := simulated.Cached(simulated.Lognormal(1, 20*ms, 0.3), 0.2, func(hold simulated.Times) simulated.Endpoint {
			replicas := published(8, 8)
			replicas.Hold = hold
			return replicas
		})
		run := newRun(8, 2000, 150*ms)
		run.Payload.Distinct, run.Plan.Goal.Budget = bodies, time.Minute
		wantSize(t, expect(t, sizeUp(t, run, endpoint), result.Pass, sizing.LimitConcurrency, "cache").MaxConcurrency, 52, 64)
	}
}

// sharedGPUs has a replica for each 4 slots, which takes 10 ms a request and runs one at a time.
func sharedGPUs(slots int) simulated.Endpoint {
	return &simulated.Queue{Slots: slots / 4, Depth: slots, Hold: simulated.Constant(10 * ms)}
}

func TestSlotsThatSlowOneAnotherAreNotASlowModel(t *testing.T) {
	t.Parallel()
	run := quickRun(8, 1000, 35*ms)
	run.Target.Endpoint.Entities[0].WorkloadType = "GPU_SMALL"
	r := expect(t, sizeUp(t, run, sharedGPUs(8)), result.Pass, sizing.LimitConcurrency, "contended")
	if !trulyHolds(t, run.Plan, sharedGPUs(r.MaxConcurrency)) {
		t.Errorf("%d does not hold", r.MaxConcurrency)
	}
}

func TestOnlyAResizeTellsSharedCoresFromADatabase(t *testing.T) {
	t.Parallel()
	database := func(int) simulated.Endpoint { return sharedGPUs(8) }
	for want, at := range map[result.Verdict]func(int) simulated.Endpoint{result.Pass: sharedGPUs, result.Fail: database} {
		run := newRun(8, 1000, 200*ms)
		run.Plan.Goal.Budget = 45 * time.Second
		expect(t, sizeUp(t, run, at(8)), result.Invalid, sizing.LimitUnknown, "contended")
		run.Steps = nil
		if advice, tried := verifyPool(t, run, at(8), at); advice.Verdict != want || len(tried) != 1 {
			t.Errorf("%s after trying %v, want %s", advice.Verdict, tried, want)
		}
	}
}

func TestPeakJustUnderAGatewayLimit(t *testing.T) {
	t.Parallel()
	run := newRun(4, 100, 150*ms)
	run.Plan.Goal.Budget, run.Target.Endpoint.RateLimits = 45*time.Second, []result.RateLimit{{Key: "endpoint", Calls: 6200}}
	expect(t, sizeUp(t, run, ranker(4)), result.Pass, sizing.LimitConcurrency, "near_quota")
}

// laggingDriver is a client that cannot send more than a rate.
type laggingDriver struct {
	study.Driver
	most float64
}

func (d laggingDriver) Offer(ctx context.Context, trial study.Trial) (*result.Step, error) {
	step, err := d.Driver.Offer(ctx, trial)
	if err == nil && trial.Rate > d.most {
		step.Counts.Add(result.Counts{Scheduled: step.Counts.Sent, Unsent: step.Counts.Sent})
	}
	return step, err
}

func TestClientThatCannotOfferTheLoad(t *testing.T) {
	t.Parallel()
	sized := func(most float64) sizing.Advice {
		run := newRun(64, 500, 150*ms)
		run.Plan.Goal.Budget, run.Probe.Latency = 45*time.Second, 30*ms
		if err := study.Size(t.Context(), laggingDriver{&simulated.Driver{Run: run, Endpoint: ranker(64)}, most}, run); err != nil {
			t.Fatal(err)
		}
		return adviceOn(run)
	}
	expect(t, sized(1), result.Invalid, sizing.LimitClient, "client")
	if c := expect(t, sized(600), result.Pass, sizing.LimitNone, "client_limited").Capacity; c.FailQPS != 0 || c.PassQPS > 600 {
		t.Errorf("the client's ceiling became the endpoint's: %v", c)
	}
}

func TestPartialRunNeedsAStepUnderLoad(t *testing.T) {
	t.Parallel()
	run := quickRun(8, 1000, 150*ms)
	sizeUp(t, run, ranker(8))
	run.Partial, run.Steps = true, run.Steps[:len(run.Steps)-1]
	expect(t, adviceOn(run), result.Pass, sizing.LimitConcurrency, "partial_run")
	run.Steps = run.Steps[:2]
	expect(t, adviceOn(run), result.Invalid, sizing.LimitUnknown, "partial_run")
	run.Steps = nil
	expect(t, adviceOn(run), result.Invalid, sizing.LimitUnknown, "too_few_requests")
}
