package simulated

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

// Times draws how long each request holds a slot.
type Times func() time.Duration

// Constant always gives d.
func Constant(d time.Duration) Times { return func() time.Duration { return d } }

// Lognormal has the given mean, and sigma as the standard deviation of its logarithm.
func Lognormal(seed uint64, mean time.Duration, sigma float64) Times {
	random := rand.New(rand.NewPCG(seed, 1))
	return func() time.Duration {
		return time.Duration(float64(mean) * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2))
	}
}

// TwoHumps draws from slow for a share of requests and from fast for the rest.
func TwoHumps(seed uint64, fast, slow Times, slowShare float64) Times {
	random := rand.New(rand.NewPCG(seed, 2))
	return func() time.Duration {
		if random.Float64() < slowShare {
			return slow()
		}
		return fast()
	}
}

// Queue is an Endpoint of Slots servers behind a first-come, first-served queue
// of Depth places. Slots may be raised between requests.
type Queue struct {
	Slots, Depth int
	Hold         Times
	// Outside is latency that holds no slot. A 429 takes it too.
	Outside time.Duration
	// Server is named in each success, and Cause, by default concurrency, in each 429.
	Server, Cause string

	leaving []time.Duration // when each request in a slot or in the queue will be done, in order
}

// Serve implements Endpoint.
func (q *Queue) Serve(at time.Duration, _ result.Load) Reply {
	for len(q.leaving) > 0 && q.leaving[0] <= at {
		q.leaving = q.leaving[1:]
	}
	ahead := len(q.leaving) - q.Slots
	if ahead >= q.Depth {
		if q.Cause != "" {
			return Refusal(q.Cause, q.Outside)
		}
		return Refusal(result.CauseConcurrency, q.Outside)
	}
	start := at
	if ahead >= 0 {
		start = q.leaving[ahead]
	}
	done := start + q.Hold()
	place, _ := slices.BinarySearch(q.leaving, done)
	q.leaving = slices.Insert(q.leaving, place, done)
	return Reply{Outcome: attack.Outcome{Server: []byte(q.Server)}, Took: done - at + q.Outside}
}

// Refusal is a 429.
func Refusal(cause string, took time.Duration) Reply {
	return Reply{Outcome: attack.Outcome{Kind: attack.Throttled, Cause: cause}, Took: took}
}
