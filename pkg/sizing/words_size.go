package sizing

import (
	"fmt"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
)

// sizeInWords is the whole size with its unit.
func (w *writer) sizeInWords() string {
	switch r := w.Recommendation; {
	case r.TargetQPS > 0:
		return "a target_qps of " + spell.Figure(float64(r.TargetQPS))
	case r.ModelUnits > 0:
		return minAndMax(r.ModelUnits, r.ModelUnits, "model units")
	case r.MaxThroughput > 0:
		return minAndMax(r.MinThroughput, r.MaxThroughput, "tokens a second")
	default:
		return minAndMax(r.MinConcurrency, r.MaxConcurrency, "concurrency")
	}
}

// explainSize gives the headline, the working and the findings that qualify a size.
func (w *writer) explainSize() {
	r := w.Recommendation
	for _, u := range w.units {
		w.explainModel(u)
	}
	if r.Capacity != nil && len(w.units) > 0 {
		w.workf("As tested, the highest rate that meets the objectives is %s.", r.Capacity)
	}
	if w.Size() > 0 {
		w.explainChoice()
	}
	switch kind := w.run.Target.Kind; {
	case kind == result.SearchIndex:
		w.explainTarget()
	case kind == result.Provisioned:
		w.explainThroughput()
	case kind.UsesTokens():
		w.explainQuotas()
	default:
		w.explainConcurrency()
	}
	w.explainTraffic()
	w.explainProof()
	for _, c := range w.ceilings() {
		if finding, ok := c.Against(w.peakOver(c.Span)); ok && finding.Severity != result.Error {
			w.add(finding)
		}
	}
	w.remarkOnSteps()
}

func (w *writer) explainChoice() {
	arrivals := "random arrivals"
	if w.goal.Burstiness > 1 {
		arrivals = fmt.Sprintf("arrivals %s times as bursty as random ones", spell.Figure(w.goal.Burstiness))
	}
	var objectives []string
	for _, o := range w.objectives {
		objectives = append(objectives, o.String())
	}
	var models, least int
	for _, u := range w.units {
		models, least = models+len(u.fit.Plausible), least+u.least
	}
	if w.hasBursts() {
		arrivals += ", and through the traffic's own bursts"
	}
	w.workf("At %s QPS with %s, %s is the smallest size that meets %s at no more than %s use, in all %d models that fit the steps.",
		spell.Figure(w.goal.PeakQPS), arrivals, spell.Figure(float64(w.Size())), strings.Join(objectives, " and "), spell.Percent(w.limits.MaxUse), models)
	if r := w.Recommendation; r.TargetQPS == 0 && r.ModelUnits == 0 && r.Traffic == nil {
		w.workf("%s", minimumLine(w.goal, least))
	}
}

// provision is the headline of a size that is provisioned.
func (w *writer) provision() string {
	headline := fmt.Sprintf("Provision %s for %s QPS", w.sizeInWords(), spell.Figure(w.goal.PeakQPS))
	switch tested := spell.Figure(float64(w.tested())); {
	case w.tested() == 0:
		return headline + "."
	case w.Bottleneck == LimitConcurrency:
		return headline + fmt.Sprintf("; the present %s is not enough.", tested)
	case w.tested() > w.Size():
		return headline + fmt.Sprintf("; the present %s is more than it needs.", tested)
	}
	return headline + ", which is the present maximum."
}

func (w *writer) explainConcurrency() {
	r := w.Recommendation
	r.Headline = w.provision()
	if r.WorkloadSize != "" {
		least, most := platform.WorkloadSizeRange(r.WorkloadSize)
		w.workf("The nearest workload_size is %s (%d to %d). Set that or the concurrency, never both.", r.WorkloadSize, least, most)
	}
	for _, u := range w.units {
		w.remarkOnSlots(u)
	}
	if m := w.units[0].fit.Likeliest(); w.Bottleneck == LimitConcurrency && w.pressed() && m.Hold < 0.02 && r.MaxConcurrency >= 64 {
		w.add(result.Note.Findingf("batching",
			"A request holds a slot for only %s, much of it likely fixed cost. Callers that send several rows in a request "+
				"may need far less concurrency: size again with such a payload.", millis(m.Hold)))
	}
	if r.Traffic != nil {
		return // which was played, jumps and all
	}
	if r.MinConcurrency < r.MaxConcurrency {
		w.add(result.Note.Findingf("backoff",
			"The minimum meets the objectives up to about %s QPS. Traffic that jumps above that waits or gets 429s until the endpoint has "+
				"scaled up, so have callers retry with backoff and jitter.", spell.Figure(w.minimumHolds())))
	}
	w.warnOfRange()
}

func (a *Advice) warnOfRange() {
	if r := a.Recommendation; r.MaxConcurrency > platform.WidestRange*r.MinConcurrency {
		a.add(result.Warning.Findingf("wide_range",
			"The maximum, %d, is over %d times the minimum, %d, which is wider than any preset. A sudden peak is refused until "+
				"autoscaling catches up: raise --baseline-qps if peaks are sudden.", r.MaxConcurrency, platform.WidestRange, r.MinConcurrency))
	}
}

func (w *writer) remarkOnSlots(u *unit) {
	name, n := "The target", u.entity
	if len(w.units) > 1 {
		name = "Served entity " + n.Name
	}
	switch {
	case u.tested == 0 && w.run.Target.Endpoint == nil:
		w.add(result.Warning.Findingf("slots_unknown",
			"The number of workers is not known, so the size errs high. Give it with --current-concurrency."))
	case u.tested == 0:
		w.add(result.Warning.Findingf("slots_unknown", "%s has no known concurrency, so the size errs high.", name))
	case platform.Autoscales(n) && (!u.fit.Saturated || u.fit.Likeliest().Servers < u.tested):
		w.add(result.Note.Findingf("autoscaled",
			"%s autoscales and was not seen full at its maximum, so the size errs high. For a tighter one, set its minimum equal to its maximum and size again.", name))
	case !u.fit.Saturated:
		w.add(result.Note.Findingf("not_saturated",
			"%s was never saturated, so the size errs high. For a tighter one, run size on a smaller endpoint or with a higher --max-rate.", name))
	case w.competes(u) && w.Decision.Verdict == result.Pass:
		w.add(result.Note.Findingf(string(contended),
			"%s ran at under half the pace of a lone request when full. The size takes what its slots share to grow with them, as GPUs and cores do.", name))
	}
	if !platform.IsGPU(n.WorkloadType) {
		return
	}
	least, most := u.least/platform.ConcurrencyPerGPUReplica, u.most/platform.ConcurrencyPerGPUReplica
	if least == most || w.demand != nil {
		w.add(result.Note.Findingf("gpu_replicas", "For %s that is %s %s replicas: concurrency / %d.",
			n.Name, span(least, most), n.WorkloadType, platform.ConcurrencyPerGPUReplica))
		return
	}
	w.add(result.Warning.Findingf("gpu_replicas",
		"For %s that is %d to %d %s replicas: concurrency / %d. GPUs scale up more slowly than CPUs, so keep the minimum high enough for any sudden rise.",
		n.Name, least, most, n.WorkloadType, platform.ConcurrencyPerGPUReplica))
}

func (w *writer) remarkOnSteps() {
	if w.late > 0 {
		w.add(result.Warning.Findingf("client_limited",
			"The client could not offer the load in %d of the steps, which were left out. More cores, or less other work on it, would narrow the answer.", w.late))
	}
	if w.run.Partial {
		w.add(result.Warning.Findingf("partial_run", "The test did not run to its end, so the size rests on the steps that it finished."))
	}
	if n := w.loaded.sum().Count(result.CauseUnknown429); n > 0 && w.Recommendation.MaxConcurrency > 0 {
		w.add(result.Note.Findingf(result.CauseUnknown429,
			"%s 429s were of no known kind. They came as they would from full slots, and were counted so.", spell.Figure(float64(n))))
	}
	if causes := w.losses.overload; len(causes) > 0 {
		w.add(result.Note.Findingf("failures_under_overload",
			"When full, the target fails requests (%s) in place of answering 429. They were counted as refused; callers should retry them with backoff.",
			strings.Join(causes, ", ")))
	}
}

func (w *writer) explainThroughput() {
	w.Recommendation.Headline = w.provision()
	each := TokensPerRequest(w.run)
	for _, u := range w.units {
		n, qps := u.entity, u.saturation(u.fit.Likeliest())
		w.workf("At its present size of %s, %s served %s tokens a second in and %s out.",
			spell.Figure(float64(u.tested)), n.Name, spell.Figure(qps*each.Input), spell.Figure(qps*each.Output))
		if platform.Autoscales(n) {
			w.add(result.Note.Findingf("autoscaled",
				"%s autoscales, and is taken to have been at its maximum. If it was not, this size is more than enough; set its minimum to its maximum for a closer one.", n.Name))
		}
		if n.Chunk == 0 {
			w.add(result.Note.Findingf("chunk_unknown",
				"The step in which %s is sold could not be read, so its size is a multiple of the present %s. A smaller step may be on offer.", n.Name, spell.Figure(float64(u.step))))
		}
		if !u.fit.Saturated {
			w.add(result.Note.Findingf(string(neverFull),
				"The test never filled %s, so this size is enough but may be more than enough. Raise --max-rate, --budget or --token-budget to find the smallest.", n.Name))
		}
	}
}

func (w *writer) heldInWords() string {
	return fmt.Sprintf("held %s QPS for %s s", spell.Figure(w.held.rate()), spell.Figure(w.held.Elapsed.Seconds()))
}

func (w *writer) explainQuotas() {
	r, peak := w.Recommendation, w.goal.PeakQPS
	r.Headline = "The model " + w.heldInWords() + ": the goal does not need provisioned throughput."
	if w.held.Elapsed < time.Minute {
		r.Headline = "The model " + w.heldInWords() + ", too short to show a quota: the goal should not need provisioned throughput if its quotas are typical."
		w.add(result.Warning.Findingf("short_for_quotas",
			"Quotas count by the minute, so a step this short may not use one up. To be sure, allow a --budget of 90s, which takes about %s of the --token-budget.",
			spell.Figure(90*peak*TokensPerRequest(w.run).Total())))
	}
	for _, c := range w.ceilings() {
		if !c.Typical || w.run.Target.Kind == result.PayPerToken {
			w.workf("The peak takes %s of %s, which allows %s QPS.",
				spell.Percent(w.peakOver(c.Span)/c.QPS), c.Name, spell.Figure(c.QPS))
		}
	}
	for _, c := range w.unshownQuotas() {
		if c.Span > time.Minute {
			r.Headline = "The model " + w.heldInWords() + ", too short to show an hourly quota: the goal needs provisioned throughput if one binds."
			w.add(result.Warning.Findingf("hourly_quota",
				"The peak would use up %s in %s minutes, which no short test shows. Look up this model's quota and give it with --set %s=NUMBER.",
				c.Name, spell.Figure(c.Span.Minutes()*c.QPS/w.peakOver(c.Span)), c.Override))
		}
	}
}
