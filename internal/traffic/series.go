package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// MaxValues keeps the values of all series within 256 MB. It is six series for a month by the second.
	MaxValues  = 1 << 24
	mostSeries = 10_000
)

// seriesKey is a column of values, and the labels in its row.
type seriesKey struct{ column, label string }

func (k seriesKey) String() string { return strings.TrimSpace(k.label + " " + k.column) }

// point is one value of a series, or NaN for an empty cell, at a time in nanoseconds since 1970.
type point struct {
	at    int64
	value float64
}

type series struct {
	seriesKey
	points []point
	// per is the time that its cells state, as "12 req/s" does.
	per time.Duration
}

// seriesSet holds a table of rates or counts until its interval is known.
type seriesSet struct {
	amounts
	all    []*series
	byKey  map[seriesKey]*series
	points int
}

var errTooMuch = fmt.Errorf("there are over %d series or %d values; add the series up before the export, "+
	"or export longer intervals", mostSeries, MaxValues)

func (set *seriesSet) add(key seriesKey, at time.Time, cell string, weight float64) error {
	s := set.byKey[key]
	if s == nil {
		if set.byKey == nil {
			set.byKey = map[seriesKey]*series{}
		}
		s = &series{seriesKey: seriesKey{key.column, strings.Clone(key.label)}}
		set.byKey[s.seriesKey], set.all = s, append(set.all, s)
	}
	if set.points++; set.points > MaxValues || len(set.all) > mostSeries {
		return errTooMuch
	}
	value, per, ok := set.parse(cell)
	switch {
	case !ok && (payload.IsMissing(cell) || cell == "-" || cell == "undefined" || strings.EqualFold(cell, "no data")):
		value = math.NaN()
	case !ok || value < 0 || value*weight > mostRequests:
		return fmt.Errorf("%s in the column %s is not a number of requests; correct it, or leave the cell empty",
			payload.Quoted(cell), payload.Quoted(key.column))
	case per != 0 && s.per != 0 && per != s.per:
		return fmt.Errorf("the column %s changes its unit at %s; export it in one", payload.Quoted(key.column),
			payload.Quoted(cell))
	}
	s.per, s.points = cmp.Or(s.per, per), append(s.points, point{at.UnixNano(), value * weight})
	return nil
}

func (s *series) sum() (sum float64) {
	for _, p := range s.points {
		if p.value > 0 {
			sum += p.value
		}
	}
	return sum
}

// dropRepeats sorts the points and keeps the highest for each time. It counts the times whose values differed.
func (s *series) dropRepeats() (repeats, conflicts int) {
	slices.SortFunc(s.points, func(a, b point) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(b.value, a.value))
	})
	kept := s.points[:1]
	for _, p := range s.points[1:] {
		switch last := kept[len(kept)-1]; {
		case p.at != last.at:
			kept = append(kept, p)
		case p.value < last.value:
			conflicts++
		default:
			repeats++
		}
	}
	s.points = kept
	return repeats, conflicts
}

func (set *seriesSet) names() (names []string) {
	for _, s := range set.all {
		names = append(names, s.String())
	}
	return names
}

// choose leaves the series that add up to the traffic: a total if there is one, and else all of them.
func (set *seriesSet) choose(a *account) error {
	set.all = slices.DeleteFunc(set.all, func(s *series) bool {
		return !slices.ContainsFunc(s.points, func(p point) bool { return p.value >= 0 })
	})
	if len(set.all) == 0 {
		return errors.New("every value is empty; export a time with traffic")
	}
	names := payload.Listed(set.names())
	if total := set.total(); total != nil && len(set.all) > 1 {
		a.say("%s is the total of the series (%s), so it alone is used", payload.Quoted(total.String()), names)
		set.all = []*series{total}
	}
	if len(set.all) == 1 {
		return nil
	}
	for _, s := range set.all {
		// Parts of the traffic have names of their own. These are views of the whole, or not traffic at all.
		other := set.all[0].column != s.column
		if other && (namesTraffic(s.column) || isStatistic(s.column) || isStatistic(set.all[0].column)) ||
			s.label != set.all[0].label && (isStatistic(s.label) || otherWords.inName(s.label)) {
			return fmt.Errorf("the series (%s) are not parts that add up; export only the one that holds the requests",
				names)
		}
	}
	a.say("the sum of %d series", len(set.all))
	a.find(result.Warning, "traffic_series_added",
		"The traffic is the sum of %d series, each from its first value to its "+
			"last: %s. If they overlap, or are not all this target's, export only the right one.", len(set.all), names)
	return nil
}

// isStatistic reports a name such as "max", but not a query such as avg:hits{host:a}.
func isStatistic(name string) bool {
	return statisticWords.inName(name) && !strings.Contains(name, "{")
}

// total is the series that is called so, or that equals the sum of two or more others.
func (set *seriesSet) total() *series {
	largest, all := set.all[0], 0.0
	most := largest.sum()
	for _, s := range set.all {
		sum := s.sum()
		if all += sum; sum > most {
			largest, most = s, sum
		}
	}
	if totalNames.isName(largest.column) || totalNames.isName(largest.label) {
		return largest
	}
	if len(set.all) < 3 {
		return nil
	}
	// Values that were rounded to three digits, as in 1.23K, agree to within this share.
	const rounding = 0.01
	if math.Abs(all-2*most) > rounding*most {
		return nil
	}
	// One pod of three may take half the traffic over a week, but not at every moment.
	for _, p := range largest.points {
		var rest float64
		for _, s := range set.all {
			i, found := slices.BinarySearchFunc(s.points, p.at,
				func(q point, at int64) int { return cmp.Compare(q.at, at) })
			if found && s != largest && s.points[i].value > 0 {
				rest += s.points[i].value
			}
		}
		if math.Abs(rest-p.value) > rounding*p.value {
			return nil
		}
	}
	return largest
}

// measure is what the series' own cells and names say of its unit.
func (s *series) measure() measure {
	if s.per > 0 {
		return measure{per: s.per}
	}
	m := measureOf(s.column)
	if !m.known() || m.guessed {
		m = cmp.Or(measureOf(s.label), m)
	}
	if m.guessed && slices.ContainsFunc(s.points, func(p point) bool { return p.value > math.Floor(p.value) }) {
		return measure{}
	}
	return m
}

// measure settles the unit of all the series. It is unknown if nothing says what it is.
func (set *seriesSet) measure(unit Unit) (measure, error) {
	given := map[Unit]measure{QPS: {per: time.Second}, Count: {count: true}}[unit]
	var agreed measure
	for i, s := range set.all {
		m := s.measure()
		switch {
		case given.known() && m.per > 0 && m != given:
			return m, fmt.Errorf("%s says that it holds %v; leave out --traffic-unit %s, or correct the file",
				payload.Quoted(s.String()), m, unit)
		case given.known():
			m = given
		case i > 0 && (m.per != agreed.per || m.count != agreed.count):
			return m, fmt.Errorf("the series (%s) do not all state the same unit; export one of them, or give "+
				"--traffic-unit qps|count", payload.Listed(set.names()))
		}
		if m.count && s.isRunningTotal() {
			return m, fmt.Errorf("%s only ever rises, so it is a running total; export its rate() or increase()",
				payload.Quoted(s.String()))
		}
		agreed = m
	}
	return agreed, nil
}

// isRunningTotal reports a counter, which falls only when its process restarts.
func (s *series) isRunningTotal() bool {
	// Real counts rise about as often as they fall, so chance does not give this many rises for each fall.
	const risesPerFall = 20
	rises, falls := 0, 0
	for i := 1; i < len(s.points); i++ {
		if now, before := s.points[i].value, s.points[i-1].value; now > before {
			rises++
		} else if now < before {
			falls++
		}
	}
	return rises > risesPerFall*(falls+1) && vocabularyOf("total counter cumulative").inName(s.String())
}
