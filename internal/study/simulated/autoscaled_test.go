package simulated_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
)

// oneSecondModel has as many requests active as arrive in a second, while none waits.
func oneSecondModel(minSlots, maxSlots int) *simulated.Autoscaled {
	design := simulated.Replicas{Group: 4, Balancer: simulated.RoundRobin(), Hold: simulated.Constant(time.Second)}
	return simulated.Autoscale(design, minSlots, maxSlots)
}

// offerEvenly sends requests that all fall strictly within one second.
func offerEvenly(e simulated.Endpoint, second, requests int) {
	for i := range requests {
		at := float64(second) + float64(i)/float64(requests)
		e.Serve(time.Duration(at*float64(time.Second))+ms, result.Load{})
	}
}

// 30 active requests want ceil(30 / 3.2) = 10 replicas. From 10, the mean of 20 s first passes the 25.6 that 8 replicas
// are meant for at the decision 20 s into the step, and is under it again 5 s after the step's end.
func TestAStepScalesUpAfterTheDelayAndDownAfterTheLookBack(t *testing.T) {
	const from, to, end = 600, 1200, 1800
	const up, down = from + 20 + 60, to + 300
	e := oneSecondModel(32, 64)
	for second := range end {
		want, rate := 32, 10
		switch {
		case second < 20:
			want = 64
		case second >= up && second < down:
			want = 40
		}
		if got := e.Slots(time.Duration(second) * time.Second); got != want {
			t.Fatalf("%d slots at %d s, want %d", got, second, want)
		}
		if second >= from && second < to {
			rate = 30
		}
		offerEvenly(e, second, rate)
	}
	if got, want := e.SlotHours(end*time.Second), (32*end+32*20+8*(down-up))/3600.0; got != want {
		t.Errorf("billed %v slot-hours, want %v", got, want)
	}
}

func TestFlatLoadBillsSizeTimesHours(t *testing.T) {
	for _, c := range []struct{ minSlots, maxSlots, rate, size int }{
		{4, 64, 16, 20}, // exactly 80% use
		{4, 64, 17, 24},
		{32, 64, 16, 32},
		{4, 16, 15, 16},
		{8, 64, 0, 8},
	} {
		e := oneSecondModel(c.minSlots, c.maxSlots)
		var first float64
		for second := range 3 * 3600 {
			if second == 3600 {
				first = e.SlotHours(time.Hour)
			}
			offerEvenly(e, second, c.rate)
		}
		if got := e.SlotHours(3*time.Hour) - first; math.Abs(got-2*float64(c.size)) > 1e-9 {
			t.Errorf("%+v: two hours were billed as %v slot-hours", c, got)
		}
	}
}

func TestAutoscalingAllocatesNothing(t *testing.T) {
	e, second := oneSecondModel(4, 64), 0
	upAndDown := func() {
		for end := second + 1200; second < end; second++ {
			offerEvenly(e, second, 2+40*(second/600%2))
		}
	}
	upAndDown()
	if n := testing.AllocsPerRun(2, upAndDown); n > 0 {
		t.Errorf("%v allocations in a cycle", n)
	}
}

func TestArrivalsArePoissonAtEachSecondsRate(t *testing.T) {
	const repeats = 5000
	cycle := simulated.Rates{0.3, 0, 20}
	counts := make([]float64, repeats*len(cycle))
	for at := range slices.Repeat(cycle, repeats).Arrivals(1) {
		counts[at/time.Second]++
	}
	for i, rate := range cycle {
		var mean, variance float64
		for j := i; j < len(counts); j += len(cycle) {
			mean, variance = mean+counts[j]/repeats, variance+(counts[j]-rate)*(counts[j]-rate)/repeats
		}
		if math.Abs(mean-rate) > 4*math.Sqrt(rate/repeats) || math.Abs(variance-rate) > 0.15*rate {
			t.Errorf("a rate of %v gave a mean of %v and a variance of %v", rate, mean, variance)
		}
	}
}
