package study_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
)

// Days are counted in seconds.
const (
	daySeconds, windowSeconds = 24 * 3600, 300
	// leadIn is played unscored before any stretch of a day. It outlasts the autoscaler's memory of 380 s.
	leadIn = 420
)

// trueDay is a true endpoint, its traffic and a goal. The sizer is told the goal and one draw of the traffic.
type trueDay struct {
	seed uint64
	// Each replica of 4 slots has a queue of depth places. A request holds a slot for a lognormal time.
	depth         int
	hold, outside time.Duration
	sigma         float64
	p99           time.Duration

	shape string
	// rates begin with a lead-in at the opening rate.
	rates    simulated.Rates
	interval time.Duration

	played map[dayPlay]playedDay
	// breakers are the windows in which some range has failed.
	breakers []int
}

func (h *trueDay) String() string {
	return fmt.Sprintf("%s by %v, %.0f QPS at the busiest, queue %d, %v (sigma %.2f) + %v, p99<%v",
		h.shape, h.interval, h.busiest(), h.depth, h.hold, h.sigma, h.outside, h.p99)
}

func (h *trueDay) design(seed uint64) simulated.Replicas {
	return simulated.Replicas{
		Group: trueStep, Depth: h.depth, Outside: h.outside,
		Balancer: simulated.TwoChoices(seed, 1), Hold: simulated.Lognormal(seed, h.hold, h.sigma),
	}
}

// busiest is the rate of the busiest five minutes.
func (h *trueDay) busiest() (rate float64) {
	for window := range slices.Chunk(h.rates[leadIn:], windowSeconds) {
		rate = max(rate, meanOf(window))
	}
	return rate
}

func meanOf(values []float64) (mean float64) {
	for _, v := range values {
		mean += v / float64(len(values))
	}
	return mean
}

// traffic counts the very arrivals that the day's first play gets.
func (h *trueDay) traffic() *result.Traffic {
	t := &result.Traffic{
		Source: "day.csv", Start: time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC), Interval: h.interval,
		Counts: make([]float32, daySeconds*time.Second/h.interval), Exact: h.interval < time.Second,
	}
	for at := range h.rates.Arrivals(h.seed) {
		if at -= leadIn * time.Second; at >= 0 {
			t.Counts[at/h.interval]++
		}
	}
	return t
}

// drawDay deals out each pairing of a shape, an interval and a queue once in 27 days, and draws the rest.
func drawDay(seed uint64, number int) *trueDay {
	d := dice{rand.New(rand.NewPCG(seed, 1<<32+uint64(number)))}
	h := &trueDay{
		seed: d.Uint64(), sigma: d.between(0.15, 0.7), outside: time.Duration(d.IntN(5)) * 10 * time.Millisecond,
		shape:    []string{"curve", "jumps", "bursts"}[number%3],
		interval: []time.Duration{time.Minute, time.Second, 100 * time.Millisecond}[number/3%3],
		depth:    []int{0, d.among(4, 8), d.among(32, 200)}[(number+number/3+number/9)%3],
		played:   map[dayPlay]playedDay{},
	}
	load := h.drawLoad(d)
	// A busy day gets a slow model, which keeps it to a few million requests.
	const requests = 2e6
	quickest := min(max(meanOf(load)*daySeconds/requests, 0.2), 1)
	h.hold = time.Duration(1000*d.between(quickest, 1)) * time.Millisecond
	for _, erlangs := range slices.Concat(slices.Repeat(load[:1], leadIn), load) {
		h.rates = append(h.rates, erlangs/h.hold.Seconds())
	}
	const z99 = 2.326
	alone := float64(h.hold)*math.Exp(z99*h.sigma-h.sigma*h.sigma/2) + float64(h.outside)
	h.p99 = time.Duration(d.between(1.4, 4) * alone).Round(time.Millisecond)
	return h
}

// drawLoad gives the slots kept busy in each second: a daily curve with a second hump, and the shape's events on it.
func (h *trueDay) drawLoad(d dice) []float64 {
	load := make([]float64, daySeconds)
	night, noon, hump := d.between(0.05, 0.4), d.Float64(), 0.3*d.Float64()
	for i := range load {
		angle := 2 * math.Pi * (float64(i)/daySeconds - noon)
		load[i] = night + (1-night)*(1+math.Cos(angle))/2*(1+hump*math.Sin(3*angle))
	}
	raise := func(events int, shortest, longest, most float64) {
		curve := slices.Clone(load)
		for range events {
			length, factor := int(d.between(shortest, longest)), d.between(1.2, most)
			for i, end := 0, length+d.IntN(daySeconds-length); i < length; i++ {
				load[end-i] = max(load[end-i], factor*curve[end-i])
			}
		}
	}
	switch {
	case h.shape == "jumps":
		raise(1+d.IntN(4), 900, 3*3600, 2.5)
	case h.shape == "bursts" && h.interval == time.Minute:
		// Counts by the minute cannot show the height of a burst that fills no minute.
		raise(3+d.IntN(10), 120, 300, 2.5)
	case h.shape == "bursts":
		raise(3+d.IntN(30), 3, 90, 3)
	}
	scale := d.between(20, 160) / slices.Max(load)
	for i := range load {
		load[i] *= scale
	}
	return load
}
