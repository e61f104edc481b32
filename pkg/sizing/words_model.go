package sizing

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
)

// explainMeasurements states what holds whether or not a size can be recommended.
func (w *writer) explainMeasurements() {
	kind, alone, label := w.run.Target.Kind, w.alone.sum(), "Alone"
	if kind.UsesTokens() {
		each := TokensPerRequest(w.run)
		w.workf("The mean request has %s tokens in and %s out, so %s QPS is %s tokens a second.", spell.Figure(each.Input),
			spell.Figure(each.Output), spell.Figure(w.goal.PeakQPS), spell.Figure(w.goal.PeakQPS*each.Total()))
		if all := result.Sum(w.run.Steps); all.Count(result.CauseNoUsage) > all.Counts.OK/2 {
			w.add(result.Warning.Findingf("no_usage", "Most replies did not state their usage, so the token figures are estimates."))
		}
	}
	if alone.Counts.OK == 0 || kind.UsesTokens() && kind != result.Provisioned {
		return
	}
	if w.alone[0].Concurrency != 1 {
		label = "Under the lightest load of the run"
	}
	if c := w.cache; c != nil {
		alone, label = c.first, "Sent for the first time"
		w.add(result.Note.Findingf("cache",
			"A repeated body took %s against %s the first time, so the target has a cache. The size is for first-time requests; the loaded steps may show repeats.",
			spell.Millis(c.repeated.Service.Mean()), spell.Millis(c.first.Service.Mean())))
	}
	w.workf("%s, %s requests took %s on average and %s at p99.", label, spell.Figure(float64(alone.Counts.OK)),
		spell.Millis(alone.Service.Mean()), spell.Millis(alone.Service.Percentile(99)))
	switch t := w.run.Probe.Index; {
	case t != nil && t.Response > 0:
		w.workf("By its own account the index takes %s a query: search %s, embedding %s, reranking %s.",
			spell.Millis(t.Response), spell.Millis(t.Search), spell.Millis(t.Embedding), spell.Millis(t.Rerank))
	case kind != result.SearchIndex && !kind.UsesTokens():
		// The formula is worked from the mean as it is printed, so that a reader can check it.
		mean := alone.Service.Mean()
		mean = mean.Round(time.Duration(math.Pow10(int(math.Log10(max(float64(mean), 100))) - 2)))
		w.Recommendation.FormulaConcurrency = Formula(w.goal.PeakQPS, mean)
		w.workf("%s At %s use it would be %d.", formulaLine(w.goal.PeakQPS, mean), spell.Percent(w.limits.MaxUse),
			wholeSteps(w.goal.PeakQPS*mean.Seconds()/w.limits.MaxUse))
	}
	if e := w.embedder; e.limits {
		w.workf("Under the same load, the index served %s QPS of text queries and %s QPS of the same queries as vectors.",
			spell.Figure(e.text.Served), spell.Figure(e.vectors.Served))
	}
}

// explainModel says what the steps showed of a unit, and what had to be assumed.
func (w *writer) explainModel(u *unit) {
	m, subject := u.fit.Likeliest(), ""
	if len(w.units) > 1 {
		subject = fmt.Sprintf(" of %s, which takes %s of the traffic", u.entity.Name, spell.Percent(u.share))
	}
	found, assumed := []string{}, []string{}
	state := func(shown bool, format string, args ...any) {
		if shown {
			found = append(found, fmt.Sprintf(format, args...))
		} else {
			assumed = append(assumed, fmt.Sprintf(format, args...))
		}
	}
	// A trait is shown if every plausible model has it, and if the target was pressed hard enough to have shown another.
	agreed := func(same func(other queueing.Model) bool) bool {
		return u.fit.Saturated && !slices.ContainsFunc(u.fit.Plausible, func(other queueing.Model) bool { return !same(other) })
	}
	state(u.fit.Saturated, "it saturates at %s QPS", spell.Figure(u.saturation(m)))
	if m.Limiter.Rate > 0 {
		state(agreed(func(o queueing.Model) bool { return o.Limiter.Rate > 0 }), "a rate limiter holds it there, and grows with its size")
	} else {
		state(u.fit.Saturated, "a request spends %s in a worker and %s outside one", millis(min(m.Hold, m.Times.Mean())), millis(max(m.Times.Mean()-m.Hold, 0)))
		w.explainQueues(u, state, agreed)
	}
	if slowing := m.FullHold()/m.Hold - 1; slowing > 0.05 {
		state(true, "requests take %s longer when the workers around them are busy", spell.Percent(slowing))
	}
	if m.Stalls.Share > 0 {
		state(true, "it stalls for up to %s, %s of the time", millis(m.Stalls.Length), spell.Percent(m.Stalls.Share))
	}
	state(false, "a larger size has the same queues and is no slower")
	if len(found) > 0 {
		w.workf("Found%s: %s.", subject, strings.Join(found, "; "))
	}
	w.workf("Assumed%s: %s.", subject, strings.Join(assumed, "; "))
}

func (w *writer) explainQueues(u *unit, state func(bool, string, ...any), agreed func(func(queueing.Model) bool) bool) {
	m := u.deciding
	sameGroups := agreed(func(o queueing.Model) bool { return o.Pooled == m.Pooled && (o.Pooled || o.Group == m.Group) })
	switch {
	case m.Pooled:
		state(sameGroups && m.Servers > 1, "all workers share one queue")
	case m.Group == 1:
		state(sameGroups && m.Servers > 1, "each worker queues alone")
	default:
		state(sameGroups && m.Groups() > 1, "workers queue in replicas of %d", m.Group)
	}
	switch {
	case m.Pooled:
	case m.RoundRobin:
		state(true, "requests go to each in turn")
	case m.Choice == 1:
		// With one or two there is nothing to choose between.
		state(sameGroups && m.Groups() > 2, "a request goes to the less busy of two, as Databricks has published")
	case m.Choice == 0:
		state(true, "requests go to any, however busy")
	default:
		state(true, "only %s of requests go to the less busy of two", spell.Percent(m.Choice))
	}
	switch refused := u.fitted.sum().Counts.ErrorShare() > 0; {
	case m.Places == 0:
		state(refused, "a request that finds no free worker is refused")
	case m.Places == queueing.Endless || !refused:
		state(u.fit.Saturated, "requests wait rather than being refused")
	default:
		// The steps show the places in all, and how many are in each queue follows from the groups.
		state(sameGroups, "about %s can wait in a queue before one is refused", spell.Figure(float64(m.Places)))
	}
}

func millis(s float64) string { return spell.Millis(seconds(s)) }

// explainProof states what was proved, and what failed on the way.
func (w *writer) explainProof() {
	if s := w.proof.failed; s.Step != nil {
		w.workf("Resized to %s, it served %s of %s QPS and broke an objective, which calls for at least %s.",
			spell.Figure(float64(s.Size)), spell.Figure(s.Served), spell.Figure(s.Rate), spell.Figure(w.proof.atLeast()))
	}
	s, held := w.proof.held[w.Size()]
	if !held {
		return
	}
	proved := fmt.Sprintf("a maximum of %s held %s QPS for %v", spell.Figure(float64(s.Size)), spell.Figure(s.Rate), s.Elapsed.Round(time.Second))
	w.workf("Verified: %s, with a p99 of %s and %s errors.", proved, spell.Millis(s.Latency.Percentile(99)), spell.Percent(s.Counts.ErrorShare()))
	w.Recommendation.Headline += fmt.Sprintf(" Verified: %s.", proved)
	if slices.ContainsFunc(w.units, func(u *unit) bool { return u.least < u.most }) {
		w.workf("The minimum and the scaling between the two were not tried.")
	}
	if w.goal.Burstiness > 1 || w.hasBursts() || w.run.Plan.Arrivals == result.Even {
		w.add(result.Note.Findingf("verified_smoother", "The size was verified with smoother arrivals than it was worked out for: its room for bursts rests on the model."))
	}
}

// String says what the bracket shows: "at least 400 QPS".
func (c Capacity) String() string {
	switch {
	case c.FailQPS == 0:
		return fmt.Sprintf("at least %s QPS", spell.Figure(c.PassQPS))
	case c.PassQPS == 0:
		return fmt.Sprintf("under %s QPS", spell.Figure(c.FailQPS))
	}
	return fmt.Sprintf("between %s and %s QPS", spell.Figure(c.PassQPS), spell.Figure(c.FailQPS))
}
