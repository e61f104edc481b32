package queueing

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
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

// pool sets a minute's rates: its mean if chance explains the rest, and otherwise the mean of each level in it.
func (d *Demand) pool(minute int) {
	rates := d.Rates[minute*Minute : min((minute+1)*Minute, len(d.Rates))]
	from, length := time.Duration(minute)*time.Minute, time.Duration(len(rates))*time.Second
	counts := d.bins(from, length, time.Second)
	starts := []int{0}
	if burst, ok := d.burstIn(from, length); ok {
		d.Bursts, starts = append(d.Bursts, burst), levels(counts)
	}
	end := len(counts)
	for _, start := range slices.Backward(starts) {
		mean := floats.Sum(counts[start:end]) / float64(end-start)
		for ; end > start; end-- {
			rates[end-1] = float32(mean * d.growth)
		}
	}
}

func (d *Demand) burstIn(from, length time.Duration) (Burst, bool) {
	for i, grain := range grains[:len(grains)-1] {
		if grains[i+1] <= d.interval {
			continue
		}
		if bins := d.bins(from, length, grain); uneven(bins, int(grains[i+1]/grain)) {
			sum := floats.Sum(bins)
			return Burst{
				Minute: int(from / time.Minute), Grain: grain,
				Crowding: floats.Dot(bins, bins) / sum / grain.Seconds() * d.growth, Requests: sum * d.growth,
			}, true
		}
	}
	return Burst{}, false
}

// levels cuts up to a minute of counts into runs of one rate, and gives where each starts. It is optimal partitioning
// (Jackson et al., 2005) of Anscombe's transform, under which a random count has a variance of 1 at any rate.
func levels(counts []float64) (starts []int) {
	// A cut must save this much of the squared error: 2 ln 60, as Schwarz's criterion has it.
	const penalty = 8.2
	var sums, cost [Minute + 1]float64
	var lastStart [Minute + 1]int
	for i, n := range counts {
		end := i + 1
		sums[end], cost[end] = sums[i]+2*math.Sqrt(n+3.0/8), math.Inf(1)
		for start := range end {
			// The sum of the squares is the same for every partition, and is left out.
			sum := sums[end] - sums[start]
			if c := cost[start] + penalty - sum*sum/float64(end-start); c < cost[end] {
				cost[end], lastStart[end] = c, start
			}
		}
	}
	for end := len(counts); end > 0; end = lastStart[end] {
		starts = append(starts, lastStart[end])
	}
	slices.Reverse(starts)
	return starts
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
	before := min(time.Duration(lead)*time.Second+width-1, start).Truncate(width)
	counts := d.bins(start-before, before+time.Minute, width)
	for i := range counts {
		counts[i] *= d.growth
	}
	return Arrivals{Counts: counts, Width: width.Seconds(), Lead: int(before / width)}
}

// Expected is Arrivals at the rates by the second, for traffic whose own times are not known.
func (d *Demand) Expected(b Burst, lead int) Arrivals {
	start := b.Minute * Minute
	a := Arrivals{Width: 1, Lead: min(lead, start), Random: true}
	for _, rate := range d.Rates[start-a.Lead : min(start+Minute, len(d.Rates))] {
		a.Counts = append(a.Counts, float64(rate))
	}
	return a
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
