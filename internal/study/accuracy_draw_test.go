package study_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// Concurrency is sold in fours, up to 1,024 for one model, and sized for at most 80% use.
	trueStep, trueLargest, trueUse = 4, 1024, 0.8
	// trueRequests hold 600 refusals at the limit of 0.1%, which fixes that share to about a tenth of itself.
	trueRequests = 600_000
)

// replicaKinds are dealt out in turn. The first six are layouts; each of the rest adds a trait to any layout.
var replicaKinds = []string{
	"published", "small groups", "one queue", "imperfect", "random", "round robin",
	"slowing", "stalls", "rate limiter", "cache", "published", "published",
}

// replicated is a true endpoint and a goal. The sizer is told only the slots, the count of bodies and the goal.
type replicated struct {
	kind  string
	seed  uint64
	slots int
	// design lacks the size, the balancer and the times, which are made anew for each play.
	design     simulated.Replicas
	heed       float64
	roundRobin bool
	// A request holds a slot for a lognormal time, hold on average. slowShare of them take slower times as long.
	hold                     time.Duration
	sigma, slowShare, slower float64
	// A token bucket admits limit times what the slots could serve, and saves up for burst.
	limit float64
	burst time.Duration
	// A repeat of one of the bodies takes hitShare of the time, if that is set.
	bodies   int
	hitShare float64

	peak float64
	p99  time.Duration

	played map[int]bool
}

func (h *replicated) String() string {
	d := h.design
	layout := fmt.Sprintf("groups of %d, heed %.2f", d.Group, h.heed)
	if d.Group == 0 {
		layout = "one group"
	} else if h.roundRobin {
		layout = fmt.Sprintf("groups of %d in turn", d.Group)
	}
	var trait string
	switch {
	case d.Slowing.Most > 0:
		trait = fmt.Sprintf(" by %.0f%% from %.0f%% busy", 100*d.Slowing.Most, 100*d.Slowing.Knee)
	case d.Stalls.Length > 0:
		trait = fmt.Sprintf(" of %.3f s every %.1f s", d.Stalls.Length.Seconds(), d.Stalls.Every.Seconds())
	case h.limit > 0:
		trait = fmt.Sprintf(" at %.0f%% with %v saved", 100*h.limit, h.burst.Round(time.Millisecond))
	case h.hitShare > 0:
		trait = fmt.Sprintf(" with hits at %.0f%%", 100*h.hitShare)
	}
	return fmt.Sprintf("%s%s, %d slots, %s, queue %d + %d a slot, %.1f ms (sigma %.2f, %.0f%% slow) + %v, "+
		"%d bodies, %.0f QPS, p99<%v", h.kind, trait, h.slots, layout, d.Depth, d.PerSlot,
		h.hold.Seconds()*1000, h.sigma, 100*h.slowShare, d.Outside, h.bodies, h.peak, h.p99)
}

func (h *replicated) endpoint(slots int, seed uint64) simulated.Endpoint {
	build := func(hold simulated.Times) simulated.Endpoint {
		r := h.design
		r.Slots, r.Hold, r.Balancer = slots, hold, simulated.TwoChoices(seed, h.heed)
		if h.roundRobin {
			r.Balancer = simulated.RoundRobin()
		}
		if h.limit == 0 {
			return &r
		}
		// The bucket grows with the size, so its refusals name concurrency as their cause.
		rate := h.capacity(slots)
		return simulated.TokenBucket(&r, rate, max(float64(slots), rate*h.burst.Seconds()), result.CauseConcurrency)
	}
	fast := float64(h.hold) / (1 + h.slowShare*(h.slower-1))
	times := simulated.TwoHumps(seed, simulated.Lognormal(seed, time.Duration(fast), h.sigma),
		simulated.Lognormal(seed+1, time.Duration(h.slower*fast), h.sigma), h.slowShare)
	if h.hitShare > 0 {
		return simulated.Cached(times, h.hitShare, build)
	}
	return build(times)
}

// capacity is the most first-time requests that a size can serve in a second. Use is a rate's share of it.
func (h *replicated) capacity(slots int) float64 {
	rate := float64(slots) / h.hold.Seconds() / (1 + h.design.Slowing.Most) * cmp.Or(h.limit, 1)
	if stalls := h.design.Stalls; stalls.Length > 0 {
		rate *= 1 - stalls.Length.Seconds()/stalls.Every.Seconds()
	}
	return rate
}

// holds plays the peak, in first-time requests, against a size, and holds it to p99 and to errors<0.1%.
func (h *replicated) holds(slots int) bool {
	if _, ok := h.played[slots]; !ok {
		// A deep queue or a full bucket could hide an overload for as long as the play lasts.
		h.played[slots] = h.peak < h.capacity(slots) && h.play(slots)
	}
	return h.played[slots]
}

func (h *replicated) play(slots int) bool {
	length := time.Duration(trueRequests / h.peak * float64(time.Second))
	if every := h.design.Stalls.Every; every > 0 {
		length = length.Truncate(every) + every
	}
	endpoint, expected := h.endpoint(slots, h.seed+2), h.peak*length.Seconds()
	var refused, late float64
	for _, due := range attack.Poisson(h.seed+3, attack.Steady(h.peak, length)) {
		if reply := endpoint.Serve(due, result.Load{}); reply.Kind != attack.OK {
			refused++
		} else if reply.Took >= h.p99 {
			late++
		}
		if refused >= 0.001*expected || refused+late > 0.01*expected {
			return false
		}
	}
	return true
}

// smallestFrom is the smallest size from low up that holds, or zero if none does. Sizes that fail are quick to
// play, and most answers lie near low, so it strides out before it bisects.
func (h *replicated) smallestFrom(low int) int {
	high := low
	for stride := trueStep; !h.holds(high); stride *= 2 {
		if high >= trueLargest {
			return 0
		}
		low, high = high+trueStep, min(high+stride, trueLargest)
	}
	return low + trueStep*sort.Search((high-low)/trueStep, func(i int) bool { return h.holds(low + trueStep*i) })
}

// best is the smallest size that holds at no more than 80% use.
func (h *replicated) best() int { return h.smallestFrom(inTrueSteps(h.peak / h.capacity(1) / trueUse)) }

// formula is QPS x latency at 80% use, given the true mean latency of a lone first-time request.
func (h *replicated) formula() int {
	return inTrueSteps(h.peak * (h.hold + h.design.Outside).Seconds() / trueUse)
}

func inTrueSteps(slots float64) int { return trueStep * int(math.Ceil(slots/trueStep)) }

type dice struct{ *rand.Rand }

// between is uniform in its logarithm.
func (d dice) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

func (d dice) among(values ...int) int { return values[d.IntN(len(values))] }

// drawReplicated draws endpoints of one kind until some size meets the goal. It depends on seed and number alone.
func drawReplicated(seed uint64, number int) *replicated {
	d := dice{rand.New(rand.NewPCG(seed, uint64(number)))}
	for {
		h := &replicated{kind: replicaKinds[number%len(replicaKinds)], seed: d.Uint64(), played: map[int]bool{}}
		h.drawLayout(d)
		h.drawTimes(d)
		h.drawTrait(d)
		h.drawGoal(d)
		if h.best() > 0 {
			return h
		}
	}
}

func (h *replicated) drawLayout(d dice) {
	layout := h.kind
	if first := slices.Index(replicaKinds, "slowing"); slices.Index(replicaKinds, layout) >= first {
		// A trait comes with the published layout about half of the time.
		layout = replicaKinds[d.among(0, 0, 0, 0, 0, 1, 2, 3, 4, 5)]
	}
	h.slots, h.design.Group, h.heed = 16, d.among(1, 2, 4), 1
	switch layout {
	case "published":
		h.slots, h.design.Group = d.among(4, 8, 16), 4
	case "small groups":
		h.design.Group = d.among(1, 2)
	case "one queue":
		h.design.Group = 0
	case "imperfect":
		h.heed = 0.3 + 0.6*d.Float64()
	case "random":
		h.heed = 0
	case "round robin":
		h.roundRobin = true
	}
	queues := [][2]int{{0, 0}, {0, 0}, {2, 0}, {8, 0}, {0, 1}, {0, 4}, {64, 0}, {1000, 0}}
	queue := queues[d.IntN(len(queues))]
	h.design.Depth, h.design.PerSlot = queue[0], queue[1]
}

func (h *replicated) drawTimes(d dice) {
	h.hold = time.Duration(d.between(5, 500) * float64(time.Millisecond))
	h.design.Outside = time.Duration(d.IntN(5)) * 10 * time.Millisecond
	switch d.IntN(3) {
	case 1:
		h.sigma = d.between(0.2, 0.8)
	case 2:
		h.sigma, h.slowShare, h.slower = 0.15, d.between(0.05, 0.25), d.between(3, 6)
	}
	// Bodies repeat on every endpoint, so that repeats alone do not give a cache away.
	h.bodies = int(d.between(500, 20_000))
}

func (h *replicated) drawTrait(d dice) {
	switch h.kind {
	case "slowing":
		h.design.Slowing = simulated.Slowing{Most: d.between(0.15, 1), Knee: 0.5 * float64(d.IntN(2))}
		if h.design.Group == 1 {
			h.design.Group = 2 // a group of one is never crowded
		}
	case "stalls":
		every := d.between(60, 300) * float64(h.hold)
		length := d.between(0.003, 0.02) * every
		h.design.Stalls = simulated.Stalls{Every: time.Duration(every), Length: time.Duration(length)}
	case "rate limiter":
		h.slots, h.limit, h.burst = 16, d.between(0.4, 0.9), time.Duration(d.between(0.1, 1)*float64(time.Second))
	case "cache":
		h.hitShare = d.between(0.05, 0.6)
	}
}

func (h *replicated) drawGoal(d dice) {
	h.peak = math.Ceil(d.between(1, 30) * h.capacity(h.slots))
	var alone result.Histogram
	endpoint := h.endpoint(h.slots, h.seed)
	for at := time.Duration(0); alone.Count() < 20_000; {
		took := endpoint.Serve(at, result.Load{}).Took
		alone.Record(took)
		// The pause refills a bucket, and puts the next request anywhere in a cycle of stalls.
		at += took + h.hold + time.Duration(d.Float64()*float64(h.design.Stalls.Every))
	}
	h.p99 = time.Duration(d.between(1.3, 3) * float64(alone.Percentile(99))).Round(time.Millisecond)
}
