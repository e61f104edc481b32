package report

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/loadtest/loadtest/pkg/result"
)

func (d Delta) isWorse() bool { return d.Result == DeltaRegressed || d.Result == DeltaDrifted }

func (d Delta) inUnit(value float64) string {
	switch d.Unit {
	case "%":
		return percent(value / 100)
	case "ms":
		return millis(value)
	}
	return strings.TrimSpace(amount(value) + " " + d.Unit)
}

func comparisonSentence(c *Comparison) string {
	baselines := counted(len(c.Baselines), "baseline", "baselines")
	switch {
	case c.Verdict == result.Invalid:
		return "The runs are not comparable."
	case c.Verdict == result.Fail:
		var worse []string
		for _, d := range c.Deltas {
			worse = append(worse, when(d.isWorse(), d.Metric+" "+d.Result))
		}
		return "Against " + baselines + ", " + cmp.Or(list(worse...), "the run regressed") + "."
	case len(c.Baselines) == 0:
		return "There is no baseline to compare with yet."
	}
	return "Nothing regressed against " + baselines + "."
}

func (s *source) comparisonSection(charts []chart) section {
	c := s.Comparison
	if c == nil {
		return section{}
	}
	sec := section{Title: "Comparison", Charts: charts}
	deltas := labelled("Metric", "Baseline", "This run", "Change", "Threshold")
	deltas.Columns = append(deltas.Columns, words("Result"))
	for _, d := range c.Deltas {
		// A change within the noise is given no percentage, which would lend it a meaning.
		change := when(d.Result != DeltaSame && d.Baseline > 0, english.Sprintf("%+.0f%%", (d.Run/d.Baseline-1)*100))
		r := deltas.add(d.Metric, d.inUnit(d.Baseline), d.inUnit(d.Run), change,
			when(d.Result != DeltaOtherHardware, d.inUnit(d.Threshold)), d.Result)
		if d.isWorse() {
			r.Tone = result.Fail
		}
	}
	sec.Intro = when(len(c.Deltas) > 0, "A regression exceeds both a margin of "+percent(c.Margin)+" and the noise between runs.")
	sec.add(deltas)
	if len(c.Trend) > 1 {
		trend := labelled("Run", "Started (UTC)", "p50 ms", "p99 ms", "Errors")
		trend.Columns = append(trend.Columns, words("Verdict"))
		for _, p := range c.Trend {
			trend.add(filepath.Base(p.Folder), p.Start.UTC().Format("2006-01-02 15:04"),
				when(p.P50 > 0, number(p.P50)), when(p.P99 > 0, number(p.P99)), percent(p.Errors), string(p.Verdict)).Tone = p.Verdict
		}
		sec.add(trend)
	}
	for _, change := range c.Changes {
		sec.Notes = append(sec.Notes, "Changed: "+change)
	}
	if len(c.Baselines) > 0 {
		sec.Notes = append(sec.Notes, "Baselines: "+list(c.Baselines...))
	}
	return sec
}
