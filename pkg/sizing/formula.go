// Package sizing turns measurements into a size: concurrency for a serving
// endpoint, target QPS for an index, throughput for a foundation model. It is
// pure: the same run and goal always give the same advice.
package sizing

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
)

// mostSlots bounds the sizes that are worked out, far above any that can be provisioned.
const mostSlots = 1 << 16

// Formula is the documented rule: QPS x seconds, rounded up to a multiple of 4.
func Formula(qps float64, latency time.Duration) int { return wholeSteps(qps * latency.Seconds()) }

// wholeSteps rounds up to a concurrency that can be provisioned.
func wholeSteps(slots float64) int { return roundUpTo(slots, platform.ConcurrencyStep) }

func roundUpTo(x float64, step int) int {
	// 400 x 0.07 is 28, though the product of the floats is a hair more.
	return max(1, int(math.Ceil(min(x, math.MaxInt32)/float64(step)*(1-1e-12)))) * step
}

// FromLatency sizes by the formula alone, with room to stay at or under 80% use.
func FromLatency(latency time.Duration, goal result.Goal) Advice {
	if latency <= 0 || !(goal.PeakQPS > 0) {
		return Advice{Verdict: result.Invalid, Findings: []result.Finding{
			result.Error.Findingf(string(noGoal), "The formula needs a latency and a peak rate above zero."),
		}}
	}
	limits := platform.LimitsWith(goal.Overrides)
	withRoom := func(qps float64) int { return wholeSteps(qps * latency.Seconds() / limits.MaxUse) }
	r := &Recommendation{
		Basis: BasisFormula, Bottleneck: LimitUnknown,
		FormulaConcurrency: Formula(goal.PeakQPS, latency),
		MinConcurrency:     withRoom(baseline(goal)),
		MaxConcurrency:     withRoom(goal.PeakQPS),
	}
	r.WorkloadSize = platform.NearestWorkloadSize(r.MaxConcurrency)
	r.Headline = fmt.Sprintf("The formula gives %d for %s QPS; provision %s to stay at or under %s use.",
		r.FormulaConcurrency, spell.Figure(goal.PeakQPS), minAndMax(r.MinConcurrency, r.MaxConcurrency, "concurrency"), spell.Percent(limits.MaxUse))
	busy := goal.PeakQPS * latency.Seconds()
	r.Working = []string{
		formulaLine(goal.PeakQPS, latency),
		fmt.Sprintf("At %s use: %s / %s = %s, rounded up to %d.",
			spell.Percent(limits.MaxUse), spell.Unrounded(busy), spell.Figure(limits.MaxUse), spell.Unrounded(busy/limits.MaxUse), r.MaxConcurrency),
		minimumLine(goal, r.MinConcurrency),
	}
	r.Cost = concurrencyCost(limits, nil, []EntitySize{{MinConcurrency: r.MinConcurrency, MaxConcurrency: r.MaxConcurrency}})

	advice := Advice{Verdict: result.Pass, Recommendation: r}
	advice.add(result.Note.Findingf("formula_only",
		"Nothing was measured. If the endpoint does not queue, random arrivals at %s QPS would have %s refused at %d, and %s at %d. "+
			"Run size against the endpoint to measure its queue.",
		spell.Figure(goal.PeakQPS), spell.Percent(erlangB(r.FormulaConcurrency, busy)), r.FormulaConcurrency,
		spell.Percent(erlangB(r.MaxConcurrency, busy)), r.MaxConcurrency))
	advice.warnOfRange()
	advice.exceed(limits.Excesses(nil, r.MaxConcurrency, r.MaxConcurrency), goal.PeakQPS)
	for _, c := range limits.Ceilings(&result.Run{}, platform.Request{}) {
		if finding, _ := c.Against(goal.PeakQPS); c.Binds(goal.PeakQPS) {
			advice.Verdict, r.Headline = result.Fail, c.Problem(goal.PeakQPS)
			advice.add(finding)
		}
	}
	return advice
}

// baseline is the rate that the minimum must carry.
func baseline(goal result.Goal) float64 {
	return min(cmp.Or(goal.BaselineQPS, goal.PeakQPS), goal.PeakQPS)
}

func formulaLine(qps float64, latency time.Duration) string {
	return fmt.Sprintf("Formula: %s QPS x %s = %s, rounded up to a multiple of %d is %d.",
		spell.Figure(qps), spell.Millis(latency), spell.Unrounded(qps*latency.Seconds()), platform.ConcurrencyStep, Formula(qps, latency))
}

func minimumLine(goal result.Goal, least int) string {
	if baseline(goal) == goal.PeakQPS {
		return "The minimum equals the maximum, as autoscaling cannot cover a spike; give --baseline-qps for a lower one."
	}
	return fmt.Sprintf("The same working for the baseline of %s QPS gives the minimum, %d.", spell.Figure(goal.BaselineQPS), least)
}

// minAndMax spells a size: "a concurrency of 28", or "2,000 to 7,000 tokens a second".
func minAndMax(least, most int, unit string) string {
	switch low, high := spell.Figure(float64(least)), spell.Figure(float64(most)); {
	case unit == "concurrency" && least == most:
		return "a concurrency of " + high
	case unit == "concurrency":
		return fmt.Sprintf("a concurrency of %s to %s", low, high)
	case least == most:
		return high + " " + unit
	default:
		return fmt.Sprintf("%s to %s %s", low, high, unit)
	}
}

// erlangB is the share of Poisson arrivals that find all slots busy when there
// is no queue, whatever the distribution of times. Load is rate x mean time.
func erlangB(slots int, load float64) float64 {
	refused := 1.0
	for n := 1; n <= min(slots, 64*mostSlots); n++ {
		refused = load * refused / (float64(n) + load*refused)
	}
	return refused
}
