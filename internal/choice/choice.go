// Package choice sets sizings at one goal side by side, and names the cheapest
// that passes. It names none while another might cost less. It is pure.
package choice

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// BatchRefused is the code of a run's finding that its requests are too large to be served at any size.
const BatchRefused = "batch_refused"

// Option is a run and its sizing at the goal.
type Option struct {
	Name, Folder string
	Run          *result.Run
	Summary      *report.Summary
}

// priced is an option with its line of the table.
type priced struct {
	Option
	line report.Choice
}

// Among concludes from options that SameGoal accepts, for a goal in requests or in rows.
// The summary's command and folder are left to the caller.
func Among(options []Option, byRows bool) *report.Summary {
	all := make([]*priced, len(options))
	// Bills of different kinds do not compare, so one that is expected asks the same of all.
	expected := slices.ContainsFunc(options, func(o Option) bool { return o.Summary.Recommendation.Bill().Expected })
	for i, o := range options {
		all[i] = &priced{o, o.line(expected, byRows)}
	}
	s := &report.Summary{Format: result.Format, Plan: &result.Plan{
		Arrivals: options[0].Run.Plan.Arrivals, Seed: options[0].Run.Plan.Seed,
		Objectives: options[0].Run.Plan.Objectives,
	}}
	s.Verdict, s.Findings = decide(all)
	otherPayload := func(o Option) bool { return o.Run.Payload.Digest != options[0].Run.Payload.Digest }
	if !byRows && slices.ContainsFunc(options, otherPayload) { // a digest covers the rows in a request too
		s.Findings = append(s.Findings, result.Warning.Findingf("payloads_differ",
			"The options were tested with different payloads, so the choice is fair only if those are equally hard."))
	}
	for _, p := range all {
		s.Choices = append(s.Choices, p.line)
	}
	return s
}

// decide marks the winner, if there is one.
func decide(all []*priced) (result.Verdict, []result.Finding) {
	open := slices.DeleteFunc(slices.Clone(all), func(p *priced) bool { return p.line.Verdict == result.Fail })
	if len(open) == 0 {
		return result.Fail, nil
	}
	best := slices.MinFunc(open, func(a, b *priced) int { return slices.Compare(a.rank(), b.rank()) })
	contends := best.line.Verdict == result.Pass && (best.line.DBUPerMonth > 0 || len(open) == 1)
	var findings []result.Finding
	for _, p := range open {
		if !contends || p != best && cents(p.floor()) < cents(best.line.DollarsPerMonth) {
			findings = append(findings, p.unsettled(best, contends))
		}
	}
	if len(findings) > 0 {
		return result.Invalid, findings
	}
	best.line.Cheapest = true
	for _, f := range best.Summary.Findings {
		if f.Severity != result.Note {
			findings = append(findings, f.Severity.Findingf(f.Code, "%s: %s", best.Name, f.Message))
		}
	}
	for _, p := range open {
		if p.line.Verdict == result.Pass && p.line.Bill == report.BillAtPeak && p.atMinimum() < best.atMinimum() {
			findings = append(findings, result.Warning.Findingf("cheaper_off_peak",
				"%s costs less than %s at the usual rate, so it may over a month. --traffic would tell.",
				p.Name, best.Name))
		}
	}
	return result.Pass, findings
}

// rank puts first the cheapest that passes and has a price. Of equal bills, the quicker wins.
func (p *priced) rank() []float64 {
	if p.line.Verdict != result.Pass || p.line.DBUPerMonth == 0 {
		return []float64{math.Inf(1)}
	}
	return []float64{cents(p.line.DollarsPerMonth), cents(p.atMinimum()), p.line.P99Millis + p.line.FillMillis}
}

// cents keeps equal bills equal, whatever the order of their arithmetic.
func cents(dollars float64) float64 { return math.Round(100 * dollars) }

// atMinimum is the dollars a month off the peak, for a bill that does not already allow for that.
func (p *priced) atMinimum() float64 {
	if p.line.Bill != report.BillAtPeak {
		return p.line.DollarsPerMonth
	}
	cost := p.line.Recommendation.Cost
	return cost.Recommended.MinPerMonth * cost.DollarsPerDBU
}

// floor is the least that the option's bill could prove to be, in dollars a month.
func (p *priced) floor() float64 {
	r, bill := p.line.Recommendation, p.line.DollarsPerMonth
	switch {
	case bill == 0 || r.Size() == 0: // with no size, the price is by the token and no test changes it
		return bill
	case r.Capacity == nil || r.Capacity.SaturatedQPS == 0:
		// A target that was never full has a size that is enough, and may be far more than enough.
		return min(bill, p.atMaximum()*min(1, p.smallest()/float64(r.Size())))
	case p.line.Verdict == result.Pass:
		return bill
	}
	// More evidence may shrink a size that is in doubt, but not to past the highest use.
	return bill * min(1, recommended(r).Use/platform.LimitsWith(p.Run.Plan.Goal.Overrides).MaxUse)
}

func (p *priced) atMaximum() float64 {
	cost := p.line.Recommendation.Cost
	return cost.Recommended.MaxPerMonth * cost.DollarsPerDBU
}

// smallest is the least size that can be bought, or zero if that is not known.
func (p *priced) smallest() float64 {
	if p.line.Recommendation.MaxConcurrency > 0 {
		return float64(platform.ConcurrencyStep * max(len(p.line.Recommendation.Entities), 1))
	}
	var chunks int
	for _, e := range entities(p.Run) {
		chunks += e.Chunk
	}
	return float64(chunks)
}

func (p *priced) unsettled(best *priced, contends bool) result.Finding {
	stake := p.Name + " may be the cheapest"
	if contends {
		stake = fmt.Sprintf("%s passes at $%s a month, but %s may cost less", best.Name,
			spell.Figure(math.Round(best.line.DollarsPerMonth)), p.Name)
	}
	why := cmp.Or(p.line.Reason, "It was never full, so its size may be more than enough. "+
		"Size it again with a higher --max-rate, or on a smaller endpoint.")
	return result.Error.Findingf("choice_unsettled", "%s. %s Or leave it out.", stake, why)
}

func recommended(r *sizing.Recommendation) sizing.Option {
	if i := slices.IndexFunc(r.Options, func(o sizing.Option) bool { return o.Recommended }); i >= 0 {
		return r.Options[i]
	}
	return sizing.Option{}
}

func (o Option) line(expected, byRows bool) report.Choice {
	r, goal := o.Summary.Recommendation, o.Run.Plan.Goal
	c := report.Choice{
		Name: o.Name, Folder: o.Folder, Target: cmp.Or(o.Run.Target.Name, o.Run.Target.URL), Serves: serves(o.Run),
		Rows: Rows(o.Run), PeakQPS: goal.PeakQPS, Verdict: o.Summary.Verdict, Recommendation: r,
	}
	if byRows { // the first row waits for all the others, which come at the peak's rate of rows
		c.FillMillis = 1000 * (c.Rows - 1) / (c.Rows * goal.PeakQPS)
	}
	if i := slices.IndexFunc(o.Run.Findings, func(f result.Finding) bool { return f.Code == BatchRefused }); i >= 0 {
		c.Verdict, c.Reason = result.Fail, o.Run.Findings[i].Message
		return c
	}
	if c.Verdict != result.Pass {
		c.Reason = o.reason()
	}
	if r == nil || c.Verdict == result.Fail {
		return c
	}
	if c.P99Millis = recommended(r).P99Millis; r.Size() == 0 && c.Verdict == result.Pass && o.Summary.Figures != nil {
		c.P99Millis = cmp.Or(o.Summary.Latency, &report.Percentiles{}).P99
	}
	bill := r.Bill()
	if bill.DBU == 0 || bill.Expected != expected {
		c.Reason = cmp.Or(c.Reason, whyNoBill(r))
		return c
	}
	qps := goal.PeakQPS
	if c.Bill = report.BillAtPeak; expected {
		c.Bill, qps = report.BillExpected, r.Traffic.MeanQPS
	}
	c.DBUPerMonth, c.DollarsPerMonth = bill.DBU, bill.DBU*r.Cost.DollarsPerDBU
	if millions := qps * platform.HoursPerMonth * time.Hour.Seconds() / 1e6; millions > 0 {
		c.PerMillionRequests, c.PerMillionRows = c.DollarsPerMonth/millions, c.DollarsPerMonth/millions/c.Rows
	}
	return c
}

func (o Option) reason() string {
	for _, f := range o.Summary.Findings {
		if f.Severity == result.Error {
			return f.Message
		}
	}
	return cmp.Or(cmp.Or(o.Summary.Recommendation, &sizing.Recommendation{}).Headline, "Its run gives no size.")
}

func whyNoBill(r *sizing.Recommendation) string {
	switch {
	case r.Bill().DBU > 0:
		return "Its bill for this traffic is not known."
	case r.Cost != nil && r.Cost.Note != "":
		return r.Cost.Note
	}
	return "Its price is not known."
}

func entities(run *result.Run) []result.Entity {
	return cmp.Or(run.Target.Endpoint, &result.Endpoint{}).Entities
}

func serves(run *result.Run) string {
	var all []string
	for _, e := range entities(run) {
		words := []string{cmp.Or(e.Model, e.Name)}
		if e.Version != "" {
			words = append(words, "version", e.Version)
		}
		if e.WorkloadType != "" {
			words = append(words, "on", e.WorkloadType)
		}
		all = append(all, strings.Join(words, " "))
	}
	return strings.Join(all, ", ")
}
