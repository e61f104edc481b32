package main

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

var replayedDay = flag.Bool("day", false, "replay a day against the emulator's autoscaler, which takes two minutes")

// A day's shape is squeezed into 50 minutes, for which the forecast is made. They are then played 30 times as fast,
// with the model and the autoscaler as much quicker. Any pause of the machine is magnified as much, so keep it idle.
const (
	dayMinutes, daySpeed = 50, 30
	dayHold, daySigma    = 2 * time.Second, 0.3
	dayP99               = 9 * time.Second
	dayQueue             = 32
)

// writeDay logs a curve from 1 to 12 QPS and back, with a jump of 8 minutes on its way down.
// The emulator starts at its minimum, where a forecast starts settled, so the day opens at a rate that 4 slots carry.
func (sh *shell) writeDay(name string) {
	rates := make(simulated.Rates, dayMinutes*60)
	for second := range rates {
		rates[second] = 6.5 - 5.5*math.Cos(2*math.Pi*float64(second)/float64(len(rates)))
		if minute := second / 60; minute >= 36 && minute < 44 {
			rates[second] *= 2.5
		}
	}
	var log strings.Builder
	log.WriteString("timestamp_ms,request\n")
	start := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	for at := range rates.Arrivals(1) {
		fmt.Fprintf(&log, "%d,\"{\"\"inputs\"\":[%d]}\"\n", start.Add(at).UnixMilli(), at.Milliseconds())
	}
	sh.write(name, log.String())
}

// saveSizing sizes the model at its own speed, which only virtual time can afford.
func (sh *shell) saveSizing(name string) {
	endpoint := &simulated.Replicas{
		Slots: 16, Group: 4, Depth: dayQueue,
		Balancer: simulated.TwoChoices(1, 1), Hold: simulated.Lognormal(1, dayHold, daySigma),
	}
	run := &result.Run{
		Command: result.CommandSize, Probe: result.Probe{Latency: dayHold},
		Plan: result.Plan{
			Arrivals: result.Poisson, Seed: 1, Goal: result.Goal{PeakQPS: 15, Budget: 30 * time.Minute},
			Objectives: []result.Objective{
				{Metric: result.MetricLatency, Percentile: 99, Limit: dayP99},
				{Metric: result.MetricErrors, Share: 0.001},
			},
		},
		Target: result.Target{Kind: result.CustomModel, Name: "m", Route: result.Optimized, Endpoint: &result.Endpoint{
			RouteOptimized: true,
			Entities: []result.Entity{
				{Name: "m-1", TrafficPercent: 100, WorkloadType: "CPU", MinConcurrency: 16, MaxConcurrency: 16},
			},
		}},
	}
	if err := study.Size(sh.Context(), &simulated.Driver{Run: run, Endpoint: endpoint}, run); err != nil {
		sh.Fatal(err)
	}
	folder, err := result.Create(sh.path(name))
	if err != nil {
		sh.Fatal(err)
	}
	defer folder.Release()
	if err := folder.Save(run); err != nil {
		sh.Fatal(err)
	}
}

// replayDay gives the mean concurrency of a range over the day, and its bad minutes.
func (sh *shell) replayDay(name string, minSlots, maxSlots int) (meanSlots float64, badMinutes int) {
	server := sh.emulate(fmt.Sprintf(`endpoints: [{name: m, route_optimized: true, concurrency: %d, max_concurrency: %d,
		service: {mean: %v, sigma: %v}, replicas: {slots: 4}, queue: {depth: %d},
		scale_up_delay: %v, scale_down_delay: %v}]`,
		minSlots, maxSlots, dayHold/daySpeed, daySigma, dayQueue, time.Minute/daySpeed, 5*time.Minute/daySpeed))
	p := sh.start(fmt.Sprintf("run --endpoint m --replay %s --speed %d --yes", name, daySpeed))
	p.until("the first requests after the probe", func() bool { return server.Counts("m").Received > 10 })
	const looks = 10 * dayMinutes
	ticker := time.NewTicker(dayMinutes * time.Minute / daySpeed / looks)
	defer ticker.Stop()
	for range looks {
		<-ticker.C
		meanSlots += float64(server.Concurrency("m")) / looks
	}
	run, err := result.Open(p.path(p.wait().Folder))
	p.expect(err == nil && p.Requests.Unsent == 0, "a saved run that sent every request")
	step := run.Steps[len(run.Steps)-1]
	sh.Logf("The client was at most %v late.", step.SendLag.Max())
	const minute = 60 / daySpeed // seconds of the timeline
	for window := range slices.Chunk(step.Timeline[:min(len(step.Timeline), dayMinutes*minute)], 5*minute) {
		// The objectives are kept over five minutes. Where they are not, the minutes to blame are bad.
		for seconds := range slices.Chunk(window, minute) {
			if breaksObjective(window) && breaksObjective(seconds) {
				badMinutes++
			}
		}
	}
	return meanSlots, badMinutes
}

func breaksObjective(seconds []result.Second) bool {
	var sum result.Second
	for _, second := range seconds {
		sum.Add(second)
	}
	refused := sum.Counts.Sent - sum.Counts.OK
	late := refused
	for latency, n := range sum.Latency.Buckets() {
		if latency >= dayP99/daySpeed {
			late += n
		}
	}
	return 1000*refused > sum.Counts.Sent || 100*late > sum.Counts.Sent
}

// The recommended range must hold, and the lowest minimum in its table must miss as it was forecast to.
func TestAReplayedDayAgreesWithItsForecast(t *testing.T) {
	if !*replayedDay {
		t.Skip("a benchmark: run it with -day")
	}
	sh := newShell(t)
	sh.writeDay("day.csv")
	sh.saveSizing("sized")
	p := sh.loadtest("size --from sized --traffic day.csv --set scale_up_seconds=60 --set scale_threshold=0.8").exits(0)
	var recommended, lowest sizing.Range
	for _, r := range p.Recommendation.Traffic.Ranges {
		switch {
		case r.Role == "recommended":
			recommended = r
		case r.Role == "lower_minimum" && (lowest.Min == 0 || r.Min < lowest.Min):
			lowest = r
		}
	}
	p.expect(recommended.Min > 0 && recommended.BadMinutes == 0 && lowest.BadMinutes > 0,
		"a range that holds, and a lower minimum that does not")
	for _, forecast := range []sizing.Range{recommended, lowest} {
		t.Run(string(forecast.Role), func(t *testing.T) {
			meanSlots, badMinutes := newShell(t).replayDay(sh.path("day.csv"), forecast.Min, forecast.Max)
			t.Logf("%d to %d: a mean of %.1f slots and %d bad minutes, where %.1f and %d were forecast",
				forecast.Min, forecast.Max, meanSlots, badMinutes, forecast.MeanSize, forecast.BadMinutes)
			// A backlog ends a minute or two sooner or later by chance.
			spill := badMinutes - forecast.BadMinutes
			if math.Abs(meanSlots/forecast.MeanSize-1) > 0.05 || (badMinutes > 0) != (forecast.BadMinutes > 0) ||
				max(spill, -spill) > 2 {
				t.Error("the bill must be within 5% of the forecast, and any bad minutes within two of it")
			}
		})
	}
}
