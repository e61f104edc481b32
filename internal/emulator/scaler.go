package emulator

import (
	"math"
	"slices"
	"time"
)

const (
	// Databricks samples each second, decides every 5 s, and looks back 20 s. A shorter window keeps those proportions.
	samplesPerWindow, samplesPerDecision = 20, 5
	// shortestSamplePeriod bounds the work that a tiny window can cause.
	shortestSamplePeriod = 100 * time.Microsecond
	idleToZero           = 30 * time.Minute
)

// scaler is Databricks' published autoscaler. It wants ceil(active requests / target) replicas by the mean of its
// window, adds them after the up delay, and keeps each until it has not been wanted for the down delay.
// It reads no clock: it takes the samples that have fallen due whenever it is asked.
type scaler struct {
	least, most, step          int
	use                        float64
	period, upDelay, downDelay time.Duration

	sampled time.Time
	taken   int
	samples [samplesPerWindow]int
	// wanted holds the decisions within the down delay that no later one has matched, so the first is the highest.
	wanted []decision
	// starting holds the orders that do not serve yet, lowest and earliest first.
	starting []decision
}

// decision is a number of slots, and the time at which it lapses or takes effect.
type decision struct {
	slots int
	due   time.Time
}

func (e Endpoint) newScaler(least, most, step int, now time.Time) scaler {
	return scaler{
		least: least, most: most, step: step, use: e.ScaleUse, sampled: now,
		period:  max(e.ScaleUpWindow/samplesPerWindow, shortestSamplePeriod),
		upDelay: e.ScaleUpDelay, downDelay: e.ScaleDownDelay,
	}
}

// advance brings a pool's size up to date. It must come before each request that the pool takes.
func (a *scaler) advance(now time.Time, p *pool) {
	for a.least < a.most && now.Sub(a.sampled) >= a.period {
		a.sampled = a.sampled.Add(a.period)
		a.start(a.sampled, p)
		var active int
		for i, r := range p.replicas {
			if i*p.replicaSlots() < p.count {
				active += r.active(a.sampled)
			}
		}
		a.samples[a.taken%samplesPerWindow] = active
		if a.taken++; a.taken%samplesPerDecision != 0 {
			continue
		}
		a.decide(p)
		if a.wanted[0].slots == a.least && a.samples == [samplesPerWindow]int{} {
			// Nothing can change before the next request.
			a.sampled = a.sampled.Add(now.Sub(a.sampled).Truncate(a.period * samplesPerDecision))
		}
	}
	a.start(now, p)
}

func (a *scaler) start(now time.Time, p *pool) {
	for len(a.starting) > 0 && !a.starting[0].due.After(now) {
		p.count, a.starting = a.starting[0].slots, a.starting[1:]
	}
}

func (a *scaler) decide(p *pool) {
	var sum int
	for _, active := range a.samples {
		sum += active
	}
	replicas := math.Ceil(float64(sum) / (a.use * float64(a.step*samplesPerWindow)))
	slots := max(int(min(replicas*float64(a.step), float64(a.most))), a.least)

	a.wanted = slices.DeleteFunc(a.wanted, func(d decision) bool { return d.slots <= slots || !d.due.After(a.sampled) })
	a.wanted = append(a.wanted, decision{slots, a.sampled.Add(a.downDelay)})

	ordered := a.wanted[0].slots
	p.count = min(p.count, ordered)
	if i := slices.IndexFunc(a.starting, func(d decision) bool { return d.slots >= ordered }); i >= 0 {
		a.starting = a.starting[:i+1]
		a.starting[i].slots = ordered
	} else if ordered > p.count {
		a.starting = append(a.starting, decision{ordered, a.sampled.Add(a.upDelay)})
	}
}
