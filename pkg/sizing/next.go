package sizing

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Next is the load that would do most to settle the decision, for a step of about that
// length and at no more than a rate. It is not ok if the decision is settled, or no load would help.
func (d *Decision) Next(length time.Duration, maxRate float64) (load result.Load, ok bool) {
	alone := result.Load{Purpose: result.Unloaded, Concurrency: 1, Duration: length}
	steady := func(rate float64) (result.Load, bool) {
		return result.Steady(result.Search, min(rate, maxRate), length), true
	}
	for _, p := range append([]*problem{cmp.Or(d.obstacle, &problem{})}, d.doubts...) {
		switch p.reason {
		case noModelFits:
			again := p.step.Load
			tries := d.loaded.where(func(s step) bool { return sameLoad(s.Load, again) })
			return again, len(tries) == 1
		case tooClose:
			return alone, !d.hidesTail()
		case limitUnshown:
			if d.goal.PeakQPS <= maxRate {
				return steady(d.goal.PeakQPS)
			}
		case maskedRefusals:
			// Text and vectors take turns at the load, until one has enough requests to tell.
			again := p.step.Load
			sentAs := func(some steps) int64 {
				return some.where(func(s step) bool { return sameLoad(s.Load, again) }).sum().Counts.Sent
			}
			if again.Duration = length; p.step.Counts.ErrorShare() > 0 && sentAs(d.vectors) < sentAs(d.loaded) {
				again.Purpose = result.Vectors
			}
			return again, true
		case tooFewRequests, failures:
			if p.verdict == result.Invalid && len(d.units) > 0 && (!d.hidesTail() || p.reason == failures) {
				return d.moreSamples(p.tail, alone, steady)
			}
		}
	}
	if d.obstacle != nil || len(d.units) == 0 {
		return load, false
	}
	for _, u := range d.units {
		if load, ok = d.narrow(u, length, maxRate); ok {
			return load, true
		}
	}
	// How a target slows as it fills is the least exact part of a model, so it is measured where the size will run.
	if u := d.units[0]; d.Size() > 0 && u.deciding.FullHold() > 1.05*u.deciding.Hold && u.fit.Saturated {
		rate := u.use(u.deciding, u.most, d.goal.PeakQPS) * u.deciding.Saturation() / u.share
		if rate <= maxRate && d.cache == nil && !slices.ContainsFunc(d.loaded, func(s step) bool { return math.Abs(s.Rate/rate-1) < 0.1 }) {
			return steady(rate)
		}
	}
	for _, t := range d.tailsOf {
		// Slow requests, seen or not, that take much of an objective's room leave little for waits, so their share matters.
		if t.Percentile > 0 && !d.hidesTail() && t.unseen+t.seen/2 > slo.Allowed(t.Objective)/6 && d.tailMatters() {
			return d.moreSamples(t, alone, steady)
		}
	}
	if size := d.Size(); size > 0 && size == d.tested() && d.goal.PeakQPS <= maxRate &&
		!slices.ContainsFunc(d.loaded, func(s step) bool { return s.Rate == d.goal.PeakQPS }) {
		return steady(d.goal.PeakQPS)
	}
	return load, false
}

// moreSamples takes the quicker way to times that have no wait in them: a light load if that is any use, or one client.
func (d *Decision) moreSamples(t tail, alone result.Load, steady func(float64) (result.Load, bool)) (result.Load, bool) {
	u := d.units[0]
	// The recommended size meets the objectives at its own utilization, and half of that leaves them nearly untouched.
	light := u.use(u.deciding, u.most, d.goal.PeakQPS) / 2 * u.deciding.Saturation() / u.share
	if t.seen > 0 || light*u.deciding.Times.Mean() < 1.5 {
		return alone, true
	}
	return steady(light)
}

// closeEnough is how far above the likeliest size the cautious one may be when the test stops.
const closeEnough = 1.08

// smaller is the size under which a decision would no longer be close enough.
func (u *unit) smaller() int {
	return min(u.most-2*u.step, int(float64(u.most)/closeEnough)/u.step*u.step)
}

// tailMatters reports whether some unit could be clearly smaller if no more requests were slow than are known to be.
func (d *Decision) tailMatters() bool {
	return slices.ContainsFunc(d.units, func(u *unit) bool {
		kind, judge := *u, *u.judge
		kind.judge, judge.tails, judge.passed = &judge, nil, map[question]bool{}
		halfSeen := slices.ContainsFunc(d.tailsOf, func(t tail) bool { return t.seen > slo.Allowed(t.Objective)/2 })
		return halfSeen || u.smaller() > 0 && kind.meets(u.deciding, u.smaller(), d.goal.PeakQPS)
	})
}

// narrow finds a load that tells apart two models that need clearly different sizes.
func (d *Decision) narrow(u *unit, length time.Duration, maxRate float64) (result.Load, bool) {
	peak, likeliest := d.goal.PeakQPS, u.fit.Likeliest()
	// Each pair is a model that would do with less, and one that needs more.
	var pairs [][2]queueing.Model
	if smaller := u.smaller(); smaller > 0 {
		if i := slices.IndexFunc(u.fit.Plausible, func(m queueing.Model) bool { return m != u.deciding && u.meets(m, smaller, peak) }); i >= 0 {
			pairs = append(pairs, [2]queueing.Model{u.fit.Plausible[i], u.deciding})
		}
	}
	// Taking turns looks much like a poor balancer on a small target, and needs far less on a large one.
	if i := slices.IndexFunc(u.fit.Rivals, func(m queueing.Model) bool { return m.RoundRobin }); i >= 0 && !likeliest.RoundRobin &&
		likeliest.Choice < 1 && u.smaller() > 0 && u.meets(u.fit.Rivals[i], u.smaller(), peak) {
		pairs = append(pairs, [2]queueing.Model{u.fit.Rivals[i], u.deciding})
	}
	rivals := u.fit.Rivals
	if u.unbounded {
		rivals = slices.Concat(u.fit.Plausible, rivals)
	}
	// Rivals of one kind are told from the likeliest by the same load, so the first of each stands for them.
	larger := roundUpTo(float64(u.most)*closeEnough, u.step)
	for _, rival := range rivals {
		alike := func(pair [2]queueing.Model) bool {
			m := pair[1]
			return pair[0] == likeliest && m.Group == rival.Group && m.RoundRobin == rival.RoundRobin &&
				m.Stalls.Length == rival.Stalls.Length
		}
		if !slices.ContainsFunc(pairs, alike) && !u.meets(rival, larger, peak) {
			pairs = append(pairs, [2]queueing.Model{likeliest, rival})
		}
	}
	if len(pairs) == 0 || d.cache != nil && len(u.fitted) > 0 && u.fitted[0].firstTime() {
		return result.Load{}, false
	}

	loads := map[queueing.Load]result.Load{}
	var tried []queueing.Load
	offer := func(load result.Load) {
		key := queueing.Load{Rate: cmp.Or(load.Rate*u.share, load.MaxRate), Clients: load.Concurrency, Even: load.Even}
		// Beyond this many, it is the simulations and the tolerances that limit what a load can tell.
		const plenty = 25_000
		if u.fitted.where(func(s step) bool { return sameLoad(s.Load, load) }).sum().Counts.Sent < plenty {
			load.Duration = min(length, seconds(plenty/cmp.Or(load.Rate, load.MaxRate/2)).Truncate(time.Second)+time.Second)
			key.Seconds = load.Duration.Seconds()
			loads[key], tried = load, append(tried, key)
		}
	}
	saturation := u.asLoaded(likeliest).Saturation()
	for _, s := range u.fitted {
		if s.Purpose == result.Overload && d.saturated(s) {
			offer(s.Load)
			saturation = s.Served * u.share
			break
		}
	}
	for _, use := range []float64{0.125, 0.25, 0.375, 0.5, 0.75, 0.875} {
		offer(result.Steady(result.Search, min(use*saturation/u.share, maxRate), length))
	}
	// Groups that take turns pass even arrivals on as they are, and any other balancer shuffles them.
	if slices.ContainsFunc(pairs, func(pair [2]queueing.Model) bool { return pair[0].RoundRobin != pair[1].RoundRobin }) && u.name == "" {
		uses := []float64{0.5, 0.75, 0.9}
		if likeliest.Places == 0 {
			uses = append(uses, 1.25) // with no queue they then serve more than of random arrivals, and a limiter does not
		}
		for _, use := range uses {
			even := result.Steady(result.Search, min(use*saturation, maxRate), length)
			even.Even = true
			offer(even)
		}
	}
	// A few clients can never be refused by a queue with room for them all, which tells how large the groups are.
	for _, clients := range []int{2, 4, likeliest.Servers / 2, likeliest.Servers} {
		if clients > 1 && u.name == "" {
			pace := min(maxRate, 2*float64(clients)/u.asLoaded(likeliest).Times.Mean())
			offer(result.Load{Purpose: result.Search, Concurrency: clients, MaxRate: pace})
		}
	}
	for _, pair := range pairs {
		// A step that would move the two apart by less than this is not worth its time.
		const worthwhile = 2
		if load, distance := queueing.MostTelling(u.asLoaded(pair[0]), u.asLoaded(pair[1]), tried); distance > worthwhile {
			return loads[load], true
		}
	}
	return result.Load{}, false
}
