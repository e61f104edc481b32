package payload

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// columnType is what --column-type can name.
type columnType struct {
	readings []reading // in order of preference
	long     bool
}

var columnTypes = map[string]columnType{
	"string":        {readings: []reading{plainText}},
	"long":          {readings: []reading{pointNumber, commaNumber}, long: true},
	"double":        {readings: []reading{pointNumber, commaNumber}},
	"decimal-comma": {readings: []reading{commaNumber}},
	"boolean":       {readings: []reading{boolean}},
	"datetime":      {readings: []reading{dayFirst, monthFirst}},
	"day-first":     {readings: []reading{dayFirst}},
	"month-first":   {readings: []reading{monthFirst}},
	"json":          {readings: []reading{jsonValue}},
}

var inferredType = columnType{readings: []reading{pointNumber, commaNumber, boolean, dayFirst, monthFirst, jsonList}}

// settingType leaves dates as they are written, and a cell of JSON for requestRow to read.
var settingType = columnType{readings: []reading{pointNumber, commaNumber, boolean}}

// column finds the one type that fits all its cells, and then writes them as JSON.
type column struct {
	name   string
	stated bool // by --column-type
	long   bool
	// lenient makes a mixed column text without complaint.
	lenient bool
	// setting marks a column beside a query or prompt, and holdsJSON one whose text may spell out an object or list.
	setting, holdsJSON bool

	candidates     []*candidate
	values, blanks int // blanks are all the missing values, of which empties are the empty cells
	empties        int
	first          string // value
	hasCodes       bool
	// twoWays is the first cell to which two readings give different values.
	twoWays *cellAt

	reading reading
}

// candidate is the evidence for one reading.
type candidate struct {
	reading       reading
	fits, misfits int
	firstMisfit   *cellAt
	fractional    bool
	scratch       []byte
}

type cellAt struct {
	at   place
	text string
}

func newColumn(name string, t columnType, stated bool) *column {
	c := &column{name: name, stated: stated, long: t.long, reading: plainText}
	for _, r := range t.readings {
		c.candidates = append(c.candidates, &candidate{reading: r})
	}
	return c
}

func (c *column) observe(at place, cell string) {
	if c.isMissing(cell) {
		if c.blanks++; cell == "" {
			c.empties++
		}
		return
	}
	if c.values++; c.values == 1 {
		c.first = strings.Clone(cell)
	}
	c.hasCodes = c.hasCodes || isCode(cell) || mayBeVersion(cell)
	var previous *candidate
	for _, k := range c.candidates {
		// A reading that is plainly wrong is not worth trying on a million more cells.
		if k.misfits > 20 && k.misfits > 2*k.fits {
			k.misfits++
			continue
		}
		if !k.try(cell, c.long) {
			if k.misfits++; k.firstMisfit == nil {
				k.firstMisfit = &cellAt{at, strings.Clone(cell)}
			}
			continue
		}
		if previous != nil && c.twoWays == nil && !bytes.Equal(previous.scratch, k.scratch) &&
			(k.reading.isNumber() || !isDotted(cell)) {
			c.twoWays = &cellAt{at, strings.Clone(cell)}
		}
		k.fits++
		previous = k
	}
}

func (k *candidate) try(cell string, long bool) (ok bool) {
	if k.scratch, ok = k.reading.convert(k.scratch[:0], cell); !ok || !k.reading.isNumber() {
		return ok
	}
	if long {
		k.scratch = asLong(k.scratch, 0)
		return isWhole(k.scratch)
	}
	k.fractional = k.fractional || !isWhole(k.scratch)
	return true
}

// fitting returns the readings that hold for every cell.
func (c *column) fitting() []*candidate {
	if !c.stated && (c.values == 0 || c.hasCodes) {
		return nil
	}
	var all []*candidate
	for _, k := range c.candidates {
		if k.misfits == 0 {
			all = append(all, k)
		}
	}
	return all
}

// decimalMarks says which marks the table's unambiguous columns use.
type decimalMarks struct{ point, comma bool }

func (m *decimalMarks) learn(c *column) {
	if fit := c.fitting(); len(fit) == 1 {
		m.point = m.point || fit[0].reading == pointNumber
		m.comma = m.comma || fit[0].reading == commaNumber
	}
}

// settle chooses the type once every cell has been observed.
func (c *column) settle(marks decimalMarks) error {
	fit := c.fitting()
	if len(fit) == 0 {
		return c.strayCell()
	}
	chosen := fit[0]
	if len(fit) > 1 && c.twoWays != nil {
		switch {
		case !chosen.reading.isNumber():
			return c.errorAt(c.twoWays, "can be read with the day or the month first; say which with --column-type %s=day-first or =month-first", c.name)
		case c.stated: // the point it is
		case marks.comma && !marks.point:
			chosen = fit[1]
		case marks.comma || !marks.point && strings.Contains(c.twoWays.text, ","):
			return c.errorAt(c.twoWays, "may have a decimal mark or a thousands mark; say which with --column-type %s=double, =long or =decimal-comma", c.name)
		}
	}
	c.reading = chosen.reading
	c.long = c.long || !c.stated && !chosen.fractional
	return nil
}

// strayCell names the cell that spoils a column whose other cells have a type.
func (c *column) strayCell() error {
	best := c.candidates[0]
	for _, k := range c.candidates {
		if k.fits > best.fits {
			best = k
		}
	}
	expected := best.reading.String()
	if c.long {
		expected = "a whole number"
	}
	switch {
	case c.stated:
		return c.errorAt(best.firstMisfit, "is not %s, as --column-type says; mend the cell or change the type", expected)
	case c.lenient || c.values == 0 || c.hasCodes || best.fits < best.misfits:
		return nil
	}
	return c.errorAt(best.firstMisfit, "is not %s like the rest of the column; mend the cell, or send the column as text with --column-type %s=string", expected, c.name)
}

func (c *column) errorAt(cell *cellAt, format string, args ...any) error {
	return fmt.Errorf("%s, column %s: %s %s", cell.at, quoted(c.name), quoted(cell.text), excerpt(fmt.Sprintf(format, args...), 400))
}

// isMissing spares the setting none, as in tool_choice and reasoning_effort.
func (c *column) isMissing(cell string) bool {
	return isMissing(cell) && (!c.setting || cell != "none")
}

// isNull applies the rule for missing values: in text only an empty cell is one, as NA may be Namibia.
func (c *column) isNull(cell string) bool {
	return cell == "" || (c.reading != plainText || (c.values == 0 || c.setting) && !c.stated) && c.isMissing(cell)
}

func (c *column) appendCell(dst []byte, cell string) []byte {
	if c.isNull(cell) {
		return append(dst, "null"...)
	}
	start := len(dst)
	dst, _ = c.reading.convert(dst, cell) // observe has seen it fit
	switch {
	case !c.reading.isNumber():
		return dst
	case c.long:
		return asLong(dst, start)
	default:
		return asDouble(dst, start)
	}
}

var (
	amountWithUnit = regexp.MustCompile(`^-?\p{Sc} ?[\d.,]+$|^-?[\d.,]+( ?[\p{Sc}%]| \pL{1,3})$`)
	serialDay      = regexp.MustCompile(`^[345]\d{4}([.,]\d+)?$`)
	nameOfTime     = regexp.MustCompile(`(?i)date|timestamp|[_ ](at|on)$`)
)

// doubt says how a spreadsheet's formatting seems to have changed the column's type.
func (c *column) doubt() string {
	switch {
	case c.stated:
		return ""
	case c.reading == plainText && amountWithUnit.MatchString(c.first):
		return "is sent as text, because its cells have units, like " + quoted(c.first) + "; if the model wants numbers, save it without them"
	case c.reading == plainText && mayBeVersion(c.first) && isDate(c.first):
		return "is sent as text, as " + quoted(c.first) + " may be a code or a version; " +
			"if it holds dates, give --column-type with day-first or month-first"
	case c.reading.isNumber() && serialDay.MatchString(c.first) && nameOfTime.MatchString(c.name):
		return "is sent as numbers, but " + quoted(c.first) + " looks like a spreadsheet's count of days; if the model wants dates, format it as dates and save again"
	}
	return ""
}

func (c *column) typeName() string {
	switch {
	case c.reading.isNumber() && c.long:
		return "long"
	case c.reading == commaNumber:
		return "double with a decimal comma"
	}
	return [...]string{"double", "", "boolean", "datetime", "datetime, month first", "list", "json", "string"}[c.reading]
}
