package payload

import (
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// Rows takes a table from ReadRows.
type Rows interface {
	// Header names the columns of the rows that follow, and returns the positions of those that are wanted. It comes
	// again with each part of a folder, and with each new field of JSON rows. separator is that of CSV, and else zero.
	Header(names []string, separator rune) (wanted []int, err error)
	// Row takes the wanted cells as text, with a null as "". The slice is reused.
	Row(cells []string) error
	// Document is offered the first JSON value of the input, and reports whether it has taken that as a whole table.
	Document(value gjson.Result) (taken bool, err error)
}

// ReadRows streams a file, a folder of parts, or stdin for the name -, in any of the forms that a payload's table may
// have. It keeps no row. It returns the form in words, and its errors name the file and the line.
func ReadRows(name string, stdin io.Reader, rows Rows) (readAs string, err error) {
	s := &source{settings: &settings{Options: Options{Stdin: stdin}, tabular: true}}
	s.name, s.sink = displayName(name), &rowSink{source: s, rows: rows}
	err = s.read(name)
	return s.readAs, err
}

// rowSink makes tables and JSON objects look alike.
type rowSink struct {
	*source
	rows   Rows
	syntax cellSyntax
	cells  []string

	// fields are all that JSON rows have had so far, since Spark leaves a null out of its row.
	fields []string
	// cellOf gives the place in cells of each of the fields, or -1.
	cellOf  map[string]int
	offered bool
}

func (r *rowSink) header(at place, names []string, syntax cellSyntax) ([]int, error) {
	r.syntax, r.fields, r.cellOf = syntax, nil, nil
	wanted, err := r.rows.Header(names, r.separator)
	return wanted, at.wrap(err)
}

func (r *rowSink) row(at place, cells []string) error {
	if r.syntax == jsonCells {
		for i, cell := range cells {
			cells[i] = cellText(cell)
		}
	}
	return at.wrap(r.rows.Row(cells))
}

func (r *rowSink) value(at place, text []byte) error {
	value := gjson.ParseBytes(text)
	if !r.offered {
		r.offered = true
		if taken, err := r.rows.Document(value); taken || err != nil {
			return at.wrap(err)
		}
	}
	if value.IsArray() {
		return at.wrap(eachElement(value, r.object))
	}
	return at.wrap(r.object(value))
}

func (r *rowSink) object(row gjson.Result) error {
	// Each new field starts the table again, so their number must be bounded.
	const mostFields = 1000
	if !row.IsObject() {
		return errors.New("expected a row, as a JSON object whose fields are the columns")
	}
	if r.cellOf == nil {
		r.cellOf = map[string]int{}
	}
	known := len(r.fields)
	clear(r.cells)
	row.ForEach(func(name, cell gjson.Result) bool {
		if i, seen := r.cellOf[name.Str]; !seen {
			r.fields, r.cellOf[name.Str] = append(r.fields, name.Str), -1
		} else if i >= 0 {
			r.cells[i] = cellText(cell.Raw)
		}
		return len(r.fields) <= mostFields
	})
	switch {
	case len(r.fields) > mostFields:
		return errors.New("the rows have over " + strconv.Itoa(mostFields) + " fields; export fewer")
	case len(r.fields) == 0:
		return errors.New("the row is empty")
	case len(r.fields) == known:
		return r.rows.Row(r.cells)
	}
	wanted, err := r.rows.Header(slices.Clone(r.fields), 0)
	if err != nil {
		return err
	}
	for i, name := range r.fields {
		r.cellOf[name] = slices.Index(wanted, i)
	}
	r.cells = make([]string, len(wanted))
	return r.object(row)
}

// ParseNumber reads a cell such as 1,234.5 or, with decimalComma, 1.234,5.
func ParseNumber(cell string, decimalComma bool) (float64, bool) {
	point, group := byte('.'), byte(',')
	if decimalComma {
		point, group = group, point
	}
	text, ok := appendNumber(make([]byte, 0, 32), cell, point, group)
	if !ok {
		return 0, false
	}
	number, err := strconv.ParseFloat(string(text), 64)
	return number, err == nil
}

// IsMissing reports a cell that says "no value".
func IsMissing(cell string) bool { return isMissing(cell) }

// Quoted makes a user's text fit for a message.
func Quoted(text string) string { return quoted(text) }

// Listed makes a user's names fit for a message.
func Listed(names []string) string { return listed(names) }
