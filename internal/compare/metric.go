package compare

import (
	"math"
	"slices"

	"github.com/loadtest/loadtest/pkg/report"
)

// deviations is how many standard deviations count as noise: about one chance
// in two thousand for a metric. Student's t would ask for 22 with three
// baselines and so pass everything; there the margin guards against chance.
const deviations = 3.3

const (
	millis  = "ms"
	percent = "%"

	medianLatency = "latency p50"
	emptyShare    = "empty results"
)

// metric is a quantity that can regress. Shares are compared by their
// difference, as they are often zero, and all others by their ratio.
type metric struct {
	name, unit string
	// least is the largest change that is too small to matter, however large its ratio.
	least float64
	// higherIsBetter is set for a throughput.
	higherIsBetter bool
	// purchase is set for a size or a bill.
	purchase bool
	read     func(*measured) (reading, bool)
}

// reading is one run's value of a metric.
type reading struct {
	value float64
	// noise is the standard error within the run, on the metric's scale.
	noise float64
	// blur is how much better the truth may be for want of resolution, on the same scale.
	blur float64
}

func (m metric) isShare() bool { return m.unit == percent }

// scale puts a value where noise adds and more is worse.
func (m metric) scale(value float64) float64 {
	switch {
	case m.isShare():
		return value
	case m.higherIsBetter:
		return -math.Log(value)
	}
	return math.Log(value)
}

func (m metric) unscale(x float64) float64 {
	switch {
	case m.isShare():
		return x
	case m.higherIsBetter:
		return math.Exp(-x)
	}
	return math.Exp(x)
}

// worse is by how much to is worse than from.
func (m metric) worse(from, to float64) float64 { return m.scale(to) - m.scale(from) }

// allowance is the worsening from base that the user has said is no regression.
func (m metric) allowance(base, margin float64) float64 {
	if m.higherIsBetter {
		return m.worse(base, base*max(0, 1-margin))
	}
	return m.worse(base, base+max(base*margin, m.least))
}

// level sums up some readings: their mean and their typical noise within a
// run, and the deviation between them.
type level struct {
	centre, within, between float64
	runs                    float64
}

func (m metric) levelOf(readings []reading, margin float64) level {
	var xs, noises []float64
	for _, r := range readings {
		xs, noises = append(xs, m.scale(r.value)), append(noises, r.noise)
	}
	xs = withoutStrays(xs, 2*m.allowance(m.unscale(median(xs)), max(margin, DefaultMargin)))
	// A trend swells the spread about the mean, and a zigzag that between neighbours. Noise swells both.
	var neighbours float64
	for i := 1; i < len(xs); i++ {
		neighbours += square(xs[i]-xs[i-1]) / 2
	}
	return level{
		centre:  mean(xs),
		within:  median(noises),
		between: math.Sqrt(min(neighbours, sumOfSquares(xs)) / float64(max(len(xs)-1, 1))),
		runs:    float64(len(xs)),
	}
}

// withoutStrays drops values far from the rest, so that one bad night cannot blind the gate.
func withoutStrays(xs []float64, near float64) []float64 {
	centre := median(xs)
	var distances []float64
	for _, x := range xs {
		distances = append(distances, math.Abs(x-centre))
	}
	const fiveDeviations = 5 * 1.4826 // in median distances, for normal noise
	far := max(near, fiveDeviations*median(distances))
	return slices.DeleteFunc(xs, func(x float64) bool { return math.Abs(x-centre) > far })
}

func (m metric) delta(baselines []reading, run reading, margin float64) report.Delta {
	before := m.levelOf(baselines, margin)
	betweenRuns := before.between * math.Sqrt(1+1/before.runs)
	withinRuns := math.Sqrt(square(run.noise) + square(before.within)/before.runs)
	base := m.unscale(before.centre)
	// A change must clear the margin by two standard errors, or drift and chance together would pass for one.
	room := max(m.allowance(base, margin)+2*withinRuns, deviations*max(betweenRuns, withinRuns))
	d := report.Delta{
		Metric: m.name, Unit: m.unit, Result: report.DeltaSame,
		Baseline: rounded(base), Run: rounded(run.value), Threshold: rounded(m.unscale(before.centre + room + run.blur)),
	}
	// The slack keeps a change of exactly the allowance from turning on rounding.
	if change := m.worse(base, run.value); change > room+run.blur+1e-9 {
		d.Result = report.DeltaRegressed
	} else if -change > room+1e-9 {
		d.Result = report.DeltaBetter
	}
	return d
}

// drift holds the newest of readings, the last of which is the candidate's,
// against the oldest. Several runs on each side see what one run cannot.
func (m metric) drift(readings []reading, margin float64) (d report.Delta, drifted bool) {
	if len(readings) < 2*driftRuns {
		return d, false
	}
	all, run := m.levelOf(readings, margin), readings[len(readings)-1]
	then, now := m.levelOf(readings[:driftRuns], margin), m.levelOf(readings[len(readings)-driftRuns:], margin)
	base := m.unscale(then.centre)
	noise := max(all.between, all.within) * math.Sqrt(1/then.runs+1/now.runs)
	limit := then.centre + max(m.allowance(base, margin), deviations*noise) + run.blur + 1e-9
	d = report.Delta{
		Metric: m.name, Unit: m.unit, Result: report.DeltaDrifted,
		Baseline: rounded(base), Run: rounded(run.value), Threshold: rounded(m.unscale(limit)),
	}
	// The candidate must be past the limit itself, so that a fix passes at once.
	return d, min(now.centre, m.scale(run.value)) > limit
}

func mean(xs []float64) float64 {
	var sum float64
	for _, x := range xs {
		sum += x
	}
	return sum / float64(len(xs))
}

// sumOfSquares is taken about the mean.
func sumOfSquares(xs []float64) float64 {
	var sum float64
	centre := mean(xs)
	for _, x := range xs {
		sum += square(x - centre)
	}
	return sum
}

func median(xs []float64) float64 {
	sorted := slices.Sorted(slices.Values(xs))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func square(x float64) float64 { return x * x }

func rounded(x float64) float64 { return math.Round(x*1000) / 1000 }
