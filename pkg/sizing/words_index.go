package sizing

import (
	"fmt"

	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
)

// explainTarget words the target_qps of an index's endpoint.
func (w *writer) explainTarget() {
	r, index, u := w.Recommendation, w.run.Target.Index, w.units[0]
	peak, size, delivered := spell.Figure(w.goal.PeakQPS), spell.Figure(float64(r.TargetQPS)), u.saturation(u.fit.Likeliest())
	delivery := spell.Figure(delivered) + " QPS"
	if !u.fit.Saturated {
		delivery = "at least " + delivery
	}
	defer w.remarkOnEmbedder()
	switch {
	case w.asItIs:
		r.Headline = fmt.Sprintf("The endpoint holds %s QPS as it is: it delivers %s.", peak, delivery)
		return
	case w.Basis == BasisFormula:
		r.Headline = fmt.Sprintf("The endpoint needs a target_qps for %s QPS and has none to measure, so %s is only a cautious guess.", peak, size)
		w.workf("With no target_qps the endpoint delivered %s. A target is taken to deliver only %s of itself.", delivery, spell.Percent(leastCredit))
		w.add(result.Warning.Findingf("no_target_qps",
			"What a target delivers depends on the queries, and cannot be known until one is set. The guess holds the peak if that is at least %s of the target, "+
				"and may be far more than enough. To find out, size again with --verify, or set target_qps to %s and size again.",
			spell.Percent(leastCredit), spell.Figure(float64(w.TrialTarget()))))
	default:
		verb := "Keep target_qps at"
		if r.TargetQPS > index.TargetQPS {
			verb = "Raise target_qps to"
		} else if r.TargetQPS < index.TargetQPS {
			verb = "Lower target_qps to"
		}
		r.Headline = fmt.Sprintf("%s %s for a peak of %s QPS.", verb, size, peak)
		credit := delivered / float64(u.tested)
		w.workf("With target_qps %s the endpoint delivered %s, which is %s of its target.", spell.Figure(float64(u.tested)), delivery, spell.Percent(credit))
		if credit > mostCredit && r.TargetQPS > u.tested {
			w.workf("Small targets get a minimum of hardware, so a larger one is trusted to deliver %s at most.", spell.Percent(mostCredit))
		}
		if !u.fit.Saturated {
			w.add(result.Note.Findingf(string(neverFull),
				"The test never reached the endpoint's ceiling, so this target is enough but may be far more than enough. To find the smallest, size again with --max-rate %d.",
				roundUpTo(2*max(float64(u.tested), delivered), u.step)))
		}
	}
	terms := "target_qps is best effort, does not autoscale and is billed even when idle."
	if index.Indexes > 1 {
		w.add(result.Warning.Findingf("shared_endpoint",
			"Endpoint %s serves %d indexes, which share its capacity, and this target covers one. Add what the others need at their peaks before you set it.",
			index.Endpoint, index.Indexes))
	} else {
		terms += " Any other index on the endpoint would share it."
	}
	w.add(result.Note.Findingf("best_effort", "%s", terms))
}

func (w *writer) remarkOnEmbedder() {
	switch e := w.embedder; {
	case e.limits:
		w.add(result.Note.Findingf("embedder_next", "The %s stops near %s QPS, which is enough for this peak. No target_qps would take text queries past that.",
			w.embedderName(), spell.Figure(e.took)))
	case e.took < w.goal.PeakQPS && w.Basis != BasisVerified && len(w.doubts) == 0:
		how := "The index gave out first"
		if len(w.vectors) == 0 {
			how = "Text was not compared with vectors, so it may be the limit already"
		}
		w.add(result.Warning.Findingf("embedder_unproved",
			"The %s has been seen to take only %s of the %s QPS. %s. Size it too, with --endpoint, or prove both with --verify.",
			w.embedderName(), spell.Figure(e.took), spell.Figure(w.goal.PeakQPS), how))
	}
}
