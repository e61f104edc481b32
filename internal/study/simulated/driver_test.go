package simulated_test

import (
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
)

func offer(t *testing.T, d *simulated.Driver, trial study.Trial) *result.Step {
	t.Helper()
	step, err := d.Offer(t.Context(), trial)
	if err != nil {
		t.Fatal(err)
	}
	return step
}

func TestBodiesGoOnFromStepToStep(t *testing.T) {
	// Each step has ten requests, which take 100 ms when new and 20 ms when repeated.
	for distinct, means := range map[int][]int64{0: {100, 100, 100}, 15: {100, 60, 20}} {
		d := &simulated.Driver{
			Run: &result.Run{Plan: result.Plan{Arrivals: result.Even}, Payload: result.Payload{Distinct: distinct}},
			Endpoint: simulated.Cached(simulated.Constant(100*ms), 0.2, func(hold simulated.Times) simulated.Endpoint {
				return &simulated.Replicas{Slots: 4, Hold: hold}
			}),
		}
		for i, want := range means {
			step := offer(t, d, study.Trial{Load: result.Steady(result.Measure, 10, time.Second)})
			if got := step.Latency.Mean().Round(ms).Milliseconds(); got != want {
				t.Errorf("%d bodies, step %d: a mean of %d ms, want %d", distinct, i, got, want)
			}
		}
	}
}

func TestEnoughSeesOnlyRepliesThatHaveCome(t *testing.T) {
	// 300 clients share 100 slots, which finish 100 requests every 400 ms.
	d := &simulated.Driver{
		Run: &result.Run{}, Endpoint: &simulated.Replicas{Slots: 100, Depth: 200, Hold: simulated.Constant(400 * ms)},
	}
	load := result.Load{Concurrency: 300, Duration: time.Minute}
	step := offer(t, d, study.Trial{Load: load, Enough: func(s *result.Step) bool {
		if want := 100 * int64(s.Elapsed/(400*ms)); s.Counts.OK != want {
			t.Errorf("%d replies after %v, want %d", s.Counts.OK, s.Elapsed, want)
		}
		return s.Elapsed == 3*time.Second
	}})
	if step.Counts.OK != 1000 || step.Effort.Drain != time.Second || d.Now() != 4*time.Second {
		t.Errorf("%d replies, a drain of %v, and %v in all", step.Counts.OK, step.Effort.Drain, d.Now())
	}
}
