package simulated

import (
	"cmp"
	"math"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// Replicas is an Endpoint whose Slots are split into groups behind a Balancer. Each group has its own first-come,
// first-served queue, and refuses a request when that is full, however idle the others are.
// Slots may be raised between requests.
type Replicas struct {
	// Group is the slots in each group; zero puts them all in one, which needs no Balancer.
	Slots, Group int
	// A group's queue has Depth places, and PerSlot more for each of its slots.
	Depth, PerSlot int
	Balancer       Balancer
	Hold           Times
	// Outside is latency that holds no slot. A 429 takes it too.
	Outside time.Duration
	Slowing Slowing
	Stalls  Stalls

	groups []group
	now    time.Duration
	active func(group int) int // made once, so that a request allocates nothing
}

// Slowing lengthens a request that starts in a crowded group, as when slots share cores.
type Slowing struct {
	// A request takes no longer while up to Knee of its group's other slots are busy. From there its time
	// rises in a straight line, to 1+Most times as long when all are. A group of one never slows.
	Most, Knee float64
}

func (s Slowing) stretch(work time.Duration, others, slots int) time.Duration {
	if s.Most == 0 || slots == 1 {
		return work
	}
	crowding := max(0, float64(others)/float64(slots-1)-s.Knee) / (1 - s.Knee)
	return time.Duration(float64(work) * (1 + s.Most*crowding))
}

// Stalls stop all work in a group for Length out of Every, as a garbage collector does. Groups stall out of step.
type Stalls struct{ Every, Length time.Duration }

// finish is when work that begins at start is done.
func (s Stalls) finish(group int, start, work time.Duration) time.Duration {
	if s.Length == 0 {
		return start + work
	}
	// Multiples of the golden ratio spread any number of groups evenly over the cycle, which ends with the stall.
	_, phase := math.Modf(float64(group) * math.Phi)
	into := ((start+time.Duration(phase*float64(s.Every)))%s.Every + s.Every) % s.Every
	running := s.Every - s.Length
	if into >= running {
		start, into = start+s.Every-into, 0
	}
	stalls := int64((into + work) / running)
	return start + work + time.Duration(stalls)*s.Length
}

// Serve implements Endpoint.
func (r *Replicas) Serve(at time.Duration, _ result.Load) Reply {
	size := cmp.Or(r.Group, r.Slots)
	for len(r.groups)*size < r.Slots {
		r.groups = append(r.groups, group{})
	}
	if r.active == nil {
		r.active = func(i int) int { return r.groups[i].activeAt(r.now) }
	}
	var chosen int
	if r.now = at; len(r.groups) > 1 {
		chosen = r.Balancer(len(r.groups), r.active)
	}
	g, slots := &r.groups[chosen], min(size, r.Slots-chosen*size)
	if g.activeAt(at) >= slots+r.Depth+r.PerSlot*slots {
		return Refusal(result.CauseConcurrency, r.Outside)
	}
	start := at
	if len(g.freeAt) >= slots {
		start = g.freeAt.pop()
		g.starts.push(start)
	}
	done := r.Stalls.finish(chosen, start, r.Slowing.stretch(r.Hold(), len(g.freeAt), slots))
	g.freeAt.push(done)
	return Reply{Took: done - at + r.Outside}
}

// group is some slots and their queue. A request's start is known as it arrives, since none overtakes it.
type group struct {
	freeAt instants // when each busy slot will be done with all the requests that it has been promised to
	starts instants // when each waiting request will get a slot
}

func (g *group) activeAt(now time.Duration) int {
	for len(g.starts) > 0 && g.starts[0] <= now {
		g.starts.pop()
	}
	for len(g.freeAt) > 0 && g.freeAt[0] <= now {
		g.freeAt.pop()
	}
	return len(g.freeAt) + len(g.starts)
}
