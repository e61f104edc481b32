package sizing

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
)

func TestFormula(t *testing.T) {
	for _, c := range []struct {
		qps                float64
		ms, plain, withUse int
	}{{100, 200, 20, 28}, {100, 400, 40, 52}, {60, 350, 24, 28}, {400, 70, 28, 36}, {0.1, 1, 4, 4}} {
		r := FromLatency(time.Duration(c.ms)*time.Millisecond, result.Goal{PeakQPS: c.qps}).Recommendation
		if r.FormulaConcurrency != c.plain || r.MinConcurrency != c.withUse || r.MaxConcurrency != c.withUse || r.Basis != BasisFormula {
			t.Errorf("%+v gave %+v", c, r)
		}
	}
}

// By Erlang B, 80 slots with no queue refuse 8.41% of 80 erlangs.
func TestFormulaSaysWhatItLeavesOut(t *testing.T) {
	f := FromLatency(40*time.Millisecond, result.Goal{PeakQPS: 2000}).Findings[0]
	if f.Code != "formula_only" || !strings.Contains(f.Message, "8.41% refused at 80") {
		t.Errorf("got %v", f)
	}
}

func TestFormulaAgreesWithWholeNumbers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		qps, ms := rapid.IntRange(1, 300_000).Draw(t, "qps"), rapid.IntRange(1, 10_000).Draw(t, "ms")
		if got, want := Formula(float64(qps), time.Duration(ms)*time.Millisecond), (qps*ms+3999)/4000*4; got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestFormulaNeedsAGoal(t *testing.T) {
	for _, peak := range []float64{0, -1, math.NaN()} {
		if a := FromLatency(time.Second, result.Goal{PeakQPS: peak}); a.Verdict != result.Invalid || a.Recommendation != nil {
			t.Errorf("a peak of %v gave %+v", peak, a)
		}
	}
}

func TestLimitsAreNamedAndCanBeRaised(t *testing.T) {
	for _, c := range []struct {
		name, number string
		latency      time.Duration
		qps          float64
	}{
		{"model_concurrency", "1,024", time.Second, 1000},
		{"workspace_concurrency", "4,096", time.Second, 4000},
		{"optimized_qps", "300,000", time.Millisecond, 400_000},
	} {
		broken := func(overrides map[string]float64) bool {
			a := FromLatency(c.latency, result.Goal{PeakQPS: c.qps, Overrides: overrides})
			return a.Verdict == result.Fail && slices.ContainsFunc(a.Findings, func(f result.Finding) bool {
				return f.Code == c.name && strings.Contains(f.Message, c.number) && strings.Contains(f.Message, "--set "+c.name)
			})
		}
		if !broken(nil) || broken(map[string]float64{c.name: 1e6}) {
			t.Errorf("%s is not enforced, or cannot be raised", c.name)
		}
	}
}

func TestConcurrencyCost(t *testing.T) {
	price := func(workload string, overrides map[string]float64) *Cost {
		now := []result.Entity{{Name: "m", WorkloadType: workload, MinConcurrency: 4, MaxConcurrency: 8, ScaleToZero: true}}
		return concurrencyCost(platform.LimitsWith(overrides), now, []EntitySize{{Name: "m", MinConcurrency: 8, MaxConcurrency: 16}})
	}
	if c := price("CPU", nil); *c.Now != (Spend{0, 8, 0, 5840}) || *c.Recommended != (Spend{8, 16, 5840, 11680}) {
		t.Errorf("CPU: %+v, %+v", c.Now, c.Recommended)
	}
	if c := price("GPU_MEDIUM", nil); c.Recommended.MinPerHour != 2*20 || c.Recommended.MaxPerHour != 4*20 {
		t.Errorf("GPU: %+v", c.Recommended)
	}
	if c := price("CPU_LARGE", nil); c.Now != nil || c.Recommended != nil || !strings.Contains(c.Note, "--set dbu_cpu_large") {
		t.Errorf("an unknown rate: %+v", c)
	}
	if c := price("CPU_LARGE", map[string]float64{"dbu_cpu_large": 3, "usd_per_dbu": 0.05}); c.Recommended.MaxPerHour != 48 || c.DollarsPerDBU != 0.05 {
		t.Errorf("overridden: %+v", c)
	}
}
