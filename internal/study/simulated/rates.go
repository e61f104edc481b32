package simulated

import (
	"iter"
	"math/rand/v2"
	"time"
)

// Rates are the requests to be expected in each of a row of seconds.
type Rates []float64

// Arrivals draws Poisson arrivals at those rates. One seed always gives the same ones.
func (r Rates) Arrivals(seed uint64) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		random := rand.New(rand.NewPCG(seed, 4))
		// Arrivals lie an exponential amount of area apart under the curve of rates.
		area := random.ExpFloat64()
		for second, rate := range r {
			for ; area < rate; area += random.ExpFloat64() {
				if !yield(time.Duration(second)*time.Second + time.Duration(area/rate*float64(time.Second))) {
					return
				}
			}
			area -= rate
		}
	}
}
