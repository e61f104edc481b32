package queueing

import "math"

// MostTelling picks the load that would best tell another model from the one believed: the
// one at which the other would be furthest from what the believed model expects to measure.
func MostTelling(believed, other Model, loads []Load) (best Load, distance float64) {
	for _, load := range loads {
		// The expectation comes from a long simulation, and is then weighed as the requests that the step would have.
		const requests = 20_000
		perRound := load.Rate * load.Seconds
		if load.Clients > 0 {
			perRound = min(believed.Saturation(), float64(load.Clients)/believed.Times.mean) * load.Seconds
		}
		expected := believed.simulate(load, int(math.Ceil(requests/max(perRound, 1))), requests, 0)
		o := Observation{
			Load: load, Total: load.Seconds, Requests: float64(expected.Requests) / expected.Seconds * load.Seconds, Served: expected.Served(),
			Latency: expected.Latency.Histogram(), FirstToken: expected.FirstToken.Histogram(), PerToken: expected.PerToken.Histogram(),
		}
		o.Refused, o.Saturated = o.Requests*expected.RefusedShare(), o.Served > 0.9*believed.Saturation()
		y := newYardstick(&o, believed.Times, o.Served/believed.Saturation(), requests)
		// Part of any distance is the simulations' own noise, which the believed model has too.
		theirs, _ := y.measure(y.simulate(other))
		own, _ := y.measure(y.simulate(believed))
		if theirs-own > distance {
			best, distance = load, theirs-own
		}
	}
	return best, distance
}
