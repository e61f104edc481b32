package queueing

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// 30 active requests want ceil(30 / 3.2) = 10 replicas of 4, once the last 20 s have had that many.
func TestAutoscalerGoesUpAfterItsDelayAndDownAfterFiveMinutes(t *testing.T) {
	s := Autoscaler{Least: 32, Most: 64, Step: 4, Threshold: 0.8, Delay: 60}.Settled(10)
	const from, to = 600, 1200
	for now := DecisionSeconds; now <= 1800; now += DecisionSeconds {
		active, want := 10.0, 32
		if now > from && now <= to {
			active = 30
		}
		if now >= from+20+60 && now < to+300 {
			want = 40
		}
		if s.Decide(active); s.Serving != want {
			t.Fatalf("%d serve at %d s, want %d", s.Serving, now, want)
		}
	}
}

func TestAutoscalerCallsOffWhatItNoLongerWants(t *testing.T) {
	s := Autoscaler{Least: 4, Most: 64, Step: 4, Threshold: 0.8, Delay: 600}.Settled(0)
	s.Decide(1000)
	for range 200 {
		if s.Decide(0); s.Serving != 4 {
			t.Fatalf("%d serve, though the burst was forgotten before they could start", s.Serving)
		}
	}
}

// counted is random arrivals at a rate that depends on the time, counted in intervals.
func counted(seed uint64, span, interval time.Duration, rate func(second float64) float64) []float32 {
	random, counts := rand.New(rand.NewPCG(seed, 1)), make([]float32, span/interval)
	for at := random.ExpFloat64() / rate(0); at < span.Seconds(); at += random.ExpFloat64() / rate(at) {
		counts[int(at/interval.Seconds())]++
	}
	return counts
}

func TestChanceIsTakenOutOfTheRatesAndBurstsAreKept(t *testing.T) {
	for _, interval := range []time.Duration{time.Millisecond, 100 * time.Millisecond, time.Second} {
		for _, qps := range []float64{0.2, 100} {
			steady := NewDemand(counted(1, time.Hour, interval, func(float64) float64 { return qps }), interval, 1)
			if peak, _ := steady.Peak(1); len(steady.Bursts) > 0 || peak > qps+4*math.Sqrt(qps/Minute) {
				t.Errorf("%v QPS by %v: a peak of %v and the bursts %v", qps, interval, peak, steady.Bursts)
			}
		}
		d := NewDemand(counted(2, time.Hour, interval, func(second float64) float64 {
			if second >= 1003 && second < 1010 {
				return 200
			}
			return 100
		}), interval, 3)
		if peak, at := d.Peak(1); len(d.Bursts) != 1 || at < 1003 || at > 1009 || math.Abs(peak-600) > 50 {
			t.Errorf("by %v: a peak of %v at %d s and the bursts %v", interval, peak, at, d.Bursts)
		}
	}
}

func TestRatesKeepTheRequestsAndMakeNoNewPeak(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, seconds := range []float64{0.01, 1, 7, 15, 60, 90, 1800} {
		counts, sum := make([]float32, 600), 0.0
		for i := range counts {
			counts[i] = float32(random.IntN(1000) * random.IntN(2))
			sum += float64(counts[i])
		}
		d := NewDemand(counts, time.Duration(seconds*float64(time.Second)), 2)
		if got := d.Mean() * float64(len(d.Rates)); math.Abs(got/sum-2) > 1e-4 {
			t.Errorf("by %v s: %v requests, want twice %v", seconds, got, sum)
		}
		if peak, _ := d.Peak(1); peak > 2.001*float64(slices.Max(counts))/seconds || slices.Min(d.Rates) < 0 {
			t.Errorf("by %v s: rates from %v to %v", seconds, slices.Min(d.Rates), peak)
		}
	}
}

func TestARampComesOutSmoothAndAJumpStaysOne(t *testing.T) {
	ramp := NewDemand([]float32{60, 120, 180, 240}, time.Minute, 1).Rates
	jump := NewDemand([]float32{60, 60, 240, 240}, time.Minute, 1).Rates
	if step := ramp[120] - ramp[119]; step > 0.02 || jump[119] != 1 || jump[120] != 4 {
		t.Errorf("the ramp steps by %v, and the jump is from %v to %v", step, jump[119], jump[120])
	}
}

// Four servers and two places take six of a volley of ten.
func TestAVolleyIsReplayedAsOne(t *testing.T) {
	var alone result.Histogram
	alone.Record(100 * time.Millisecond)
	m := Model{Servers: 4, Group: 4, Places: 2, Hold: 0.1, Times: NewTimes(alone, result.Histogram{}, result.Histogram{})}
	counts := make([]float32, 120_000)
	for i := 500; i < len(counts); i += 1000 {
		counts[i] = 10
	}
	d := NewDemand(counts, time.Millisecond, 1)
	if peak, _ := d.Peak(1); len(d.Bursts) != 2 || peak != 10 {
		t.Fatalf("a peak of %v and the bursts %v", peak, d.Bursts)
	}
	if o := m.Replay(1, d.Arrivals(d.Bursts[1], 5), 1, 1); o.Requests != 600 || o.Refused != 240 {
		t.Errorf("%d of %d were refused, want 240 of 600", o.Refused, o.Requests)
	}
}
