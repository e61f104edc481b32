package emulator

import (
	"testing"
	"time"
)

// 30 active requests want ceil(30 / 3.2) = 10 replicas. From 10, the mean of 20 samples first passes the 25.6 that
// 32 slots are meant for at the decision 20 s into the step, and is under it again 5 s after the step's end.
func TestAutoscalerKeepsThePublishedTimesAtAnySpeed(t *testing.T) {
	const from, to, end = 30, 90, 400
	const up, down = from + 20 + 60, to + 300
	for _, second := range []time.Duration{time.Second, 10 * ms} {
		spec := Endpoint{
			Concurrency: 32, MaxConcurrency: 64, Service: ServiceTime{Mean: second},
			ScaleUpDelay: 60 * second, ScaleDownDelay: 300 * second,
		}
		inWorkspace(t, only(spec), func(r *rig) {
			for now := range end {
				want, rate := 32, 10
				if now >= up && now < down {
					want = 40
				}
				if got := r.Concurrency("m"); got != want {
					r.t.Fatalf("%d slots after %d x %v, want %d", got, now, second, want)
				}
				if now >= from && now < to {
					rate = 30
				}
				time.Sleep(second / 2)
				r.book(rate)
				time.Sleep(second / 2)
			}
		})
	}
}

// book admits requests at one instant, and waits for none.
func (r *rig) book(requests int) {
	for range requests {
		r.endpoints["m"].admit(time.Now(), work{}, "", r.random)
	}
}

func TestAutoscalerSettlesAtItsTarget(t *testing.T) {
	for _, c := range []struct {
		use          float64
		active, want int
	}{{0, 16, 20}, {0, 17, 24}, {0.5, 16, 32}, {0, 1, 8}, {0, 60, 64}} {
		spec := Endpoint{
			Concurrency: 8, MaxConcurrency: 64, Service: ServiceTime{Mean: time.Hour}, ScaleUse: c.use,
			Replicas: Replicas{Slots: 4, Balancer: RoundRobin}, Queue: Queue{Depth: 100},
		}
		inWorkspace(t, only(spec), func(r *rig) {
			r.book(c.active)
			time.Sleep(time.Minute)
			if got := r.Concurrency("m"); got != c.want {
				r.t.Errorf("%+v: got %d slots", c, got)
			}
		})
	}
}

// A year holds a billion samples, which must not be taken one by one.
func TestAutoscalerWakesFromALongRest(t *testing.T) {
	spec := Endpoint{Concurrency: 4, MaxConcurrency: 8, Service: ServiceTime{Mean: time.Minute}}
	inWorkspace(t, only(spec), func(r *rig) {
		for range 2 {
			r.book(4)
			time.Sleep(2 * time.Second)
			r.same("slots within the delay", r.Concurrency("m"), 4)
			time.Sleep(time.Second)
			r.same("slots after it", r.Concurrency("m"), 8)
			time.Sleep(365 * 24 * time.Hour)
			r.same("slots after a year", r.Concurrency("m"), 4)
		}
	})
}
