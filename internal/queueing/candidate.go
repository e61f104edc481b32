package queueing

import "math"

// An axis is a parameter that the fit searches, in whole notches.
type axis int

const (
	// The first four count from an estimate that follows the others, so that each can be searched alone.
	serversAxis axis = iota
	holdAxis
	placesAxis
	limitAxis

	choiceAxis
	slowingAxis
	firstSlowingAxis
	stallAxis
	burstAxis
	axes
)

// A notch of each axis is about as fine as a test can resolve, or as a size can feel.
const (
	serversNotch = 1.06
	rateNotch    = 1.01
	slowingNotch = 1.04
	stallNotch   = 1.5
	burstNotch   = 1.3
	// leastStall is a tenth of the usual budget for errors.
	leastStall = 1e-4
	// leastBurst is in requests. A smaller bucket is much the same as a few servers with no queue.
	leastBurst = 6.0
)

// choices are close together near 1, where the few requests that go astray decide the refusals.
var choices = []float64{1, 0.97, 0.94, 0.9, 0.86, 0.81, 0.75, 0.68, 0.6, 0.5, 0.4, 0.28, 0.15, 0}

// places are every number up to 8, and then a fifth apart.
var places = func() (all []int) {
	for n := 0; n < 5000; n += max(1, n/5) {
		all = append(all, n)
	}
	return append(all, Endless)
}()

type balancer int

const (
	twoChoices balancer = iota
	imperfect
	roundRobin
)

// form is the part of a model that is tried whole rather than searched.
type form struct {
	// group is the servers that share a queue, or zero for all.
	group    int
	balancer balancer
	// counted is set if the number of servers comes from the throughput, and not from the configuration.
	counted bool
	// deep is set if the places count down from endless, and not from the wait that was seen.
	deep    bool
	limited bool
	stalls  stallForm
	// stallLength is in seconds.
	stallLength float64
}

type stallForm int

const (
	noStalls stallForm = iota
	stallsApart
	stallsTogether
)

// candidate is a model as the search sees it.
type candidate struct {
	form
	notches [axes]int
}

func (c candidate) moved(a axis, by int) candidate {
	c.notches[a] += by
	return c
}

// has reports whether an axis means anything for a candidate.
func (f *fitter) has(c candidate, a axis) bool {
	switch a {
	case serversAxis:
		return c.counted
	case limitAxis, burstAxis:
		return c.limited
	case choiceAxis:
		return c.balancer == imperfect
	case slowingAxis:
		return c.group != 1 && len(f.yardsticks) > 0
	case firstSlowingAxis:
		return c.group != 1 && f.Times.streams && len(f.yardsticks) > 0
	case stallAxis:
		return c.stalls != noStalls
	}
	return true
}

// build is not ok for a candidate beyond the end of an axis.
func (f *fitter) build(c candidate) (m Model, ok bool) {
	n := c.notches
	notch := func(size float64, a axis) float64 { return math.Pow(size, float64(n[a])) }
	m = Model{
		Times: f.Times, Choice: 1, RoundRobin: c.balancer == roundRobin, Hold: f.longestHold, Servers: f.Servers,
		Slowing: notch(slowingNotch, slowingAxis) - 1, FirstSlowing: notch(slowingNotch, firstSlowingAxis) - 1,
	}
	if c.balancer == imperfect {
		if n[choiceAxis] < 1 || n[choiceAxis] >= len(choices) {
			return m, false
		}
		m.Choice = choices[n[choiceAxis]]
	}
	if c.stalls != noStalls {
		m.Stalls = Stalls{leastStall * notch(stallNotch, stallAxis), c.stallLength, c.stalls == stallsTogether}
	}
	if c.limited {
		m.Limiter = Limiter{f.anchor.Served * notch(rateNotch, limitAxis), leastBurst * notch(burstNotch, burstAxis)}
	}
	const mostSlowing, mostStalled, mostBurstSeconds, mostLimitNotches = 15, 0.2, 2, 5
	if min(m.Slowing, m.FirstSlowing) < 0 || max(m.Slowing, m.FirstSlowing) > mostSlowing || n[stallAxis] < 0 ||
		m.Stalls.Share > mostStalled || n[burstAxis] < 0 || n[limitAxis] > mostLimitNotches ||
		m.Limiter.Burst > max(leastBurst, mostBurstSeconds*m.Limiter.Rate) {
		return m, false
	}
	return m, f.setServers(&m, c) && f.setQueue(&m, c)
}

func (f *fitter) setServers(m *Model, c candidate) bool {
	m.Group = c.group
	if c.counted {
		// Little's law, with all of a request's time in a server. Notches step by at least one group.
		unit := float64(max(c.group, 1))
		groups := min(max(1, math.Round(f.mostServed*m.FullHold()/unit)), mostCounted/unit)
		stepped := math.Round(groups * math.Pow(serversNotch, float64(c.notches[serversAxis])))
		if by := float64(c.notches[serversAxis]); math.Abs(stepped-groups) < math.Abs(by) {
			stepped = groups + by
		}
		m.Servers = int(min(stepped*unit, 2*mostCounted))
		if m.Servers < 1 || m.Servers > mostCounted || f.Servers > 0 && m.Servers >= f.Servers {
			return false
		}
	}
	if c.group == 0 {
		if m.Group = m.Servers; m.Group == 1 && m.Slowing+m.FirstSlowing > 0 {
			return false // a lone server has none to slow it
		}
		m.Pooled = f.Pooled || m.Servers >= fewestPooled
		if !m.Pooled && m.Servers < replica && m.Servers >= f.Servers {
			m.Replica = replica
		}
		return true
	}
	// One group is the same as all the servers, which is a form of its own.
	return m.Servers > c.group && m.Servers%c.group == 0
}

// mostCounted bounds the servers that are inferred from a throughput.
const mostCounted = 1 << 14

// fewestPooled servers in one queue show that the queue is shared. Fewer may be one replica, or two that are well balanced.
const fewestPooled = 16

// setQueue gives the model its places and its time in a server.
func (f *fitter) setQueue(m *Model, c candidate) bool {
	// The servers did serve what was served.
	m.Hold *= min(1, float64(m.Servers)/f.mostServed/m.FullHold())
	index := 0
	if c.deep {
		index = len(places) - 1
	} else if f.anchor != nil {
		// Little's law again, on the time that requests gained and that slowing does not explain.
		waiting := f.anchor.Served * (f.anchor.Latency.Mean().Seconds() - f.Times.mean - (m.FullHold() - m.Hold))
		for index < len(places)-2 && float64(places[index+1]*m.Groups()) <= waiting {
			index++
		}
	}
	// An estimate moves with the other axes, so a notch past the end stands for the end.
	m.Places = places[min(max(index+c.notches[placesAxis], 0), len(places)-1)]

	if f.anchor != nil && !c.limited {
		m.Hold = f.holdThatServes(*m)
	}
	m.Hold = min(m.Hold*math.Pow(rateNotch, float64(c.notches[holdAxis])), f.longestHold)
	// The search goes no lower than this share of a request's time, though a start may, as with a cache's hits.
	const leastInServer, mostNotches = 0.01, 500
	return (m.Hold >= leastInServer*f.Times.mean || c.notches[holdAxis] == 0) && c.notches[holdAxis] < mostNotches &&
		max(c.notches[placesAxis], -c.notches[placesAxis]) <= 2*len(places)
}

// holdThatServes is the time in a server at which a model serves what the target did under its heaviest load.
func (f *fitter) holdThatServes(m Model) float64 {
	if hold, ok := f.holds[m]; ok {
		return hold
	}
	key, y := m, f.anchor
	rounds := int(math.Ceil(strata / y.perRound()))
	for range 4 {
		o := m.simulate(y.Load, rounds, max(strata, int(20*y.Served*y.Latency.Mean().Seconds())), 0)
		excess := math.Log(max(o.Served(), 1e-9) * y.Total / y.succeeded())
		if y.Clients == 0 {
			excess = math.Log(max(1-o.RefusedShare(), 1e-9) * y.Requests / y.succeeded())
		}
		// Throughput falls with the time in a server about as the square of how busy the servers are.
		excess /= square(min(max(y.Served/m.Saturation(), 0.3), 1))
		if !f.saturated {
			// Refusals rise about as that time to the power of the requests that a group takes, up to some limit.
			excess = math.Log(y.Refused/y.Requests/max(o.RefusedShare(), 1e-4)) / float64(min(m.Group+m.Places, 8))
		}
		m.Hold = min(m.Hold*math.Exp(min(max(excess, -1), 1)), f.longestHold)
		if math.Abs(excess) < rateTolerance || m.Hold == f.longestHold && excess > 0 {
			break
		}
	}
	f.holds[key] = m.Hold
	return m.Hold
}

// surprise is how much worse, in chi-squared, other models must fit before this one is preferred. What a
// test cannot show thus takes the published design: replicas of four, and the less busy of two.
func (f *fitter) surprise(c candidate, m Model) (sum float64) {
	// The first departure from it is out of reach until the steps speak for it. A target that has one may well have more.
	next := plausible + 4
	unseenStalls := c.stalls != noStalls && (c.stallLength != f.silences.length || f.silences.count < 2)
	// An index may well have a limiter, but it would be a coincidence if that let through just what the servers can take.
	coincides := float64(m.Servers) < 1.3*m.Limiter.Rate*m.Hold*(1+m.Slowing)
	for _, departs := range []bool{
		c.group != 0 && (f.Pooled || c.group != replica), c.balancer != twoChoices,
		c.counted && f.Servers > 0, unseenStalls, c.limited && (!f.Pooled || coincides),
	} {
		if departs {
			sum, next = sum+next, 2
		}
	}
	// These each bring parameters of their own, with which they could mimic a simpler model.
	for _, flexible := range []bool{
		c.stalls != noStalls, c.limited && !f.Pooled, c.balancer == imperfect && c.group != replica && m.Choice > 0,
	} {
		if flexible {
			sum += 3
		}
	}
	// One queue for all is the kindest case.
	if m.Pooled && !f.Pooled {
		sum++
	}
	// Few servers that hold a request briefly look much like many that hold it throughout, as a batch or an index does.
	if f.Pooled && m.Hold > 0 {
		sum += 2 * math.Log(f.longestHold/m.Hold)
	}
	// Slowing and time outside a server can stand in for each other, and workers that halve each other's pace are rare.
	if m.Slowing+m.FirstSlowing > 0 && !f.Batches {
		sum += 2 + plausible*m.Slowing
	}
	return sum
}

// replica is the servers in one, as published for GPUs.
const replica = 4
