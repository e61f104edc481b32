package payload

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// trace is logged traffic in order of arrival, timed from its first request.
type trace struct {
	start  time.Time
	rows   []logged
	speed  float64
	random *rand.Rand
	// tick is the step of the logged times, if they were rounded to seconds or minutes.
	tick time.Duration
}

func newTrace(rows []logged, speed float64, random *rand.Rand) (*trace, error) {
	t := &trace{rows: rows, speed: speed, random: random}
	sortByTime(rows)
	if t.span() == rows[0].at {
		return nil, errors.New("every request has the same time; export the times in full")
	}
	if t.tick = roundedTo(rows); t.tick > 0 {
		for i := range rows {
			rows[i].at += time.Duration(random.Int64N(int64(t.tick)))
		}
		sortByTime(rows)
	}
	start := rows[0].at
	t.start = time.Unix(0, int64(start)).UTC()
	for i := range rows {
		rows[i].at -= start
	}
	const longest = 366 * 24 * time.Hour
	if replayed := float64(t.span()) / speed; replayed > float64(longest) || replayed < float64(time.Microsecond) {
		return nil, errors.New("the replay would last over a year or under a microsecond; look at --speed and at the first and last times")
	}
	return t, nil
}

func sortByTime(rows []logged) {
	slices.SortFunc(rows, func(a, b logged) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.body, b.body)) })
}

func (t *trace) span() time.Duration { return t.rows[len(t.rows)-1].at }

// total is the number of requests that the rows stand for.
func (t *trace) total() (requests float64) {
	for _, row := range t.rows {
		requests += float64(row.weight)
	}
	return requests
}

// roundedTo notices an export that dropped the fractions. Sent as logged, its requests would go in volleys that never happened.
func roundedTo(rows []logged) time.Duration {
	tied := false
	for i := 1; i < len(rows) && !tied; i++ {
		tied = rows[i].at == rows[i-1].at
	}
	for _, tick := range []time.Duration{time.Minute, time.Second} {
		if tied && !slices.ContainsFunc(rows, func(r logged) bool { return r.at%tick != 0 }) {
			return tick
		}
	}
	return 0
}

// requests returns the due time and body of every request, with those that sampling left out.
func (t *trace) requests(bodies int) ([]time.Duration, []int32) {
	// An unlogged request is placed among this many neighbours on each side. Fewer would turn
	// chance gaps in the log into bursts; more would blur the edges of real ones.
	const neighbours = 25
	all := make([]logged, 0, int(t.total())+1)
	owed := 0.5
	for i, row := range t.rows {
		if row.body < 0 {
			row.body = t.random.Int32N(int32(bodies))
		}
		all = append(all, row)
		from, to := t.rows[max(i-neighbours, 0)].at, t.rows[min(i+neighbours, len(t.rows)-1)].at
		for owed += float64(row.weight) - 1; owed >= 1; owed-- {
			all = append(all, logged{at: from + time.Duration(t.random.Int64N(int64(to-from)+1)), body: row.body})
		}
	}
	sortByTime(all)
	times, order := make([]time.Duration, len(all)), make([]int32, len(all))
	for i, request := range all {
		times[i], order[i] = t.replayed(request.at), request.body
	}
	return times, order
}

func (t *trace) replayed(d time.Duration) time.Duration { return time.Duration(float64(d) / t.speed) }

func (t *trace) describe() *result.Trace {
	dispersion := t.dispersion()
	peak := t.peak(dispersion)
	return &result.Trace{
		Logged: int64(len(t.rows)), Span: t.replayed(t.span()), Speed: t.speed,
		BaselineQPS: min(t.baseline(), peak) * t.speed, PeakQPS: peak * t.speed,
		// Sampling hides all but its fraction of the excess over 1.
		Burstiness: 1 + (dispersion-1)*t.total()/float64(len(t.rows)),
	}
}

// peak is the rate of the busiest stretch that chance does not explain. The busiest single second of
// steady traffic is well above its rate, and sizing already leaves room for that. So windows of every length
// compete on their count less the most that luck could have added, and the winner's plain rate is returned.
func (t *trace) peak(dispersion float64) float64 {
	// The rows mark both ends of the span, so there is one gap fewer than there are rows.
	rate := t.total() * float64(len(t.rows)-1) / float64(len(t.rows)) / t.span().Seconds()
	surest := rate
	for window := max(time.Second, t.tick); window < t.span(); window += window / 2 {
		luck := math.Sqrt(2*math.Log(float64(t.span())/float64(window))) + 1.5
		var count, variance, most, mostVariance float64
		oldest := 0
		for _, row := range t.rows {
			w := float64(row.weight)
			for count, variance = count+w, variance+w*w; t.rows[oldest].at <= row.at-window; oldest++ {
				w := float64(t.rows[oldest].weight)
				count, variance = count-w, variance-w*w
			}
			if count > most {
				most, mostVariance = count, variance
			}
		}
		if sure := (most - luck*math.Sqrt(mostVariance*dispersion)) / window.Seconds(); sure > surest {
			surest, rate = sure, most/window.Seconds()
		}
	}
	return rate
}

// bin is the rows of one stretch of time, and the requests that they stand for.
type bin struct{ rows, requests float64 }

// bins cuts the trace into equal stretches, of a second or more, that hold about so many rows on average.
func (t *trace) bins(rows int) ([]bin, float64) {
	n := max(1, min(len(t.rows)/rows, int(t.span()/time.Second)))
	width := t.span().Seconds() / float64(n)
	bins := make([]bin, n)
	for _, row := range t.rows[1:] {
		b := &bins[min(int(row.at.Seconds()/width), n-1)]
		b.rows, b.requests = b.rows+1, b.requests+float64(row.weight)
	}
	return bins, width
}

// baseline is the usual rate while there is any traffic: the mean of the stretches that are within chance of the median one.
func (t *trace) baseline() float64 {
	bins, width := t.bins(25)
	bins = slices.DeleteFunc(bins, func(b bin) bool { return b.rows == 0 })
	slices.SortFunc(bins, func(a, b bin) int { return cmp.Compare(a.requests, b.requests) })
	median := bins[len(bins)/2]
	var requests, seconds float64
	for _, b := range bins {
		if math.Abs(b.requests-median.requests) <= 3*median.requests/math.Sqrt(median.rows) {
			requests, seconds = requests+b.requests, seconds+width
		}
	}
	return requests / seconds
}

// dispersion is the variance of the logged counts over their mean, or 1 if they cannot be told from
// Poisson traffic. It is taken from the smaller differences between neighbouring stretches, so that
// a daily curve or the edges of spikes, which the peak covers, do not count.
func (t *trace) dispersion() float64 {
	bins, _ := t.bins(10)
	var steps []float64
	for i := 1; i < len(bins); i++ {
		if a, b := bins[i-1].rows, bins[i].rows; a+b > 0 {
			steps = append(steps, (a-b)*(a-b)/(a+b))
		}
	}
	const fewest = 10
	if len(steps) < fewest {
		return 1
	}
	// For Poisson traffic a step is chi-squared with one degree. The lower 60% of those
	// average keptMean, with a relative error of about noise/√n.
	const keptMean, noise = 0.2146, 2.6
	slices.Sort(steps)
	kept := steps[:len(steps)*6/10]
	var sum float64
	for _, step := range kept {
		sum += step
	}
	if d := sum / float64(len(kept)) / keptMean; d > 1+3*noise/math.Sqrt(float64(len(steps))) {
		return d
	}
	return 1
}
