package choice

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// sized is an option for 100 QPS whose slots cost so many DBUs an hour each, or an unknown price for zero.
func sized(name string, verdict result.Verdict, slots int, price float64, changes ...func(Option)) Option {
	r := &sizing.Recommendation{
		Headline: "Why.", MinConcurrency: slots, MaxConcurrency: slots, Capacity: &sizing.Capacity{SaturatedQPS: 50},
		Options: []sizing.Option{{Recommended: true, Expectation: sizing.Expectation{P99Millis: 90, Use: 0.6}}},
		Cost:    &sizing.Cost{DollarsPerDBU: 0.1, Note: "Give it with --set."},
	}
	if monthly := float64(slots) * price * 730; monthly > 0 {
		r.Cost.Recommended = &sizing.Spend{MinPerMonth: monthly, MaxPerMonth: monthly}
	}
	o := Option{
		Name: name, Folder: name, Summary: &report.Summary{Verdict: verdict, Recommendation: r},
		Run: &result.Run{Plan: result.Plan{Goal: result.Goal{PeakQPS: 100}}},
	}
	for _, change := range changes {
		change(o)
	}
	return o
}

func found(s *report.Summary, code string) bool {
	return slices.ContainsFunc(s.Findings, func(f result.Finding) bool { return f.Code == code })
}

func TestWhatCouldOverturnAChoiceIsNamed(t *testing.T) {
	for code, change := range map[string]func(Option){
		"payloads_differ":  func(o Option) { o.Run.Payload.Digest = "other" },
		"cheaper_off_peak": func(o Option) { o.Summary.Recommendation.Cost.Recommended.MinPerMonth = 4 * 730 },
	} {
		a := sized("a", result.Pass, 16, 1)
		if s := Among([]Option{a, sized("b", result.Pass, 20, 1, change)}, false); !found(s, code) {
			t.Errorf("no %s in %v", code, s.Findings)
		}
		if s := Among([]Option{a, sized("b", result.Pass, 20, 1)}, false); found(s, code) {
			t.Errorf("%s with no cause", code)
		}
	}
}

func TestOnlyASettledPassWins(t *testing.T) {
	const pass, fail, doubt = result.Pass, result.Fail, result.Invalid
	neverFull := func(o Option) { o.Summary.Recommendation.Capacity = nil }
	unsized := func(o Option) { o.Summary.Recommendation = nil }
	quicker := func(o Option) { o.Summary.Recommendation.Options[0].P99Millis = 50 }
	cpu := sized("cpu", pass, 16, 1)
	for name, c := range map[string]struct {
		a, b    Option
		verdict result.Verdict
		winner  string
	}{
		"fewer but dearer slots":        {sized("gpu", pass, 8, 2.62), cpu, pass, "cpu"},
		"few enough dearer slots":       {sized("gpu", pass, 4, 2.62), cpu, pass, "gpu"},
		"equal bills":                   {sized("v13", pass, 16, 1, quicker), cpu, pass, "v13"},
		"a cheaper failure":             {sized("x", fail, 4, 1), cpu, pass, "cpu"},
		"a cheaper doubt":               {sized("x", doubt, 8, 1), cpu, doubt, ""},
		"a doubt that could shrink":     {sized("x", doubt, 20, 1), cpu, doubt, ""},
		"a far dearer doubt":            {sized("x", doubt, 40, 1), cpu, pass, "cpu"},
		"a doubt with no size":          {sized("x", doubt, 0, 0, unsized), cpu, doubt, ""},
		"no price":                      {sized("x", pass, 8, 0), cpu, doubt, ""},
		"no price, and no rival":        {sized("x", pass, 8, 0), sized("y", fail, 0, 0), pass, "x"},
		"never full":                    {sized("x", pass, 32, 1, neverFull), cpu, doubt, ""},
		"never full, and dear at least": {sized("x", pass, 32, 5, neverFull), cpu, pass, "cpu"},
		"none passes":                   {sized("x", fail, 0, 0), sized("y", fail, 0, 0), fail, ""},
		"none is known to pass":         {sized("x", fail, 0, 0), sized("y", doubt, 8, 1), doubt, ""},
	} {
		for _, options := range [][]Option{{c.a, c.b}, {c.b, c.a}} {
			s, winner := Among(options, false), ""
			for _, line := range s.Choices {
				if line.Cheapest {
					winner += line.Name
				}
				if line.Reason == "" && (line.Verdict != pass || line.DBUPerMonth == 0) {
					t.Errorf("%s: %s has no reason", name, line.Name)
				}
			}
			if s.Verdict != c.verdict || winner != c.winner || (s.Verdict == doubt) != found(s, "choice_unsettled") {
				t.Errorf("%s: got %s for %q with %v, want %s for %q",
					name, s.Verdict, winner, s.Findings, c.verdict, c.winner)
			}
		}
	}
}

func TestTheExpectedBillDecidesWhereThereIsTraffic(t *testing.T) {
	expects := func(dbu float64) func(Option) {
		return func(o Option) {
			r := o.Summary.Recommendation
			r.Traffic, r.Cost.ExpectedPerMonth = &sizing.Traffic{MeanQPS: 10}, dbu
		}
	}
	// The GPUs cost less at the peak, but cannot come down as far. 10 QPS are 26.28 million requests a month.
	s := Among([]Option{sized("gpu", result.Pass, 4, 2.62, expects(7650)),
		sized("cpu", result.Pass, 16, 1, expects(5000))}, false)
	if c := s.Choices[1]; !c.Cheapest || c.Bill != report.BillExpected ||
		math.Abs(c.PerMillionRequests-500/26.28) > 1e-9 {
		t.Errorf("got %+v", s.Choices)
	}
}

func TestEveryFormatStatesTheBill(t *testing.T) {
	s := Among([]Option{sized("<b>cpu", result.Pass, 16, 1), sized("gpu", result.Pass, 8, 2.62)}, false)
	// $1,168 a month buys 262.8 million requests.
	if got := s.Choices[0].PerMillionRequests; math.Abs(got-1168/262.8) > 1e-9 {
		t.Errorf("a million requests cost $%v", got)
	}
	for _, format := range []report.Format{report.Text, report.Markdown, report.HTML, report.JUnit} {
		var out bytes.Buffer
		if err := report.Write(&out, format, s, nil); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"1,168", "1,530", "4.44", "The bill compared is that of the peak"} {
			if !strings.Contains(out.String(), want) ||
				format == report.HTML && strings.Contains(out.String(), "<b>cpu") {
				t.Errorf("%s lacks %q, or has a name as markup", format, want)
			}
		}
	}
}

func TestGoalsMustAgree(t *testing.T) {
	set := func(name string) func(*result.Run) {
		return func(r *result.Run) { r.Plan.Goal.Overrides = map[string]float64{name: 0.5} }
	}
	for _, c := range []struct {
		change func(*result.Run)
		flags  string
	}{
		{func(r *result.Run) { r.Plan.Goal.PeakQPS = 200 }, "--peak-qps"},
		{func(r *result.Run) { r.Plan.Goal.BaselineQPS = 20 }, "--baseline-qps"},
		{func(r *result.Run) { r.Plan.Objectives = []result.Objective{{Metric: result.MetricErrors}} }, "--slo"},
		{func(r *result.Run) { r.Plan.Goal.Burstiness = 4 }, "--traffic"},
		{func(r *result.Run) { r.Traffic, r.Plan.Goal.Growth = &result.Traffic{}, 0.3 }, "--traffic"},
		{func(r *result.Run) { r.Payload.Rows = 8 }, "--peak-rows"},
		{func(r *result.Run) { r.Payload.Rows, r.Plan.Goal.PeakQPS = 3, 100.0/3 }, ""},
		{set("usd_per_dbu"), "--set usd_per_dbu=PRICE"},
		{set("dbu_cpu"), "--set dbu_cpu=DBU_PER_HOUR"},
		{set("dbu_gpu_large"), ""},
	} {
		options := []Option{sized("a", result.Pass, 4, 1), sized("b", result.Pass, 4, 1)}
		c.change(options[1].Run)
		err := SameGoal(options)
		if (err == nil) != (c.flags == "") || err != nil && !strings.HasSuffix(err.Error(), "with "+c.flags) {
			t.Errorf("got %v, want a message that names %q", err, c.flags)
		}
	}
}
