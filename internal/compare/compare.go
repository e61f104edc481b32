// Package compare holds a run against its baselines. A regression is a change
// that is larger than both a stated margin and the noise, and noise is measured
// between runs and between blocks of time, since requests are not independent.
// A run that cannot be compared never passes.
package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
)

// DefaultMargin is the relative change that a regression must exceed.
const DefaultMargin = 0.10

// Entry is a run and the conclusion on it alone, with no comparison in its verdict.
type Entry struct {
	Folder  string
	Run     *result.Run
	Summary *report.Summary
}

// unsound says why the entry's figures cannot be trusted, if they cannot.
func (e Entry) unsound() string {
	switch {
	case e.Run.Partial || e.Summary.Partial:
		return "is partial"
	case len(e.Run.MissingShards()) > 0:
		return "lacks some of its shards"
	case e.Summary.Verdict != result.Pass && e.Summary.Verdict != result.Fail:
		return "is invalid"
	case len(e.Run.Steps) == 0:
		return "measured nothing"
	}
	return ""
}

// comparison gathers a result and its findings.
type comparison struct {
	report.Comparison
	findings []result.Finding
}

// begin starts a comparison, which is invalid already if the candidate is unsound.
func begin(candidate Entry, margin float64) *comparison {
	c := &comparison{Comparison: report.Comparison{Verdict: result.Pass, Baselines: []string{}, Margin: margin}}
	if why := candidate.unsound(); why != "" {
		c.invalid("not_comparable", "The run %s, so it cannot be compared. Mend the cause and run it again.", why)
	}
	return c
}

func (c *comparison) add(severity result.Severity, code, format string, args ...any) {
	c.findings = append(c.findings, severity.Findingf(code, format, args...))
}

func (c *comparison) invalid(code, format string, args ...any) {
	c.Verdict = result.Invalid
	c.add(result.Error, code, format, args...)
}

func (c *comparison) fail(code, format string, args ...any) {
	c.Verdict = result.Fail
	c.add(result.Error, code, format, args...)
}

// Runs holds candidate against the given baselines. The verdict is that of the
// comparison alone: whether candidate met its objectives is in its own summary.
func Runs(candidate Entry, baselines []Entry, margin float64) (*report.Comparison, []result.Finding) {
	c := begin(candidate, margin)
	var usable []*profile
	for _, baseline := range baselines {
		if why := baseline.unsound(); why != "" {
			c.add(result.Warning, "baseline_skipped", "%s %s, so it is not a baseline.", baseline.Folder, why)
		} else if why := incomparable(baseline.Run, candidate.Run); why != "" {
			c.invalid("not_comparable", "The run is not comparable with %s: %s. Use a baseline made with the same plan and payload.", baseline.Folder, why)
		} else {
			usable = append(usable, profileOf(baseline))
		}
	}
	if c.Verdict == result.Pass && len(usable) == 0 {
		c.invalid("no_baseline", "No baseline is a whole, valid run. Name one that is.")
	}
	if c.Verdict == result.Pass {
		slices.SortStableFunc(usable, func(a, b *profile) int { return a.point.Start.Compare(b.point.Start) })
		c.judge(profileOf(candidate), usable)
	}
	return &c.Comparison, c.findings
}

// judge fills in the comparison with baselines, which are in order of time.
func (c *comparison) judge(run *profile, baselines []*profile) {
	for _, baseline := range baselines {
		c.Baselines = append(c.Baselines, baseline.point.Folder)
		if baseline.point.Start.Equal(run.point.Start) && baseline.point.Folder == run.point.Folder {
			c.add(result.Warning, "same_run", "%s is its own baseline, which hides a change.", run.point.Folder)
		}
	}
	c.Changes = changes(baselines[len(baselines)-1].conditions, run.conditions)
	c.Deltas = deltas(run, baselines, c.Margin)
	var doubtful []string
	var timed bool
	for _, d := range c.Deltas {
		m := metricNamed(d.Metric)
		timed = timed || !m.isShare()
		switch {
		case d.Result == report.DeltaRegressed:
			c.fail("regression", "%s, past the %s that margin and noise allow.", moved(d), amount(d.Threshold, d.Unit))
		case m.worse(d.Baseline, d.Run) > m.allowance(d.Baseline, c.Margin) && d.Threshold > 0:
			doubtful = append(doubtful, moved(d))
		}
		if m.name == medianLatency && d.Threshold > (d.Baseline+m.least)*(1+c.Margin)*tooNoisy {
			c.add(result.Warning, "noisy_runs", "The runs are so noisy that only a median above %s, against %s, would count as a regression. Run for longer, or on a quieter client and endpoint.",
				amount(d.Threshold, d.Unit), amount(d.Baseline, d.Unit))
		}
	}
	if len(doubtful) > 0 {
		c.add(result.Note, "within_noise", "Past the margin but within the noise: %s. A longer run or more baselines would tell.", strings.Join(doubtful, "; "))
	}
	unjudged := func(d report.Delta) bool { return d.Result == report.DeltaOtherHardware }
	if slices.ContainsFunc(c.Deltas, unjudged) && !priced(run, baselines) {
		c.add(result.Warning, "cost_unknown", "The hardware differs and a price is not known, so a smaller size may cost more. "+
			"Give the price to `loadtest choose` with --set.")
	}
	if lostSize(run, baselines) {
		c.fail("regression", "No size meets the goal now, and one did in every baseline.")
	}
	if !timed && c.Verdict == result.Pass {
		c.invalid("too_few_requests", "The runs have too few successes to compare even their medians. Each needs at least %d.", 2*fewestInTail)
	}
}

// tooNoisy is how far past the margin a threshold can be before the user is told.
const tooNoisy = 1.2

func deltas(run *profile, baselines []*profile, margin float64) []report.Delta {
	var all []report.Delta
	for _, m := range metrics {
		if m.purchase {
			if d, ok := m.purchaseDelta(run, baselines, margin); ok {
				all = append(all, d)
			}
			continue
		}
		now, ok := run.readings[m.name]
		if before := readingsOf(baselines, m); ok && len(before) > 0 {
			all = append(all, m.delta(before, now, margin))
		}
	}
	// Most targets never give an empty result, and need no line about them.
	return slices.DeleteFunc(all, func(d report.Delta) bool {
		return d.Metric == emptyShare && d.Baseline == 0 && d.Run == 0
	})
}

func lostSize(run *profile, baselines []*profile) bool {
	return run.unsizable && !slices.ContainsFunc(baselines, func(b *profile) bool { return b.unsizable })
}

func moved(d report.Delta) string {
	return fmt.Sprintf("%s went from %s to %s", d.Metric, amount(d.Baseline, d.Unit), amount(d.Run, d.Unit))
}

func amount(value float64, unit string) string {
	if unit != percent {
		unit = " " + unit
	}
	if value >= 1000 {
		return fmt.Sprintf("%.0f%s", value, unit)
	}
	return fmt.Sprintf("%.3g%s", value, unit)
}
