package queueing

// Arrivals are the requests in each of a row of bins that are Width seconds long.
type Arrivals struct {
	Counts []float64
	Width  float64
	// Lead is how many of the bins only fill the queues, and are not counted.
	Lead int
	// Random is set if the counts are only the means of random arrivals.
	Random bool
}

// Replay simulates arrivals on scale times the model's servers. It repeats them with other service times
// until about so many requests are counted, so that the outcome is what to expect and not one draw.
func (m Model) Replay(scale float64, arrivals Arrivals, share float64, requests int) *Outcome {
	// A stretch with a handful of requests is not worth more rounds than this.
	const mostRounds = 64
	m, part := m.resized(scale)
	s, luck, next := newSimulation(m), draws(), 0
	var times []float64
	gaps := gapSource{luck: luck}
	owed := 0.5
	for round := 0; round < mostRounds && s.out.Requests < requests; round++ {
		s.startRound()
		for bin, count := range arrivals.Counts {
			if count *= share * part; arrivals.Random {
				times = gaps.poisson(times[:0], count)
			} else {
				times = gaps.uniform(times[:0], int(owed+count))
				owed += count - float64(len(times))
			}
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

// gapSource turns the draws' exponential gaps into instants from 0 to 1, in order.
type gapSource struct {
	luck  *[drawCount]draw
	taken int
}

func (g *gapSource) next() float64 {
	g.taken++
	return float64(g.luck[g.taken%drawCount].gap)
}

func (g *gapSource) poisson(times []float64, mean float64) []float64 {
	for at := g.next(); at < mean; at += g.next() {
		times = append(times, at/mean)
	}
	return times
}

// uniform gives n instants: the partial sums of n+1 gaps over their total.
func (g *gapSource) uniform(times []float64, n int) []float64 {
	if n == 0 {
		return times
	}
	sum := g.next()
	for range n {
		times = append(times, sum)
		sum += g.next()
	}
	for i := range times {
		times[i] /= sum
	}
	return times
}
