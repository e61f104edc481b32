package sizing

import (
	"math"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
)

// rateMargin is added to the rate of each forecast. A model is never exact and a forecast counts only some hundreds
// of misses, so without it every other size that is just enough in the model would be just too small in truth.
const rateMargin = 0.025

// unit is what gets a size of its own: a served entity, a search endpoint, or the workers behind a URL.
type unit struct {
	part
	entity result.Entity
	fitting
	// tested is its size under test, or zero if that is not known, and step the multiple in which it is sold.
	tested, step int
	// scale is how many times a model's servers a size has.
	scale func(m queueing.Model, size int) float64
	// shownQPS, if set, bounds the throughput that the size under test is counted on for.
	shownQPS float64
	judge    *forecastJudge

	// least and most are its sizes for the baseline and the peak, and deciding is the model that needs the most.
	least, most int
	deciding    queueing.Model
	// unbounded is set if no size satisfies some plausible model.
	unbounded bool
	// Where the run has traffic, player judges it by the deciding model, and biller by the pricing one.
	player, biller *player
	// burstsDecide is set if the traffic's bursts need more than its peak does.
	burstsDecide bool
}

// inProportion is the scale of a unit whose servers grow as its size does.
func (u *unit) inProportion(_ queueing.Model, size int) float64 {
	return float64(size) / float64(u.tested)
}

// saturation is the highest rate that a model serves at the size under test.
func (u *unit) saturation(m queueing.Model) float64 {
	if u.shownQPS > 0 {
		return min(m.Saturation(), u.shownQPS)
	}
	return m.Saturation()
}

// pricing is the model that says how many slots a rate keeps busy, which as a rule is the likeliest. Where the size
// that served is not known, a few quick slots fit the steps as well as many slow ones, and the likeliest is a toss-up.
func (u *unit) pricing() queueing.Model {
	// Models that agree on the size differ by less than this in what a slot serves.
	const disagreement = 1.25
	likeliest := u.fit.Likeliest()
	serves := func(m queueing.Model) float64 { return u.scale(m, u.step) * u.saturation(m) }
	if (u.tested == 0 || platform.Autoscales(u.entity)) && serves(likeliest) > disagreement*serves(u.deciding) {
		return u.deciding
	}
	return likeliest
}

// use is the share of a size's capacity that the unit's part of a rate takes.
func (u *unit) use(m queueing.Model, size int, qps float64) float64 {
	return qps * u.share / (u.scale(m, size) * u.saturation(m))
}

// meets reports whether a model expects a size to meet the objectives at a rate, with room to spare.
func (u *unit) meets(m queueing.Model, size int, qps float64) bool {
	return u.use(m, size, qps) <= u.judge.maxUse*(1+1e-9) && u.judge.passes(m, u.scale(m, size), qps*u.share*(1+rateMargin))
}

func (u *unit) forecast(m queueing.Model, size int, qps float64) *result.Step {
	return u.judge.forecast(m, u.scale(m, size), qps*u.share*(1+rateMargin), u.judge.requests)
}

// leastUse is where the search gives up: a target that misses its objectives when all but idle will at any size.
const leastUse = 0.005

// smallest is the least size, from a floor, at which every plausible model meets the objectives
// at a rate. It is zero if the likeliest has none. Unbounded is set if another has none.
func (u *unit) smallest(qps float64, floor int) (size int, deciding queueing.Model, unbounded bool) {
	size, deciding = max(floor, u.step), u.fit.Likeliest()
	for i, m := range u.fit.Plausible {
		switch need := u.smallestFor(m, qps, size); {
		case need == 0 && i == 0:
			return 0, deciding, true
		case need == 0:
			unbounded = true
		case need > size:
			size, deciding = need, m
		}
	}
	return size, deciding, unbounded
}

// smallestFor widens its stride until a size meets the objectives, and then bisects.
func (u *unit) smallestFor(m queueing.Model, qps float64, floor int) int {
	roomy := func(size int) bool { return u.use(m, size, qps) <= u.judge.maxUse*(1+1e-9) }
	high := u.firstThat(floor, roomy, func(size int) bool { return size > math.MaxInt32 })
	if high == 0 {
		return 0
	}
	return u.firstThat(high, func(size int) bool { return u.meets(m, size, qps) }, func(size int) bool {
		return u.use(m, size, qps) < leastUse && size > high
	})
}

// firstThat is the first size from a floor that is enough, or zero if one is hopeless first.
func (u *unit) firstThat(floor int, enough, hopeless func(size int) bool) int {
	// Sizes within 2% of each other are not told apart: the forecasts are no finer.
	const firstStride, resolution = 0.04, 0.02
	low, high := floor, floor
	for stride := roundUpTo(firstStride*float64(floor), u.step); !enough(high); stride *= 3 {
		if hopeless(high) {
			return 0
		}
		low, high = high, roundUpTo(float64(high+stride), u.step)
	}
	for float64(high-low) > resolution*float64(low) {
		middle := roundUpTo(float64(low+high)/2, u.step)
		switch {
		case middle >= high:
			return high
		case enough(middle):
			high = middle
		default:
			low = middle
		}
	}
	return high
}
