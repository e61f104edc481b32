package study_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

const ms = time.Millisecond

// newRun plans the sizing of a route-optimized endpoint for a p99 and errors<0.1%.
func newRun(slots int, peak float64, p99 time.Duration) *result.Run {
	return &result.Run{
		Command: result.CommandSize,
		Plan: result.Plan{
			Arrivals: result.Poisson, Seed: 1, Goal: result.Goal{PeakQPS: peak},
			Objectives: []result.Objective{{Metric: result.MetricLatency, Percentile: 99, Limit: p99}, {Metric: result.MetricErrors, Share: 0.001}},
		},
		Target: result.Target{Kind: result.CustomModel, Name: "ranker", Route: result.Optimized, Endpoint: &result.Endpoint{
			RouteOptimized: true,
			Entities:       []result.Entity{{Name: "ranker-1", TrafficPercent: 100, WorkloadType: "CPU", MinConcurrency: slots, MaxConcurrency: slots}},
		}},
	}
}

// quickRun is newRun with a budget that ends after the first round of steps, or soon after.
func quickRun(slots int, peak float64, p99 time.Duration) *result.Run {
	run := newRun(slots, peak, p99)
	run.Plan.Goal.Budget = 45 * time.Second
	return run
}

// sizeUp probes an endpoint, studies it and checks that the study kept to its bounds.
func sizeUp(t *testing.T, run *result.Run, endpoint simulated.Endpoint) sizing.Advice {
	t.Helper()
	run.Probe.Latency = endpoint.Serve(-time.Hour, result.Load{}).Took
	driver := &simulated.Driver{Run: run, Endpoint: endpoint}
	if err := study.Size(t.Context(), driver, run); err != nil {
		t.Fatal(err)
	}
	// The simulated driver cannot give up on a reply, so one slow request may overrun.
	if budget := cmp.Or(run.Plan.Goal.Budget, study.DefaultBudget); driver.Now() > budget+result.Sum(run.Steps).Latency.Max() {
		t.Errorf("took %v of a budget of %v", driver.Now(), budget)
	}
	for _, step := range run.Steps {
		if most := max(2*run.Plan.Goal.PeakQPS, run.Plan.Goal.MaxRate); step.Rate > most {
			t.Errorf("offered %v QPS, above the highest rate of %v", step.Rate, most)
		}
	}
	return adviceOn(run)
}

func adviceOn(run *result.Run) sizing.Advice { return sizing.Advise(run) }

// expect checks a verdict, a bottleneck and the codes of findings, and returns the recommendation.
func expect(t *testing.T, a sizing.Advice, verdict result.Verdict, limit sizing.Bottleneck, codes ...string) *sizing.Recommendation {
	t.Helper()
	r := cmp.Or(a.Recommendation, &sizing.Recommendation{Bottleneck: sizing.LimitUnknown})
	found := !slices.ContainsFunc(codes, func(code string) bool {
		return !slices.ContainsFunc(a.Findings, func(f result.Finding) bool { return f.Code == code })
	})
	if a.Verdict != verdict || r.Bottleneck != limit || !found {
		t.Fatalf("got %s, %s, want %s, %s, %v\n%s\n%s\n%v", a.Verdict, r.Bottleneck, verdict, limit, codes, r.Headline, strings.Join(r.Working, "\n"), a.Findings)
	}
	if _, err := json.Marshal(r); err != nil {
		t.Fatal(err)
	}
	if verdict != result.Pass && len(r.Changes) > 0 || limit != sizing.LimitConcurrency && verdict == result.Fail && r.MaxConcurrency > 0 {
		t.Errorf("a size that would not help is recommended: %+v", r)
	}
	return r
}

func wantSize(t *testing.T, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("got a size of %d, want %d to %d", got, least, most)
	}
}

// ranker holds a slot for 20 ms and does not queue. By Erlang B, 0.1% of refusals
// takes 12 slots at 200 QPS, 24 at 500, 36 at 1,000 and 60 at 2,000.
func ranker(slots int) *simulated.Queue {
	return &simulated.Queue{Slots: slots, Hold: simulated.Lognormal(1, 20*ms, 0.3), Outside: 10 * ms}
}

// published is ranker as Databricks describes its endpoints: replicas of four, and the less busy of two.
func published(slots, depth int) *simulated.Replicas {
	return &simulated.Replicas{
		Slots: slots, Group: 4, Depth: depth, Balancer: simulated.TwoChoices(1, 1), Hold: simulated.Lognormal(1, 20*ms, 0.3), Outside: 10 * ms,
	}
}

// wantRight checks that a size holds on the true endpoint, and that one a fifth smaller would not.
func wantRight(t *testing.T, run *result.Run, size int, at func(slots int) simulated.Endpoint) {
	t.Helper()
	smaller := size * 4 / 5 / 4 * 4
	if !trulyHolds(t, run.Plan, at(size)) || smaller > 0 && trulyHolds(t, run.Plan, at(smaller)) {
		t.Errorf("%d is too small, or %d would do", size, smaller)
	}
}

func says(t *testing.T, r *sizing.Recommendation, words string) {
	t.Helper()
	if all := r.Headline + strings.Join(r.Working, "\n"); !strings.Contains(all, words) {
		t.Errorf("no %q in:\n%s", words, all)
	}
}

func TestRecommendationShowsItsEvidence(t *testing.T) {
	t.Parallel()
	run := newRun(16, 2000, 150*ms)
	run.Plan.Goal.BaselineQPS = 500
	advice := sizeUp(t, run, ranker(16))
	r := expect(t, advice, result.Pass, sizing.LimitConcurrency, "backoff")
	wantSize(t, r.MaxConcurrency, 60, 64)
	wantSize(t, r.MinConcurrency, 24, 24)
	says(t, r, "all workers share one queue")
	if r.Basis != sizing.BasisModelled || r.WorkloadSize != "Large" || r.Cost.Now.MaxPerHour != 16 || len(r.Changes) != 3 {
		t.Errorf("got %+v", r)
	}
	below, chosen, above := r.Options[0], r.Options[1], r.Options[2]
	if below.Meets || below.Throttled < 0.001 || !chosen.Meets || !chosen.Recommended || chosen.Throttled > 0.001 || !above.Meets {
		t.Errorf("options: %+v", r.Options)
	}
	// The true p99 is 10 ms + 20 ms x exp(2.326 x 0.3 - 0.045).
	if math.Abs(chosen.P99Millis-48.4) > 4 || math.Abs(chosen.Use-40/float64(chosen.Size)) > 0.03 {
		t.Errorf("expected of the size: %+v", chosen)
	}
	// By Erlang B, 0.1% is refused of 6.72 erlangs on 16 slots, and of 12.2 on the minimum's 24.
	if c := r.Capacity; c.PassQPS < 300 || c.FailQPS > 370 || math.Abs(c.SaturatedQPS-800) > 30 {
		t.Errorf("capacity: %+v", *c)
	}
	if note := fmt.Sprint(advice.Findings); !regexp.MustCompile(`up to about (5[6-9]|6[0-3])\d QPS`).MatchString(note) {
		t.Errorf("the minimum holds 610 QPS: %s", note)
	}
	if spent := result.Sum(run.Steps).Elapsed; spent > study.DefaultBudget/2 {
		t.Errorf("a settled answer took %v", spent)
	}

	decided := func() int { return sizing.Decide(run).Size() }
	if decided() != r.MaxConcurrency {
		t.Error("the same run gave another size")
	}
	run.Plan.Goal = result.Goal{PeakQPS: 1000, Burstiness: 4}
	wantSize(t, decided(), 48, 68)
	run.Plan.Goal.Burstiness, run.Plan.Objectives = 0, []result.Objective{{Metric: result.MetricErrors, Share: 0.05}}
	wantSize(t, decided(), 28, 28)
	run.Plan.Objectives[0].Share = 0
	expect(t, adviceOn(run), result.Invalid, sizing.LimitConcurrency, "size_uncertain")
}

func TestOneReplicaIsTakenToGrowAsPublished(t *testing.T) {
	t.Parallel()
	run := quickRun(4, 1000, 150*ms)
	r := expect(t, sizeUp(t, run, published(4, 0)), result.Pass, sizing.LimitConcurrency)
	wantRight(t, run, r.MaxConcurrency, func(slots int) simulated.Endpoint { return published(slots, 0) })
	says(t, r, "Assumed: workers queue in replicas of 4; a request goes to the less busy of two")
}

func TestWorkersThatQueueAloneAreFoundOut(t *testing.T) {
	t.Parallel()
	at := func(slots int) simulated.Endpoint {
		alone := published(slots, 1000)
		alone.Group, alone.Balancer = 1, simulated.Random(1)
		return alone
	}
	run := quickRun(16, 2000, 100*ms)
	r := expect(t, sizeUp(t, run, at(16)), result.Pass, sizing.LimitConcurrency)
	wantRight(t, run, r.MaxConcurrency, at)
	says(t, r, "each worker queues alone")
}

func TestShortBudgetIsCautiousOrCannotTell(t *testing.T) {
	t.Parallel()
	run := newRun(16, 2000, 150*ms)
	run.Plan.Goal.Budget = 5 * time.Second
	wantSize(t, expect(t, sizeUp(t, run, ranker(16)), result.Pass, sizing.LimitConcurrency).MaxConcurrency, 60, 140)
	run = newRun(16, 2000, 150*ms)
	run.Plan.Goal.Budget = 20 * ms
	expect(t, sizeUp(t, run, ranker(16)), result.Invalid, sizing.LimitUnknown, "too_few_requests")
}

// One request in forty is too slow at any size, which a few dozen requests easily miss.
func TestTooFewSamplesNeverPass(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		times := simulated.TwoHumps(seed, simulated.Lognormal(seed, 750*ms, 0.1), simulated.Constant(2250*ms), 0.025)
		run := quickRun(4, 40, 1500*ms)
		run.Plan.Seed = seed
		if advice := sizeUp(t, run, &simulated.Queue{Slots: 4, Depth: 8, Hold: times}); advice.Verdict == result.Pass {
			t.Errorf("seed %d: %s", seed, advice.Recommendation.Headline)
		}
	}
}

func TestEndpointThatCannotBeSaturated(t *testing.T) {
	t.Parallel()
	run := quickRun(64, 200, 150*ms)
	r := expect(t, sizeUp(t, run, published(64, 0)), result.Pass, sizing.LimitNone, "not_saturated")
	if wantSize(t, r.MaxConcurrency, 12, 24); !trulyHolds(t, run.Plan, published(r.MaxConcurrency, 0)) {
		t.Errorf("%d does not hold", r.MaxConcurrency)
	}
	for _, step := range run.Steps {
		if rate := step.PerSecond(step.Counts.Sent); step.Concurrency > 0 && rate > 410 {
			t.Errorf("a closed loop ran at %.0f QPS", rate)
		}
	}
}

func TestOnlyAPressedSizeIsMeasured(t *testing.T) {
	t.Parallel()
	for maxRate, want := range map[float64]sizing.Basis{0: sizing.BasisModelled, 400: sizing.BasisMeasured} {
		run := newRun(4, 10, 150*ms)
		run.Plan.Goal.MaxRate = maxRate
		if r := expect(t, sizeUp(t, run, published(4, 8)), result.Pass, sizing.LimitNone); r.MaxConcurrency != 4 || r.Basis != want {
			t.Errorf("up to %v QPS: %d, %s", maxRate, r.MaxConcurrency, r.Basis)
		}
	}
}

func TestAutoscalingIsWaitedOut(t *testing.T) {
	t.Parallel()
	sized := func(delay time.Duration, workload string) (sizing.Advice, time.Duration) {
		run, queue := newRun(16, 2000, 150*ms), ranker(4)
		entity := &run.Target.Endpoint.Entities[0]
		entity.MinConcurrency, entity.WorkloadType, run.Plan.Goal.Budget, queue.Depth = 4, workload, 4*time.Minute, 32
		endpoint := &lateScaler{queue: queue, delay: delay, pressed: math.MaxInt64}
		advice := sizeUp(t, run, endpoint)
		return advice, run.StepsFor(result.Overload)[0].Start.Sub(run.Start) - endpoint.pressed
	}
	for _, delay := range []time.Duration{5 * time.Second, 50 * time.Second} {
		advice, waited := sized(delay, "CPU")
		wantSize(t, expect(t, advice, result.Pass, sizing.LimitConcurrency).MaxConcurrency, 52, 56)
		if waited < delay || waited > delay+25*time.Second {
			t.Errorf("waited %v for an endpoint that scales up in %v", waited, delay)
		}
	}
	advice, _ := sized(time.Hour, "CPU")
	wantSize(t, expect(t, advice, result.Pass, sizing.LimitConcurrency, "autoscaled").MaxConcurrency, 52, 100)
	advice, _ = sized(time.Hour, "GPU_SMALL")
	expect(t, advice, result.Invalid, sizing.LimitUnknown, "not_scaled_up")
}

func TestTrafficSplitBetweenEntities(t *testing.T) {
	t.Parallel()
	split := func(named bool) (*result.Run, simulated.Endpoint) {
		run := quickRun(8, 1250, 300*ms)
		run.Target.Endpoint.Entities = []result.Entity{
			{Name: "old", TrafficPercent: 80, MinConcurrency: 8, MaxConcurrency: 8},
			{Name: "new", TrafficPercent: 20, MinConcurrency: 4, MaxConcurrency: 4},
			{Name: "idle", MinConcurrency: 4, MaxConcurrency: 4},
		}
		fast, slow, random := ranker(8), ranker(4), rand.New(rand.NewPCG(1, 1))
		if fast.Depth, slow.Depth, slow.Hold = 16, 16, simulated.Constant(40*ms); named {
			fast.Server, slow.Server = "old", "new"
		}
		return run, simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
			if random.Float64() < 0.8 {
				return fast.Serve(at, load)
			}
			return slow.Serve(at, load)
		})
	}
	// At 80% use, 1,000 QPS of 20 ms take 28 slots and 250 QPS of 40 ms take 16.
	run, endpoint := split(true)
	r := expect(t, sizeUp(t, run, endpoint), result.Pass, sizing.LimitConcurrency)
	wantSize(t, r.Entities[0].MaxConcurrency, 28, 36)
	wantSize(t, r.Entities[1].MaxConcurrency, 16, 20)
	if len(r.Entities) != 2 || r.MaxConcurrency != r.Entities[0].MaxConcurrency+r.Entities[1].MaxConcurrency || r.Cost.Recommended.MaxPerHour != float64(r.MaxConcurrency+4) {
		t.Errorf("got %+v", r.Entities)
	}
	// Traffic that stays at the peak bills each entity at its size, and the idle one at its minimum.
	flat := expect(t, adviceFor(*run, hoursAt(1250), result.Goal{}), result.Pass, sizing.LimitConcurrency)
	if flat.MinConcurrency != r.MaxConcurrency || flat.Cost.ExpectedPerMonth != 730*float64(r.MaxConcurrency+4) {
		t.Errorf("flat traffic: %+v for %v DBU", flat.Entities, flat.Cost.ExpectedPerMonth)
	}
	// Today old serves 400 of its 1,000 QPS, and new 100 of its 250.
	if now := rangeOf(t, flat, sizing.RoleNow); now.BadMinutes != 60 || now.DBUPerMonth != 730*16 ||
		math.Abs(now.Worst.MissedShare-0.6) > 0.05 {
		t.Errorf("now: %+v, at worst %+v", now, now.Worst)
	}
	run, endpoint = split(false)
	expect(t, sizeUp(t, run, endpoint), result.Invalid, sizing.LimitUnknown, "entities_unnamed")
}

func TestPlainURLIsSizedCloserWithItsWorkersKnown(t *testing.T) {
	t.Parallel()
	run := quickRun(8, 2000, 150*ms)
	run.Target = result.Target{Kind: result.PlainURL, Route: result.Direct}
	// 40 erlangs take 52 slots, and 60 take 76 if the 10 ms outside a slot cannot be told apart.
	wantSize(t, expect(t, sizeUp(t, run, published(16, 16)), result.Pass, sizing.LimitConcurrency, "slots_unknown").MaxConcurrency, 52, 84)
	run.Target.Concurrency = 16
	wantSize(t, sizing.Decide(run).Size(), 52, 56)
}

func TestFirstTokenIsHeldToItsOwnClockOnAURL(t *testing.T) {
	t.Parallel()
	queue := &simulated.Queue{Slots: 16, Hold: simulated.Constant(650 * ms)}
	streams := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		reply := queue.Serve(at, load)
		if reply.Kind == attack.OK {
			reply.FirstToken, reply.OutputTokens = 50*ms, 7
		}
		return reply
	})
	run := newRun(16, 40, 0)
	run.Target, run.Plan.Goal.Budget = result.Target{Kind: result.PlainURL}, time.Minute
	run.Plan.Objectives[0] = result.Objective{Metric: result.MetricFirstToken, Percentile: 95, Limit: 400 * ms}
	// By Erlang B, 26 erlangs take 44 slots.
	wantSize(t, expect(t, sizeUp(t, run, streams), result.Pass, sizing.LimitConcurrency).MaxConcurrency, 44, 72)
	run.Plan.Objectives[0] = result.Objective{Metric: result.MetricPerToken, Percentile: 95, Limit: 50 * ms}
	expect(t, adviceOn(run), result.Fail, sizing.LimitModelLatency, "model_latency")
}

func TestSizingFromAPlainRun(t *testing.T) {
	t.Parallel()
	closed := func(clients int) result.Load {
		return result.Load{Purpose: result.Measure, Concurrency: clients, Duration: 20 * time.Second}
	}
	open := func(rate float64) result.Load { return result.Steady(result.Measure, rate, 20*time.Second) }
	for name, c := range map[string]struct {
		depth    int
		arrivals result.Arrivals
		loads    []result.Load
		most     int // zero where the run cannot tell
	}{
		"light":                {0, result.Poisson, []result.Load{open(50)}, 144},
		"even":                 {0, result.Even, []result.Load{open(200)}, 144},
		"overloaded":           {0, result.Poisson, []result.Load{open(800)}, 108},
		"stairs":               {1000, result.Poisson, []result.Load{open(50), open(300), open(500)}, 56},
		"ramp":                 {0, result.Poisson, []result.Load{{Purpose: result.Measure, Rate: 10, EndRate: 600, Duration: 20 * time.Second}}, 144},
		"closed":               {0, result.ClosedLoop, []result.Load{closed(4)}, 168},
		"closed and saturated": {1000, result.ClosedLoop, []result.Load{closed(20)}, 144},
		"only backed up":       {1000, result.Poisson, []result.Load{open(800)}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			run := newRun(8, 2000, 150*ms)
			run.Plan.Arrivals = c.arrivals
			driver := &simulated.Driver{Run: run, Endpoint: published(8, c.depth)}
			for _, load := range c.loads {
				if _, err := driver.Offer(t.Context(), study.Trial{Load: load}); err != nil {
					t.Fatal(err)
				}
			}
			if c.most == 0 {
				expect(t, adviceOn(run), result.Invalid, sizing.LimitUnknown, "no_unloaded_step")
				return
			}
			d := sizing.Decide(run)
			run.Plan.Arrivals = result.Poisson
			if d.Verdict != result.Pass || d.Size() > c.most || !trulyHolds(t, run.Plan, published(d.Size(), c.depth)) {
				t.Errorf("%s, with a size of %d", d.Verdict, d.Size())
			}
			run.Steps[0].Counts.Add(result.Counts{Scheduled: 100, Unsent: 100})
			expect(t, adviceOn(run), result.Invalid, sizing.LimitUnknown, "invalid_run")
		})
	}
}

func TestPlatformLimitsAndMetrics(t *testing.T) {
	t.Parallel()
	run := quickRun(8, 6000, 150*ms)
	run.Target.Endpoint.Entities[0].WorkloadType, run.Plan.Goal.BaselineQPS = "GPU_SMALL", 500
	expect(t, sizeUp(t, run, published(8, 16)), result.Pass, sizing.LimitConcurrency, "gpu_replicas", "wide_range")
	run.Plan.Goal.BaselineQPS, run.Metrics = 0, &result.ServerMetrics{MeanModel: 35 * ms, Concurrency: 8}
	expect(t, adviceOn(run), result.Invalid, sizing.LimitUnknown, "metrics_disagree")

	run.Metrics, run.Target.Endpoint.InferenceTables = nil, true
	expect(t, adviceOn(run), result.Fail, sizing.LimitConcurrency, "inference_table_concurrency")
	run.Target.Endpoint.InferenceTables, run.Plan.Goal.PeakQPS = false, 100_000
	wantSize(t, expect(t, adviceOn(run), result.Fail, sizing.LimitConcurrency, "model_concurrency").MaxConcurrency, 2480, 2700)
	run.Plan.Goal.Overrides = map[string]float64{"model_concurrency": 4096}
	if verdict := sizing.Decide(run).Verdict; verdict != result.Pass {
		t.Errorf("%s with the limit raised", verdict)
	}
	run.Plan.Goal.PeakQPS = 1e12
	expect(t, adviceOn(run), result.Fail, sizing.LimitWorkspaceQPS, "optimized_qps")
}

func TestRunsThatCannotBeSizedFrom(t *testing.T) {
	t.Parallel()
	for code, change := range map[string]func(*result.Run){
		"no_goal":        func(r *result.Run) { r.Plan.Goal.PeakQPS = 0 },
		"no_target":      func(r *result.Run) { r.Target.Kind = result.SearchIndex },
		"target_changed": func(r *result.Run) { r.TargetChanged = true },
		"not_measured": func(r *result.Run) {
			r.Plan.Objectives[0] = result.Objective{Metric: result.MetricFirstToken, Percentile: 95, Limit: ms}
		},
		// Six slow requests in 500 are within chance of one in a hundred.
		"objective_too_close": func(r *result.Run) {
			r.Steps[0].Service.RecordN(time.Second, 6)
			r.Plan.Objectives[0] = result.Objective{Metric: result.MetricLatency, Percentile: 99, Limit: 500 * ms}
		},
	} {
		run := played(func(time.Duration) attack.Kind { return attack.OK }, result.Steady(result.Measure, 10, 50*time.Second))
		run.Plan.Goal.PeakQPS, run.Target.Concurrency = 500, 4
		change(run)
		if a := adviceOn(run); a.Verdict != result.Invalid || a.Findings[0].Code != code || a.Recommendation.Size() > 0 {
			t.Errorf("want %s, got %s: %v", code, a.Verdict, a.Findings)
		}
	}
}

func TestAnyEndpointAndGoalGiveSoundAdvice(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		among := func(name string, values ...float64) float64 { return rapid.SampledFrom(values).Draw(rt, name) }
		duration := func(name string, seconds ...float64) time.Duration {
			return time.Duration(among(name, seconds...) * 1e9)
		}
		queue := &simulated.Queue{
			Slots: int(among("slots", 3, 4, 32)), Depth: int(among("depth", 0, 3, 1e6)), Outside: duration("outside", 0, 0.05),
			Hold: simulated.Lognormal(1, duration("hold", 0, 0.004, 0.3, 20), among("sigma", 0, 1.5)),
		}
		run := newRun(int(among("configured", 0, 4, 32)), among("peak", 0.01, 5, 100), duration("p99", 0.01, 60))
		run.Plan.Goal.Budget, run.Plan.Goal.BaselineQPS = duration("budget", 0.1, 3), among("baseline", 0, 2)
		a := sizeUp(t, run, queue)
		if _, err := json.Marshal(a); err != nil {
			rt.Fatal(err)
		}
		r := a.Recommendation
		if a.Verdict != result.Pass {
			if !slices.ContainsFunc(a.Findings, func(f result.Finding) bool { return f.Severity == result.Error }) {
				rt.Fatalf("%s with no reason: %+v", a.Verdict, a)
			}
		} else if r.MinConcurrency < 4 || r.MinConcurrency > r.MaxConcurrency || r.MinConcurrency%4+r.MaxConcurrency%4 > 0 {
			rt.Fatalf("recommended %+v", r)
		}
	})
}

func TestStepsOfAStarvedClientAreNotSizedFrom(t *testing.T) {
	run := played(func(time.Duration) attack.Kind { return attack.OK }, result.Steady(result.Measure, 100, time.Minute))
	run.Plan.Goal.PeakQPS = 500
	if advice := adviceOn(run); advice.Verdict != result.Pass {
		t.Fatalf("a healthy run is %s: %v", advice.Verdict, advice.Findings)
	}
	run.Steps[0].ClientWait.Record(8 * ms)
	if advice := adviceOn(run); advice.Verdict != result.Invalid || advice.Recommendation.Size() != 0 {
		t.Fatalf("a starved run is %s: %+v", advice.Verdict, advice.Recommendation)
	}
}
