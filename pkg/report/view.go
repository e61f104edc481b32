package report

import (
	"slices"

	"github.com/loadtest/loadtest/pkg/result"
)

// view is a report with every number already in words. Text, Markdown and HTML
// only lay it out, so they cannot disagree. Its strings are not yet escaped.
type view struct {
	Title    string
	Verdict  result.Verdict
	Label    string // the verdict as shown
	Headline string
	// Notices change how all the rest is to be read.
	Notices  []string
	Key      []fact
	Sections []section
	Folder   string
}

// section is a heading and what stands under it, in the order of these fields.
type section struct {
	Title string
	// Scope names the step that the figures are of, where they are not of the whole run.
	Scope    string
	Intro    string
	Findings []result.Finding
	Facts    []fact
	Tables   []table
	Bars     []bar
	Steps    []string
	// Code holds alternatives; the terminal shows the first.
	Code   []code
	Charts []chart
	Notes  []string
}

type fact struct{ Label, Value, Note string }

type code struct{ Title, Language, Text string }

// bar is one bin of a histogram. Length runs from 0 to 1.
type bar struct {
	Label, Count, Share string
	Length              float64
}

type table struct {
	Columns []column
	Rows    []row
}

type column struct {
	Name    string
	Numeric bool
}

type row struct {
	Cells []string
	// Tone is the verdict that the last cell states, if it states one.
	Tone   result.Verdict
	Chosen bool
	Note   string
	// Quotes are a server's own words.
	Quotes []string
}

func words(name string) column { return column{Name: name} }

func numbers(names ...string) []column {
	columns := make([]column, len(names))
	for i, name := range names {
		columns[i] = column{Name: name, Numeric: true}
	}
	return columns
}

// labelled is a table whose first column names each row and whose others are figures.
func labelled(label string, figures ...string) table {
	return table{Columns: append([]column{words(label)}, numbers(figures...)...)}
}

func (t *table) add(cells ...string) *row {
	t.Rows = append(t.Rows, row{Cells: cells})
	return &t.Rows[len(t.Rows)-1]
}

// add keeps a table that has rows, less the columns that are blank in all of them.
func (s *section) add(t table) {
	if len(t.Rows) == 0 {
		return
	}
	for i := len(t.Columns) - 1; i >= 0; i-- {
		if slices.ContainsFunc(t.Rows, func(r row) bool { return r.Cells[i] != "" }) {
			continue
		}
		t.Columns = slices.Delete(t.Columns, i, i+1)
		for r := range t.Rows {
			t.Rows[r].Cells = slices.Delete(t.Rows[r].Cells, i, i+1)
		}
	}
	s.Tables = append(s.Tables, t)
}

// state adds a fact, unless there is nothing to state.
func (s *section) state(label, value string) {
	if value != "" {
		s.Facts = append(s.Facts, fact{Label: label, Value: value})
	}
}

func (s section) heading() string { return s.Title + when(s.Scope != "", " ("+s.Scope+")") }

func (s section) isEmpty() bool {
	return len(s.Findings)+len(s.Facts)+len(s.Tables)+len(s.Bars)+len(s.Steps)+len(s.Code)+len(s.Charts)+len(s.Notes) == 0
}

// source is what a report is made from. Its run is never nil, but may have no steps.
type source struct {
	*Summary
	run *result.Run
	// shown are the steps that the summary's figures add up, and total is their sum.
	shown []*result.Step
	total *result.Step
}

func newSource(s *Summary, run *result.Run) *source {
	if run == nil {
		run = &result.Run{}
	}
	src := &source{Summary: s, run: run, total: &result.Step{}}
	if s.Figures == nil {
		return src
	}
	// The steps are found by their figures, so no histogram can contradict the table above it.
	candidates := [][]*result.Step{run.StepsFor(result.Measure)}
	for _, step := range run.Steps {
		candidates = append(candidates, []*result.Step{step}, run.StepsFor(step.Purpose))
	}
	for _, steps := range candidates {
		var counts result.Counts
		for _, step := range steps {
			counts.Add(step.Counts)
		}
		if counts != s.Requests {
			continue
		}
		total := result.Sum(steps)
		if p := percentilesOf(total.Latency); p == s.Latency || p != nil && s.Latency != nil && *p == *s.Latency {
			src.shown, src.total = steps, total
			break
		}
	}
	return src
}

// measured reports whether there are figures to show. A run that ended in its warm-up has none.
func (s *source) measured() bool {
	return s.Figures != nil && (!s.Partial || s.Requests.Scheduled > 0)
}

// view lays out the report. Only the page has a use for charts, which are the costly part.
func (s *source) view(charts charts) view {
	sections := []section{
		s.choicesSection(),
		s.findingsSection(),
		s.trafficSection(charts.traffic),
		s.optionsSection(),
		s.costSection(),
		s.changeSection(),
		s.comparisonSection(charts.trend),
		s.objectivesSection(),
		{Title: "Against offered rate", Charts: charts.load},
		{Title: "Timeline", Charts: charts.timeline},
		s.latencySection(charts.percentiles),
		s.requestsSection(),
		s.stepsSection(),
		s.spikesSection(),
		s.groupsSection(),
		s.workingSection(),
		s.conditionsSection(),
		s.shardsSection(),
		s.previewSection(),
	}
	return view{
		Title:    s.title(),
		Verdict:  s.Verdict,
		Label:    s.label(),
		Headline: s.headline(),
		Notices:  s.notices(),
		Key:      s.keyFacts(),
		Sections: slices.DeleteFunc(sections, section.isEmpty),
		Folder:   s.Folder,
	}
}
