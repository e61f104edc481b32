package sizing_test

import (
	"fmt"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

func ExampleFromLatency() {
	r := sizing.FromLatency(200*time.Millisecond, result.Goal{PeakQPS: 100, BaselineQPS: 40}).Recommendation
	fmt.Println(r.Headline)
	fmt.Println(r.Working[0])
	// Output:
	// The formula gives 20 for 100 QPS; provision a concurrency of 12 to 28 to stay at or under 80% use.
	// Formula: 100 QPS x 200 ms = 20, rounded up to a multiple of 4 is 20.
}

func ExampleAdvise() {
	// One client saw a thousand replies of 40 ms. A saved run would hold more.
	step := &result.Step{Load: result.Load{Purpose: result.Unloaded, Concurrency: 1}, Elapsed: 40 * time.Second}
	step.Counts = result.Counts{Scheduled: 1000, Sent: 1000, OK: 1000}
	step.Service.RecordN(40*time.Millisecond, 1000)
	run := &result.Run{Steps: []*result.Step{step}, Plan: result.Plan{
		Goal:       result.Goal{PeakQPS: 2000},
		Objectives: []result.Objective{{Metric: result.MetricErrors, Share: 0.001}},
	}}

	// With no step under load, the published design is assumed: replicas of four, and no queue.
	r := sizing.Advise(run).Recommendation
	fmt.Println(r.FormulaConcurrency, r.MaxConcurrency, r.Basis)
	// Output: 80 184 modelled
}
