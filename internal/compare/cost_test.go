package compare

import (
	"testing"

	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

func TestTheBillJudgesAMoveToOtherHardware(t *testing.T) {
	prices, night := map[string]float64{"CPU": 1, "GPU_SMALL": 2.62}, 0
	on := func(workload string, slots int) Entry {
		night++
		e := endpoint{night: night, stages: []result.Load{result.Steady(result.Unloaded, 100, 5000*ms)}}.run(seeded(1))
		e.Run.Command = result.CommandSize
		e.Run.Target.Endpoint = &result.Endpoint{Entities: []result.Entity{{WorkloadType: workload}}}
		e.Summary.Recommendation = &sizing.Recommendation{MaxConcurrency: slots, Cost: &sizing.Cost{}}
		if price := prices[workload]; price > 0 {
			e.Summary.Recommendation.Cost.Recommended = &sizing.Spend{MaxPerMonth: 730 * price * float64(slots)}
		}
		return e
	}
	const other, same = report.DeltaOtherHardware, report.DeltaSame
	const better, worse = report.DeltaBetter, report.DeltaRegressed
	for name, c := range map[string]struct {
		before, now Entry
		verdict     result.Verdict
		size, cost  string
		words       []string
	}{
		"dearer GPUs":    {on("CPU", 16), on("GPU_SMALL", 8), result.Fail, other, worse, []string{"11680", "15301"}},
		"cheaper CPUs":   {on("GPU_SMALL", 8), on("CPU", 16), result.Pass, other, better, nil},
		"one step":       {on("CPU", 8), on("CPU", 12), result.Pass, same, same, nil},
		"twice the size": {on("CPU", 16), on("CPU", 32), result.Fail, worse, worse, nil},
		"no price":       {on("CPU", 16), on("GPU_LARGE", 8), result.Pass, other, "absent", []string{"cost_unknown"}},
		"no price, more": {on("CPU", 16), on("GPU_LARGE", 32), result.Fail, worse, "absent", nil},
	} {
		o := against(c.now, c.before)
		o.want(t, c.verdict, c.words...)
		equal(t, name+": size", o.result("recommended concurrency"), c.size)
		equal(t, name+": cost", o.result("cost"), c.cost)
	}
}
