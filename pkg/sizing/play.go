package sizing

import (
	"math"
	"math/rand/v2"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// player plays traffic through a unit, second by second: steady forecasts give what each second's requests
// meet, a fluid stands for any backlog, and the autoscaler sets the size. Bursts go request by request.
type player struct {
	*unit
	model      queueing.Model
	demand     *queueing.Demand
	objectives []result.Objective
	// refusal is what a refused request spends of each objective.
	refusal []float64
	scaler  Autoscaling
	// coldStart is the seconds that an endpoint at zero takes to serve.
	coldStart float64
	// margin multiplies the rates by which misses are judged.
	margin float64
	// correction is how many times a size must be what the model says.
	correction float64
	// forPeak is the size that a longer forecast than any here has shown to hold a steady peak.
	forPeak int
	peak    float64

	bursts    map[int]*burst
	responses map[int]*response
	played    map[setting]*playback
}

// setting is how a unit is configured.
type setting struct {
	least, most int
	toZero      bool
	threshold   float64
}

func (d *Decision) newPlayer(u *unit, m queueing.Model) *player {
	p := &player{
		unit: u, model: m, demand: d.demand, objectives: u.judge.tightened(1), scaler: d.autoscaling(u),
		correction: d.correction, forPeak: u.most, peak: d.goal.PeakQPS * u.share,
		responses: map[int]*response{}, played: map[setting]*playback{},
	}
	p.coldStart = max(p.scaler.DelaySeconds, d.run.Probe.ColdStart.Seconds())
	refused := &result.Step{}
	refused.Counts = result.Counts{Scheduled: 1, Sent: 1, Throttled: 1}
	for _, o := range p.objectives {
		p.refusal = append(p.refusal, slo.Spent(refused, o))
	}
	// A model that is slower than the likeliest has that much of the margin in it already.
	p.margin = max((1+rateMargin)*min(u.saturation(m)/u.saturation(u.fit.Likeliest()), 1), 1)
	p.chooseBursts(d.run.Traffic.Exact)
	return p
}

// capacity is the most requests a second that a size serves.
func (p *player) capacity(size int) float64 {
	return p.servers(size) * p.saturation(p.model)
}

// servers is how many times the model's servers a size is counted on for.
func (p *player) servers(size int) float64 { return p.scale(p.model, size) / p.correction }

func (p *player) between(least, most int) setting {
	return setting{least: least, most: most, threshold: p.scaler.Threshold}
}

// play is the traffic's course under a setting.
func (p *player) play(s setting) *playback {
	if known := p.played[s]; known != nil {
		return known
	}
	rates := p.demand.Rates
	b := newPlayback(len(rates), len(p.objectives))
	var q queue
	scaling := p.settle(s, &q)
	sampler := sampler{random: rand.New(rand.NewPCG(1, 2)), hold: p.model.FullHold()}
	sleeper := sleeper{enabled: s.toZero, coldStart: p.coldStart}
	for m := range b.minutes {
		minute, spent := &b.minutes[m], b.spentIn(m)
		seconds := rates[m*queueing.Minute : min((m+1)*queueing.Minute, len(rates))]
		carried, lowest, highest := q.backedUpFor, math.MaxInt, 0
		for i, all := range seconds {
			rate, size := float64(all)*p.share, scaling.Serving
			if asleep, lost := sleeper.pass(rate); asleep {
				minute.requests += lost
				for o, each := range p.refusal {
					spent[o] += lost * each
				}
				size = 0
			} else {
				q.resize(p, size)
				minute.requests += rate
				sampler.add(q.serve(rate, spent))
			}
			if (i+1)%queueing.DecisionSeconds == 0 && s.least < s.most {
				scaling.Decide(sampler.take())
			}
			minute.size += float64(size)
			lowest, highest = min(lowest, size), max(highest, size)
		}
		minute.lowest = lowest
		if burst := p.bursts[m]; burst != nil && lowest > 0 {
			burst.amend(spent, minute.requests, lowest, lowest < highest, carried > p.lead())
		}
	}
	p.played[s] = b
	return b
}

// settle starts the autoscaler at the size for the first minute's lowest rate, since what came before is not known.
func (p *player) settle(s setting, q *queue) *queueing.Scaling {
	a := queueing.Autoscaler{
		Least: s.least, Most: s.most, Step: p.step, Threshold: s.threshold, Delay: p.scaler.DelaySeconds,
	}
	rate := math.Inf(1)
	for _, r := range p.demand.Rates[:min(queueing.Minute, len(p.demand.Rates))] {
		rate = min(rate, float64(r)*p.share)
	}
	// The least size at which the active requests, with those that wait, ask for no more.
	size := a.Wants(rate / p.capacity(s.most) * float64(s.most) * p.model.Hold / p.model.FullHold())
	for ; size < s.most; size += p.step {
		q.resize(p, size)
		if use := rate / p.capacity(size); use <= fullUse && a.Wants(q.active(use)*float64(size)) <= size {
			break
		}
	}
	return a.Settled(float64(size) * s.threshold)
}

// sampler is the autoscaler's view of the active requests. It sees them at instants, so with noise,
// and since it holds the most that it wanted for five minutes the noise raises the bill.
type sampler struct {
	random       *rand.Rand
	hold         float64
	active, busy float64
}

func (s *sampler) add(active, busy float64) { s.active, s.busy = s.active+active, s.busy+busy }

// take gives the mean of the samples since it was last called. The variance of one is active²/busy, which is exact
// both where nothing waits and for single servers with random times. Samples within one request's stay are alike.
func (s *sampler) take() float64 {
	// A backlog's length is no matter of chance, so no more waiting than this adds to the noise.
	const mostCrowded, lookBack = 3, 20
	active, busy := s.active/queueing.DecisionSeconds, s.busy/queueing.DecisionSeconds
	s.active, s.busy = 0, 0
	if busy == 0 {
		return 0
	}
	crowding := min(active/busy, mostCrowded)
	alike := min(max(s.hold*crowding, 1), lookBack)
	return active + s.random.NormFloat64()*crowding*math.Sqrt(busy*alike/queueing.DecisionSeconds)
}

// sleeper is scale to zero.
type sleeper struct {
	enabled   bool
	coldStart float64
	// owed is the part of a request that has come since the last whole one, idle seconds ago.
	owed, idle float64
	// waking is the seconds until a cold start is over.
	waking float64
}

// pass reports whether the unit is at zero for a second, and how many requests find it so.
func (s *sleeper) pass(rate float64) (asleep bool, lost float64) {
	if !s.enabled {
		return false, 0
	}
	s.owed += rate
	arrived := math.Floor(s.owed + 1e-6)
	s.owed -= arrived
	idle := s.idle >= platform.IdleToZero.Seconds()
	if s.idle++; arrived > 0 {
		if s.idle = 0; idle {
			s.waking = s.coldStart
		}
	}
	asleep = idle || s.waking > 0
	s.waking = max(s.waking-1, 0)
	return asleep, arrived
}
