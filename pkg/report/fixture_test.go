package report

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

var began = time.Date(2026, 3, 14, 9, 26, 53, 250e6, time.UTC)

type fixture struct {
	summary *Summary
	run     *result.Run
}

func (f fixture) written(t testing.TB, format Format) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, format, f.summary, f.run); err != nil {
		t.Fatalf("%s: %v", format, err)
	}
	return out.String()
}

// record offers even arrivals to reply, which sets each sample's outcome and end.
func record(loads []result.Load, reply func(*attack.Sample)) []*result.Step {
	files := []string{"short.jsonl", "long.jsonl"}
	recorder := result.NewRecorder(began, result.Labels{BySize: true, File: func(body int) string { return files[body] }}, loads...)
	var from time.Duration
	for _, load := range loads {
		for at, i := time.Duration(0), 0; at < load.Duration; i++ {
			s := attack.Sample{Due: from + at, Sent: from + at + 40*time.Microsecond, Body: i % 2, BytesOut: int64(900 + i%2*2000), BytesIn: 120}
			reply(&s)
			recorder.Record(0, &s)
			at += time.Duration(float64(time.Second) / (load.Rate + (load.EndRate-load.Rate)*float64(at)/float64(load.Duration)))
		}
		from += load.Duration
	}
	return recorder.Steps(from)
}

// eightSlots is an endpoint of 8 slots and about 40 ms that refuses what would wait over 100 ms.
func eightSlots() func(*attack.Sample) {
	random, free := rand.New(rand.NewPCG(1, 2)), make([]time.Duration, 8)
	return func(s *attack.Sample) {
		slices.Sort(free)
		if free[0]-s.Sent > 100*time.Millisecond {
			s.Outcome = attack.Outcome{Kind: attack.Throttled, Cause: result.CauseConcurrency, Detail: []byte(`{"message":"Too many requests are waiting."}`)}
			s.Done = s.Sent + 2*time.Millisecond
			return
		}
		free[0] = max(free[0], s.Sent) + time.Duration(38e6*math.Exp(random.NormFloat64()*0.3))
		s.Done = free[0] + 3*time.Millisecond
	}
}

func summarise(command result.Command, steps []*result.Step, shown ...*result.Step) fixture {
	run := &result.Run{
		Format: result.Format, Version: "1.0.0", Command: command, Start: began, Steps: steps,
		Plan: result.Plan{Arrivals: result.Even, Seed: 1, Objectives: []result.Objective{
			{Metric: result.MetricLatency, Percentile: 99, Limit: 150 * time.Millisecond}, {Metric: result.MetricErrors, Share: 0.001},
		}},
		Target: result.Target{Kind: result.CustomModel, Name: "ranker", URL: "https://127.0.0.1/ranker/invocations", Route: result.Optimized, SignIn: "oauth-m2m",
			Endpoint: &result.Endpoint{ConfigVersion: 3, Entities: []result.Entity{{Name: "ranker-7", Model: "shop.ml.ranker", Version: "7", TrafficPercent: 100, MinConcurrency: 8, MaxConcurrency: 8}}}},
		Payload: result.Payload{Bodies: 2, Distinct: 2, MinBytes: 900, MedianBytes: 900, MaxBytes: 2900, Synthetic: "rows drawn from the endpoint's schema"},
		Client:  result.Client{Host: "bench", Platform: "linux/amd64", Cores: 2, Protocol: "HTTP/1.1", Proxy: true, Timeout: time.Minute},
		Probe:   result.Probe{Latency: 44 * time.Millisecond, RoundTrip: 3 * time.Millisecond, ColdStart: 15 * time.Second},
	}
	s := &Summary{
		Format: result.Format, Command: string(command), Verdict: result.Pass, Folder: "runs/today", Start: began,
		Findings: []result.Finding{result.Warning.Findingf("few_bodies", "Only 2 distinct bodies were sent, so caches may flatter the endpoint. Give a file of real requests.")},
		Figures:  new(FiguresOf(result.Sum(shown))),
		Plan:     &run.Plan, Target: &run.Target, Payload: &run.Payload, Client: &run.Client, Probe: &run.Probe,
	}
	for _, step := range steps {
		s.Steps = append(s.Steps, StepFigures{Load: step.Load, Figures: FiguresOf(step)})
	}
	return fixture{s, run}
}

func spikeRun() fixture {
	stage := func(name string, from, to float64, seconds int) result.Load {
		return result.Load{Purpose: result.Measure, Name: name, Rate: from, EndRate: to, Duration: time.Duration(seconds) * time.Second}
	}
	steps := record([]result.Load{
		result.Steady(result.Warmup, 20, 5*time.Second), stage("ramp", 20, 160, 20), stage("spike", 400, 400, 5), stage("after", 100, 100, 15),
	}, eightSlots())
	f := summarise(result.CommandRun, steps, steps[1:]...)
	s := f.summary
	s.Verdict = result.Fail
	s.Objectives = []result.Check{
		{Objective: "p99<150ms", Unit: "ms", Verdict: result.Fail, Reason: "failures count as too slow"},
		{Objective: "errors<0.1%", Unit: "%", Observed: new(rounded(100 * s.Requests.ErrorShare())), Verdict: result.Fail},
	}
	s.Spikes = []Spike{{Step: 2, Recovered: true, RecoverySeconds: 1, Throttled: s.Requests.Throttled}}
	s.Shards = []result.Shard{{Of: 2, Host: "a", SendLagP99: time.Millisecond}, {Index: 1, Of: 2, Host: "b", Skew: -3 * time.Millisecond}}
	return f
}

func steadyRun() fixture {
	steps := record([]result.Load{result.Steady(result.Measure, 100, 12*time.Second)}, eightSlots())
	f := summarise(result.CommandRun, steps, steps...)
	f.summary.Objectives = []result.Check{{Objective: "p99<150ms", Unit: "ms", Observed: &f.summary.Latency.P99, Verdict: result.Pass}}
	return f
}

func partialRun() fixture {
	f := steadyRun()
	f.summary.Partial, f.run.Partial, f.run.Stopped = true, true, "interrupted"
	return f
}

func sizeRun() fixture {
	var loads []result.Load
	for _, rate := range []float64{40, 300, 150, 180, 210, 210} {
		loads = append(loads, result.Steady(result.Search, rate, 5*time.Second))
	}
	steps := record(loads, eightSlots())
	f := summarise(result.CommandSize, steps, steps[3])
	f.run.Plan.Goal = result.Goal{PeakQPS: 2000, BaselineQPS: 600}
	f.summary.FiguresOf = "the step at 180 QPS"
	f.summary.Recommendation = &sizing.Recommendation{
		Headline: "Set concurrency to 32 at least and 104 at most for 2,000 QPS.", Basis: sizing.BasisModelled, Bottleneck: sizing.LimitConcurrency,
		FormulaConcurrency: 88, MinConcurrency: 32, MaxConcurrency: 104,
		Capacity: &sizing.Capacity{PassQPS: 180, FailQPS: 210, SaturatedQPS: 201},
		Options: []sizing.Option{
			{Size: 100, Expectation: sizing.Expectation{QPS: 2000, P99Millis: 84, Throttled: 0.002, Use: 0.81}},
			{Size: 104, Expectation: sizing.Expectation{QPS: 2000, P99Millis: 81, Throttled: 0.0002, Use: 0.77}, Meets: true, Recommended: true},
		},
		Curve:   []sizing.Expectation{{QPS: 20, P99Millis: 80}, {QPS: 170, P99Millis: 88}, {QPS: 200, P99Millis: 150, Throttled: 0.01}, {QPS: 300, P99Millis: 176, Throttled: 0.32}},
		Working: []string{"2,000 QPS x 43 ms = 86, which rounds up to 88.", "A request holds a slot for 40 ms."},
		Cost: &sizing.Cost{DollarsPerDBU: 0.07, Note: "At list price.",
			Now:         &sizing.Spend{MinPerHour: 8, MaxPerHour: 8, MinPerMonth: 5840, MaxPerMonth: 5840},
			Recommended: &sizing.Spend{MinPerHour: 32, MaxPerHour: 104, MinPerMonth: 23360, MaxPerMonth: 75920}},
		Changes: []sizing.Change{
			{Format: "bundle", Title: "Asset Bundle", Text: "served_entities:\n  - name: ranker-7\n    max_provisioned_concurrency: 104\n"},
			{Format: "terraform", Title: "Terraform", Text: "max_provisioned_concurrency = 104\n"},
		},
	}
	return f
}

func trafficRun() fixture {
	f := sizeRun()
	r := f.summary.Recommendation
	r.Cost.ExpectedPerMonth, r.Cost.NowPerMonth = 43800, 5840
	worst := &sizing.Moment{At: began.Add(9 * time.Hour), Objective: "errors<0.1%", MissedShare: 0.31}
	r.Traffic = &sizing.Traffic{
		Source: "day.csv", Start: began, Seconds: 86400, Growth: 1.5, MeanQPS: 1100, PeakQPS: 2000, PeakAt: worst.At,
		Autoscaling: &sizing.Autoscaling{
			DelaySeconds: 45, DelayIs: sizing.Measured, Threshold: 0.8, ThresholdIs: sizing.Assumed,
		},
		Ranges: []sizing.Range{
			{Role: sizing.RoleRecommended, Min: 32, Max: 104, DBUPerMonth: 43800},
			{Role: sizing.RoleNow, Min: 8, Max: 8, DBUPerMonth: 5840, Saving: 0.87, BadMinutes: 1440, Worst: worst},
			{Role: sizing.RoleLower, Min: 16, Max: 104, DBUPerMonth: 39420, Saving: 0.1, BadMinutes: 3, Worst: worst},
		},
		Thresholds: []sizing.Range{{Role: sizing.RoleRecommended, Threshold: 0.7, DBUPerMonth: 48180, Saving: -0.1}},
		Timeline: []sizing.Stretch{
			{PeakQPS: 300, CapacityQPS: 800, NowCapacityQPS: 200, Missed: []sizing.Role{sizing.RoleNow}},
			{Second: 43200, PeakQPS: 2000, CapacityQPS: 2600, NowCapacityQPS: 200, Missed: []sizing.Role{sizing.RoleLower}},
		},
	}
	return f
}

func comparedRun() fixture {
	c := &Comparison{Verdict: result.Fail, Baselines: []string{"runs/mon", "runs/tue"}, Margin: 0.1, Changes: []string{"model version 6 to 7"}, Deltas: []Delta{
		{Metric: "p50", Unit: "ms", Baseline: 40, Run: 41, Threshold: 44, Result: "same"},
		{Metric: "p99", Unit: "ms", Baseline: 80, Run: 104, Threshold: 91.5, Result: "regressed"},
	}}
	for i, day := range []string{"mon", "tue", "wed"} {
		c.Trend = append(c.Trend, TrendPoint{Folder: "runs/" + day, Start: began.AddDate(0, 0, i), Verdict: result.Pass, P50: 40, P99: 80 + float64(i/2*24)})
	}
	return fixture{summary: &Summary{Format: result.Format, Command: "compare", Verdict: result.Fail, Findings: []result.Finding{}, Comparison: c}}
}

func checked() fixture {
	f := steadyRun()
	s := f.summary
	s.Command, s.Figures, s.Steps, s.Objectives, s.Folder, f.run.Steps = "check", nil, nil, nil, "", nil
	s.Preview = []string{`{"inputs":[[1,2]]}`, `{"inputs":[[3,4]]}`}
	return f
}

func nothingWorked() fixture {
	steps := record([]result.Load{result.Steady(result.Measure, 10, 3*time.Second)}, func(s *attack.Sample) {
		s.Outcome, s.Done = attack.Outcome{Kind: attack.Failed, Cause: "http_400", Detail: []byte("no such column")}, s.Sent+time.Millisecond
	})
	f := summarise(result.CommandRun, steps, steps...)
	f.summary.Verdict = result.Fail
	return f
}

// eightHours has 5,000 requests a second, spread over some 400 buckets, and one slow request at 3:00:07.
func eightHours() fixture {
	random := rand.New(rand.NewPCG(3, 4))
	reply := func(s *attack.Sample) { s.Done = s.Sent + time.Duration(20e6*math.Exp(random.NormFloat64()*0.5)) }
	step := record([]result.Load{result.Steady(result.Measure, 5000, 8*time.Second)}, reply)[0]
	typical := step.Timeline[:8]
	step.Timeline, step.Duration, step.Elapsed = nil, 8*time.Hour, 8*time.Hour
	for range 8 * 3600 {
		second := typical[random.IntN(len(typical))]
		second.Finished, second.Served = 5000, 5000
		step.Timeline = append(step.Timeline, second)
	}
	slow := record([]result.Load{result.Steady(result.Measure, 1, time.Second)}, func(s *attack.Sample) { s.Done = 9 * time.Second })[0]
	step.Timeline[3*3600+7].Latency = step.Timeline[3*3600+7].Latency.Plus(slow.Timeline[0].Latency)
	return summarise(result.CommandRun, []*result.Step{step}, step)
}

const hostileText = "\x1b[2J\u009b31m\a\r\nPASS forged\u202e</script><img src=x onerror=alert(1)>]]>\uffff\n```\n# [link](https://example.com) a|b @team"

// hostileRun has hostileText in every string that a server or a user could have supplied.
func hostileRun() fixture {
	f, spike := trafficRun(), spikeRun().summary
	s := f.summary
	s.Comparison, s.Objectives, s.Shards, s.Preview = comparedRun().summary.Comparison, spike.Objectives, spike.Shards, []string{""}
	s.Partial, s.Causes = true, spike.Causes
	var infect func(v reflect.Value)
	infect = func(v reflect.Value) {
		switch {
		case v.Type() == reflect.TypeFor[string]() && v.CanSet():
			v.SetString(hostileText)
		case v.Kind() == reflect.Pointer && !v.IsNil():
			infect(v.Elem())
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				infect(field)
			}
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				infect(v.Index(i))
			}
		}
	}
	infect(reflect.ValueOf(s))
	infect(reflect.ValueOf(f.run))
	return f
}

var fixtures = map[string]func() fixture{
	"spike": spikeRun, "steady": steadyRun, "partial": partialRun, "size": sizeRun, "traffic": trafficRun,
	"compare": comparedRun, "check": checked, "nothing": nothingWorked, "hostile": hostileRun,
}
