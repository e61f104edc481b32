package study_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

var monday = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// hoursAt is traffic by the minute, with an hour at each rate.
func hoursAt(rates ...float32) *result.Traffic {
	t := &result.Traffic{Source: "hours.csv", Start: monday, Interval: time.Minute}
	for _, qps := range rates {
		t.Counts = append(t.Counts, slices.Repeat([]float32{60 * qps}, 60)...)
	}
	return t
}

// lenient allows 1% of errors, which keeps the forecasts short.
func lenient(run *result.Run) *result.Run {
	run.Plan.Objectives[len(run.Plan.Objectives)-1].Share = 0.01
	return run
}

func adviceFor(run result.Run, traffic *result.Traffic, goal result.Goal) sizing.Advice {
	run.Traffic, run.Plan.Goal = traffic, goal
	return sizing.Advise(&run)
}

func rangeOf(t *testing.T, r *sizing.Recommendation, role sizing.Role) sizing.Range {
	t.Helper()
	i := slices.IndexFunc(r.Traffic.Ranges, func(each sizing.Range) bool { return each.Role == role })
	if i < 0 {
		t.Fatalf("no %s among %+v", role, r.Traffic.Ranges)
	}
	return r.Traffic.Ranges[i]
}

func TestTrafficGivesARangeAndABill(t *testing.T) {
	t.Parallel()
	run := lenient(quickRun(8, 1000, 150*ms))
	steady := expect(t, sizeUp(t, run, published(8, 8)), result.Pass, sizing.LimitConcurrency).MaxConcurrency
	sized := func(t *testing.T, traffic *result.Traffic, goal result.Goal, codes ...string) *sizing.Recommendation {
		t.Helper()
		r := expect(t, adviceFor(*run, traffic, goal), result.Pass, sizing.LimitConcurrency, codes...)
		if chosen := rangeOf(t, r, sizing.RoleRecommended); chosen.BadMinutes > 0 || chosen.Min != r.MinConcurrency {
			t.Errorf("recommended %+v", chosen)
		}
		return r
	}

	t.Run("flat traffic costs its size for 730 hours", func(t *testing.T) {
		r := sized(t, hoursAt(500, 500), result.Goal{Growth: 2}, "short_traffic", "present_size_misses")
		if r.MinConcurrency != steady || r.MaxConcurrency != steady || r.Cost.ExpectedPerMonth != 730*float64(steady) {
			t.Errorf("%d to %d for %v DBU, want %d", r.MinConcurrency, r.MaxConcurrency, r.Cost.ExpectedPerMonth, steady)
		}
		// Eight slots serve 400 of the 1,000 QPS.
		now := rangeOf(t, r, sizing.RoleNow)
		if r.Cost.NowPerMonth != 8*730 || now.BadMinutes != 120 || math.Abs(now.Worst.MissedShare-0.6) > 0.05 {
			t.Errorf("now: %+v, at worst %+v", now, now.Worst)
		}
	})

	t.Run("a jump needs the minimum to cover it", func(t *testing.T) {
		r := sized(t, hoursAt(0, 0, 100, 1000), result.Goal{})
		wantSize(t, r.MinConcurrency, 24, steady)
		lower, zero := rangeOf(t, r, sizing.RoleLower), rangeOf(t, r, sizing.RoleZero)
		if lower.BadMinutes == 0 || lower.Saving <= 0 || lower.Worst.At.Sub(monday).Truncate(5*time.Minute) != 3*time.Hour {
			t.Errorf("lower: %+v, at worst %+v", lower, lower.Worst)
		}
		// Half an hour at 4, none for an hour and a half, an hour at 4 and an hour at about the maximum.
		if want := (2 + 4 + float64(steady)) / 4; zero.Min != 0 || math.Abs(zero.MeanSize/want-1) > 0.1 {
			t.Errorf("scale to zero: %+v, want a mean size of %v", zero, want)
		}
	})

	t.Run("a slow rise is left to the autoscaler", func(t *testing.T) {
		rise := &result.Traffic{Source: "rise.csv", Start: monday, Interval: time.Minute}
		for minute := range 181 {
			rise.Counts = append(rise.Counts, 60*(100+5*float32(minute)))
		}
		r := sized(t, rise, result.Goal{})
		wantSize(t, r.MinConcurrency, 4, 8)
		// A mean of 550 QPS keeps 11 slots busy, which is 13.75 at 80% use, before rounding up to fours.
		if mean := r.Cost.ExpectedPerMonth / 730; mean < 15 || mean > 20 {
			t.Errorf("a mean size of %v", mean)
		}
		if all := r.Traffic.Thresholds; all[0].Saving >= 0 || all[2].Saving != 0 || all[3].Saving <= 0 {
			t.Errorf("thresholds: %+v", all)
		}
		given := sized(t, rise, result.Goal{Overrides: map[string]float64{"scale_threshold": 0.75}})
		if all := given.Traffic.Thresholds; len(all) != 5 || all[2].DBUPerMonth != given.Cost.ExpectedPerMonth {
			t.Errorf("the threshold that was given is not among %+v", all)
		}
		wantSize(t, sized(t, rise, result.Goal{BaselineQPS: 500}).MinConcurrency, 16, 20)
		// In an hour the rate rises by 300 QPS, far more than the room that the autoscaler leaves.
		slow := sized(t, rise, result.Goal{Overrides: map[string]float64{"scale_up_seconds": 3600}})
		wantSize(t, slow.MinConcurrency, 12, steady)
	})

	t.Run("volleys within a second get the size that holds them", func(t *testing.T) {
		const volley = 100
		volleys := &result.Traffic{Start: monday, Interval: ms, Counts: make([]float32, 120_000), Exact: true}
		for i := 500; i < len(volleys.Counts); i += 1000 {
			volleys.Counts[i] = volley
		}
		holds := func(slots int) bool {
			endpoint, missed := published(slots, 8), 0
			for i := range 200 * volley {
				if endpoint.Serve(time.Duration(i/volley)*time.Second, result.Load{}).Kind != attack.OK {
					missed++
				}
			}
			return missed < 2*volley
		}
		r := sized(t, volleys, result.Goal{})
		if !holds(r.MinConcurrency) || holds(r.MaxConcurrency*3/4/4*4) {
			t.Errorf("%d is too small, or three quarters of %d would do", r.MinConcurrency, r.MaxConcurrency)
		}
	})

	t.Run("a limit by the second sees the busiest second", func(t *testing.T) {
		spike := &result.Traffic{Start: monday, Interval: time.Second, Counts: slices.Repeat([]float32{50}, 600)}
		spike.Counts[300] = 900
		slowProbe := *run
		slowProbe.Probe.Latency = time.Second
		goal := result.Goal{Overrides: map[string]float64{"optimized_qps": 800}}
		expect(t, adviceFor(slowProbe, spike, goal), result.Fail, sizing.LimitWorkspaceQPS)
	})
}

// lateScaler grows to 16 slots a delay after more than four clients first press it.
type lateScaler struct {
	queue          *simulated.Queue
	delay, pressed time.Duration
}

func (s *lateScaler) Serve(at time.Duration, load result.Load) simulated.Reply {
	if at > 0 && at-s.pressed > s.delay {
		s.queue.Slots = 16
	}
	if load.Concurrency > 4 {
		s.pressed = min(s.pressed, at)
	}
	return s.queue.Serve(at, load)
}

func TestTheAutoscalersDelayIsMeasured(t *testing.T) {
	t.Parallel()
	const delay = 12 * time.Second
	run, queue := lenient(newRun(16, 1000, 150*ms)), ranker(4)
	run.Target.Endpoint.Entities[0].MinConcurrency, run.Plan.Goal.Budget, queue.Depth = 4, 90*time.Second, 32
	run.Traffic = hoursAt(1000)
	advice := sizeUp(t, run, &lateScaler{queue: queue, delay: delay, pressed: math.MaxInt64})
	a := expect(t, advice, result.Pass, sizing.LimitConcurrency).Traffic.Autoscaling
	// It went straight to its maximum, which says nothing of the threshold.
	if a.DelayIs != sizing.Measured || a.DelaySeconds < 12 || a.DelaySeconds > 20 || a.ThresholdIs != sizing.Assumed {
		t.Errorf("got %+v for a delay of %v", a, delay)
	}
}

func TestAnIndexGetsTheTargetForItsWorstStretch(t *testing.T) {
	t.Parallel()
	run := lenient(indexRun(300, 1000))
	steady := sizePool(t, run, plainIndex.at(300)).Recommendation.TargetQPS
	r := wantAdvice(t, adviceFor(*run, hoursAt(100, 1000, 100), result.Goal{}), result.Pass, sizing.LimitIndex, "")
	// The present target delivers 210 QPS, so it misses the busy hour, and perhaps a minute more as its queue drains.
	now := rangeOf(t, r, sizing.RoleNow)
	if r.TargetQPS != steady || now.BadMinutes/2 != 30 || len(r.Traffic.Ranges) != 2 {
		t.Errorf("got %d, want %d; ranges %+v", r.TargetQPS, steady, r.Traffic.Ranges)
	}
}

func TestThroughputGetsItsRangeAndItsBreakEven(t *testing.T) {
	t.Parallel()
	run := lenient(tokenRun(result.Provisioned, plainModel, 40, band(chunk)))
	sizePool(t, run, plainModel.at(chunk))
	prices := map[string]float64{
		"dbu_1000_tokens_per_second": 10, "dbu_million_input_tokens": 2, "dbu_million_output_tokens": 6,
	}
	day := &result.Traffic{Start: monday, Interval: time.Minute}
	for minute := range 1440 {
		day.Counts = append(day.Counts, float32(60*(22-18*math.Cos(2*math.Pi*float64(minute)/1440))))
	}
	r := wantAdvice(t, adviceFor(*run, day, result.Goal{Overrides: prices}), result.Pass, sizing.LimitConcurrency,
		"break_even")
	each := (2*float64(plainModel.in) + 6*float64(plainModel.out)) / 1e6
	b, month := r.Traffic.BreakEven, 730*3600.0
	if r.MinThroughput >= r.MaxThroughput || r.Traffic.Autoscaling.DelaySeconds != 300 ||
		math.Abs(b.PerTokenDBU/(22*month*each)-1) > 1e-3 || math.Abs(b.MeanQPS*month*each/r.Cost.ExpectedPerMonth-1) > 1e-3 {
		t.Errorf("%d to %d for %v DBU; %+v", r.MinThroughput, r.MaxThroughput, r.Cost.ExpectedPerMonth, b)
	}
}
