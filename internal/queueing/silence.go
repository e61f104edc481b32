package queueing

import (
	"math"
	"slices"
)

// silences are the gaps in a target's replies that were too long for chance. They show a pause of the whole
// target even where it is shorter than the slowest requests, and a large size must queue or refuse all that comes in one.
type silences struct {
	count, byChance float64
	// length is that of the pause in them, and watched the seconds of load, each weighed by its chance of showing one.
	length, watched float64
}

func silencesOf(observations []Observation, times *Times) (s silences) {
	// Replies come about as a Poisson stream, in which a gap is over x with a chance of exp(-rate x).
	const chanceInAStep = 0.01
	threshold := func(o Observation) float64 { return math.Log(o.succeeded()/chanceInAStep) / o.Served }
	// Busy workers whose times hardly vary keep in step, and a closed loop does too, so their replies come in bunches.
	random := func(o Observation) bool {
		return o.Clients == 0 && !o.Even && (!o.Saturated || times.deviation > 0.2*times.mean)
	}
	var lengths []float64
	for _, o := range observations {
		for gap, n := range o.Silences.Buckets() {
			if random(o) && gap.Seconds() > threshold(o) {
				lengths = append(lengths, slices.Repeat([]float64{gap.Seconds() - 1/o.Served}, int(n))...)
			}
		}
	}
	if len(lengths) == 0 {
		return s
	}
	// A silence is a pause with an ordinary gap on either side, and a slow step shows only the longer ones.
	slices.Sort(lengths)
	s.count, s.length = float64(len(lengths)), lengths[len(lengths)/4]
	for _, o := range observations {
		if random(o) {
			short := max(threshold(o)-s.length, 0) * o.Served
			s.byChance, s.watched = s.byChance+chanceInAStep, s.watched+o.Total*(1+short)*math.Exp(-short)
		}
	}
	return s
}

// distance is the Poisson deviance of the silences from those that a model's stalls would give.
func (s silences) distance(m Model) float64 {
	// A limiter that counts by the second is silent for the rest of each, which comes to more than a few.
	const few = 3
	if s.count == 0 || m.Limiter.Rate > 0 && s.count > few {
		return 0
	}
	expected := s.byChance
	if m.Stalls.Share > 0 && (m.Stalls.Together || m.Groups() == 1) {
		expected += s.watched * m.Stalls.Share / m.Stalls.Length
	}
	return 2 * (s.count*math.Log(s.count/expected) - s.count + expected)
}
