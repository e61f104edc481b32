package study_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
)

var onlyCase = flag.Int("case", -1, "run only this case of TestAccuracyOnReplicas or OnTraffic, and log its details")

// grade is how one size did on the true endpoint. The zero value is that of a test that gave no size.
type grade struct {
	size int
	// A size is right if it holds, and is within 15% or one step of the best.
	holds, right bool
	// short is the share by which a size falls short of the smallest that holds.
	short float64
}

func (h *replicated) grade(size int) grade {
	best := h.best()
	if size < best && !h.holds(size) {
		least := min(cmp.Or(h.smallestFrom(size), best), best)
		return grade{size: size, short: 1 - float64(size)/float64(least)}
	}
	off := math.Abs(float64(size - best))
	return grade{size: size, holds: true, right: off <= trueStep || off <= 0.15*float64(best)}
}

func (g grade) String() string {
	switch {
	case g.size == 0:
		return "NO SIZE"
	case !g.holds:
		return fmt.Sprintf("%d TOO SMALL by %.0f%%", g.size, 100*g.short)
	case !g.right:
		return fmt.Sprintf("%d too far off", g.size)
	}
	return fmt.Sprintf("%d right", g.size)
}

// tally sums up grades.
type tally struct {
	cases, sized, hold, right int
	shortest                  float64
}

func (s *tally) add(g grade) {
	s.cases++
	if g.size > 0 {
		s.sized++
	}
	if g.holds {
		s.hold++
	}
	if g.right {
		s.right++
	}
	s.shortest = max(s.shortest, g.short)
}

func (s tally) String() string {
	return fmt.Sprintf("%3d of %3d right (%3.0f%%), %3d of %3d hold (%5.1f%%), at worst %2.0f%% short, %d not sized",
		s.right, s.cases, 100*float64(s.right)/float64(s.cases),
		s.hold, s.sized, 100*float64(s.hold)/float64(max(s.sized, 1)), 100*s.shortest, s.cases-s.sized)
}

// sizedReplicas is the outcome of one case.
type sizedReplicas struct {
	*replicated
	ours, byFormula grade
	// load is virtual time, drains included. working is the real time from the last step to the size.
	load, working time.Duration
}

func sizeReplicas(t *testing.T, number int) sizedReplicas {
	h := drawReplicated(*seed, number)
	run, endpoint := newRun(h.slots, h.peak, h.p99), h.endpoint(h.slots, h.seed+4)
	run.Plan.Seed, run.Payload.Bodies, run.Payload.Distinct = h.seed, h.bodies, h.bodies
	// The best size can be just under the platform's limit, and a right one just over it.
	run.Plan.Goal.Overrides = map[string]float64{"model_concurrency": 4096}
	run.Probe.Latency = endpoint.Serve(-time.Hour, result.Load{}).Took
	driver := &simulated.Driver{Run: run, Endpoint: endpoint}
	if err := study.Size(t.Context(), driver, run); err != nil {
		t.Errorf("case %d: %v", number, err)
	}
	began := time.Now()
	advice := adviceOn(run)
	s := sizedReplicas{replicated: h, load: driver.Now(), working: time.Since(began), byFormula: h.grade(h.formula())}
	var reasons string
	if advice.Verdict == result.Pass {
		s.ours = h.grade(advice.Recommendation.MaxConcurrency)
	} else {
		reasons = fmt.Sprintf(" (%s", advice.Verdict)
		for _, f := range advice.Findings {
			if f.Severity == result.Error {
				reasons += fmt.Sprintf(" %s", f.Code)
			}
		}
		reasons += ")"
	}
	t.Logf("case %3d: best %d, ours %v%s, formula %v, %.0f s of load: %v",
		number, h.best(), s.ours, reasons, s.byFormula, s.load.Seconds(), h)
	if *onlyCase >= 0 {
		for _, step := range run.Steps {
			t.Logf("%s %s, %.1f QPS or %d clients for %v: %d served, %d refused, p50 %v, p99 %v",
				step.Purpose, step.Name, step.Rate, step.Concurrency, step.Elapsed,
				step.Counts.OK, step.Counts.Throttled, step.Latency.Percentile(50), step.Latency.Percentile(99))
		}
		t.Log(advice.Findings)
	}
	return s
}

// eachCase scores all the cases, one on each core at a time.
func eachCase[Outcome any](t *testing.T, score func(*testing.T, int) Outcome) []Outcome {
	// Parallel subtests would bury each endpoint's line among three of their own.
	outcomes, cores := make([]Outcome, *cases), make(chan struct{}, runtime.GOMAXPROCS(0))
	var all sync.WaitGroup
	for i := range outcomes {
		cores <- struct{}{}
		all.Go(func() {
			defer func() { <-cores }()
			outcomes[i] = score(t, i)
		})
	}
	all.Wait()
	return outcomes
}

// TestAccuracyOnReplicas scores sizes on endpoints built of replicas, with traits that the sizer's model lacks.
func TestAccuracyOnReplicas(t *testing.T) {
	if !*accuracy {
		t.Skip("a benchmark: run it with -accuracy")
	}
	if *onlyCase >= 0 {
		sizeReplicas(t, *onlyCase)
		return
	}
	outcomes := eachCase(t, sizeReplicas)

	var ours, formula tally
	var quickLoads []time.Duration
	var working time.Duration
	byKind := map[string]tally{}
	for _, s := range outcomes {
		kind := byKind[s.kind]
		kind.add(s.ours)
		byKind[s.kind] = kind
		ours.add(s.ours)
		formula.add(s.byFormula)
		working = max(working, s.working)
		if s.hold <= 50*time.Millisecond {
			quickLoads = append(quickLoads, s.load)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		t.Logf("%-13s %v", kind, byKind[kind])
	}
	t.Logf("%-13s %v", "loadtest", ours)
	t.Logf("%-13s %v", "QPS x latency", formula)
	t.Logf("Working out a size took at most %.1f s.", working.Seconds())
	if slices.Sort(quickLoads); len(quickLoads) > 0 {
		t.Logf("The median test of a model of up to 50 ms was %.0f s of load.", quickLoads[len(quickLoads)/2].Seconds())
	}
	if 100*ours.hold < 97*ours.sized || ours.shortest > 0.1 || 100*ours.right < 85*ours.cases {
		t.Error("97% of sizes must hold, none may be over 10% short, and 85% of endpoints must get a right size")
	}
}

// With no queue, Erlang B gives the answer whatever the times: 40 erlangs lose 0.3% on 56 slots and 0.07% on 60.
func TestGradesAgreeWithErlangB(t *testing.T) {
	t.Parallel()
	h := &replicated{hold: 20 * time.Millisecond, sigma: 0.5, peak: 2000, p99: time.Second, played: map[int]bool{}}
	for size, want := range map[int]string{
		48: "48 TOO SMALL by 20%", 56: "56 TOO SMALL by 7%", 60: "60 right", 68: "68 right", 72: "72 too far off",
	} {
		if got := h.grade(size).String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
