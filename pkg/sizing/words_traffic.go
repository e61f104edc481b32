package sizing

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/internal/traffic"
	"github.com/loadtest/loadtest/pkg/result"
)

// week is the least traffic that stands for a month, since it has every day of the week. An export may lack some hours.
const week = 7*24*time.Hour - 4*time.Hour

// explainTraffic says what was played, and puts the bill into the headline.
func (w *writer) explainTraffic() {
	r, t := w.Recommendation, w.Recommendation.Traffic
	if t == nil {
		return
	}
	length, grown := time.Duration(t.Seconds)*time.Second, ""
	if t.Growth != 1 {
		grown = ", times " + spell.Unrounded(t.Growth) + ","
	}
	w.workf("The traffic of %s%s has a mean of %s QPS over %s. Its worst stretch is %s QPS, at %s.", t.Source, grown,
		spell.Figure(t.MeanQPS), traffic.Length(length), spell.Figure(t.PeakQPS), t.PeakAt.Format("2006-01-02 15:04:05 MST"))
	if t.Autoscaling != nil {
		w.explainRange(t)
	}
	if c := r.Cost; c != nil && c.ExpectedPerMonth > 0 {
		r.Headline += fmt.Sprintf(" Expect %s a month.", w.dollars(c.ExpectedPerMonth))
	}
	if length < week {
		w.add(result.Warning.Findingf("short_traffic",
			"The traffic covers only %s, too little to stand for a month: the size and the bill are those of a month "+
				"in which it repeats. Give a week or more, with its busiest day.", traffic.Length(length)))
	}
	w.remarkOnPresent(t)
	w.explainBreakEven(t)
}

func (w *writer) explainRange(t *Traffic) {
	a, chosen := t.Autoscaling, t.Ranges[0]
	w.workf("It was played through an autoscaler that aims at %s use (%s) and whose new replicas serve after %s s (%s). "+
		"To change those, --set scale_threshold=SHARE,scale_up_seconds=SECONDS.",
		spell.Percent(a.Threshold), a.ThresholdIs, spell.Figure(a.DelaySeconds), a.DelayIs)
	baseline := ""
	if w.goal.BaselineQPS > 0 {
		baseline = fmt.Sprintf(", and the baseline of %s QPS with no scaling", spell.Figure(w.goal.BaselineQPS))
	}
	w.workf("A minimum of %s is the cheapest that holds the objectives in every five minutes%s. The mean size is %s.",
		spell.Figure(float64(chosen.Min)), baseline, spell.Figure(chosen.MeanSize))
	i := slices.IndexFunc(t.Thresholds, func(r Range) bool { return r.BadMinutes > 0 })
	if i >= 0 && a.ThresholdIs == Assumed {
		w.add(result.Note.Findingf("threshold_assumed",
			"Databricks does not publish the use at which it scales up. If that is %s and not %s, this range has %s. "+
				"To size for that, --set scale_threshold=%v.", spell.Percent(t.Thresholds[i].Threshold),
			spell.Percent(a.Threshold), badMinutes(t.Thresholds[i]), t.Thresholds[i].Threshold))
	}
}

func (w *writer) remarkOnPresent(t *Traffic) {
	i := slices.IndexFunc(t.Ranges, func(r Range) bool { return r.Role == RoleNow })
	if i < 0 || t.Ranges[i].BadMinutes == 0 {
		return
	}
	now := t.Ranges[i]
	w.add(result.Warning.Findingf("present_size_misses", "At the present size, %s, this traffic would have %s.",
		span(now.Min, now.Max), badMinutes(now)))
}

func (w *writer) explainBreakEven(t *Traffic) {
	switch b, kind := t.BreakEven, w.run.Target.Kind; {
	case b != nil:
		provisioned := "this provisioned throughput"
		if b.Estimated {
			provisioned = "provisioned throughput for the peak's tokens (arithmetic, not a test)"
		}
		w.add(result.Note.Findingf("break_even",
			"Paying by the token would cost %s a month, and %s %s. They break even at a mean of %s QPS; "+
				"this traffic's is %s.", w.dollars(b.PerTokenDBU), provisioned, w.dollars(b.ProvisionedDBU),
			spell.Figure(b.MeanQPS), spell.Figure(t.MeanQPS)))
	case kind == result.Provisioned || kind == result.PayPerToken:
		w.add(result.Note.Findingf("break_even",
			"The break-even of paying by the token against provisioned throughput needs both prices. Give those that "+
				"are missing with --set: dbu_million_input_tokens, dbu_million_output_tokens, and "+
				"dbu_1000_tokens_per_second or dbu_model_unit."))
	}
}

func (w *writer) dollars(dbu float64) string {
	return "$" + spell.Figure(math.Round(dbu*w.limits.DollarsPerDBU))
}

func badMinutes(r Range) string {
	if r.BadMinutes == 1 {
		return "1 minute that breaks an objective"
	}
	return spell.Figure(float64(r.BadMinutes)) + " minutes that break an objective"
}

// span spells a range: "8", or "8 to 16".
func span(least, most int) string {
	if least == most {
		return spell.Figure(float64(most))
	}
	return spell.Figure(float64(least)) + " to " + spell.Figure(float64(most))
}
