package payload

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// readCSV reads a table of text with a header, below any title and above any total.
func (s *source) readCSV(p *part, r *bufio.Reader, f format) error {
	head, _ := r.Peek(headSize) // a failure shows again at the next read
	d := sniffDialect(head, f)
	s.readAs, s.separator = "a table separated by "+separatorNames[d.separator], d.separator
	headerLine, err := d.findHeader(p, s.tabular)
	if err != nil {
		return err
	}
	if len(d.rows) > 0 && headerLine > d.rows[0].line {
		s.skipped(fmt.Sprintf("the column names are taken from line %d, and the title above it is skipped", headerLine))
	}

	bound := &recordBound{Reader: r, settings: s.settings}
	rows := d.reader(bound)
	var body *csvBody
	for at := (place{p, 0}); ; {
		bound.read = 0
		cells, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return csvError(at, err)
		}
		if at.line, _ = rows.FieldPos(0); at.line < headerLine || filled(cells) == 0 {
			continue
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return !utf8.ValidString(cell) }) {
			return at.errorf("%w", errNotUTF8)
		}
		if body == nil {
			body, err = s.startBody(at, cells)
		} else {
			err = body.add(at, cells)
		}
		if err != nil {
			return err
		}
	}
	if body != nil && body.total != nil {
		s.skipped(fmt.Sprintf("the row of totals in line %d is skipped", body.totalAt.line))
	}
	return nil
}

func csvError(last place, err error) error {
	var syntax *csv.ParseError
	if !errors.As(err, &syntax) {
		return place{last.part, last.line + 1}.errorf("%w", err)
	}
	return place{last.part, syntax.StartLine}.errorf(`%w; put the cell in quotes and write each quote inside it as ""`, syntax.Err)
}

// recordBound keeps a quote that is never closed from drawing the whole file into memory.
type recordBound struct {
	io.Reader
	*settings
	read int
}

func (b *recordBound) Read(p []byte) (int, error) {
	if b.read > b.recordLimit()+headSize {
		return 0, b.tooLong()
	}
	n, err := b.Reader.Read(p)
	b.read += n
	return n, err
}

// findHeader returns the line of the first row that names every column that the table mostly fills.
// The first column is exempt, since pandas leaves its index unnamed. With numbered, the columns after it may be named
// by numbers, as the series of a chart are by status codes.
func (d *dialect) findHeader(p *part, numbered bool) (int, error) {
	const longestTitle = 20
	if len(d.rows) == 0 {
		return 0, nil
	}
	var uses []int
	for _, row := range d.rows {
		uses = append(uses, make([]int, max(len(row.cells)-len(uses), 0))...)
		for i, cell := range row.cells {
			if cell != "" {
				uses[i]++
			}
		}
	}
	for n, row := range d.rows[:min(longestTitle, len(d.rows))] {
		complete := true
		for i := 1; i < len(uses); i++ {
			if 2*uses[i] > len(d.rows) && (i >= len(row.cells) || row.cells[i] == "") {
				complete = false
			}
		}
		if !complete {
			continue
		}
		// A well-filled row directly above may be the real header, short of a name.
		if above := d.rows[max(n-1, 0)]; above.line == row.line-1 && 2*filled(above.cells) > filled(row.cells) {
			break
		}
		names := row.cells
		if numbered && !slices.ContainsFunc(names, isDate) {
			names = names[:1]
		}
		if value := firstValue(names); value != "" {
			return 0, place{p, row.line}.errorf("expected the column names, but %s is a value; start the table with a row that names every column", quoted(value))
		}
		return row.line, nil
	}
	return 0, place{p, d.rows[0].line}.errorf("some columns have no name; start the table with one row that names every column, and quote cells that hold %s", separatorNames[d.separator])
}

// firstValue finds a number or date among would-be names. A run such as 0, 1, 2 or 2024, 2025 can be names.
func firstValue(names []string) string {
	var values []string
	for _, name := range names {
		_, isPoint := pointNumber.convert(nil, name)
		_, isComma := commaNumber.convert(nil, name)
		if isDate(name) && !mayBeVersion(name) || isPoint || isComma {
			values = append(values, name)
		}
	}
	if len(values) == 0 {
		return ""
	}
	start, _ := strconv.Atoi(values[0])
	for i, value := range values {
		if len(values) == 1 && value != "0" || value != strconv.Itoa(start+i) {
			return value
		}
	}
	return ""
}

// csvBody passes on the rows below the header.
type csvBody struct {
	sink   sink
	width  int // up to the last column that has a name
	wanted []int
	picked []string

	// total is a row that is held back, because it is no data if it is the last.
	total   []string
	totalAt place
}

func (s *source) startBody(at place, names []string) (*csvBody, error) {
	for names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	wanted, err := s.sink.header(at, slices.Clone(names), textCells)
	return &csvBody{sink: s.sink, width: len(names), wanted: wanted, picked: make([]string, len(wanted))}, err
}

func (b *csvBody) add(at place, cells []string) error {
	if total := b.total; total != nil {
		b.total = nil
		if err := b.pass(b.totalAt, total); err != nil {
			return err
		}
	}
	for _, label := range [...]string{"total", "totals", "grand total"} {
		if b.width > 1 && strings.EqualFold(cells[0], label) {
			b.total, b.totalAt = slices.Clone(cells), at
			return nil
		}
	}
	return b.pass(at, cells)
}

func (b *csvBody) pass(at place, cells []string) error {
	if len(cells) < b.width || filled(cells[b.width:]) > 0 {
		return at.errorf("the row has %s but the header has %d; give every row all its cells, and quote those that hold the separator", counted(len(cells), "cell"), b.width)
	}
	for i, position := range b.wanted {
		b.picked[i] = cells[position]
	}
	return b.sink.row(at, b.picked)
}
