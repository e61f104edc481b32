package simulated

import (
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// Databricks publishes the autoscaler's periods and look-backs. Its target and a replica's start are assumed.
const (
	sampleEvery, decideEvery = time.Second, 5 * time.Second
	upLookBack, downLookBack = 20 * time.Second, 5 * time.Minute
	startDelay               = time.Minute
	targetUse                = 0.8
)

// Autoscaled is an Endpoint whose replicas come and go. Each decision wants ceil(active requests / target) of them,
// by the mean of the last 20 s, and orders the most that were wanted in the last 5 minutes. A new replica serves, and
// is billed, a minute after its order. One that is let go takes no more requests and finishes its own unbilled.
type Autoscaled struct {
	replicas    Replicas
	all         []group // those that serve come first
	least, most int

	sampled time.Duration // when the last sample was taken
	billed  int64         // slots, summed over the sampling periods up to then

	// Each of these holds the latest values, oldest first.
	active  [upLookBack / sampleEvery]int
	wanted  [downLookBack / decideEvery]int
	ordered [startDelay/decideEvery + 1]int
}

// Autoscale moves design between two numbers of slots, both multiples of its Group. It starts at time zero with the
// most, and has forgotten that once a look-back and a start have passed.
func Autoscale(design Replicas, minSlots, maxSlots int) *Autoscaled {
	a := &Autoscaled{replicas: design, least: minSlots / design.Group, most: maxSlots / design.Group}
	a.all = make([]group, a.most)
	for i := range a.ordered {
		a.ordered[i] = a.most
	}
	a.serveWith(a.most)
	return a
}

// Serve implements Endpoint.
func (a *Autoscaled) Serve(at time.Duration, load result.Load) Reply {
	a.advance(at)
	return a.replicas.Serve(at, load)
}

// Slots is how many serve at a time that is no earlier than the last request.
func (a *Autoscaled) Slots(at time.Duration) int {
	a.advance(at)
	return a.replicas.Slots
}

// SlotHours is the bill up to a whole second that is no earlier than the last request.
func (a *Autoscaled) SlotHours(at time.Duration) float64 {
	a.advance(at)
	return float64(a.billed) * sampleEvery.Seconds() / time.Hour.Seconds()
}

func (a *Autoscaled) advance(to time.Duration) {
	for a.sampled+sampleEvery <= to {
		a.sampled += sampleEvery
		a.billed += int64(a.replicas.Slots)
		var active int
		for i := range a.replicas.groups {
			active += a.all[i].activeAt(a.sampled)
		}
		shift(a.active[:], active)
		if a.sampled >= upLookBack && a.sampled%decideEvery == 0 {
			a.decide()
		}
	}
}

func (a *Autoscaled) decide() {
	var sum int
	for _, active := range a.active {
		sum += active
	}
	wanted := math.Ceil(float64(sum) / (targetUse * float64(a.replicas.Group*len(a.active))))
	shift(a.wanted[:], min(max(int(wanted), a.least), a.most))
	shift(a.ordered[:], slices.Max(a.wanted[:]))
	// A replica serves if it has been on order for all of the delay.
	a.serveWith(slices.Min(a.ordered[:]))
}

func (a *Autoscaled) serveWith(replicas int) {
	a.replicas.groups, a.replicas.Slots = a.all[:replicas], replicas*a.replicas.Group
}

func shift(latest []int, value int) { latest[copy(latest, latest[1:])] = value }
