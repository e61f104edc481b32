package sizing

import (
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// cache is the sign that a body is answered sooner the second time: the times of one client, either way.
type cache struct {
	first, repeated *result.Step
}

// cycle follows a run through its bodies, which are sent in turn. A refused body stays new to a cache.
type cycle struct {
	length int
	sent   int64
	// answered is, for each of some equal stretches of the bodies, the share that has had a success.
	answered [1000]float64
}

// take gives the share of a step's requests whose bodies had been answered before.
func (c *cycle) take(s *result.Step) float64 {
	if c.length == 0 || s.Counts.Scheduled == 0 {
		return 0
	}
	stretches := int64(min(c.length, len(c.answered)))
	from := c.sent * stretches / int64(c.length)
	c.sent += s.Counts.Scheduled
	to, repeats := c.sent*stretches/int64(c.length), 0.0
	if to == from {
		return c.answered[from%stretches]
	}
	for i := from; i < to; i++ {
		answered := &c.answered[i%stretches]
		repeats += *answered
		*answered += (1 - *answered) * float64(s.Counts.OK) / float64(s.Counts.Scheduled)
	}
	return repeats / float64(to-from)
}

// A step counts as all of one kind if the other is too rare to move its mean, even where a hit takes a tenth of the time.
func (s step) firstTime() bool { return s.repeats <= 0.05 }
func (s step) repeated() bool  { return s.repeats >= 0.99 }

// cacheIn is nil unless repeats were quicker, as a whole or to the first token, where a prefix cache shows.
// Load only adds time, so a loaded step of repeats can show it too, and from far more requests.
func cacheIn(alone, loaded steps) *cache {
	c := &cache{alone.where(step.firstTime).sum(), alone.where(step.repeated).sum()}
	if c.repeated.Counts.OK == 0 {
		// Bodies that were refused the first time round are still new, so there may be only a mix to go by.
		c.repeated = alone.where(func(s step) bool { return s.repeats > 0.5 }).sum()
	}
	// Load can be quicker than one client for other reasons, such as delayed ACKs, so lone repeats must lean the same way.
	leans := func(h, than result.Histogram) bool { return h.Percentile(50) < than.Percentile(50) }
	if c.repeated.Counts.OK == 0 || !leans(c.repeated.Service, c.first.Service) && !leans(c.repeated.FirstToken, c.first.FirstToken) {
		return nil
	}
	for _, repeats := range append(loaded.where(step.repeated), step{Step: c.repeated}) {
		if quicker(repeats.Service, c.first.Service) || quicker(repeats.FirstToken, c.first.FirstToken) {
			return c
		}
	}
	return nil
}

// quicker is the Mann-Whitney test, which a long tail does not blunt. Even a small gain matters, as it all
// comes off the time in a server, which may be a small part of the whole. A smaller one is the machine's own drift.
func quicker(h, than result.Histogram) bool {
	const fewest, standardErrors, leastGain, leastTime = 3, 3, 0.03, 300 * time.Microsecond
	n, m := float64(h.Count()), float64(than.Count())
	gain := than.Percentile(50) - h.Percentile(50)
	if min(n, m) < fewest || gain < leastTime || gain.Seconds() < leastGain*than.Percentile(50).Seconds() {
		return false
	}
	var wins float64
	for d, count := range than.Buckets() {
		wins += float64(count) * float64(h.CountBelow(d))
	}
	return wins-n*m/2 > standardErrors*math.Sqrt(n*m*(n+m+1)/12)
}

// slight reports whether repeats are so nearly as slow that they say as much about the tail, once scaled by the ratio.
func (c *cache) slight() (ratio float64, ok bool) {
	ratio = min(c.repeated.Service.Mean().Seconds()/c.first.Service.Mean().Seconds(), 1)
	if first := c.first.FirstToken.Mean(); first > 0 {
		ratio = min(ratio, c.repeated.FirstToken.Mean().Seconds()/first.Seconds())
	}
	return ratio, ratio >= 0.85
}

// hidesTail reports whether only first-time requests can show how slow the slowest are.
func (e *evidence) hidesTail() bool {
	if e.cache == nil {
		return false
	}
	_, slight := e.cache.slight()
	return !slight
}

// seenWaiting is how many requests must have waited under some overload, by Little's law, even if none of them was a hit.
func (e *evidence) seenWaiting(p part) (most float64) {
	for _, s := range slices.Concat(e.outgrown, e.loaded).where(e.saturated) {
		gained := p.of(s.Step).Service.Mean() - p.of(e.cache.first).Service.Mean()
		most = max(most, s.Served*p.share*gained.Seconds())
	}
	return most
}

// showsQueues reports whether some steps include an overload and two part loads.
func (e *evidence) showsQueues(loaded steps) bool {
	return len(loaded) >= 3 && slices.ContainsFunc(loaded, e.saturated)
}

// MayHideCache reports whether a run has sent bodies again under load, and has not yet timed such repeats alone.
func MayHideCache(run *result.Run) bool {
	e := gather(run)
	return len(e.alone.where(step.repeated)) == 0 && len(e.loaded.where(step.firstTime)) < len(e.loaded)
}

// SpoiltByCache reports whether a target has a cache, and was loaded with a mix of new and repeated bodies that shows neither.
func SpoiltByCache(run *result.Run) bool {
	e := gather(run)
	repeated := e.loaded.where(step.repeated)
	return e.cache != nil && !e.showsQueues(e.loaded.where(step.firstTime)) && !e.showsQueues(repeated) && len(repeated) < len(e.loaded)
}
