package main

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// quickSizing is too short for a good answer, and leaves a run to look into.
const quickSizing = "size --endpoint ranker --budget 3s --yes "

func (p *process) saved() *result.Run {
	p.Helper()
	run, err := result.Open(p.path(p.Folder))
	p.expect(p.exit != 2 && err == nil && run.Traffic != nil, "a saved run with traffic")
	return run
}

func TestTrafficIsKeptWithTheRunAndReplaced(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate("")
	sh.write("gaps.csv", "time,value\n2026-06-01 00:00,60\n2026-06-01 00:01,120\n2026-06-01 00:03,180\n")
	sh.write("rates.csv", "time,qps\n2026-06-01T00:00:00Z,1\n2026-06-01T00:00:10Z,2\n")
	const line = quickSizing + "--payload requests.jsonl "
	sh.loadtest(line + "--traffic gaps.csv").exits(2).says("--traffic-unit qps|count")
	sh.loadtest(line + "--peak-qps 20 --growth 2").exits(2).says("--growth does not apply")
	p := sh.loadtest(line + "--traffic gaps.csv --traffic-unit rps").exits(2).says("qps, for requests a second")
	p.expect(server.Counts("ranker").Received == 0, "no request before the traffic is understood")

	p = sh.loadtest(line + "--traffic gaps.csv --traffic-unit count --growth 1.5 --out first").finds("traffic_gaps")
	p.expect(slices.Equal(p.saved().Traffic.Counts, []float32{60, 120, 0, 180}), "the counts before growth")
	p = sh.loadtest("size --from first --out second").finds("traffic_gaps")
	p.expect(p.saved().Traffic.Requests() == 360 && p.saved().Plan.Goal.Growth == 1.5, "the same traffic and growth")

	sh.loadtest("size --from first --peak-qps 9 --growth 2").exits(2).says("give one of them")
	sh.loadtest("size --from first --traffic rates.csv --peak-qps 1").exits(2).says("below the traffic's own peak")
	goal := sh.loadtest("size --from first --traffic rates.csv --peak-qps 30 --out scaled").saved().Plan.Goal
	p.expect(goal.PeakQPS == 30 && goal.Growth == 20, "a mean of 1.5 QPS scaled to the peak")

	if err := os.Mkdir(sh.path("plans"), 0o777); err != nil {
		t.Fatal(err)
	}
	sh.write("plans/later.yaml", "traffic: ../rates.csv")
	p = sh.loadtest("size --from second --plan plans/later.yaml --out third")
	run := p.saved()
	p.expect(slices.Equal(run.Traffic.Counts, []float32{10, 20}) && run.Plan.Goal.Growth == 0 && !p.has("traffic_gaps"),
		"the new traffic alone")
}

func TestReplayIsTheTrafficOfASizing(t *testing.T) {
	sh := newShell(t)
	sh.emulate("")
	p := sh.loadtest(quickSizing + "--replay trace.csv --speed 2 --out sized")
	run := p.saved()
	p.expect(run.Traffic.Requests() == float64(run.Payload.Trace.Requests) &&
		(run.Traffic.Span()-run.Payload.Trace.Span).Abs() <= time.Millisecond,
		"every request of the replay, at its speed")
	p.expect(run.Plan.Goal.PeakQPS > 0 && run.Plan.Goal.Burstiness == 0, "a goal from its times, not from its summary")
}
