package simulated_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

const ms = time.Millisecond

// exponential has a mean of one second, so that a rate is also a load in erlangs.
func exponential() simulated.Times {
	random := rand.New(rand.NewPCG(1, 1))
	return func() time.Duration { return time.Duration(random.ExpFloat64() * float64(time.Second)) }
}

// play offers Poisson arrivals, and gives the share refused and the mean seconds that the rest took.
func play(e simulated.Endpoint, rate float64) (refused, mean float64) {
	const requests = 400_000
	var sent, served float64
	for _, due := range attack.Poisson(2, attack.Steady(rate, time.Duration(requests/rate*float64(time.Second)))) {
		sent++
		if reply := e.Serve(due, result.Load{}); reply.Kind == attack.OK {
			served, mean = served+1, mean+reply.Took.Seconds()
		}
	}
	return 1 - served/sent, mean / served
}

func erlangB(slots int, erlangs float64) float64 {
	blocked := 1.0
	for n := 1; n <= slots; n++ {
		blocked = erlangs * blocked / (float64(n) + erlangs*blocked)
	}
	return blocked
}

// erlangCTime is the mean time in an M/M/c queue.
func erlangCTime(slots int, erlangs float64) float64 {
	b, c := erlangB(slots, erlangs), float64(slots)
	return 1 + b/(1-erlangs/c*(1-b))/(c-erlangs)
}

// supermarketTime is the mean time among many single servers. The share with k or more requests is
// s(k) = use x (heed x s(k-1)^2 + (1-heed) x s(k-1)), and Little's law gives the rest.
func supermarketTime(use, heed float64) float64 {
	var requests float64
	for share := use; share > 1e-12; share = use * (heed*share*share + (1-heed)*share) {
		requests += share
	}
	return requests / use
}

// roundRobinTime is that of an E2/M/1 queue: 1/(1-x), where x = (2 use / (2 use + 1 - x))^2.
func roundRobinTime(use float64) float64 {
	var x float64
	for range 1000 {
		phase := 2 * use / (2*use + 1 - x)
		x = phase * phase
	}
	return 1 / (1 - x)
}

func TestReplicasAgreeWithClosedForms(t *testing.T) {
	const endless = 1 << 30
	type replicas = simulated.Replicas
	random, two, half := simulated.Random(1), simulated.TwoChoices(1, 1), simulated.TwoChoices(1, 0.5)
	inTurn := simulated.RoundRobin()
	for _, c := range []struct {
		name string
		replicas
		rate, refused, mean float64
	}{
		{"Erlang B", replicas{Slots: 16}, 12, erlangB(16, 12), 1},
		{"Erlang C", replicas{Slots: 16, Depth: endless}, 13, 0, erlangCTime(16, 13)},
		{"Erlang B apart", replicas{Slots: 16, Group: 4, Balancer: random, Outside: time.Second}, 8, erlangB(4, 2), 2},
		{"two groups are one pool", replicas{Slots: 8, Group: 4, Balancer: two}, 5, erlangB(8, 5), 1},
		{"M/M/1", replicas{Slots: 16, Group: 1, Depth: endless, Balancer: random}, 8, 0, 2},
		// At a use of 1, the 0 to 4 requests in a group are all as likely.
		{"M/M/1/4", replicas{Slots: 8, Group: 1, Depth: 1, PerSlot: 2, Balancer: random}, 8, 0.2, 2.5},
		{"supermarket", replicas{Slots: 200, Group: 1, Depth: endless, Balancer: two}, 160, 0, supermarketTime(0.8, 1)},
		{"half", replicas{Slots: 200, Group: 1, Depth: endless, Balancer: half}, 140, 0, supermarketTime(0.7, 0.5)},
		{"round robin", replicas{Slots: 2, Group: 1, Depth: endless, Balancer: inTurn}, 1, 0, roundRobinTime(0.5)},
	} {
		c.Hold = exponential()
		refused, mean := play(&c.replicas, c.rate)
		if math.Abs(refused-c.refused) > 0.04*c.refused || math.Abs(mean-c.mean) > 0.02*c.mean {
			t.Errorf("%s: %.4f refused and a mean of %.3f, want %.4f and %.3f",
				c.name, refused, mean, c.refused, c.mean)
		}
	}
}

func TestOneGroupIsAQueue(t *testing.T) {
	group := &simulated.Replicas{Slots: 5, Depth: 2, PerSlot: 1, Hold: exponential(), Outside: ms}
	queue := &simulated.Queue{Slots: 5, Depth: 7, Hold: exponential(), Outside: ms}
	for i, due := range attack.Poisson(1, attack.Steady(5, time.Hour)) {
		got, want := group.Serve(due, result.Load{}), queue.Serve(due, result.Load{})
		if got.Kind != want.Kind || got.Took != want.Took {
			t.Fatalf("request %d got %+v, want %+v", i, got, want)
		}
	}
}

func TestCrowdingSlowsAGroup(t *testing.T) {
	r := &simulated.Replicas{
		Slots: 5, Depth: 1, Hold: simulated.Constant(100 * ms), Slowing: simulated.Slowing{Most: 1, Knee: 0.5},
	}
	for i, want := range []time.Duration{100 * ms, 100 * ms, 100 * ms, 150 * ms, 200 * ms, (100 + 200) * ms} {
		if got := r.Serve(0, result.Load{}).Took; got != want {
			t.Errorf("request %d took %v, want %v", i, got, want)
		}
	}
}

func TestStallsStopWork(t *testing.T) {
	for _, c := range []struct{ at, work, want time.Duration }{
		{0, 50 * ms, 50 * ms}, {880 * ms, 50 * ms, 150 * ms}, {950 * ms, 50 * ms, 100 * ms},
		{-50 * ms, 50 * ms, 100 * ms}, {time.Second, 50 * ms, 50 * ms}, {0, 2 * time.Second, 2200 * ms},
	} {
		stalls := simulated.Stalls{Every: time.Second, Length: 100 * ms}
		r := &simulated.Replicas{Slots: 1, Hold: simulated.Constant(c.work), Stalls: stalls}
		if got := r.Serve(c.at, result.Load{}).Took; got != c.want {
			t.Errorf("%v of work at %v took %v, want %v", c.work, c.at, got, c.want)
		}
	}
}

func TestTokenBucket(t *testing.T) {
	free := &simulated.Replicas{Slots: 1, Hold: simulated.Constant(0)}
	// A bucket of one token is a single server with no queue.
	refused, _ := play(simulated.TokenBucket(free, 10, 1, result.CauseUnknown429), 5)
	if want := erlangB(1, 0.5); math.Abs(refused-want) > 0.005 {
		t.Errorf("a bucket of one refused %.4f, want %.4f", refused, want)
	}
	free = &simulated.Replicas{Slots: 1, Hold: simulated.Constant(0)}
	refused, _ = play(simulated.TokenBucket(free, 10, 50, result.CauseUnknown429), 40)
	if math.Abs(refused-0.75) > 0.005 {
		t.Errorf("at four times its rate a bucket refused %.4f", refused)
	}
}

func TestServingAllocatesNothing(t *testing.T) {
	r := &simulated.Replicas{Slots: 16, Group: 4, Depth: 4, Balancer: simulated.TwoChoices(1, 1), Hold: exponential()}
	var now time.Duration
	serve := func() {
		for range 1000 {
			now += 10 * ms
			r.Serve(now, result.Load{})
		}
	}
	if allocations := testing.AllocsPerRun(5, serve); allocations > 0 {
		t.Errorf("%v allocations in 1,000 requests", allocations)
	}
}
