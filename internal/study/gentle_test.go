package study_test

import (
	"math"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

func TestAHiccupNeverGivesASizeThatIsTooSmall(t *testing.T) {
	t.Parallel()
	calm := newRun(8, 1000, 150*ms)
	want := expect(t, sizeUp(t, calm, published(8, 8)), result.Pass, sizing.LimitConcurrency).MaxConcurrency
	for i, victim := range calm.Steps {
		if victim.Purpose == result.Warmup || i < len(calm.Steps)-4 {
			continue
		}
		run := newRun(8, 1000, 150*ms)
		stalled := simulated.Stalled(published(8, 8), victim.Start.Sub(run.Start)+victim.Elapsed/3, time.Second)
		if a := sizeUp(t, run, stalled); a.Verdict != result.Pass || a.Recommendation.Size() < want || a.Recommendation.Size() > want+8 {
			t.Errorf("a hiccup in step %d (%s) gave %s: %s", i, victim.Purpose, a.Verdict, a.Recommendation.Headline)
		}
	}
}

// One worker behind an endless queue, as mlflow models serve is.
func TestQueueThatNeverRefusesIsNotFlooded(t *testing.T) {
	t.Parallel()
	for _, objectives := range []int{0, 1} {
		run := newRun(0, 500, 150*ms)
		run.Target, run.Plan.Goal.Budget = result.Target{Kind: result.PlainURL}, 30*time.Second
		run.Plan.Objectives = run.Plan.Objectives[objectives:]
		r := expect(t, sizeUp(t, run, &simulated.Queue{Slots: 1, Depth: 1 << 30, Hold: simulated.Lognormal(1, 18*ms, 0.1)}), result.Pass, sizing.LimitUnknown)
		// 9 erlangs take 12 workers, and one serves 55.6 QPS.
		wantSize(t, r.MaxConcurrency, 12, 16)
		if longest := result.Sum(run.Steps).Latency.Max(); longest > 500*ms || math.Abs(r.Capacity.SaturatedQPS-55.6) > 2 {
			t.Errorf("a request waited %v, and it saturates at %v QPS", longest, r.Capacity.SaturatedQPS)
		}
	}
}

// A step of a second can pass at a rate that a minute would not.
func TestStatedCapacityHoldsForLong(t *testing.T) {
	t.Parallel()
	holds := func(name string, run *result.Run, c *sizing.Capacity, endpoint func() simulated.Endpoint) {
		plan := run.Plan
		if plan.Goal.PeakQPS = 0.95 * c.PassQPS; c.PassQPS == 0 || !trulyHolds(t, plan, endpoint()) {
			t.Errorf("%s, seed %d: the capacity is not %v", name, plan.Seed, c)
		}
		if plan.Goal.PeakQPS = 1.3 * c.PassQPS; trulyHolds(t, plan, endpoint()) {
			t.Errorf("%s, seed %d: the capacity is far more than %v", name, plan.Seed, c)
		}
	}
	queue := func() simulated.Endpoint { q := ranker(8); q.Depth = 16; return q }
	serving, url, index, model := newRun(8, 2000, 150*ms), newRun(8, 2000, 150*ms), indexRun(300, 1000), tokenRun(result.Provisioned, plainModel, 100, band(chunk))
	url.Target = result.Target{Kind: result.PlainURL}
	for _, run := range []*result.Run{serving, url, index, model} {
		run.Plan.Goal.Budget = 20 * time.Second
	}
	model.Plan.Goal.Budget = 40 * time.Second
	holds("endpoint", serving, sizeUp(t, serving, queue()).Recommendation.Capacity, queue)
	holds("URL", url, sizeUp(t, url, queue()).Recommendation.Capacity, queue)
	holds("index", index, sizePool(t, index, plainIndex.at(300)).Recommendation.Capacity, func() simulated.Endpoint { return plainIndex.at(300) })
	holds("model", model, sizePool(t, model, plainModel.at(chunk)).Recommendation.Capacity, func() simulated.Endpoint { return plainModel.at(chunk) })
}

// A pause that is shorter than the slowest requests leaves no mark on a small size, and overflows the queue of a large one.
func TestPausesOfTheWholeTargetAreSizedFor(t *testing.T) {
	t.Parallel()
	paused := func(slots int) simulated.Endpoint {
		return &simulated.Replicas{
			Slots: slots, Group: slots, Depth: 8, Balancer: simulated.TwoChoices(1, 1), Hold: simulated.Lognormal(1, 20*ms, 0.6),
			Stalls: simulated.Stalls{Every: 2 * time.Second, Length: 40 * ms},
		}
	}
	run := newRun(16, 3000, 200*ms)
	size := expect(t, sizeUp(t, run, paused(16)), result.Pass, sizing.LimitConcurrency).MaxConcurrency
	if !trulyHolds(t, run.Plan, paused(size)) {
		t.Errorf("%d is too small", size)
	}
}
