package study_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

var (
	accuracy = flag.Bool("accuracy", false, "run the sizing benchmarks, which take minutes")
	seed     = flag.Uint64("seed", 1, "seed of the endpoints that the sizing benchmarks draw")
	cases    = flag.Int("cases", 48, "endpoints in each virtual-time sizing benchmark")
)

// hidden is an endpoint and a goal. The sizer is told only the slots and the goal.
type hidden struct {
	seed uint64
	// A request holds a slot for a lognormal time about mean or, in slowShare of cases, about slowMean.
	mean, slowMean   time.Duration
	sigma, slowShare float64
	outside          time.Duration
	slots            int
	// The queue has depth places, and perSlot more for each slot.
	depth, perSlot int

	peak float64
	p99  time.Duration
}

func (h hidden) String() string {
	return fmt.Sprintf("%2d slots, %5.1f ms (sigma %.2f, %2.0f%% slow) + %2d ms, queue %3d + %d a slot, %5.0f QPS, p99<%d ms",
		h.slots, h.hold()*1000, h.sigma, h.slowShare*100, h.outside.Milliseconds(), h.depth, h.perSlot, h.peak, h.p99.Milliseconds())
}

// hold is the mean time in a slot, in seconds.
func (h hidden) hold() float64 {
	return h.mean.Seconds()*(1-h.slowShare) + h.slowMean.Seconds()*h.slowShare
}

func (h hidden) endpoint(slots int, seed uint64) *simulated.Queue {
	times := simulated.TwoHumps(seed, simulated.Lognormal(seed, h.mean, h.sigma), simulated.Lognormal(seed+1, h.slowMean, h.sigma), h.slowShare)
	return &simulated.Queue{Slots: slots, Depth: h.depth + h.perSlot*slots, Hold: times, Outside: h.outside}
}

// drawEndpoints covers each pairing of a shape with a queue equally, and draws the rest.
func drawEndpoints(seed uint64, n int, slowest time.Duration) []hidden {
	random := rand.New(rand.NewPCG(seed, uint64(slowest)))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	queues := [][2]int{{0, 0}, {0, 0}, {2, 0}, {8, 0}, {0, 1}, {0, 4}, {64, 0}, {1000, 0}}
	endpoints := make([]hidden, n)
	for i := range endpoints {
		hold := between(0.005, slowest.Seconds())
		h := hidden{seed: random.Uint64(), slots: 4 * (1 + random.IntN(4)), outside: time.Duration(random.IntN(5)) * 10 * time.Millisecond}
		h.depth, h.perSlot = queues[i%len(queues)][0], queues[i%len(queues)][1]
		var slower float64
		switch i % 3 {
		case 1:
			h.sigma = between(0.2, 0.8)
		case 2:
			h.sigma, h.slowShare, slower = 0.15, between(0.05, 0.25), between(3, 6)
		}
		h.mean = time.Duration(hold / (1 + h.slowShare*(slower-1)) * float64(time.Second))
		h.slowMean = time.Duration(slower * float64(h.mean))
		h.peak = math.Ceil(between(1, 30) * float64(h.slots) / hold)

		var unloaded result.Histogram
		for times := h.endpoint(1, h.seed).Hold; unloaded.Count() < 20_000; {
			unloaded.Record(times() + h.outside)
		}
		h.p99 = time.Duration(between(1.3, 3) * float64(unloaded.Percentile(99))).Round(time.Millisecond)
		endpoints[i] = h
	}
	return endpoints
}

// meets plays the peak against the true endpoint, and holds it to p99 and to errors<0.1%.
func (h hidden) meets(slots int) bool {
	const requests = 600_000
	endpoint := h.endpoint(slots, h.seed+2)
	var sent, refused, slow int
	for _, due := range attack.Poisson(h.seed+3, attack.Steady(h.peak, time.Duration(requests/h.peak*float64(time.Second)))) {
		sent++
		if reply := endpoint.Serve(due, result.Load{}); reply.Kind != attack.OK {
			refused++
		} else if reply.Took >= h.p99 {
			slow++
		}
	}
	return refused*1000 < sent && (refused+slow)*100 <= sent
}

// score counts sizes against the best one: the smallest that meets the objectives at no more than 80% use.
type score struct{ right, tooSmall, tooFar int }

func (s score) String() string {
	return fmt.Sprintf("%d right, %d too small, %d too far off", s.right, s.tooSmall, s.tooFar)
}

// scoreboard keeps apart the tests of 16 slots. With fewer, one queue cannot be told from replicas, which need more.
type scoreboard struct {
	mu                      sync.Mutex
	sixteen, fewer, formula score
}

func (b *scoreboard) add(t *testing.T, h hidden, r *sizing.Recommendation) {
	t.Helper()
	known := map[int]bool{0: false}
	meets := func(slots int) bool {
		if _, ok := known[slots]; !ok {
			known[slots] = h.meets(slots)
		}
		return known[slots]
	}
	best := 4 * int(math.Ceil(h.peak*h.hold()/0.8/4))
	for !meets(best) {
		best += 4
	}
	grade := func(s *score, size int) string {
		isMet := size > best || meets(size)
		b.mu.Lock()
		defer b.mu.Unlock()
		switch off := math.Abs(float64(size - best)); {
		case !isMet:
			s.tooSmall++
			return "TOO SMALL"
		case off > 4 && off > 0.15*float64(best):
			s.tooFar++
			return "too far off"
		}
		s.right++
		return "right"
	}
	ours := &b.fewer
	if h.slots == 16 {
		ours = &b.sixteen
	}
	t.Logf("%v: best %d, ours %d %s, formula %d %s", h, best,
		r.MaxConcurrency, grade(ours, r.MaxConcurrency), r.FormulaConcurrency, grade(&b.formula, r.FormulaConcurrency))
}

func (b *scoreboard) check(t *testing.T) {
	t.Helper()
	t.Logf("16 slots: %v. Fewer: %v. Plain formula: %v.", b.sixteen, b.fewer, b.formula)
	if b.sixteen.tooSmall+b.fewer.tooSmall > 0 || b.sixteen.tooFar*10 > b.sixteen.right+b.sixteen.tooFar {
		t.Error("every size must meet its objectives, and 90% of those from 16 slots must be within 15% or one step of the best")
	}
}

func sizeInVirtualTime(t *testing.T, endpoints []hidden, budget time.Duration) {
	var board scoreboard
	for _, h := range endpoints {
		run := newRun(h.slots, h.peak, h.p99)
		run.Plan.Seed, run.Plan.Goal.Budget = h.seed, budget
		advice := sizeUp(t, run, h.endpoint(h.slots, h.seed+4))
		// Replicas may need more than the platform allows where one queue would not, which still states a size.
		if advice.Verdict == result.Invalid || advice.Recommendation.Size() == 0 {
			t.Errorf("%v: %v", h, advice.Findings)
			continue
		}
		board.add(t, h, advice.Recommendation)
	}
	board.check(t)
}

func TestAccuracy(t *testing.T) {
	if !*accuracy {
		t.Skip("a benchmark: run it with -accuracy")
	}
	t.Run("no budget", func(t *testing.T) {
		t.Parallel()
		sizeInVirtualTime(t, drawEndpoints(*seed, *cases, 500*time.Millisecond), 0)
	})
	t.Run("45s", func(t *testing.T) {
		t.Parallel()
		sizeInVirtualTime(t, drawEndpoints(*seed, *cases, 50*time.Millisecond), 45*time.Second)
	})
}

func TestAccuracyOnAFewEndpoints(t *testing.T) {
	t.Parallel()
	sizeInVirtualTime(t, drawEndpoints(7, 3, 50*time.Millisecond), 0)
}
