package traffic

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/pkg/result"
)

// stepsBetween gives the distances between sorted times that differ.
func stepsBetween(times []int64) (steps []int64) {
	for i := 1; i < len(times); i++ {
		if times[i] != times[i-1] {
			steps = append(steps, times[i]-times[i-1])
		}
	}
	return steps
}

// usualStep is the median of the steps, which it sorts, and whether nearly all are close to a multiple of that.
// So a scrape may be a little late, or missing.
func usualStep(steps []int64) (step int64, even bool) {
	if len(steps) == 0 {
		return 0, false
	}
	slices.Sort(steps)
	step = steps[(len(steps)-1)/2]
	// The median of late scrapes is only near their period, and the error would add up along the grid.
	for _, round := range []time.Duration{time.Minute, 5 * time.Second, time.Second} {
		if near := time.Duration(step).Round(round); steps[len(steps)/4] != steps[len(steps)*3/4] &&
			(near-time.Duration(step)).Abs() < near/50 {
			step = int64(near)
			break
		}
	}
	odd := 0
	for _, s := range steps {
		if off := s % step; s < step*3/4 || min(off, step-off) > step/4 {
			odd++
		}
	}
	// An export may end with a point at the moment when it was made.
	const oneIn = 50
	return step, odd <= len(steps)/oneIn || odd == 1 && len(steps) > 10 && steps[0] < step && step%steps[0] != 0
}

// grid is a row of equal intervals. Its times are in nanoseconds.
type grid struct {
	first, step int64
	size        int
}

func (g grid) slot(at int64) int { return int((at - g.first + g.step/2) / g.step) }

func (g grid) interval() time.Duration { return time.Duration(g.step) }

func (set *seriesSet) grid() (grid, error) {
	var steps []int64
	first, last := int64(math.MaxInt64), int64(0)
	for _, s := range set.all {
		first, last = min(first, s.points[0].at), max(last, s.points[len(s.points)-1].at)
		for i := 1; i < len(s.points); i++ {
			steps = append(steps, s.points[i].at-s.points[i-1].at)
		}
	}
	if len(steps) == 0 && first != last {
		return grid{}, fmt.Errorf("no two rows have the same labels (%s); export only the time and the requests",
			payload.Listed(set.names()))
	} else if len(steps) == 0 {
		return grid{}, errOneTime
	}
	step, even := usualStep(steps)
	if !even { // a sparse count has more gaps than rows, yet its rows are still on a grid
		step = steps[0]
		if step < int64(finestBin) || slices.ContainsFunc(steps, func(s int64) bool { return s%step != 0 }) {
			return grid{}, errors.New("the times are not evenly spaced, so it is unclear what time each value " +
				"covers; export one row for each second or minute, or keep only the times if each row is one request")
		}
	}
	g := grid{first: first, step: step}
	if g.size = g.slot(last) + 1; g.size > result.MaxTrafficIntervals {
		return g, fmt.Errorf("%s in steps of %s is over the limit of %d intervals; export less, or longer intervals",
			Length(time.Duration(last-first)), Length(g.interval()), result.MaxTrafficIntervals)
	}
	return g, checkSpan(time.Unix(0, first), time.Unix(0, last))
}

func (set *seriesSet) traffic(unit Unit, a *account) (*result.Traffic, error) {
	repeats, conflicts := 0, 0
	for _, s := range set.all {
		same, different := s.dropRepeats()
		repeats, conflicts = repeats+same, conflicts+different
	}
	if err := set.choose(a); err != nil {
		return nil, err
	}
	g, err := set.grid()
	if err != nil {
		return nil, err
	}
	if err := set.explainRepeats(repeats, conflicts, g, a); err != nil {
		return nil, err
	}
	m, err := set.measure(unit)
	if err != nil {
		return nil, err
	}
	// By the second a rate is a count, and they differ only in what a missing row means.
	if !m.known() && (g.interval() != time.Second || len(set.all[0].points) < g.size) {
		return nil, fmt.Errorf("%s may be requests a second, or requests in each %s; say which with --traffic-unit "+
			"qps|count, or keep only the times if each row is one request", payload.Quoted(set.all[0].String()),
			Length(g.interval()))
	}
	m.count = m.per == 0
	a.say("%s as %v, every %s", payload.Quoted(set.all[0].column), m, Length(g.interval()))
	values, err := set.addUp(g, m, a)
	if err != nil {
		return nil, err
	}
	t := &result.Traffic{Start: time.Unix(0, g.first).UTC(), Interval: g.interval(), Counts: make([]float32, g.size)}
	for i, value := range values {
		if !m.count {
			value *= float64(g.step) / float64(m.per)
		}
		if t.Counts[i] = float32(value); value > mostRequests {
			return nil, fmt.Errorf("one interval has over %g requests; check --traffic-unit", mostRequests)
		}
	}
	return t, nil
}

// explainRepeats allows for exports that overlap, and for the hour that a local clock repeats in autumn.
func (set *seriesSet) explainRepeats(repeats, conflicts int, g grid, a *account) error {
	times := set.points - repeats - conflicts
	// Beyond two such hours, or a third of a short file, the rows are more likely to be series that lost their labels.
	inTwoHours := 2 * len(set.byKey) * int(max(time.Hour/g.interval(), 1))
	if conflicts > min(max(inTwoHours, times/100), times/3+1) {
		return fmt.Errorf("%d rows repeat a time with another value, and no column tells them apart; add them up "+
			"before the export, keep the column that names their series, or keep only the times if each row is one "+
			"request", conflicts)
	}
	if repeats > 0 {
		a.say("repeated rows (%d) count once", repeats)
	}
	if conflicts > 0 {
		a.say("a time with several values has the highest")
		a.find(result.Warning, "traffic_repeated_times",
			"%d rows repeat a time with another value, as when exports overlap or "+
				"clocks go back, and the highest is used. If they should be added, add them up before the export.",
			conflicts)
	}
	return nil
}
