package study_test

import (
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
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
	"github.com/loadtest/loadtest/pkg/slo"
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

// sizeUp probes an endpoint, studies it and checks that the study kept to its bounds.
func sizeUp(t *testing.T, run *result.Run, endpoint simulated.Endpoint) sizing.Advice {
	t.Helper()
	run.Probe.Latency = endpoint.Serve(-time.Hour, result.Load{}).Took
	if err := study.Size(t.Context(), &simulated.Driver{Run: run, Endpoint: endpoint}, run); err != nil {
		t.Fatal(err)
	}
	budget := cmp.Or(run.Plan.Goal.Budget, sizing.DefaultBudget)
	if spent := result.Sum(run.Steps).Elapsed; spent > budget {
		t.Errorf("spent %v of a budget of %v", spent, budget)
	}
	for _, step := range run.Steps {
		if most := max(2*run.Plan.Goal.PeakQPS, run.Plan.Goal.MaxRate); step.Rate > most {
			t.Errorf("offered %v QPS, above the highest rate of %v", step.Rate, most)
		}
	}
	return adviceOn(run)
}

func adviceOn(run *result.Run) sizing.Advice {
	return sizing.Advise(run, func(step *result.Step) result.Verdict { return slo.Try(step, run.Plan.Objectives) })
}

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

func TestRecommendationShowsItsEvidence(t *testing.T) {
	t.Parallel()
	run := newRun(8, 2000, 150*ms)
	run.Plan.Goal.BaselineQPS = 500
	r := expect(t, sizeUp(t, run, ranker(8)), result.Pass, sizing.LimitConcurrency, "backoff")
	wantSize(t, r.MaxConcurrency, 60, 64)
	wantSize(t, r.MinConcurrency, 24, 24)
	if r.Basis != sizing.BasisModelled || r.WorkloadSize != "Large" || r.Cost.Now.MaxPerHour != 8 || len(r.Changes) != 3 {
		t.Errorf("got %+v", r)
	}
	below, chosen, above := r.Options[0], r.Options[1], r.Options[2]
	if below.Meets || !chosen.Recommended || below.Throttled < 0.001 || chosen.Throttled > 0.001 || above.Throttled > chosen.Throttled {
		t.Errorf("options: %+v", r.Options)
	}
	// The true p99 is 10 ms + 20 ms x exp(2.326 x 0.3 - 0.045).
	if math.Abs(chosen.P99Millis-48.4) > 2 || math.Abs(chosen.Use-40/float64(chosen.Size)) > 0.03 {
		t.Errorf("expected of the size: %+v", chosen)
	}
	if !reflect.DeepEqual(r, adviceOn(run).Recommendation) {
		t.Error("the same run gave other advice")
	}

	run.Plan.Goal = result.Goal{PeakQPS: 1000}
	wantSize(t, adviceOn(run).Recommendation.MaxConcurrency, 36, 40)
	run.Plan.Goal.Burstiness = 4
	wantSize(t, adviceOn(run).Recommendation.MaxConcurrency, 48, 68)
	run.Plan.Goal.Burstiness, run.Plan.Objectives = 0, []result.Objective{{Metric: result.MetricErrors, Share: 0.05}}
	wantSize(t, adviceOn(run).Recommendation.MaxConcurrency, 28, 28)
}

func TestShortBudgetStillMeetsTheGoal(t *testing.T) {
	t.Parallel()
	for _, budget := range []time.Duration{5 * time.Second, 20 * time.Second} {
		run := newRun(8, 2000, 150*ms)
		run.Plan.Goal.Budget = budget
		wantSize(t, expect(t, sizeUp(t, run, ranker(8)), result.Pass, sizing.LimitConcurrency).MaxConcurrency, 60, 68)
	}
	run := newRun(8, 2000, 150*ms)
	run.Plan.Goal.Budget = 20 * ms
	expect(t, sizeUp(t, run, ranker(8)), result.Invalid, sizing.LimitUnknown, "too_few_requests")
}

func TestFiveQPSEndpoint(t *testing.T) {
	t.Parallel()
	// 4 erlangs need 12 slots.
	slow := &simulated.Queue{Slots: 4, Hold: simulated.Lognormal(1, 800*ms, 0.3)}
	r := expect(t, sizeUp(t, newRun(4, 5, 3*time.Second), slow), result.Pass, sizing.LimitConcurrency, "few_samples")
	wantSize(t, r.MaxConcurrency, 12, 16)
}

func TestEndpointThatCannotBeSaturated(t *testing.T) {
	t.Parallel()
	run := newRun(64, 200, 150*ms)
	r := expect(t, sizeUp(t, run, ranker(64)), result.Pass, sizing.LimitNone, "not_saturated")
	wantSize(t, r.MaxConcurrency, 12, 16)
	if got := r.Capacity.String(); got != "at least 400 QPS" {
		t.Errorf("capacity is %s", got)
	}
	for _, step := range run.Steps {
		if rate := step.PerSecond(step.Counts.Sent); step.Concurrency > 0 && rate > 400 {
			t.Errorf("a closed loop ran at %.0f QPS", rate)
		}
	}

	if r := expect(t, sizeUp(t, newRun(4, 5, 150*ms), ranker(4)), result.Pass, sizing.LimitNone); r.MaxConcurrency != 4 || r.Basis != sizing.BasisMeasured {
		t.Errorf("a light goal got %+v", r)
	}
}

func TestEndpointThatAutoscales(t *testing.T) {
	t.Parallel()
	for delay, most := range map[time.Duration]int{10 * time.Second: 64, time.Hour: 88} {
		run, queue := newRun(16, 2000, 150*ms), ranker(4)
		entity := &run.Target.Endpoint.Entities[0]
		entity.MinConcurrency, entity.ScaleToZero = 0, true
		pressed := time.Duration(math.MaxInt64)
		scaling := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
			if at > 0 && at-pressed > delay {
				queue.Slots = 16
			}
			if load.Rate > 200 {
				pressed = min(pressed, at)
			}
			return queue.Serve(at, load)
		})
		wantSize(t, expect(t, sizeUp(t, run, scaling), result.Pass, sizing.LimitConcurrency).MaxConcurrency, 60, most)
	}
}

func TestTrafficSplitBetweenEntities(t *testing.T) {
	t.Parallel()
	run := newRun(8, 1250, 300*ms)
	run.Target.Endpoint.Entities = []result.Entity{
		{Name: "old", TrafficPercent: 80, MinConcurrency: 8, MaxConcurrency: 8},
		{Name: "new", TrafficPercent: 20, MinConcurrency: 4, MaxConcurrency: 4},
		{Name: "idle", MinConcurrency: 4, MaxConcurrency: 4},
	}
	fast, slow, random := ranker(8), ranker(4), rand.New(rand.NewPCG(1, 1))
	fast.Server, slow.Server, slow.Hold = "old", "new", simulated.Constant(40*ms)
	split := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		if random.Float64() < 0.8 {
			return fast.Serve(at, load)
		}
		return slow.Serve(at, load)
	})
	r := expect(t, sizeUp(t, run, split), result.Pass, sizing.LimitConcurrency)
	wantSize(t, r.Entities[0].MaxConcurrency, 36, 40)
	wantSize(t, r.Entities[1].MaxConcurrency, 24, 24)
	if len(r.Entities) != 2 || r.MaxConcurrency != r.Entities[0].MaxConcurrency+24 || r.Cost.Recommended.MaxPerHour != float64(r.MaxConcurrency+4) {
		t.Errorf("got %+v", r)
	}
}

func TestPlainURLIsSizedOnItsWholeLatency(t *testing.T) {
	t.Parallel()
	run := newRun(8, 2000, 150*ms)
	run.Target = result.Target{Kind: result.PlainURL, Route: result.Direct}
	wantSize(t, expect(t, sizeUp(t, run, ranker(8)), result.Pass, sizing.LimitConcurrency, "slots_unknown").MaxConcurrency, 84, 88)
	run.Probe.RoundTrip = 10 * ms
	wantSize(t, adviceOn(run).Recommendation.MaxConcurrency, 60, 64)
}

func TestSizingFromAPlainRun(t *testing.T) {
	t.Parallel()
	deep := func() *simulated.Queue { q := ranker(8); q.Depth = 1000; return q }
	closed := func(clients int) result.Load {
		return result.Load{Purpose: result.Measure, Concurrency: clients, Duration: 20 * time.Second}
	}
	open := func(rate float64) result.Load { return result.Steady(result.Measure, rate, 20*time.Second) }
	for name, c := range map[string]struct {
		endpoint    *simulated.Queue
		arrivals    result.Arrivals
		loads       []result.Load
		least, most int // zero where the run cannot tell
	}{
		"light":                {ranker(8), result.Poisson, []result.Load{open(50)}, 60, 88},
		"even":                 {ranker(8), result.Even, []result.Load{open(200)}, 60, 88},
		"overloaded":           {ranker(8), result.Poisson, []result.Load{open(800)}, 60, 76},
		"stairs":               {deep(), result.Poisson, []result.Load{open(50), open(300), open(500)}, 52, 56},
		"ramp":                 {ranker(8), result.Poisson, []result.Load{{Purpose: result.Measure, Rate: 10, EndRate: 600, Duration: 20 * time.Second}}, 60, 92},
		"closed":               {ranker(8), result.ClosedLoop, []result.Load{closed(4)}, 60, 88},
		"closed and saturated": {deep(), result.ClosedLoop, []result.Load{closed(20)}, 52, 68},
		"only backed up":       {deep(), result.Poisson, []result.Load{open(800)}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			run := newRun(8, 2000, 150*ms)
			run.Plan.Arrivals = c.arrivals
			driver := &simulated.Driver{Run: run, Endpoint: c.endpoint}
			for _, load := range c.loads {
				if _, err := driver.Offer(t.Context(), study.Trial{Load: load}); err != nil {
					t.Fatal(err)
				}
			}
			if c.most == 0 {
				expect(t, adviceOn(run), result.Invalid, sizing.LimitUnknown, "no_unloaded_step")
				return
			}
			wantSize(t, expect(t, adviceOn(run), result.Pass, sizing.LimitConcurrency).MaxConcurrency, c.least, c.most)

			run.Steps[0].Counts.Add(result.Counts{Scheduled: 100, Unsent: 100})
			if slo.Try(run.Steps[0], run.Plan.Objectives) == result.Invalid {
				expect(t, adviceOn(run), result.Invalid, sizing.LimitUnknown, "invalid_run")
			}
		})
	}
}

func TestPlatformLimitsAndMetrics(t *testing.T) {
	t.Parallel()
	run, queue := newRun(8, 6000, 150*ms), ranker(8)
	queue.Depth, run.Target.Endpoint.Entities[0].WorkloadType = 16, "GPU_SMALL"
	run.Metrics = &result.ServerMetrics{MeanModel: 35 * ms, Concurrency: 8}
	expect(t, sizeUp(t, run, queue), result.Pass, sizing.LimitConcurrency, "gpu_replicas", "metrics_disagree")

	run.Target.Endpoint.InferenceTables = true
	expect(t, adviceOn(run), result.Fail, sizing.LimitConcurrency, "inference_table_concurrency")
	run.Target.Endpoint.InferenceTables, run.Plan.Goal.PeakQPS = false, 100_000
	wantSize(t, expect(t, adviceOn(run), result.Fail, sizing.LimitConcurrency, "model_concurrency").MaxConcurrency, 2500, 2600)
	run.Plan.Goal.Overrides = map[string]float64{"model_concurrency": 4096}
	expect(t, adviceOn(run), result.Pass, sizing.LimitConcurrency)
	run.Plan.Goal.PeakQPS = 1e12
	expect(t, adviceOn(run), result.Fail, sizing.LimitConcurrency, "optimized_qps")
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
		run := newRun(int(among("configured", 0, 4, 32)), among("peak", 0.01, 5, 300), duration("p99", 0.01, 60))
		run.Plan.Goal.Budget, run.Plan.Goal.BaselineQPS = duration("budget", 0.1, 4), among("baseline", 0, 2)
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
