package payload

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// frame is a table that pandas' to_json wrote as one JSON object. Its cells are JSON.
type frame struct {
	orient string
	names  []string
	rows   [][]string
}

// readFrame passes a file's only value on as a table, if it is a frame.
func (s *source) readFrame(at place, text []byte) (isFrame bool, err error) {
	f, err := s.findFrame(at.name, members(gjson.ParseBytes(text)))
	if err != nil {
		return false, at.errorf("%w", err)
	}
	if f == nil {
		return false, nil
	}
	s.readAs = "pandas' JSON (orient " + f.orient + ")"
	at = place{&part{at.name, "row"}, 1}
	wanted, err := s.sink.header(at, f.names, jsonCells)
	cells := make([]string, len(wanted))
	for ; err == nil && at.line <= len(f.rows); at.line++ {
		row := f.rows[at.line-1]
		if len(row) != len(f.names) {
			return true, at.errorf("the row has %s for %s", counted(len(row), "cell"), counted(len(f.names), "column"))
		}
		for i, position := range wanted {
			cells[i] = row[position]
		}
		err = s.sink.row(at, cells)
	}
	return true, err
}

// findFrame gives nil for an object that is a request or a row.
func (s *source) findFrame(file string, fields object) (*frame, error) {
	stated := s.format == pandasColumnsFormat || s.format == pandasIndexFormat
	switch {
	case stated:
	case s.example || s.verbatim() && !s.servesMLflow() || isEnvelope(fields):
		return nil, nil
	case fields.get("schema").Get("fields").IsArray() && fields.get("data").IsArray():
		return tableFrame(fields)
	// For a model, the split orient is already the body of a request.
	case isBareSplit(fields) && fields.has("columns") && !fields.has("params") &&
		(s.takesOneValue() || s.Replay != "" || s.tabular || len(s.types) > 0):
		return splitFrame(fields), nil
	}
	g, err := newGrid(fields)
	switch {
	case g == nil && stated:
		return nil, errors.New("this is not an object of objects with the same keys, as pandas writes; " +
			"leave out --payload-format")
	case g == nil:
		return nil, err
	case stated:
		return g.frame(s.format == pandasColumnsFormat), nil
	}
	innerRows, outerRows := areRowLabels(g.inner), areRowLabels(g.outer)
	if innerRows != outerRows {
		return g.frame(innerRows), nil
	}
	// With no numbers for labels, it may as well be one row whose cells are objects.
	isLines := strings.Contains(file, ".jsonl") || strings.Contains(file, ".ndjson")
	if !innerRows && (isLines || s.verbatim() || len(g.outer) == 1) {
		return nil, nil
	}
	// A column has one type, and a row usually has several.
	byColumns, byIndex := g.frame(true), g.frame(false)
	switch columns, index := byColumns.hasTypedColumns(), byIndex.hasTypedColumns(); {
	case columns && !index:
		return byColumns, nil
	case index && !columns && (outerRows || len(g.outer) > 2): // a pair, such as from and to, is as likely one row
		return byIndex, nil
	}
	return nil, errors.New("cannot tell whether the outer keys are columns or rows; " +
		"give --payload-format pandas-columns or pandas-index, or put it in [ ] if it is one row")
}

// isEnvelope reports whether an object has nothing but what MLflow takes in a request.
func isEnvelope(fields object) bool {
	return fields.hasAny(envelopeKeys) && !slices.ContainsFunc(fields, func(m member) bool {
		return m.name != "params" && !slices.Contains(envelopeKeys, m.name)
	})
}

// rowLabel matches the usual labels of pandas' rows: numbers, times, and the tuples of a MultiIndex.
var rowLabel = regexp.MustCompile(`^(-?\d+(\.\d+)?|\d{4}-\d\d-\d\d.*|\(.*,.*\))$`)

func areRowLabels(keys []string) bool {
	return len(keys) > 0 && !slices.ContainsFunc(keys, func(key string) bool { return !rowLabel.MatchString(key) })
}

// grid is an object of objects that all have the same keys.
type grid struct {
	outer, inner []string
	cells        [][]string // by outer and then inner key
}

// newGrid gives nil for any other object, with an error if it has the labels of a frame.
func newGrid(fields object) (*grid, error) {
	if len(fields) == 0 || slices.ContainsFunc(fields, func(m member) bool { return m.raw[0] != '{' }) {
		return nil, nil
	}
	g := &grid{outer: fields.names(), inner: members(gjson.Parse(fields[0].raw)).names()}
	position := make(map[string]int, len(g.inner))
	for i, key := range g.inner {
		position[key] = i
	}
	for _, outer := range fields {
		inner, cells := members(gjson.Parse(outer.raw)), make([]string, len(g.inner))
		for _, m := range inner {
			if i, known := position[m.name]; known {
				cells[i] = m.raw
			}
		}
		switch {
		case len(inner) > 0 && len(inner) == len(cells) && !slices.Contains(cells, ""):
			g.cells = append(g.cells, cells)
		case areRowLabels(g.outer) || areRowLabels(g.inner):
			return nil, fmt.Errorf("this looks like a pandas frame, but %s has other keys than %s; "+
				`save it with orient="records", or put it in [ ] if it is one row`,
				quoted(outer.name), quoted(g.outer[0]))
		default:
			return nil, nil
		}
	}
	return g, nil
}

func (g *grid) frame(outerAreColumns bool) *frame {
	if !outerAreColumns {
		return &frame{"index", g.inner, g.cells}
	}
	f := &frame{"columns", g.outer, make([][]string, len(g.inner))}
	for _, column := range g.cells {
		for i, cell := range column {
			f.rows[i] = append(f.rows[i], cell)
		}
	}
	return f
}

// hasTypedColumns reports whether each column holds one kind of JSON value, nulls aside.
func (f *frame) hasTypedColumns() bool {
	kinds := make([]gjson.Type, len(f.names))
	for _, row := range f.rows {
		for i, cell := range row {
			kind := gjson.Parse(cell).Type
			if kind == gjson.True {
				kind = gjson.False
			}
			if kinds[i] == gjson.Null {
				kinds[i] = kind
			} else if kind != gjson.Null && kind != kinds[i] {
				return false
			}
		}
	}
	return true
}

func splitFrame(fields object) *frame {
	f := &frame{orient: "split"}
	for _, name := range fields.get("columns").Array() {
		f.names = append(f.names, name.String())
	}
	for _, row := range fields.get("data").Array() {
		var cells []string
		for _, cell := range row.Array() {
			cells = append(cells, cell.Raw)
		}
		f.rows = append(f.rows, cells)
	}
	return f
}

// unnamedIndex matches the names that the table orient makes up for an index that has none.
var unnamedIndex = regexp.MustCompile(`^(index|level_\d+)$`)

// tableFrame reads a Table Schema with its data. An index that has a name is a column, as it is in pandas' CSV.
func tableFrame(fields object) (*frame, error) {
	schema, f := fields.get("schema"), &frame{orient: "table"}
	columns := schema.Get("fields").Array()
	keys := schema.Get("primaryKey").Array()
	for _, c := range columns {
		name := c.Get("name").String()
		isKey := slices.ContainsFunc(keys, func(k gjson.Result) bool { return k.Str == name })
		if isKey && unnamedIndex.MatchString(name) {
			name = "__index_level_" + name
		}
		f.names = append(f.names, name)
	}
	for _, row := range fields.get("data").Array() {
		values, cells := row.Map(), make([]string, len(columns))
		for i, c := range columns {
			value := values[c.Get("name").String()]
			delete(values, c.Get("name").String())
			if cells[i] = value.Raw; !value.Exists() {
				cells[i] = "null"
			} else if at, isTime := parseISO(value.Str); isTime && c.Get("type").Str == "datetime" {
				cells[i] = string(appendTime(nil, at))
			}
		}
		if len(values) > 0 {
			return nil, fmt.Errorf("row %d has %s, which the schema lacks; save the table again",
				len(f.rows)+1, listed(slices.Sorted(maps.Keys(values))))
		}
		f.rows = append(f.rows, cells)
	}
	return f, nil
}
