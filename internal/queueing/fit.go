package queueing

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Known is what a fit starts from.
type Known struct {
	Times *Times
	// Servers is how many the target is configured with, or zero if that is not known.
	Servers int
	// Outside is a part of a request's time that is known to be spent in no server, such as the network's.
	Outside float64
	// Pooled takes the servers to share one queue unless the steps show otherwise, and Batches expects them to slow one another.
	Pooled, Batches bool
}

// Fit is the models that the steps cannot tell apart.
type Fit struct {
	// Plausible starts with the likeliest model, and includes the worst that the steps allow in each parameter.
	Plausible []Model
	// Rivals are unlikely, but more load might yet make them plausible.
	Rivals []Model
	// Misfits are the indexes of the observations that even the likeliest model is far from.
	Misfits []int
	// Saturated is set if some step showed the target full. If none did, the models only bound it.
	Saturated bool
}

// Likeliest is the model that fits best.
func (f Fit) Likeliest() Model { return f.Plausible[0] }

// A model is plausible, or a rival, if its chi-squared is within so much of the best. The
// first is about two standard errors in one parameter, and the second about three and a half.
const (
	plausible = 4.0
	rival     = 12.0
	// roughNoise is about what a short simulation adds to a score by chance.
	roughNoise = 3.0
)

// fitter searches the candidates, and remembers every one that it has tried.
type fitter struct {
	Known
	yardsticks []yardstick
	// anchor is the saturated step with the most replies, or else the heaviest if it had refusals, or nil.
	saturated   bool
	anchor      *Observation
	silences    silences
	mostServed  float64
	longestHold float64

	holds     map[Model]float64
	distances map[Model]float64
	optima    map[form]fitted
	best      float64
}

// fitted is a candidate with its model and score. The score is infinite if there is no such model.
type fitted struct {
	candidate
	model Model
	score float64
}

// NewFit fits models to the observations. With none, it gives the published design with no queue.
func NewFit(known Known, observations []Observation) Fit {
	// Short simulations find the forms that are worth long ones.
	rough := newFitter(known, observations, roughSimulation)
	contenders := slices.DeleteFunc(rough.search(), func(at fitted) bool { return at.score > rough.best+rival+roughNoise })
	f := newFitter(known, observations, min(fineSimulation, fineInAll/max(len(observations), 1)))
	f.holds = rough.holds
	var starts []candidate
	for _, at := range contenders {
		starts = append(starts, at.candidate)
	}
	// The walk to a model's extremes can come upon a better model, from which it starts again.
	for _, at := range f.descendAll(starts) {
		f.extremes(at, f.best+plausible)
		if better := f.optima[at.form]; better != at {
			f.descend(better)
		}
	}
	optima := f.ranked()
	best := optima[0]
	// A best model that is further from the steps than chance allows shows that their errors were understated.
	var tests float64
	for _, y := range f.yardsticks {
		tests += y.tests()
	}
	stretch := max(1, f.distances[best.model]/max(tests, 1))
	fit := Fit{Saturated: f.saturated, Plausible: []Model{best.model}}
	seen := map[Model]bool{best.model: true}
	for _, reach := range []struct {
		within float64
		models *[]Model
	}{{plausible, &fit.Plausible}, {rival, &fit.Rivals}} {
		for _, optimum := range optima {
			for _, m := range f.extremes(optimum, best.score+stretch*reach.within) {
				// A single small group may grow as replicas or as one queue, and neither is always the harsher.
				pooled := m
				pooled.Pooled = m.Groups() == 1
				for _, m := range []Model{m, pooled} {
					if !seen[m] {
						seen[m], *reach.models = true, append(*reach.models, m)
					}
				}
			}
		}
	}
	for i, y := range f.yardsticks {
		if _, gross := y.measure(y.simulate(best.model)); gross {
			fit.Misfits = append(fit.Misfits, i)
		}
	}
	return fit
}

func newFitter(known Known, observations []Observation, mostSimulated int) *fitter {
	f := &fitter{
		Known: known, longestHold: known.Times.LongestHold(known.Outside), best: math.Inf(1),
		silences: silencesOf(observations, known.Times),
		holds:    map[Model]float64{}, distances: map[Model]float64{}, optima: map[form]fitted{},
	}
	for _, o := range observations {
		f.mostServed = max(f.mostServed, o.Served)
	}
	for i := range observations {
		// Refusals by chance can make a part load look saturated, so the anchor must also be near the most served.
		o := &observations[i]
		if o.Saturated && o.Served > 0.9*f.mostServed && (f.anchor == nil || o.succeeded() > f.anchor.succeeded()) {
			f.anchor = o
		}
	}
	if f.saturated = f.anchor != nil; !f.saturated && f.Servers > 0 {
		// Refusals short of saturation also say how long a request holds a server.
		const enough = 20
		for i := range observations {
			if o := &observations[i]; o.Served == f.mostServed && o.Clients == 0 && o.Refused >= enough {
				f.anchor = o
			}
		}
	}
	for i := range observations {
		o, utilization := &observations[i], 0.5
		if f.saturated {
			utilization = o.Served / f.anchor.Served
		}
		y := newYardstick(o, f.Times, utilization, mostSimulated)
		y.clustering += (mostClustering - leastClustering) * min(f.gain(), 1)
		f.yardsticks = append(f.yardsticks, y)
	}
	return f
}

// gain is the time that a request gained under the heaviest load, as a share of its time in a server.
func (f *fitter) gain() float64 {
	if f.anchor == nil {
		return 0
	}
	hold := f.longestHold
	if f.Servers > 0 {
		hold = min(hold, float64(f.Servers)/f.anchor.Served)
	}
	return max(f.anchor.Latency.Mean().Seconds()-f.Times.mean, 0) / hold
}

// try scores a candidate. It stops simulating once the score is past hope, and so may understate a poor one.
func (f *fitter) try(c candidate, hopeless float64) fitted {
	m, ok := f.build(c)
	if !ok {
		return fitted{c, m, math.Inf(1)}
	}
	surprise := f.surprise(c, m) + f.silences.distance(m)
	distance, known := f.distances[m]
	if !known {
		for i := range f.yardsticks {
			if distance+surprise > hopeless {
				return fitted{c, m, distance + surprise}
			}
			part, _ := f.yardsticks[i].measure(f.yardsticks[i].simulate(m))
			distance += part
		}
		f.distances[m] = distance
	}
	at := fitted{c, m, distance + surprise}
	if earlier, seen := f.optima[c.form]; !seen || at.score < earlier.score {
		f.optima[c.form], f.best = at, min(f.best, at.score)
	}
	return at
}

// starts are the forms worth trying, each with a first guess.
func (f *fitter) starts() []candidate {
	var all []candidate
	refused := f.anchor != nil && (!f.saturated || f.anchor.Refused > f.anchor.Requests/100)
	var counts []bool
	if f.Servers > 0 {
		counts = append(counts, false)
	}
	// Fewer servers than configured are worth a try if the throughput is too low for all of them.
	if f.Servers == 0 || f.saturated && f.anchor.Served*f.longestHold < 0.8*float64(f.Servers) {
		counts = append(counts, true)
	}
	for _, counted := range counts {
		for _, deep := range []bool{false, true} {
			if f.anchor != nil && deep == refused || len(f.yardsticks) == 0 && deep {
				continue
			}
			add := func(group int, b balancer, a axis, notch int) {
				all = append(all, candidate{form: form{group: group, balancer: b, counted: counted, deep: deep}}.moved(a, notch))
			}
			add(0, twoChoices, slowingAxis, 0)
			add(replica, twoChoices, slowingAxis, 0)
			if len(f.yardsticks) == 0 {
				continue
			}
			for _, group := range []int{replica, 2, 1} {
				if group != replica {
					add(group, twoChoices, slowingAxis, 0)
				}
				add(group, imperfect, choiceAxis, len(choices)/2)
				add(group, imperfect, choiceAxis, len(choices)-1)
				add(group, roundRobin, slowingAxis, 0)
			}
		}
	}
	return all
}

// search descends from every start, and then tries a limiter and stalls on the best of them.
func (f *fitter) search() []fitted {
	ranked := f.descendAll(slices.Concat(f.starts(), f.withSlowing()))
	return f.descendAll(slices.Concat(f.withLimiter(), f.withPauses(ranked), f.withStalls(ranked[:min(len(ranked), 3)])))
}

// descendAll takes the most promising starts first. It gives the best candidate so far of each form, best first.
func (f *fitter) descendAll(starts []candidate) []fitted {
	var tried []fitted
	for _, c := range starts {
		if f.surprise(c, Model{}) < f.best+rival {
			tried = append(tried, f.try(c, math.Inf(1)))
		}
	}
	slices.SortStableFunc(tried, byScore)
	for _, start := range tried {
		f.descend(start)
	}
	return f.ranked()
}

func (f *fitter) ranked() []fitted { return slices.SortedFunc(maps.Values(f.optima), byScore) }

func byScore(a, b fitted) int {
	key := func(x fitted) []int {
		return []int{x.group, int(x.balancer), int(x.stalls), x.model.Servers, x.model.Places, int(x.model.Limiter.Burst)}
	}
	return cmp.Or(cmp.Compare(a.score, b.score), slices.Compare(key(a), key(b)))
}

// withSlowing gives starts in which slowing, and not a queue, explains the time that requests gained.
func (f *fitter) withSlowing() (all []candidate) {
	const least, most = 0.1, 0.7
	gain := f.gain()
	if !f.saturated || gain < least || gain > most && f.Servers > 0 {
		return nil
	}
	slowing := min(gain, 1)
	if f.Servers > 0 {
		slowing = gain / (1 - gain) // the gain is a share of the slowed time
	}
	for _, c := range f.starts() {
		if c.group != 1 && c.notches[choiceAxis] < len(choices)-1 {
			all = append(all, c.moved(slowingAxis, int(math.Ceil(math.Log1p(slowing)/math.Log(slowingNotch)))))
		}
	}
	return all
}

// withLimiter gives starts in which a limiter, and not the servers, bounds the throughput.
func (f *fitter) withLimiter() (all []candidate) {
	if !f.saturated || f.anchor.Refused < f.anchor.Requests/100 {
		return nil
	}
	// In notches: a burst of 29 requests, and servers with a tenth to spare or with as many again.
	const someBurst, tenth, twiceTheServers, halfTheTime = 6, 10, 12, 70
	for _, c := range f.starts() {
		if c.counted && f.Servers > 0 || c.notches[choiceAxis] == len(choices)-1 {
			continue
		}
		c.limited, c.notches[burstAxis] = true, someBurst
		if c.counted {
			c.notches[serversAxis] = twiceTheServers / 4
		} else {
			c.notches[holdAxis] = -tenth
		}
		all = append(all, c)
		if c.group == 0 {
			c.deep, c.notches[holdAxis], c.notches[serversAxis] = true, -halfTheTime, 0
			if c.counted {
				c.notches[holdAxis], c.notches[serversAxis] = 0, twiceTheServers
			}
			all = append(all, c)
		}
	}
	return all
}

// withPauses gives starts in which the whole target stalls as its silences suggest. Such stalls
// add refusals, so a kinder form than the best without them may be the true one.
func (f *fitter) withPauses(optima []fitted) (all []candidate) {
	s := f.silences
	if s.count == 0 || s.watched == 0 {
		return nil
	}
	const forms = 5
	notches := int(math.Round(math.Log(s.count*s.length/s.watched/leastStall) / math.Log(stallNotch)))
	for i, at := range optima {
		if i < forms || at.group == 0 {
			c := at.moved(stallAxis, max(notches, 0))
			c.stalls, c.stallLength = stallsTogether, s.length
			all = append(all, c)
		}
	}
	return all
}

// withStalls gives starts with stalls, if a part load had requests far slower, or refusals far more, than the best model has.
func (f *fitter) withStalls(optima []fitted) (all []candidate) {
	const someStalls, farLonger = 9, 1.3 // 9 notches are 0.4% of the time
	var length float64
	for _, y := range f.yardsticks {
		if y.Saturated {
			continue
		}
		o := y.simulate(optima[0].model)
		expected := o.RefusedShare() * y.Requests
		// A stall shorter than the slowest requests shows only in the refusals of those that pile up meanwhile.
		unexplained := y.Refused > expected+2*math.Sqrt(y.clustering*(expected+1))
		if longest := y.Latency.Max().Seconds(); longest > farLonger*o.Latency.quantiles([]float64{1})[0] {
			length = max(length, longest-f.Times.mean)
		} else if unexplained {
			length = max(length, optima[0].model.Hold)
		}
	}
	if length < 20*clockTolerance {
		return nil
	}
	for _, at := range optima {
		for _, kind := range []stallForm{stallsApart, stallsTogether} {
			if kind == stallsApart || at.group != 0 {
				c := at.moved(stallAxis, someStalls)
				c.stalls, c.stallLength = kind, length
				all = append(all, c)
			}
		}
	}
	return all
}

// descend moves along one axis after another while that helps. It gives up on a
// start that is still far behind the best and no longer gaining quickly.
func (f *fitter) descend(at fitted) {
	// A gain under this is the simulation's noise.
	const worthwhile = 0.3
	order := []axis{serversAxis, placesAxis, slowingAxis, firstSlowingAxis, choiceAxis, burstAxis, stallAxis, limitAxis, holdAxis}
	for !math.IsInf(at.score, 1) {
		before := at.score
		for _, a := range order {
			if !f.has(at.candidate, a) {
				continue
			}
			for _, direction := range []int{1, -1} {
				from := at.candidate
				for stride := firstStride[a]; stride > 0; {
					if next := f.try(at.moved(a, direction*stride), at.score); next.score < at.score-worthwhile {
						at, stride = next, 2*stride
					} else if at.candidate == from && stride == firstStride[a] && at.score > f.best+rival {
						break // fine steps are for the contenders
					} else {
						stride /= 2
					}
				}
				if at.candidate != from {
					break
				}
			}
		}
		if gain := before - at.score; gain < 1 || at.score-gain > f.best+rival {
			break
		}
	}
}

// firstStride is a step along each axis that shows above the noise.
var firstStride = [axes]int{
	serversAxis: 2, holdAxis: 4, placesAxis: 1, limitAxis: 2, choiceAxis: 2,
	slowingAxis: 4, firstSlowingAxis: 4, stallAxis: 2, burstAxis: 2,
}

// harsher lists, for each axis, the directions in which a larger size may be needed.
var harsher = [axes][]int{
	serversAxis: {-1, 1}, holdAxis: {1}, placesAxis: {-1}, limitAxis: {-1}, choiceAxis: {1},
	slowingAxis: {-1, 1}, firstSlowingAxis: {1}, stallAxis: {1}, burstAxis: {-1},
}

// extremes are an optimum and the harshest models along each of its axes that score under a bound.
func (f *fitter) extremes(optimum fitted, bound float64) []Model {
	if optimum.score > bound {
		return nil
	}
	all := []Model{optimum.model}
	for a := range axes {
		for _, direction := range harsher[a] {
			if !f.has(optimum.candidate, a) {
				break
			}
			at, growing := optimum, true
			for stride := 1; stride > 0; {
				next := f.try(at.moved(a, direction*stride), bound)
				if next.score <= bound {
					at = next
				} else {
					growing = false
				}
				if growing {
					stride *= 2
				} else {
					stride /= 2
				}
			}
			all = append(all, at.model)
		}
	}
	return all
}
