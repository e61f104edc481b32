package queueing

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// exponential has exact quantiles, so that closed forms apply.
func exponential(mean float64) *Times {
	var h result.Histogram
	for i := range 100_000 {
		h.Record(duration(-mean * math.Log((float64(i)+0.5)/100_000)))
	}
	return NewTimes(h, result.Histogram{}, result.Histogram{})
}

func erlangB(servers int, load float64) float64 {
	b := 1.0
	for n := 1; n <= servers; n++ {
		b = load * b / (float64(n) + load*b)
	}
	return b
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got/want-1) > tolerance {
		t.Errorf("%s is %.5g, want %.5g", what, got, want)
	}
}

func TestSimulationAgreesWithClosedForms(t *testing.T) {
	const requests = 1_000_000
	times := exponential(0.1)
	model := func(servers, group, places int, choice float64) Model {
		return Model{Servers: servers, Group: group, Pooled: group == servers, Places: places, Choice: choice, Times: times, Hold: 0.1}
	}
	mean := func(o *Outcome) float64 { return o.Latency.Histogram().Mean().Seconds() }

	near(t, "Erlang B", model(8, 8, 0, 1).Forecast(10, 700, 1, requests).RefusedShare(), erlangB(80, 70), 0.08)
	near(t, "Erlang B in each replica", model(16, 4, 0, 0).Forecast(4, 320, 1, requests).RefusedShare(), erlangB(4, 2), 0.03)
	b := erlangB(16, 12)
	waits := b / (1 - 0.75*(1-b))
	near(t, "Erlang C", mean(model(16, 16, Endless, 1).Forecast(1, 120, 1, requests)), 0.1+waits*0.1/4, 0.02)
	near(t, "M/M/1", mean(model(16, 1, Endless, 0).Forecast(1, 112, 1, requests)), 0.1/0.3, 0.03)
	near(t, "M/M/1/4", model(16, 1, 3, 0).Forecast(1, 112, 1, requests).RefusedShare(), 0.3*math.Pow(0.7, 4)/(1-math.Pow(0.7, 5)), 0.03)
	// With two choices among many queues, a share of u^(2^k - 1) of them hold k requests or more.
	var inQueue float64
	for k := 1.0; k < 8; k++ {
		inQueue += math.Pow(0.8, math.Exp2(k)-1)
	}
	near(t, "the supermarket model", mean(model(16, 1, Endless, 1).Forecast(32, 4096, 1, requests)), 0.1*inQueue/0.8, 0.02)

	limited := model(64, 64, Endless, 1)
	limited.Limiter = Limiter{Rate: 100, Burst: 50}
	near(t, "a token bucket", limited.Forecast(2, 400, 1, requests).Served(), 200, 0.01)
	near(t, "a closed loop", model(8, 8, Endless, 1).simulate(Load{Clients: 32}, 1, requests, 0).Served(), 80, 0.01)
}

// Sizes are decided by refusals near 0.1%, and times that never vary leave those to the luck of the arrivals alone.
func TestForecastOfRareRefusalsIsUnbiased(t *testing.T) {
	var h result.Histogram
	h.RecordN(duration(0.1), 1000)
	times := NewTimes(h, result.Histogram{}, result.Histogram{})
	loads := map[int]float64{24: 12.2, 40: 24.4, 52: 34.9, 80: 58, 160: 130}
	var meanRatio float64
	for servers, erlangs := range loads {
		m := Model{Servers: servers, Group: servers, Pooled: true, Choice: 1, Times: times, Hold: 0.1}
		meanRatio += m.Forecast(1, 10*erlangs, 1, 200_000).RefusedShare() / erlangB(servers, erlangs) / float64(len(loads))
	}
	near(t, "the mean ratio to Erlang B", meanRatio, 1, 0.1)
}

// The one detailed public measurement of Databricks: a CPU endpoint of 4 units under a closed loop for 12 s a level.
// It is from docs/serving_benchmark.md in Praneeth16/crunchyroll-feature-store-demo on GitHub.
var publishedLevels = []struct {
	clients       int
	qps, p50, p95 float64
}{{1, 18, 53, 67}, {2, 34.3, 54, 72}, {4, 58.8, 64, 96}, {8, 74.4, 101, 171}, {16, 80, 183, 359}, {32, 77.5, 369, 685}}

func TestFitReproducesThePublishedMeasurement(t *testing.T) {
	// Only two percentiles were published, so each level is taken to be lognormal through them.
	times := func(n int, p50, p95 float64) (h result.Histogram) {
		for i := range n {
			z := math.Sqrt2 * math.Erfinv(2*(float64(i)+0.5)/float64(n)-1)
			h.Record(duration(p50 / 1000 * math.Pow(p95/p50, z/1.645)))
		}
		return h
	}
	const seconds = 12
	alone := publishedLevels[0]
	var observations []Observation
	for _, level := range publishedLevels[1:] {
		n := level.qps * seconds
		observations = append(observations, Observation{
			Load: Load{Clients: level.clients, Seconds: seconds}, Total: seconds, Requests: n,
			Served: level.qps, Saturated: level.clients >= 16, Latency: times(int(n), level.p50, level.p95),
		})
	}
	known := Known{Servers: 4, Times: NewTimes(times(int(alone.qps*seconds), alone.p50, alone.p95), result.Histogram{}, result.Histogram{})}
	fit := NewFit(known, observations)
	m := fit.Likeliest()
	t.Logf("groups of %d, two choices %.0f%% of the time, %.1f ms in a server", m.Group, 100*m.Choice, 1000*m.Hold)
	if m.Groups() == 1 || len(fit.Misfits) > 0 {
		t.Errorf("requests waited beside idle slots, but got %d groups and misfits %v", m.Groups(), fit.Misfits)
	}
	for _, level := range publishedLevels {
		o := m.simulate(Load{Clients: level.clients}, 1, 50_000, 0)
		p95 := 1000 * o.Latency.quantiles([]float64{0.95})[0]
		t.Logf("%2d clients: %.1f QPS (%+.0f%%), p95 %.0f ms (%+.0f%%)", level.clients, o.Served(), 100*(o.Served()/level.qps-1), p95, 100*(p95/level.p95-1))
		near(t, "the throughput", o.Served(), level.qps, 0.1)
		near(t, "the p95", p95, level.p95, 0.25)
	}
}

// Hits of a cache can spend under a hundredth of their time in a server.
func TestSomeModelFitsTheBriefestTimeInAServer(t *testing.T) {
	var h result.Histogram
	h.RecordN(duration(0.5), 1000)
	const served = 60_000
	o := Observation{
		Load: Load{Rate: 1.5 * served, Seconds: 0.1}, Total: 0.1, Requests: 0.15 * served, Refused: 0.05 * served,
		Served: served, Saturated: true, Latency: h,
	}
	times := NewTimes(h, result.Histogram{}, result.Histogram{})
	if m := NewFit(Known{Servers: 16, Times: times}, []Observation{o}).Likeliest(); m.Hold > 0.001 {
		t.Errorf("16 servers cannot serve that with %v s each", m.Hold)
	}
}

func BenchmarkForecast(b *testing.B) {
	var h result.Histogram
	for range 1000 {
		h.Record(duration(0.02 * math.Exp(0.3*rand.NormFloat64())))
	}
	m := Model{Servers: 16, Group: 4, Places: 4, Choice: 1, Hold: 0.02, Times: NewTimes(h, result.Histogram{}, result.Histogram{})}
	for b.Loop() {
		m.Forecast(8, 5000, 1, 200_000)
	}
}
