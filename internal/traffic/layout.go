package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/payload"
)

// column is a column's name, and the cells that hold something in the first rows.
type column struct {
	name  string
	cells []string
}

// mostly lets a stray cell through, so that the row which has it can be named.
func (c column) mostly(is func(cell string) bool) bool {
	const enough = 200
	cells, n := c.cells[:min(len(c.cells), enough)], 0
	for _, cell := range cells {
		if is(cell) {
			n++
		}
	}
	return 2*n > len(cells)
}

func (c column) holdsTimes() bool {
	named := timeWords.inName(c.name) || c.name == ""
	return c.mostly(func(cell string) bool {
		_, err := payload.ParseArrival(cell, payload.EitherOrder)
		// A large number is a time only by its column's name.
		return (err == nil || errors.Is(err, payload.ErrDateOrder)) && (named || strings.ContainsAny(cell, "-/:"))
	})
}

func (c column) holdsAmounts() bool {
	point, comma := amounts{}, amounts{decimalComma: true}
	return c.mostly(func(cell string) bool {
		_, _, withPoint := point.parse(cell)
		_, _, withComma := comma.parse(cell)
		return withPoint || withComma
	})
}

// layout says what the columns of a table are, by their names.
type layout struct {
	// clock is the time of day, where time holds only the date.
	time, clock string
	order       payload.DateOrder
	zoned       bool
	// values hold requests, and labels tell series apart. A table with one row for each request has neither.
	values, labels []string
	decimalComma   bool
}

// findLayout decides from the first rows what a table is.
func findLayout(columns []column, separator rune, unit Unit) (l layout, err error) {
	times, err := l.findTime(columns)
	if err != nil {
		return l, err
	}
	columns = slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return c.name == l.time || c.name == l.clock && c.name != "" || c.holdsTimes()
	})
	values, err := findValues(columns, times, unit)
	if err != nil || len(values) == 0 {
		return l, err
	}
	var cells []string
	for _, c := range values {
		l.values, cells = append(l.values, c.name), append(cells, c.cells...)
	}
	for _, c := range columns {
		isLabel := len(c.cells) > 0 && !bodyNames.isName(c.name) && (namesLabel(c.name) || !c.mostly(isNumber))
		if isLabel && !slices.Contains(l.values, c.name) {
			l.labels = append(l.labels, c.name)
		}
	}
	l.decimalComma, err = usesDecimalComma(cells, separator)
	return l, err
}

// findTime picks the column of times, and returns those of the first rows in order.
func (l *layout) findTime(columns []column) (times []int64, err error) {
	rank := func(c column) int {
		switch {
		case !c.holdsTimes():
			return 0
		case slices.Contains(payload.TimeColumns, strings.ToLower(c.name)):
			return 4
		case !c.mostly(func(cell string) bool { return strings.Contains(cell, ":") || zoned.MatchString(cell) }):
			return 1 // dates alone
		case vocabularyOf("end stop to").inName(c.name):
			return 2
		}
		return 3
	}
	best := slices.MaxFunc(columns, func(a, b column) int { return cmp.Compare(rank(a), rank(b)) })
	if rank(best) == 0 {
		return nil, noTime(columns)
	}
	l.time = best.name
	cells := slices.Clone(best.cells)
	for _, c := range columns {
		if rank(best) == 1 && len(c.cells) == len(cells) && l.clock == "" && c.mostly(isClock) {
			l.clock = c.name
			for i := range cells {
				cells[i] += " " + c.cells[i]
			}
		}
	}
	l.order, l.zoned = dateOrder(cells), zoned.MatchString(cells[0])
	for _, cell := range cells {
		if t, _ := payload.ParseArrival(cell, l.order); !t.IsZero() { // a bad one is reported with its row
			times = append(times, t.UnixNano())
		}
	}
	slices.Sort(times)
	return times, nil
}

func isClock(cell string) bool {
	_, err := payload.ParseArrival("2026-01-01 "+cell, payload.EitherOrder)
	return err == nil
}

func noTime(columns []column) error {
	for _, c := range columns {
		if timeWords.inName(c.name) && len(c.cells) > 0 {
			if _, err := payload.ParseArrival(c.cells[0], payload.EitherOrder); err != nil {
				return fmt.Errorf("in the column %s, %s %w", payload.Quoted(c.name), payload.Quoted(c.cells[0]), err)
			}
		}
	}
	return fmt.Errorf("none of the columns (%s) holds times; export a column named time, with cells such as "+
		"2026-03-02T08:00:00Z", payload.Listed(namesOf(columns)))
}

func namesOf(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	return names
}

// findValues gives the columns that hold requests, or none where each row is one request.
func findValues(columns []column, times []int64, unit Unit) ([]column, error) {
	var named, possible []column
	logged, measured := false, false
	for _, c := range columns {
		isSeries := bodyNames.isName(c.name) && c.holdsAmounts()
		logged = logged || requestNames.isName(c.name) && !isSeries
		measured = measured || c.mostly(isNumber) && !namesLabel(c.name)
		switch {
		case namesTraffic(c.name) && (len(c.cells) == 0 || c.mostly(isNumber)):
			named = append(named, c)
		case !namesOther(c.name) && (len(c.cells) == 0 || c.holdsAmounts()):
			possible = append(possible, c)
		}
	}
	hasCells := func(c column) bool { return len(c.cells) > 0 }
	// A series has its times on a grid, or nearly so. Requests come at any moment, but their times may be rounded.
	steps := stepsBetween(times)
	step, even := usualStep(steps)
	even = even && step >= int64(time.Second)
	rounded := !slices.ContainsFunc(steps, func(s int64) bool { return s%int64(time.Second) != 0 })
	switch {
	case len(named) > 0:
		return named, nil
	case !logged && slices.ContainsFunc(possible, hasCells) && (even || rounded || unit != ""):
		return possible, nil
	case !logged && (measured || len(possible) > 0) && even && len(steps) == len(times)-1:
		return nil, fmt.Errorf("there is one row for every %s, but none of the columns (%s) holds requests; name that "+
			"column qps or count, or keep only the times if each row is one request",
			Length(time.Duration(step)), payload.Listed(namesOf(columns)))
	case unit != "":
		return nil, errors.New("--traffic-unit does not apply, as no column holds a number of requests and so " +
			"each row is one; leave it out, or name that column qps or count")
	}
	return nil, nil
}
