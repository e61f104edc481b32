package sizing

import (
	"cmp"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// fewestReplies is the least from which a rate or a distribution under load is estimated.
const fewestReplies = 10

// ScoutName marks the warm-up steps in which a study looks for a load that fills the target.
const ScoutName = "scout"

// step is a measured step and what it shows.
type step struct {
	*result.Step
	slo.Reading
	verdict result.Verdict
	// repeats is the share of its requests whose bodies had been answered before.
	repeats float64
}

// rate is the planned rate of a steady step, and the mean rate of any other.
func (s step) rate() float64 {
	if s.Rate > 0 && s.Rate == s.EndRate {
		return s.Rate
	}
	return s.PerSecond(s.Counts.Sent)
}

type steps []step

func (all steps) where(wanted func(step) bool) steps {
	return slices.DeleteFunc(slices.Clone(all), func(s step) bool { return !wanted(s) })
}

func (all steps) sum() *result.Step {
	raw := make([]*result.Step, len(all))
	for i, s := range all {
		raw[i] = s.Step
	}
	return result.Sum(raw)
}

// evidence is a run sorted for sizing, whatever its kind of target.
type evidence struct {
	run        *result.Run
	goal       result.Goal
	objectives []result.Objective
	limits     platform.Limits
	// demand is the run's traffic, if it has any, and peakAt the start of its worst stretch.
	demand *queueing.Demand
	peakAt time.Time

	// alone are the steps that stand for a request with no other in its way, and loaded those that
	// held one load on the size under test. The client offered the load in each of these.
	alone, loaded, vectors, proofs steps
	aloneMean                      time.Duration
	// scouts are the short steps that looked for the target's limit.
	scouts steps
	// outgrown are the loaded steps from before the last scouts.
	outgrown steps
	// queued is set if the run had no step light enough to be sure that its requests did not wait.
	queued bool
	// late counts the steps that are left out because the client did not offer their load.
	late int
	// trialSize is the size that the target was given in order to be measured, or zero if it was measured as found.
	trialSize int

	cache  *cache
	losses losses
}

func gather(run *result.Run) *evidence {
	goal := run.Plan.Goal
	e := &evidence{run: run, goal: goal, objectives: run.Plan.Objectives, limits: platform.LimitsWith(goal.Overrides)}
	e.takeTraffic()
	var all steps
	bodies := cycle{length: run.Payload.Distinct}
	for _, raw := range run.Steps {
		s := step{Step: raw, Reading: slo.Read(raw), verdict: slo.Try(raw, e.objectives)}
		s.repeats = bodies.take(raw)
		switch {
		case raw.Name == ScoutName && !s.Late:
			e.scouts = append(e.scouts, s)
			// A study scouts again when the target has outgrown its load, which then no longer describes it.
			e.outgrown = append(e.outgrown, all.where(func(earlier step) bool { return earlier.Concurrency != 1 })...)
			all = all.where(func(earlier step) bool { return earlier.Concurrency == 1 })
		case raw.Purpose == result.Warmup || raw.Counts.Scheduled == 0 || raw.Elapsed <= 0 || raw.Counts.OK > 0 && raw.Service.IsZero():
		case raw.Purpose == result.Verify:
			e.proofs = append(e.proofs, s)
		case s.Late:
			e.late++
		case raw.Purpose == result.Vectors:
			e.vectors = append(e.vectors, s)
		default:
			all, e.trialSize = append(all, s), max(e.trialSize, raw.Size)
		}
	}
	e.chooseAlone(all)
	e.aloneMean = e.alone.sum().Service.Mean()
	e.loaded = all.where(func(s step) bool {
		return s.Rate == s.EndRate && s.Concurrency != 1 && s.Size == e.trialSize && run.Plan.Arrivals != result.Replay
	})
	e.cache = cacheIn(e.alone, e.loaded)
	e.losses = lossesIn(e.alone, e.loaded)
	return e
}

// chooseAlone takes the steps of one client. A run that has none, such as a plain run, lends its quickest step.
func (e *evidence) chooseAlone(all steps) {
	e.alone = all.where(func(s step) bool { return s.Concurrency == 1 })
	if n := len(e.alone); n > 1 && e.tooSlow(e.alone[0].Step) && e.alone[1].repeats == e.alone[0].repeats && !e.tooSlow(e.alone[1:].sum()) &&
		e.alone[1:].sum().Counts.OK >= e.alone[0].Counts.OK && len(slo.ClearlyBroken(e.alone[0].Step, e.objectives)) > 0 {
		e.alone = e.alone[1:] // the first had a hiccup, and its repeat did not
	}
	usable := all.where(func(s step) bool { return s.Counts.OK >= fewestReplies })
	if e.alone.sum().Counts.OK > 0 || len(usable) == 0 {
		return
	}
	quickest := slices.MinFunc(usable, func(a, b step) int { return cmp.Compare(a.Service.Mean(), b.Service.Mean()) })
	e.alone = steps{quickest}
	// With half the slots idle, or every reply as quick as the quickest, hardly any request waited.
	inFlight := quickest.Served * quickest.Service.Mean().Seconds()
	e.queued = quickest.Purpose != result.Unloaded && inFlight > float64(max(e.leastConcurrency(), 1))/2 &&
		quickest.Service.Mean() > quickest.Service.Min()*11/10
}

// leastConcurrency is the slots that the smallest served entity is sure to have had, or zero if they are not known.
func (e *evidence) leastConcurrency() int {
	least := e.run.Target.Concurrency
	for _, n := range servingEntities(e.run.Target) {
		least = min(cmp.Or(least, n.MinConcurrency), n.MinConcurrency)
	}
	return least
}

// saturated reports whether a step had more than the target could take.
func (e *evidence) saturated(s step) bool {
	if e.cache != nil && s.repeated() {
		return s.Saturated(e.cache.repeated.Service.Mean())
	}
	return s.Saturated(e.aloneMean)
}

// tooSlow reports whether the times of a step's successes break an objective.
func (e *evidence) tooSlow(s *result.Step) bool {
	successes := &result.Step{Group: result.Group{Latency: s.Service, Service: s.Service}, FirstToken: s.FirstToken, PerToken: s.PerToken}
	successes.Counts = result.Counts{Scheduled: s.Counts.OK, Sent: s.Counts.OK, OK: s.Counts.OK}
	return s.Counts.OK > 0 && slo.Try(successes, e.objectives) == result.Fail
}

// allowedErrors is the largest share of requests that may be refused or fail.
// Where no objective bounds it, a target that mostly fails still cannot pass.
func (e *evidence) allowedErrors(metrics ...result.Metric) float64 {
	allowed := 0.5
	for _, o := range e.objectives {
		if o.Percentile > 0 || o.Metric == result.MetricErrors || slices.Contains(metrics, o.Metric) {
			allowed = min(allowed, slo.Allowed(o))
		}
	}
	return allowed
}

// allowedRefusals is allowedErrors for 429s, which one more kind of objective bounds.
func (e *evidence) allowedRefusals() float64 { return e.allowedErrors(result.MetricThrottled) }

// heldPeak reports whether the size under test met the objectives at the peak or above, in a step that shows it.
func (e *evidence) heldPeak() bool { return !e.hasBursts() && e.heldRate(e.goal.PeakQPS) }

func (e *evidence) heldRate(qps float64) bool {
	return e.goal.Burstiness <= 1 && e.run.Plan.Arrivals != result.Even && slices.ContainsFunc(e.loaded, func(s step) bool {
		return s.Rate >= qps && !s.Even && s.verdict == result.Pass && s.Supports(e.objectives)
	})
}

// servingEntities are the served entities that take traffic.
func servingEntities(target result.Target) []result.Entity {
	if target.Endpoint == nil {
		return nil
	}
	entities := slices.Clone(target.Endpoint.Entities)
	if len(entities) == 1 {
		entities[0].TrafficPercent = 100
	}
	return slices.DeleteFunc(entities, func(n result.Entity) bool { return n.TrafficPercent <= 0 })
}
