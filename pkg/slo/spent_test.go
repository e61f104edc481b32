package slo

import (
	"math"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

func TestSpentIsOneWhereAnObjectiveBreaks(t *testing.T) {
	// Of 1,000 requests, 2 are refused and 3 are slow.
	step := &result.Step{}
	step.Counts = result.Counts{Scheduled: 1000, Sent: 1000, OK: 998, Throttled: 2}
	step.Service.RecordN(10*time.Millisecond, 995)
	step.Service.RecordN(time.Second, 3)
	step.Latency = step.Service
	for want, o := range map[float64]result.Objective{
		2:     {Metric: result.MetricErrors, Share: 0.001},
		0.2:   {Metric: result.MetricThrottled, Share: 0.01},
		0.5:   {Metric: result.MetricLatency, Percentile: 99, Limit: 100 * time.Millisecond},
		5:     {Metric: result.MetricLatency, Percentile: 99.9, Limit: 100 * time.Millisecond},
		1.298: {Metric: result.MetricLatency, Limit: 10 * time.Millisecond},
	} {
		got, verdict := Spent(step, o), Try(step, []result.Objective{o})
		if math.Abs(got/want-1) > 0.01 || got >= 1 != (verdict == result.Fail) {
			t.Errorf("%v: spent %v, want %v; the verdict is %s", o, got, want, verdict)
		}
	}
}
