package queueing

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// Load is an open loop at Rate, or a closed loop of Clients that Rate, if set, holds back.
type Load struct {
	Rate    float64
	Clients int
	// Burstiness is the variance of an open loop's arrivals over their mean: zero means 1, as for Poisson.
	Burstiness float64
	Even       bool
	// Seconds is how long the load lasts, from an empty target. Zero leaves that to the number of requests.
	Seconds float64
	// firstLap is where in the draws the load starts.
	firstLap int
}

// draw is the luck of one request. Every simulation meets the same draws, so that two
// models differ by their parameters more than by chance.
type draw struct {
	gap                 float32 // exponential, with a mean of 1
	rank                uint16
	one, other          uint16
	choiceCoin, gapCoin uint16
}

const drawCount = 1 << 17

// draws come in blocks that hold each stratum of gap and of time once, so that the mean load is exact.
var draws = sync.OnceValue(func() *[drawCount]draw {
	var gaps [strata]float32
	tail := func(p float64) float64 { return p - p*math.Log(max(p, 1e-300)) } // the integral of -ln from 0 to p
	for i := range gaps {
		gaps[i] = float32((tail(float64(i+1)/strata) - tail(float64(i)/strata)) * strata)
	}
	all, random := new([drawCount]draw), rand.New(rand.NewPCG(1, 2))
	for block := 0; block < drawCount; block += strata {
		gap, rank := random.Perm(strata), random.Perm(strata)
		for i := range strata {
			bits := random.Uint64()
			all[block+i] = draw{gaps[gap[i]], uint16(rank[i]), uint16(bits), uint16(bits >> 16), uint16(bits >> 32), uint16(bits >> 48)}
		}
	}
	return all
})

// departures are instants in order: when each request in a group will leave, or each client will send.
type departures struct {
	at   []float64
	gone int
}

// after is how many are still to come.
func (d *departures) after(now float64) int {
	for d.gone < len(d.at) && d.at[d.gone] <= now {
		d.gone++
	}
	return len(d.at) - d.gone
}

func (d *departures) add(t float64) {
	if len(d.at) == cap(d.at) && d.gone >= len(d.at)/2 {
		d.at, d.gone = d.at[:copy(d.at, d.at[d.gone:])], 0
	}
	i := len(d.at)
	d.at = append(d.at, t)
	const short = 24 // up to which shifting one by one beats a search
	if i-d.gone > short && d.at[i-short] > t {
		place, _ := slices.BinarySearch(d.at[d.gone:i], t)
		place += d.gone
		copy(d.at[place+1:], d.at[place:i])
		d.at[place] = t
		return
	}
	for ; i > d.gone && d.at[i-1] > t; i-- {
		d.at[i] = d.at[i-1]
	}
	d.at[i] = t
}

// simulation is a model under load.
type simulation struct {
	Model
	out    Outcome
	groups []departures
	// outside and scale split a request's time, and crowding is how much of a group each other request fills.
	outside, scale, crowding float64
	choiceBelow              uint32
	turn                     int
	tokens, refilled         float64
	// epoch is the time that earlier rounds took, so that each round meets other stalls.
	epoch float64
}

func newSimulation(m Model) *simulation {
	s := &simulation{Model: m, groups: make([]departures, m.Groups()), choiceBelow: uint32(m.Choice * (1 << 16))}
	s.outside, s.scale = m.Times.split(m.Hold)
	if m.Group > 1 {
		s.crowding = 1 / float64(m.Group-1)
	}
	s.out.Latency.counts = new([bins]int32)
	if m.Times.streams {
		s.out.FirstToken.counts, s.out.PerToken.counts = new([bins]int32), new([bins]int32)
	}
	return s
}

// startRound empties the groups and fills the limiter's bucket.
func (s *simulation) startRound() {
	for i := range s.groups {
		s.groups[i] = departures{at: s.groups[i].at[:0]}
	}
	s.tokens, s.refilled = s.Limiter.Burst, 0
}

// simulate offers a load several times, each for its Seconds or for so many requests, of which the first are not counted.
func (m Model) simulate(load Load, rounds, requests, uncounted int) *Outcome {
	s := newSimulation(m)
	luck, next := draws(), load.firstLap*drawCount
	for range rounds {
		s.startRound()
		arrivals, now := newArrivals(load), 0.0
		for i := range requests {
			// Each lap of the draws takes the gaps in another order, and pairs them with other requests.
			const stride = 7919
			lap := next / drawCount
			d := &luck[(next+lap*stride)%drawCount]
			now = arrivals.next(&luck[next*(2*lap+1)%drawCount])
			next++
			if load.Seconds > 0 && now >= load.Seconds {
				now = load.Seconds
				break
			}
			arrivals.answered(now, s.serve(now, d, i >= uncounted))
		}
		s.out.Seconds += now * float64(requests-uncounted) / float64(requests)
		s.epoch += now
	}
	return &s.out
}

// serve takes one request through the model, and gives its latency.
func (s *simulation) serve(now float64, d *draw, counted bool) float64 {
	index, present := 0, s.Group+s.Places
	if s.Limiter.Rate == 0 || s.takeToken(now) {
		index, present = s.route(now, d)
	}
	if counted {
		s.out.Requests++
	}
	if present >= s.Group+s.Places {
		if counted {
			s.out.Refused++
		}
		return s.outside
	}

	group, start := &s.groups[index], now
	if present >= s.Group {
		start = group.at[len(group.at)-s.Group]
		s.out.queued++
	}
	total, first := s.Times.total[d.rank], s.Times.first[d.rank]
	alone, fill := (total-s.outside)*s.scale, float64(min(present, s.Group-1))*s.crowding
	laterFirst := fill * s.FirstSlowing * first
	done := start + alone + laterFirst + fill*s.Slowing*max(alone-first, 0)
	if s.Stalls.Share > 0 {
		done += s.stalledFor(index, start, done)
	}
	group.add(done)
	latency := done - now + max(total-alone, 0)
	if counted {
		s.out.Latency.add(latency)
		if s.Times.streams {
			s.out.FirstToken.add(start - now + first + laterFirst)
			s.out.PerToken.add(s.Times.perToken[d.rank] * (1 + fill*s.Slowing))
		}
	}
	return latency
}

func (s *simulation) takeToken(now float64) bool {
	s.tokens, s.refilled = min(s.Limiter.Burst, s.tokens+(now-s.refilled)*s.Limiter.Rate), now
	if s.tokens < 1 {
		return false
	}
	s.tokens--
	return true
}

// route picks a group, and counts the requests that are in it.
func (s *simulation) route(now float64, d *draw) (index, present int) {
	n := len(s.groups)
	if s.RoundRobin {
		if s.turn++; s.turn == n {
			s.turn = 0
		}
		return s.turn, s.groups[s.turn].after(now)
	}
	index = int(d.one) * n >> 16
	present = s.groups[index].after(now)
	if n > 1 && present > 0 && uint32(d.choiceCoin) < s.choiceBelow {
		other := int(d.other) * (n - 1) >> 16
		if other >= index {
			other++
		}
		if there := s.groups[other].after(now); there < present {
			return other, there
		}
	}
	return index, present
}

// stalledFor is what pauses add to a request's time in a server. They come at
// even intervals, spread over the groups unless those pause together.
func (s *simulation) stalledFor(group int, start, done float64) float64 {
	period := s.Stalls.Length / s.Stalls.Share
	cycles := (s.epoch+start)/period + 0.5
	if !s.Stalls.Together {
		cycles += float64(group) / float64(len(s.groups))
	}
	switch into := (cycles - math.Floor(cycles)) * period; {
	case into < s.Stalls.Length:
		return s.Stalls.Length - into
	case into+done-start > period:
		return s.Stalls.Length
	}
	return 0
}

// arrivals yields the instants at which requests are sent.
type arrivals struct {
	now, gap float64
	even     bool
	// A request comes together with the one before if its coin is under this.
	togetherBelow uint32
	// clients holds when each client of a closed loop next sends, at least gap after its last.
	clients *departures
}

func newArrivals(load Load) arrivals {
	if load.Clients == 0 {
		// Batches whose size is geometric with mean b have a variance 2b - 1 times their mean.
		batch := (max(load.Burstiness, 1) + 1) / 2
		return arrivals{gap: batch / load.Rate, even: load.Even, togetherBelow: uint32((1 - 1/batch) * (1 << 16))}
	}
	a := arrivals{clients: &departures{}}
	if load.Rate > 0 {
		a.gap = float64(load.Clients) / load.Rate
	}
	for i := range load.Clients {
		a.clients.add(a.gap * float64(i) / float64(load.Clients))
	}
	return a
}

func (a *arrivals) next(d *draw) float64 {
	switch {
	case a.clients != nil:
		a.now = a.clients.at[a.clients.gone]
		a.clients.gone++
	case a.even:
		a.now += a.gap
	case uint32(d.gapCoin) >= a.togetherBelow:
		a.now += a.gap * float64(d.gap)
	}
	return a.now
}

func (a *arrivals) answered(sent, latency float64) {
	const turnaround = 1e-4 // so that a refusal that takes no time cannot stop the clock
	if a.clients != nil {
		a.clients.add(sent + max(latency, a.gap, turnaround))
	}
}
