package queueing

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/mathext"
)

// Minute is in seconds.
const Minute = 60

// Demand is traffic as a rate for each second. A forecast adds the chance of random arrivals itself,
// so what chance explains in the counts is taken out of the rates.
type Demand struct {
	Rates []float32
	// Bursts are the minutes, in order, whose arrivals are less even than chance explains.
	Bursts []Burst

	counts   []float32
	interval time.Duration
	growth   float64
}

// Burst is a minute of uneven arrivals.
type Burst struct {
	Minute int
	// Grain is the shortest time over which they are uneven.
	Grain time.Duration
	// Crowding is the mean rate that a request meets in its grain, and Requests is how many the minute has.
	Crowding, Requests float64
}

// grains each divide the next.
var grains = []time.Duration{
	10 * time.Millisecond, 100 * time.Millisecond, time.Second, 5 * time.Second, 20 * time.Second, time.Minute,
}

// NewDemand takes the requests in each of a row of intervals, and multiplies them by a growth.
func NewDemand(counts []float32, interval time.Duration, growth float64) *Demand {
	d := &Demand{counts: counts, interval: interval, growth: growth}
	span := time.Duration(len(counts)) * interval
	d.Rates = make([]float32, (span+time.Second-1)/time.Second)
	if interval >= time.Minute {
		d.interpolate()
		return d
	}
	for minute := 0; minute*Minute < len(d.Rates); minute++ {
		d.pool(minute)
	}
	return d
}

// interpolate gives each interval the slope of van Leer's monotonized central limiter. That keeps its count and
// makes no new peak. A curve comes out smooth, and a jump between two levels stays a jump.
func (d *Demand) interpolate() {
	width, last := d.interval.Seconds(), len(d.counts)-1
	for second := range d.Rates {
		at := (float64(second) + 0.5) / width
		i := min(int(at), last)
		here := float64(d.counts[i])
		before, after := here-float64(d.counts[max(i-1, 0)]), float64(d.counts[min(i+1, last)])-here
		if before*after > 0 {
			slope := min(2*math.Abs(before), 2*math.Abs(after), math.Abs(before+after)/2)
			here += math.Copysign(slope, after) * (at - float64(i) - 0.5)
		}
		d.Rates[second] = float32(max(here, 0) / width * d.growth)
	}
}

// pool sets a minute's rates to the means of the longest grain that hides nothing but chance.
func (d *Demand) pool(minute int) {
	rates := d.Rates[minute*Minute : min((minute+1)*Minute, len(d.Rates))]
	from, length := time.Duration(minute)*time.Minute, time.Duration(len(rates))*time.Second
	grain := time.Minute
	for i, finer := range grains[:len(grains)-1] {
		if grains[i+1] <= d.interval {
			continue
		}
		bins := d.bins(from, length, finer)
		if uneven(bins, int(grains[i+1]/finer)) {
			burst := Burst{Minute: minute, Grain: finer}
			var squares float64
			for _, n := range bins {
				burst.Requests, squares = burst.Requests+n*d.growth, squares+n*n*d.growth*d.growth
			}
			burst.Crowding = squares / burst.Requests / finer.Seconds()
			d.Bursts, grain = append(d.Bursts, burst), max(finer, time.Second)
			break
		}
	}
	bins, seconds := d.bins(from, length, grain), int(grain/time.Second)
	for i := range rates {
		rates[i] = float32(bins[i/seconds] / grain.Seconds() * d.growth)
	}
}

// bins are the counts by another width. A last bin that the traffic does not fill is made up in proportion.
func (d *Demand) bins(from, length, width time.Duration) []float64 {
	span := time.Duration(len(d.counts)) * d.interval
	end := min(from+length, span)
	bins := make([]float64, (end-from+width-1)/width)
	for b := range bins {
		start := from + time.Duration(b)*width
		stop := min(start+width, end)
		for i, at := int(start/d.interval), start; at < stop; i++ {
			next := min(time.Duration(i+1)*d.interval, stop)
			bins[b] += float64(d.counts[i]) * (float64(next-at) / float64(d.interval))
			at = next
		}
		// Less than a second is too little to tell a rate from.
		bins[b] *= float64(width) / float64(max(stop-start, min(width, time.Second)))
	}
	return bins
}

// uneven is Pearson's test of whether bins differ within their groups by more than random arrivals would.
func uneven(bins []float64, group int) bool {
	const (
		// chance lets one minute in some weeks of random arrivals pass for a burst.
		chance = 1e-5
		// Sparse counts do not follow the chi-square law: there, a few requests that share a bin are no evidence.
		fewestPairs = 5
	)
	var statistic, freedom, pairs float64
	for some := range slices.Chunk(bins, group) {
		var sum, squares float64
		for _, n := range some {
			sum, squares = sum+n, squares+n*n
		}
		if k := float64(len(some)); sum > 1 {
			statistic, freedom = statistic+squares*k/sum-sum, freedom+k-1
			pairs += (squares - sum - sum*(sum-1)/k) / 2
		}
	}
	return pairs >= fewestPairs && statistic > freedom && freedom > 0 &&
		mathext.GammaIncRegComp(freedom/2, statistic/2) < chance
}

// Arrivals are those of a burst, after a lead of so many seconds. Grown traffic keeps no detail
// finer than the burst's grain, where growth would turn each request that came by chance into a volley.
func (d *Demand) Arrivals(b Burst, lead int) Arrivals {
	width := max(b.Grain, d.interval)
	if d.growth == 1 {
		width = d.interval
	}
	start := time.Duration(b.Minute) * time.Minute
	before := min((time.Duration(lead)*time.Second+width-1)/width, start/width) * width
	counts := d.bins(start-before, before+time.Minute, width)
	for i := range counts {
		counts[i] *= d.growth
	}
	return Arrivals{Counts: counts, Width: width.Seconds(), Lead: int(before / width)}
}

// Peak is the highest mean rate over so many seconds, and the second at which that stretch starts.
func (d *Demand) Peak(seconds int) (rate float64, at int) {
	seconds = min(seconds, len(d.Rates))
	var sum, most float64
	for i, r := range d.Rates {
		if sum += float64(r); i >= seconds {
			sum -= float64(d.Rates[i-seconds])
		}
		if i >= seconds-1 && sum > most*(1+1e-9) {
			most, at = sum, i-seconds+1
		}
	}
	return most / float64(seconds), at
}

// Mean is the mean rate.
func (d *Demand) Mean() float64 {
	var sum float64
	for _, r := range d.Rates {
		sum += float64(r)
	}
	return sum / float64(len(d.Rates))
}
