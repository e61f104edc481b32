package sizing

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
)

// expectation adds up the forecasts of the units, each weighed by its share of the traffic.
type expectation struct {
	latency       result.Histogram
	throttled     float64
	busy, capable float64
}

func (x *expectation) add(u *unit, forecast *result.Step, use float64, size int) {
	// Forecasts are equally long, so shares in percent weigh them.
	for d, n := range forecast.Latency.Buckets() {
		x.latency.RecordN(d, n*int64(math.Round(100*u.share)))
	}
	x.throttled += u.share * forecast.Counts.ThrottledShare()
	x.busy, x.capable = x.busy+min(use, 1)*float64(size), x.capable+float64(size)
}

func (x *expectation) at(qps float64) Expectation {
	return Expectation{
		QPS: qps, Throttled: x.throttled, Use: x.busy / x.capable,
		P50Millis: result.Millis(x.latency.Percentile(50)), P99Millis: result.Millis(x.latency.Percentile(99)),
	}
}

// options are the recommended size and one to either side. Each shows the forecast that decided it.
func (d *Decision) options() (options []Option) {
	peak := d.goal.PeakQPS
	for _, side := range []int{-1, 0, 1} {
		var x expectation
		o := Option{Meets: true, Recommended: side == 0}
		for _, u := range d.units {
			// A twentieth apart is as near as forecasts can be told apart.
			size := max(u.most+side*roundUpTo(float64(u.most)/20, u.step), min(u.step, u.most))
			m, misses := u.firstToMiss(slices.Concat([]queueing.Model{u.deciding}, u.fit.Plausible), size, peak)
			if !misses {
				m = u.deciding
			}
			x.add(u, u.forecast(m, size, peak), u.use(m, size, peak), size)
			o.Size, o.Meets = o.Size+size, o.Meets && !misses
		}
		// A size that was seen to fail, or that is smaller than one, misses whatever a model says.
		failed := d.proof.failed
		o.Meets = o.Meets && (failed.Step == nil || o.Size > failed.Size) && (len(d.brokeBelowPeak()) == 0 || o.Size > d.tested())
		o.Meets = o.Meets && (side >= 0 || !slices.ContainsFunc(d.units, func(u *unit) bool { return u.burstsDecide }))
		if o.Expectation = x.at(peak); side == 0 || o.Size != d.Size() {
			options = append(options, o)
		}
	}
	return options
}

// pressed reports whether the units were fitted, and some step showed one of them full.
func (d *Decision) pressed() bool {
	return len(d.units) > 0 && d.units[len(d.units)-1].judge != nil && (d.obstacle == nil || d.obstacle.reason != noModelFits) &&
		slices.ContainsFunc(d.units, func(u *unit) bool { return u.fit.Saturated })
}

// saturation is the rate at which the first unit fills, by its likeliest model.
func (d *Decision) saturation() float64 {
	rate := math.Inf(1)
	for _, u := range d.units {
		rate = min(rate, u.fit.Likeliest().Saturation()/u.share)
	}
	return rate
}

// curve is what the likeliest models expect of the size under test, from light load to past saturation.
func (d *Decision) curve() (curve []Expectation) {
	if !d.pressed() {
		return nil
	}
	const requests = 20_000 // enough for a line on a chart
	for _, use := range []float64{0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.5} {
		var x expectation
		for _, u := range d.units {
			m, judge := u.fit.Likeliest(), forecastJudge{}
			// A queue that never fills has no steady state to draw.
			if qps := use * d.saturation() * u.share; qps < 0.95*m.Saturation() || m.Places < queueing.Endless || m.Limiter.Rate > 0 {
				x.add(u, judge.forecast(m, 1, qps, requests), qps/m.Saturation(), m.Servers)
			} else {
				return curve
			}
		}
		curve = append(curve, x.at(use*d.saturation()))
	}
	return curve
}

// capacity brackets the highest rate at which the size under test meets the objectives.
// A short step can pass by luck, so where there are models the bracket is theirs.
func (d *Decision) capacity() *Capacity {
	var c Capacity
	open := d.loaded.where(func(s step) bool { return s.Concurrency == 0 && !s.Even })
	for _, s := range open {
		if s.verdict == result.Pass && s.Supports(d.objectives) {
			c.PassQPS = max(c.PassQPS, s.rate())
		}
	}
	for _, s := range d.loaded {
		if s.Concurrency == 0 && s.verdict == result.Fail && s.rate() > c.PassQPS {
			c.FailQPS = min(cmp.Or(c.FailQPS, s.rate()), s.rate())
		}
		if d.saturated(s) {
			c.SaturatedQPS = max(c.SaturatedQPS, s.Served)
		}
	}
	if d.pressed() {
		c.PassQPS, c.FailQPS, c.SaturatedQPS = math.Inf(1), math.Inf(1), d.saturation()
		for _, u := range d.units {
			low, high := u.sustains(u.fit.Likeliest(), 1)
			if cautious := cmp.Or(u.deciding, u.fit.Likeliest()); cautious != u.fit.Likeliest() {
				cautiousLow, _ := u.sustains(cautious, 1)
				low = min(low, cautiousLow)
			}
			c.PassQPS, c.FailQPS = min(c.PassQPS, low/u.share), min(c.FailQPS, high/u.share)
		}
	}
	if c == (Capacity{}) {
		return nil
	}
	return &c
}

// minimumHolds is the highest rate at which the recommended minimum meets the objectives.
func (d *Decision) minimumHolds() float64 {
	rate := math.Inf(1)
	for _, u := range d.units {
		low, _ := u.sustains(u.deciding, u.scale(u.deciding, u.least))
		rate = min(rate, low/u.share)
	}
	return max(rate, baseline(d.goal))
}

// sustains brackets, to 3%, the highest rate at which scale times a model's servers meet the objectives.
func (u *unit) sustains(m queueing.Model, scale float64) (low, high float64) {
	const resolution = 1.03
	low, high = leastUse*scale*m.Saturation(), scale*m.Saturation()
	passed := false
	for high > resolution*low {
		if middle := max(math.Sqrt(low*high), high/2); u.judge.passes(m, scale, middle) {
			low, passed = middle, true
		} else {
			high = middle
		}
	}
	if !passed {
		return 0, high
	}
	return low, high
}
