package traffic

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// HeadRows are held until they show what the columns are. These cover two weeks by the minute, and so
	// enough dates to tell the day from the month.
	HeadRows  = 20_000
	headCells = 1 << 20
	// LongestCell is more than any time, number or label needs, and less than a body in a column of any name.
	LongestCell = 256

	fractionColumn = "sampling_fraction"
)

// Table turns the rows of a table into traffic. It is a payload.Rows.
type Table struct {
	source    string
	unit      Unit
	separator rune
	// names are all the columns so far, and places gives the position among them of each cell of a row.
	names  []string
	places []int
	// row is the latest row, with a cell for each of the names and an empty one last.
	row  []string
	head [][]string
	// labelled is set for CloudWatch's CSV, whose first rows describe the columns.
	labelled bool

	layout    *layout
	layoutErr error
	at        struct {
		time, clock, fraction int
		values, labels        []int
	}
	log    requestLog
	series seriesSet
}

// NewTable starts a table, whose source is named in errors and in the traffic.
func NewTable(source string, unit Unit) *Table { return &Table{source: source, unit: unit} }

// Header names the columns of the rows that follow, and returns the positions of those that Row takes.
func (t *Table) Header(names []string, separator rune) (wanted []int, err error) {
	t.separator, t.places = separator, nil
	t.labelled = len(names) > 1 && names[0] == "Id" && t.names == nil
	// A log may have large columns of any type, and only two of its columns matter.
	isLog := slices.ContainsFunc(names, requestNames.isName) && !slices.ContainsFunc(names, namesTraffic) &&
		slices.ContainsFunc(names, isLoggedTime)
	for i, name := range names {
		if isFraction(name) {
			name = fractionColumn
		}
		// Grafana gives the same name to series that differ only in what it does not show.
		for n, base := 2, name; slices.Contains(t.places, slices.Index(t.names, name)); n++ {
			name = fmt.Sprintf("%s (%d)", base, n)
		}
		if !slices.Contains(t.names, name) {
			if t.layout != nil && (namesTraffic(name) || t.layout.values != nil && separator != 0) {
				return nil, fmt.Errorf("the column %s is not in the rows before; give all rows the same columns",
					payload.Quoted(name))
			}
			t.names = append(t.names, name)
		}
		if !isLog || isLoggedTime(name) || name == fractionColumn {
			wanted, t.places = append(wanted, i), append(t.places, slices.Index(t.names, name))
		}
	}
	t.row = make([]string, len(t.names)+1)
	t.locate()
	return wanted, nil
}

func isFraction(name string) bool { return vocabulary{"samplingfraction"}.isName(name) }

func isLoggedTime(name string) bool {
	return slices.Contains(payload.TimeColumns, strings.ToLower(name))
}

// locate finds the layout's columns in a row.
func (t *Table) locate() {
	if t.layout == nil {
		return
	}
	find := func(names ...string) (places []int) {
		for _, name := range names {
			places = append(places, slices.Index(t.names, name))
		}
		return places
	}
	t.at.time, t.at.clock, t.at.fraction = find(t.layout.time)[0], len(t.names), len(t.names)
	if t.layout.clock != "" {
		t.at.clock = find(t.layout.clock)[0]
	}
	if slices.Contains(t.names, fractionColumn) {
		t.at.fraction = find(fractionColumn)[0]
	}
	t.at.values, t.at.labels = find(t.layout.values...), find(t.layout.labels...)
}

// Row takes the cells that Header asked for.
func (t *Table) Row(cells []string) error {
	if t.labelled && t.takeLabels(cells) {
		return nil
	}
	for i, cell := range cells {
		t.row[t.places[i]] = startOfWindow(cell[:min(len(cell), LongestCell)])
	}
	if t.layout != nil {
		return t.add(t.row)
	}
	held := make([]string, len(t.names))
	for i := range held {
		held[i] = strings.Clone(t.row[i]) // so that the rest of its line is freed
	}
	if t.head = append(t.head, held); len(t.head) == HeadRows || len(t.head)*len(held) > headCells {
		t.layoutErr = t.readHead()
	}
	return t.layoutErr
}

// takeLabels skips the rows that CloudWatch puts below its header, and names the columns from them.
func (t *Table) takeLabels(cells []string) bool {
	t.labelled = len(cells) == len(t.names) &&
		slices.Contains([]string{"StatusCode", "Messages", "Full label", "Label"}, cells[0])
	if t.labelled && cells[0] == "Label" {
		t.names[0] = "time"
		for i := 1; i < len(cells); i++ {
			if t.names[i] = cells[i]; slices.Contains(t.names[:i], cells[i]) {
				t.names[i] += fmt.Sprintf(" (%d)", i)
			}
		}
	}
	return t.labelled
}

// readHead decides on the layout, and then counts the rows that were held.
func (t *Table) readHead() error {
	columns := make([]column, len(t.names))
	for i, name := range t.names {
		columns[i].name = name
		for _, row := range t.head {
			if i < len(row) && !payload.IsMissing(row[i]) {
				columns[i].cells = append(columns[i].cells, row[i])
			}
		}
	}
	l, err := findLayout(columns, t.separator, t.unit)
	if err != nil {
		return err
	}
	t.layout, t.series.decimalComma = &l, l.decimalComma
	t.locate()
	for i, row := range t.head {
		if err := t.add(append(row, make([]string, len(t.row)-len(row))...)); err != nil {
			return fmt.Errorf("row %d of the data: %w", i+1, err)
		}
	}
	t.head = nil
	return nil
}

func (t *Table) add(row []string) error {
	when := row[t.at.time]
	if t.layout.clock != "" {
		when += " " + row[t.at.clock]
	}
	at, err := payload.ParseArrival(when, t.layout.order)
	if err != nil {
		return fmt.Errorf("the time %s %w", payload.Quoted(when), err)
	}
	weight, err := payload.RequestsPerRow(row[t.at.fraction])
	if err != nil {
		return err
	}
	if t.layout.values == nil {
		return t.log.add(at, 1, weight)
	}
	labels := make([]string, 0, 8)
	for _, i := range t.at.labels {
		labels = append(labels, row[i])
	}
	label := strings.Join(labels, " ")
	for n, i := range t.at.values {
		if err := t.series.add(seriesKey{t.layout.values[n], label}, at, row[i], weight); err != nil {
			return err
		}
	}
	return nil
}

// Traffic ends the table. format says in words what it was read from.
func (t *Table) Traffic(format string) (*result.Traffic, []result.Finding, error) {
	a := &account{clauses: []string{format}}
	traffic, err := t.finish(a)
	if err == nil && traffic.Requests() == 0 {
		err = fmt.Errorf("there is no request in the %s that it covers; export a time with traffic",
			Length(traffic.Span()))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", t.source, err)
	}
	a.noteLimits(traffic)
	traffic.Source, traffic.ReadAs = t.source, strings.Join(a.clauses, "; ")
	return traffic, a.findings, nil
}

// decide settles the layout of a table that has ended before its head was full.
func (t *Table) decide() error {
	switch {
	case t.layout != nil:
		return nil
	case len(t.head) == 0 || len(t.names) == 0:
		return errOneTime
	}
	return t.readHead()
}

func (t *Table) finish(a *account) (traffic *result.Traffic, err error) {
	if err := t.decide(); err != nil {
		return nil, err
	}
	zone := "UTC unless they state a zone"
	if t.layout.zoned {
		zone = "in the zone that they state"
	}
	a.say("times from %s, %s", payload.Quoted(strings.TrimSpace(t.layout.time+" "+t.layout.clock)), zone)
	if t.layout.values != nil {
		traffic, err = t.series.traffic(t.unit, a)
	} else if traffic, err = t.log.traffic(a); err == nil {
		a.say("one row for each request, counted every %s; a time with no row had no requests",
			Length(traffic.Interval))
	}
	if err != nil {
		return nil, err
	}
	if !t.layout.zoned {
		mendClockChanges(traffic, a)
	}
	if t.layout.values == nil {
		noteSilence(traffic, a)
	}
	return traffic, nil
}

// intervalsIn is how many of the traffic's intervals make d, or zero if no whole number does.
func intervalsIn(d, interval time.Duration) int {
	if d%interval != 0 {
		return 0
	}
	return int(d / interval)
}
