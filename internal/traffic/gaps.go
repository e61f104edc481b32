package traffic

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// addUp puts the series on the grid and adds them. A count has no row for an interval with no requests, so there a
// missing row is zero. A rate is sampled whatever the traffic, so there it is missing data, as an empty cell always is.
func (set *seriesSet) addUp(g grid, m measure, a *account) ([]float64, error) {
	// total is NaN where no series has a value.
	total := slices.Repeat([]float64{math.NaN()}, g.size)
	hasRow, filled := make([]bool, g.size), make([]bool, g.size)
	add := func(slot int, value float64) {
		if total[slot] >= 0 && value >= 0 {
			total[slot] += value
		} else if value >= 0 {
			total[slot] = value
		}
	}
	for _, s := range set.all {
		points, known := s.onGrid(g, m)
		for _, p := range points {
			hasRow[p.at] = true
		}
		// A series that is mostly absent, such as that of errors, is zero while others have values.
		from, to := int(known[0].at), int(known[len(known)-1].at)
		if len(set.all) == 1 || 2*len(known) <= to-from {
			for _, p := range known {
				add(int(p.at), p.value)
			}
			continue
		}
		own := make([]float64, to-from+1)
		if !m.count {
			own = slices.Repeat([]float64{math.NaN()}, len(own))
		}
		for _, p := range points {
			if i := int(p.at) - from; i >= 0 && i < len(own) {
				own[i] = p.value
			}
		}
		fillGaps(own, filled[from:], g.interval())
		for i, value := range own {
			add(from+i, value)
		}
	}
	zeros := 0
	for i := range total {
		if m.count && !hasRow[i] {
			total[i], zeros = 0, zeros+1
		}
	}
	fillGaps(total, filled, g.interval())
	return total, explainGaps(g, zeros, filled, a)
}

// onGrid returns the points with slots for times, and those of them that have a value.
func (s *series) onGrid(g grid, m measure) (points, known []point) {
	points = s.points[:0]
	for _, p := range s.points {
		p.at = int64(g.slot(p.at))
		switch n := len(points) - 1; {
		case n < 0 || points[n].at != p.at:
			points = append(points, p)
		case m.count && points[n].value >= 0 && p.value >= 0:
			points[n].value += p.value
		case p.value > points[n].value || math.IsNaN(points[n].value):
			points[n].value = p.value
		}
	}
	isEmpty := func(p point) bool { return math.IsNaN(p.value) }
	if !slices.ContainsFunc(points, isEmpty) {
		return points, points
	}
	return points, slices.DeleteFunc(slices.Clone(points), isEmpty)
}

// fillGaps replaces each NaN and marks it in filled. A short gap gets the higher of the values on its two sides. One of
// over an hour may hold a day's peak, so it gets the higher of the same time on the days before and after, if known.
func fillGaps(values []float64, filled []bool, interval time.Duration) {
	perDay := intervalsIn(day, interval)
	// highest is the highest of the values at these places, or -1.
	highest := func(places ...int) float64 {
		most := -1.0
		for _, i := range places {
			if i >= 0 && i < len(values) && values[i] > most {
				most = values[i]
			}
		}
		return most
	}
	for start := 0; start < len(values); start++ {
		end := start
		for end < len(values) && math.IsNaN(values[end]) {
			end++
		}
		beside := highest(start-1, end)
		for i := start; i < end; i++ {
			value := beside
			if other := highest(i-perDay, i+perDay); other >= 0 && time.Duration(end-start)*interval > time.Hour {
				value = other
			}
			values[i], filled[i] = value, true
		}
		start = end
	}
}

func explainGaps(g grid, zeros int, filled []bool, a *account) error {
	missing := 0
	for _, is := range filled {
		if is {
			missing++
		}
	}
	if 2*missing > g.size {
		return fmt.Errorf("%s of the intervals of %s have no value, which is too many to fill in; write 0 where there "+
			"was no traffic, or export a stretch with fewer gaps", percentOf(missing, g.size), Length(g.interval()))
	}
	if zeros > 0 {
		a.say("intervals with no row (%d) count as zero", zeros)
		a.find(result.Warning, "traffic_gaps",
			"%d of the traffic's %d intervals (%s) have no row, and count as having no requests. "+
				"If the export lost them, the bill is too low: give them rows with an empty value, and they are "+
				"filled in.",
			zeros, g.size, percentOf(zeros, g.size))
	}
	if missing > 0 {
		a.say("intervals with no value (%d) are filled in", missing)
		a.find(result.Warning, "traffic_gaps_filled",
			"%d of the traffic's %d intervals (%s) lack a value. Each gets the higher of "+
				"the values beside its gap or, in a gap of over an hour, of the same time on the days before and "+
				"after. Write 0 where there was no traffic.", missing, g.size, percentOf(missing, g.size))
	}
	if zeros+missing == 0 {
		a.say("no gaps")
	}
	return nil
}

// noteSilence points out a stretch with no logged request that is too long to be chance.
func noteSilence(t *result.Traffic, a *account) {
	longest, end, run := 0, 0, 0
	for i, count := range t.Counts {
		if run++; count > 0 {
			run = 0
		} else if run > longest {
			longest, end = run, i+1
		}
	}
	// At the mean rate, a stretch that should hold 30 requests is empty once in 10^13 tries.
	const shortest, expected = 10 * time.Minute, 30
	silence := time.Duration(longest) * t.Interval
	if silence >= shortest && t.Requests()*float64(longest)/float64(len(t.Counts)) > expected {
		a.find(result.Warning, "traffic_gaps",
			"No request is logged for %s from %s, which counts as idle time. If logging was off "+
				"or rows are missing, the bill is too low: export a stretch with no hole.",
			Length(silence), stamp(t.Start.Add(time.Duration(end-longest)*t.Interval)))
	}
}

// mendClockChanges looks at local times on the nights when America, Europe or Australia change their clocks. An hour
// that was skipped gets the traffic of the hour before. One that was counted twice is left, since it may be real.
func mendClockChanges(t *result.Traffic, a *account) {
	n := intervalsIn(time.Hour, t.Interval)
	for hour := t.Start.Truncate(time.Hour); n > 0 && hour.Before(t.Start.Add(t.Span())); hour = hour.Add(time.Hour) {
		// The interval that holds the start of the hour may hold requests from before it.
		i := int((hour.Sub(t.Start) + t.Interval - 1) / t.Interval)
		if !mayChangeClocks(hour) || i < n || i+2*n > len(t.Counts) {
			continue
		}
		sum := func(from int) float64 { return (&result.Traffic{Counts: t.Counts[from : from+n]}).Requests() }
		// Two hours in one give twice the usual count, and chance does not give half as much again of 100.
		const doubled, enough = 1.5, 100
		switch before, during, after := sum(i-n), sum(i), sum(i+n); {
		case during == 0 && min(before, after) > 0:
			copy(t.Counts[i:i+n], t.Counts[i-n:i])
			a.say("the empty hour from %s, when clocks may have gone forward, repeats the hour before", stamp(hour))
		case during > doubled*max(before, after, enough):
			a.find(result.Warning, "traffic_clock_change",
				"The hour from %s has %.1f times the requests of those beside it, and "+
					"clocks may have gone back then. If so the peak is overstated: export the times in UTC, or with "+
					"their zone.",
				stamp(hour), during/max(before, after))
		}
	}
}

func mayChangeClocks(hour time.Time) bool {
	first, second, last := hour.Day() <= 7, hour.Day() > 7 && hour.Day() <= 14, hour.Day() >= 25
	sundays := map[time.Month]bool{
		time.March: second || last, time.April: first, time.October: first || last, time.November: first,
	}
	return hour.Weekday() == time.Sunday && hour.Hour() >= 1 && hour.Hour() <= 3 && sundays[hour.Month()]
}
