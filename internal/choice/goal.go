package choice

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
)

// Rows is the mean number of rows in a run's requests. A body that has no rows counts as one.
func Rows(run *result.Run) float64 { return cmp.Or(run.Payload.Rows, 1) }

// RowsDiffer reports whether requests are of different sizes, so that a goal must be in rows and not in requests.
func RowsDiffer(options []Option) bool {
	// Two samples of the same traffic differ a little in their mean.
	const sampling = 0.05
	return slices.ContainsFunc(options, func(o Option) bool {
		return math.Abs(math.Log(Rows(o.Run)/Rows(options[0].Run))) > sampling
	})
}

// term is one part of a goal, in words, and the flag that gives it. One with no value agrees with any.
type term struct{ name, value, flag string }

func termsOf(run *result.Run, byRows bool) []term {
	goal, limits := run.Plan.Goal, platform.LimitsWith(run.Plan.Goal.Overrides)
	each, unit, peakFlag, baselineFlag := 1.0, "QPS", "--peak-qps", "--baseline-qps"
	if byRows {
		each, unit, peakFlag, baselineFlag = Rows(run), "rows a second", "--peak-rows", "--peak-rows"
	}
	// Six digits hide what dividing by the rows and multiplying again leaves behind.
	rate := func(qps float64) string { return fmt.Sprintf("%.6g %s", qps*each, unit) }
	var objectives []string
	for _, o := range run.Plan.Objectives {
		objectives = append(objectives, o.String())
	}
	slices.Sort(objectives)
	peak, usual, traffic, growth := rate(goal.PeakQPS), "not given", "none", ""
	if goal.BaselineQPS > 0 && goal.BaselineQPS < goal.PeakQPS {
		usual = rate(goal.BaselineQPS)
	}
	if goal.Burstiness > 1 {
		traffic = fmt.Sprintf("a replay with burstiness %.3g", goal.Burstiness)
	}
	if t := run.Traffic; t != nil {
		peak = "" // it follows from the traffic, over a stretch that depends on the model
		growth = fmt.Sprint(cmp.Or(goal.Growth, 1))
		traffic = fmt.Sprintf("%.0f requests in %v from %s", t.Requests(), t.Span(),
			t.Start.UTC().Format("2006-01-02 15:04"))
	}
	return []term{
		{"peak", peak, peakFlag},
		{"usual rate", usual, baselineFlag},
		{"objectives", cmp.Or(strings.Join(objectives, " "), "none"), "--slo"},
		{"traffic", traffic, "--traffic"},
		{"growth", growth, "--growth"},
		{"max_use", fmt.Sprint(limits.MaxUse), "--set max_use=SHARE"},
		{"scale_threshold", fmt.Sprint(cmp.Or(limits.ScaleThreshold, platform.ScaleThreshold)),
			"--set scale_threshold=SHARE"},
		{"usd_per_dbu", fmt.Sprint(limits.DollarsPerDBU), "--set usd_per_dbu=PRICE"},
	}
}

// SameGoal says how the options' goals differ, if they do, and which flags would give them one.
// Limits and token prices belong to a workspace or a model, and so may differ.
func SameGoal(options []Option) error {
	byRows := RowsDiffer(options)
	if byRows && slices.ContainsFunc(options, func(o Option) bool { return o.Run.Traffic != nil }) {
		return errors.New("traffic counts requests, and these runs' requests hold different numbers of rows; " +
			"choose among sizings that have no --traffic, with --peak-rows")
	}
	var differences, flags []string
	differ := func(a, b Option, was, is term) {
		if was.value != is.value && was.value != "" && is.value != "" && !slices.Contains(flags, is.flag) {
			differences = append(differences,
				fmt.Sprintf("%s: %s in %s, and %s in %s", is.name, was.value, a.Name, is.value, b.Name))
			flags = append(flags, is.flag)
		}
	}
	first := termsOf(options[0].Run, byRows)
	for i, o := range options {
		for k, t := range termsOf(o.Run, byRows) {
			differ(options[0], o, first[k], t)
		}
		for _, earlier := range options[:i] {
			for name, price := range hardwarePrices(o.Run) {
				if before, shared := hardwarePrices(earlier.Run)[name]; shared {
					differ(earlier, o, before, price)
				}
			}
		}
	}
	if len(flags) == 0 {
		return nil
	}
	return fmt.Errorf("these sizings have different goals (%s); give one for all with %s",
		strings.Join(differences, "; "), strings.Join(flags, ", "))
}

// hardwarePrices are those of the workload types that a run's size is in, by name.
func hardwarePrices(run *result.Run) map[string]term {
	prices := map[string]term{}
	if run.Target.Kind.UsesTokens() || run.Target.Index != nil {
		return prices
	}
	served := entities(run)
	if len(served) == 0 {
		served = make([]result.Entity, 1) // a plain URL is priced as CPUs
	}
	for _, e := range served {
		if _, name := platform.LimitsWith(nil).WorkloadPrice(e.WorkloadType); name != "" {
			value := "not set"
			if price := run.Plan.Goal.Overrides[name]; price > 0 {
				value = fmt.Sprint(price)
			}
			prices[name] = term{name, value, "--set " + name + "=DBU_PER_HOUR"}
		}
	}
	return prices
}
