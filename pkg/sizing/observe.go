package sizing

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// part is the share of a target's traffic that one served entity takes. Its name is empty for the whole.
type part struct {
	name  string
	share float64
}

// of is the part's own requests in a step.
func (p part) of(s *result.Step) *result.Group {
	if p.name == "" {
		return &s.Group
	}
	return cmp.Or(s.ByServer[p.name], &result.Group{})
}

// times are a part's in some steps of one client. Streams are not timed by entity, so they share the whole's.
func (p part) times(alone *result.Step) *queueing.Times {
	own := p.of(alone).Service
	if own.IsZero() {
		own = alone.Service
	}
	return queueing.NewTimes(own, alone.FirstToken, alone.PerToken)
}

// fitting is the models of a part of the target.
type fitting struct {
	fit queueing.Fit
	// fitted are the steps that they were fitted to, which the fit's indexes refer to.
	fitted steps
	// ofRepeats gives, where those steps met a cache, each model as it was before it was made one of first-time requests.
	ofRepeats map[queueing.Model]queueing.Model
}

// asLoaded is a model as the test's own load meets it.
func (f fitting) asLoaded(m queueing.Model) queueing.Model { return cmp.Or(f.ofRepeats[m], m) }

func (e *evidence) fit(p part, known queueing.Known) fitting {
	alone, loaded := e.alone.sum(), e.loaded
	var firstTime *queueing.Times
	if c := e.cache; c != nil {
		// A cache changes the time in a server and nothing else, so either kind of body shows how the target queues.
		alone, loaded = c.first, slices.Concat(e.outgrown, e.loaded).where(step.firstTime)
		pressed := func(some steps) bool { return slices.ContainsFunc(some, e.saturated) }
		if !e.showsQueues(loaded) && (!pressed(loaded) || pressed(e.loaded.where(step.repeated))) {
			alone, loaded, firstTime = c.repeated, e.loaded.where(step.repeated), p.times(c.first)
		}
	}
	known.Times = p.times(alone)
	// What an outer limit lets through is no longer random, and hides what the servers would have done.
	loaded = loaded.where(func(s step) bool {
		return p.of(s.Step).Counts.OK >= fewestReplies && e.outerRefusals(s.Step) <= s.Counts.Sent/20
	})
	fit, loads := e.fitLoads(loaded, p, known, alone)
	// A step that its repeat contradicts was a hiccup.
	if i := slices.IndexFunc(fit.Misfits, func(i int) bool { return len(loads[i]) > 1 }); i >= 0 {
		first := loads[fit.Misfits[i]][0]
		fit, loads = e.fitLoads(loaded.where(func(s step) bool { return s.Step != first.Step }), p, known, alone)
	}
	for i, load := range fit.Misfits {
		fit.Misfits[i] = slices.IndexFunc(loaded, func(s step) bool { return s.Step == loads[load][0].Step })
	}
	ofRepeats := map[queueing.Model]queueing.Model{}
	if firstTime != nil {
		// Slowing that the quick repeats merely allow would be magnified with their times.
		shown := fit.Likeliest().Slowing
		for _, models := range [][]queueing.Model{fit.Plausible, fit.Rivals} {
			for i, m := range models {
				m.Slowing = min(m.Slowing, shown)
				if !fit.Saturated {
					// Repeats that did not fill the target may have been far quicker than the model's, and never queued.
					m.Places = min(m.Places, int(e.seenWaiting(p))/m.Groups())
				}
				ofRepeats[m.Slower(firstTime)], models[i] = models[i], m.Slower(firstTime)
			}
		}
	}
	return fitting{fit, loaded, ofRepeats}
}

// sameLoad reports whether two steps offered the same, however long each was.
func sameLoad(a, b result.Load) bool {
	return a.Rate == b.Rate && a.Concurrency == b.Concurrency && a.MaxRate == b.MaxRate && a.Even == b.Even
}

// fitLoads takes the steps of one load together, and gives them so grouped.
func (e *evidence) fitLoads(loaded steps, p part, known queueing.Known, alone *result.Step) (queueing.Fit, []steps) {
	var loads []steps
	for _, s := range loaded {
		if i := slices.IndexFunc(loads, func(l steps) bool { return sameLoad(l[0].Load, s.Load) }); i >= 0 {
			loads[i] = append(loads[i], s)
		} else {
			loads = append(loads, steps{s})
		}
	}
	var observations []queueing.Observation
	for _, load := range loads {
		all := step{Step: load.sum(), Reading: slices.MaxFunc(load, func(a, b step) int { return cmp.Compare(a.Elapsed, b.Elapsed) }).Reading}
		o := e.observe(all, p, alone)
		o.Seconds = o.Total / float64(len(load))
		// A step that lends its times to the model cannot also test them.
		if load[0].Step == e.alone[0].Step {
			o.Latency, o.FirstToken, o.PerToken = result.Histogram{}, result.Histogram{}, result.Histogram{}
		}
		observations = append(observations, o)
	}
	return queueing.NewFit(known, observations), loads
}

// observe is a step as a part saw it.
func (e *evidence) observe(s step, p part, alone *result.Step) queueing.Observation {
	own := p.of(s.Step)
	served, refused := float64(own.Counts.OK), float64(max(s.Counts.Sent-s.Counts.OK-e.outerRefusals(s.Step), 0))
	o := queueing.Observation{Saturated: s.Saturated(alone.Service.Mean()), Served: s.Served * served / float64(s.Counts.OK)}
	if !o.Saturated {
		refused = max(refused-float64(e.faults(s)), 0)
	}
	if p.name != "" {
		// A refusal need not name its entity, so it is what is missing from the entity's share.
		due := (float64(s.Counts.OK) + refused) * p.share
		o.RefusedDoubt = min(math.Sqrt(due*(1-p.share)), refused/2)
		refused = min(max(due-served, 0), refused)
		mine := &result.Step{Group: *own}
		mine.Counts = result.Counts{Sent: int64(served + refused), OK: own.Counts.OK}
		o.Saturated = o.Saturated && slo.Read(mine).Saturated(p.of(alone).Service.Mean())
	}
	o.Requests, o.Refused, o.Total = served+refused, refused, s.Elapsed.Seconds()
	o.Load = queueing.Load{Rate: o.Requests / o.Total, Even: s.Even || e.run.Plan.Arrivals == result.Even}
	switch {
	case s.Concurrency > 0 && p.name == "":
		o.Clients, o.Rate = s.Concurrency, cmp.Or(s.MaxRate, e.goal.MaxRate)
	case s.Concurrency > 0 && o.Saturated:
		// The clients gather at the entity that is full, and Little's law counts them.
		o.Clients, o.Rate = int(math.Ceil(o.Served*own.Service.Mean().Seconds())), 0
	}
	if o.Latency = own.Service; p.name == "" {
		o.FirstToken, o.PerToken = s.FirstToken, s.PerToken
		// A client that stands still hears nothing either, and a limit's window has its quiet end.
		for gap, n := range s.Silences.Buckets() {
			if gap > 2*s.ClientWait.Max() && e.outerRefusals(s.Step) == 0 {
				o.Silences.RecordN(gap, n)
			}
		}
	}
	return o
}
