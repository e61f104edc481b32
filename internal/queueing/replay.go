package queueing

import "slices"

// Arrivals are the requests in each of a row of bins that are Width seconds long.
type Arrivals struct {
	Counts []float64
	Width  float64
	// Lead is how many of the bins only fill the queues, and are not counted.
	Lead int
}

// Replay simulates real arrivals on scale times the model's servers. It repeats them with other service times
// until about so many requests are counted, so that the outcome is what to expect and not one draw.
func (m Model) Replay(scale float64, arrivals Arrivals, share float64, requests int) *Outcome {
	// A stretch with a handful of requests is not worth more rounds than this.
	const mostRounds = 64
	m, part := m.resized(scale)
	s, luck, next := newSimulation(m), draws(), 0
	var times []float64
	owed := 0.5
	for round := 0; round < mostRounds && s.out.Requests < requests; round++ {
		for i := range s.groups {
			s.groups[i] = departures{at: s.groups[i].at[:0]}
		}
		s.tokens, s.refilled = m.Limiter.Burst, 0
		for bin, count := range arrivals.Counts {
			if owed += count * share * part; owed < 1 {
				continue
			}
			times = spread(times[:0], int(owed), luck, next)
			owed -= float64(len(times))
			for _, within := range times {
				s.serve((float64(bin)+within)*arrivals.Width, &luck[next%drawCount], bin >= arrivals.Lead)
				next++
			}
		}
		s.out.Seconds += float64(len(arrivals.Counts)-arrivals.Lead) * arrivals.Width
		s.epoch += float64(len(arrivals.Counts)) * arrivals.Width
	}
	return &s.out
}

// spread gives n uniform instants from 0 to 1, in order: the partial sums of n+1 exponential gaps over their total.
func spread(times []float64, n int, luck *[drawCount]draw, from int) []float64 {
	times = slices.Grow(times, n)
	sum := float64(luck[(from+drawCount/2)%drawCount].gap)
	for i := range n {
		times = append(times, sum)
		sum += float64(luck[(from+i)%drawCount].gap)
	}
	for i := range times {
		times[i] /= sum
	}
	return times
}
