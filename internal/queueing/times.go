package queueing

import (
	"math"

	"github.com/loadtest/loadtest/pkg/result"
)

// strata is the number of equally likely values in which a simulation sees a distribution.
const strata = 1 << 12

// Times is the measured distribution of a request that is alone. Each stratum holds its mean, which keeps the
// mean of a long tail. The clocks of a stream are paired by rank, which gives the slowest request the worst of each.
type Times struct {
	total, first, perToken [strata]float64
	samples                float64
	mean, meanFirst        float64
	deviation              float64
	streams                bool
}

// NewTimes needs at least one total. The other two are empty unless replies are streams.
func NewTimes(total, firstToken, perToken result.Histogram) *Times {
	const shortest = 1e-6 // the histograms' resolution
	t := &Times{samples: float64(total.Count()), streams: !firstToken.IsZero()}
	stratify(total, &t.total)
	stratify(firstToken, &t.first)
	stratify(perToken, &t.perToken)
	var squares float64
	for i := range strata {
		t.total[i] = max(t.total[i], shortest)
		t.first[i] = min(t.first[i], t.total[i])
		t.mean += t.total[i] / strata
		t.meanFirst += t.first[i] / strata
		squares += t.total[i] * t.total[i] / strata
	}
	t.deviation = math.Sqrt(max(0, squares-t.mean*t.mean))
	return t
}

func stratify(h result.Histogram, into *[strata]float64) {
	var from float64
	for d, n := range h.Buckets() {
		to := from + float64(n)/float64(h.Count())*strata
		for i := int(from); i < strata && float64(i) < to; i++ {
			into[i] += d.Seconds() * (min(to, float64(i+1)) - max(from, float64(i)))
		}
		from = to
	}
}

// Mean is the mean total time.
func (t *Times) Mean() float64 { return t.mean }

// meanError is the standard error of the mean.
func (t *Times) meanError() float64 { return t.deviation / math.Sqrt(t.samples) }

// LongestHold is the most of the mean that can be spent in a server, given a part that is known
// not to be. It allows two standard errors for the sample, and doubts a part that would leave nothing.
func (t *Times) LongestHold(outside float64) float64 {
	return t.mean - min(outside, 0.9*t.total[strata/100]) + 2*t.meanError()
}

// split gives hold = (total - outside) x scale for a mean hold. The time outside a server is the same for
// every request as far as it can be, which leaves all the variation where it does the most harm.
func (t *Times) split(hold float64) (outside, scale float64) {
	outside = min(max(t.mean-hold, 0), 0.9*t.total[0])
	return outside, hold / (t.mean - outside)
}
