package sizing

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
)

// PeakOf is the rate of the worst stretch of a run's traffic, with its growth. It is zero for a run with no traffic.
func PeakOf(run *result.Run) float64 {
	e := &evidence{run: run}
	e.takeTraffic()
	return e.goal.PeakQPS
}

// takeTraffic lets a run's traffic, if it has any, set the goal's peak.
func (e *evidence) takeTraffic() {
	t := e.run.Traffic
	if t == nil || len(t.Counts) == 0 {
		return
	}
	e.demand = queueing.NewDemand(t.Counts, t.Interval, cmp.Or(e.run.Plan.Goal.Growth, 1))
	peak, at := e.demand.Peak(stretchSeconds(e.run))
	// A goal that states this peak, but for rounding, keeps its own figure.
	if rounding := 0.001 * peak; math.Abs(e.goal.PeakQPS-peak) > rounding {
		e.goal.PeakQPS = roughly(peak)
	}
	e.goal.Burstiness, e.peakAt = 0, e.moment(at)
}

// roughly keeps four figures, which is what a person would write, and what a step's rate is compared with.
func roughly(qps float64) float64 {
	unit := math.Pow(10, 3-math.Floor(math.Log10(max(qps, 1e-9))))
	return math.Round(qps*unit) / unit
}

// stretchSeconds is the shortest time over which a rate is as good as steady: that of some tens of requests, one after
// another. A queue can ride out a shorter burst, so the playback decides what that needs.
func stretchSeconds(run *result.Run) int {
	const requests = 20
	return min(max(int(requests*run.Probe.Latency.Seconds()), 1), queueing.Minute)
}

// hasBursts reports whether the traffic is less even than the random arrivals of a step.
func (e *evidence) hasBursts() bool { return e.demand != nil && len(e.demand.Bursts) > 0 }

// peakOver is the highest rate that a limit which counts over a span would see.
func (e *evidence) peakOver(span time.Duration) float64 {
	if e.demand == nil {
		return e.goal.PeakQPS
	}
	peak, _ := e.demand.Peak(max(int(span.Seconds()), 1))
	return roughly(peak)
}

func (e *evidence) moment(second int) time.Time {
	return e.run.Traffic.Start.Add(time.Duration(second) * time.Second).UTC()
}

// holdTraffic raises a unit's maximum from the size for the peak to one that holds the bursts too.
// It reports whether there is one.
func (d *Decision) holdTraffic(u *unit) bool {
	p := d.newPlayer(u, u.deciding)
	if u.player, u.biller = p, p; u.deciding != u.pricing() {
		u.biller = d.newPlayer(u, u.pricing())
		u.biller.bursts = nil // which change misses, and not sizes
	}
	// A burst that needs this many times the size for the peak is beyond any that could be bought.
	const hopeless = 1000
	forPeak := u.most
	u.most = u.firstThat(forPeak, func(size int) bool { return p.play(p.between(size, size)).holds() },
		func(size int) bool { return size > hopeless*forPeak })
	u.burstsDecide = u.most > forPeak
	return u.most > 0
}

// chooseMinimums gives each unit the cheapest minimum that holds the traffic. It is the costly part of a
// decision, and a study that is choosing its next step has no use for it, so it waits until it is asked for.
func (d *Decision) chooseMinimums() {
	if d.demand == nil || d.Size() == 0 || d.minimumsChosen {
		return
	}
	d.minimumsChosen = true
	for _, u := range d.units {
		if u.least = u.most; d.scales(u) {
			// The quietest moment gets the same room as the peak does, as does a baseline that was given.
			quiet := max(float64(slices.Min(d.demand.Rates)), d.goal.BaselineQPS)
			floor := u.step
			if quiet > 0 {
				floor = d.sizeBelowPeak(u, roughly(quiet))
			}
			u.least = u.player.cheapestMinimum(floor)
		}
	}
}

// scales reports whether a unit can have a minimum below its maximum.
func (d *Decision) scales(u *unit) bool {
	return d.run.Target.Kind != result.SearchIndex && u.entity.ModelUnits == 0
}

// cheapestMinimum bisects, as a higher minimum costs no less and holds no worse.
func (p *player) cheapestMinimum(floor int) int {
	low, high := floor-p.step, p.most
	for high-low > p.step {
		middle := roundUpTo(float64(low+high)/2, p.step)
		if middle >= high {
			break
		}
		if p.play(p.between(middle, p.most)).holds() {
			high = middle
		} else {
			low = middle
		}
	}
	// A minimum up to the least size that the autoscaler ever chooses is free.
	if free := p.play(p.between(high, p.most)).lowestSize(); free > high && p.play(p.between(free, p.most)).holds() {
		return free
	}
	return high
}
