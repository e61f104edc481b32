package payload

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/result"
)

// builder turns the records of one input into bodies of the shape that the target takes.
type builder struct {
	*source
	out *store
	// alone is set if the input is one JSON value, which is then an example of a request and not a row.
	alone bool

	groups []*rowGroup
	empty  int // records with nothing to send
	// found holds the names of --columns and --drop-columns that some JSON row has; it is nil until one is picked from.
	found   map[string]bool
	scratch []byte
	// params go beside the rows of the value in hand.
	params object
	// laidOut is the layout of the last row, which the next most likely shares.
	laidOut struct {
		layout
		names []string
		both  bool
	}
}

// rowGroup is rows that wait to be batched into one envelope.
type rowGroup struct {
	envelope
	count     int
	appendRow func(dst []byte, i int) []byte
	rows      []string
}

// envelope is the text on either side of an array of rows.
type envelope struct{ name, open, close string }

func keyed(key string) envelope { return envelope{key, `{"` + key + `":`, "}"} }

// with adds fields after the rows.
func (e envelope) with(beside object) envelope {
	if len(beside) > 0 {
		e.close = strings.TrimSuffix(e.close, "}") + "," + strings.TrimPrefix(beside.String(), "{")
	}
	return e
}

func splitEnvelope(columns string) envelope {
	if columns == "" {
		return envelope{"dataframe_split", `{"dataframe_split":{"data":`, "}}"}
	}
	return envelope{"dataframe_split", `{"dataframe_split":{"columns":` + columns + `,"data":`, "}}"}
}

// build adds the input's bodies to the store. The pools' weights are relative to each other.
func (in *input) build(out *store) ([]pool, error) {
	if in.sample.len() == 0 {
		return nil, fmt.Errorf("%s has no requests or rows; export it again", in.name)
	}
	b := &builder{source: &in.source, out: out, alone: in.table == nil && in.sample.offered == 1}
	first := len(out.bodies)
	if err := b.addRecords(in); err != nil {
		return nil, err
	}
	if err := b.checkPicks(); err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	var pools []pool
	if whole := len(out.bodies) - first; whole > 0 {
		pools = append(pools, pool{first, whole, float64(whole)})
		if b.Rows != "" {
			b.wrapped("whole request bodies keep their own rows, whatever --rows says")
		}
	}
	for _, g := range b.groups {
		batched, err := b.batch(g)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.name, err)
		}
		pools = append(pools, batched...)
	}
	if len(pools) == 0 {
		return nil, fmt.Errorf("%s has nothing to send: every record is empty", in.name)
	}
	b.tellFields()
	if b.empty > 0 {
		b.add(result.Warning, "payload_skipped", counted(b.empty, "record")+" with nothing to send left out")
	}
	return pools, nil
}

// checkPicks refuses a name that no JSON row had.
func (b *builder) checkPicks() error {
	for _, name := range slices.Concat(b.Columns, b.DropColumns) {
		if b.found != nil && !b.found[name] {
			return fmt.Errorf("no row has the column %s that --columns or --drop-columns names", quoted(name))
		}
	}
	return nil
}

func (b *builder) addRecords(in *input) error {
	t := in.table
	if t != nil {
		columns, err := t.settle(&b.notes)
		if err != nil {
			return err
		}
		b.readAs += " with " + counted(in.sample.offered, "row") + " of " + columns
	}
	if t != nil && !b.takesOneValue() {
		named, e := b.Target.Kind == result.Features, splitEnvelope(jsonStrings(t.names))
		if named {
			e = keyed("dataframe_records")
		}
		b.groups = []*rowGroup{{envelope: e, count: in.sample.len(), appendRow: func(dst []byte, i int) []byte {
			return t.appendRow(dst, in.sample.record(i).data, named)
		}}}
		return nil
	}
	add := b.addValue
	if t != nil {
		add = func(packed []byte) error {
			row, err := t.requestRow(packed)
			if err != nil {
				return err
			}
			return b.shapeFields(gjson.Parse(row.String()), row)
		}
	}
	for r := range in.sample.records() {
		if err := add(r.data); err != nil {
			return r.at.errorf("%w", err)
		}
	}
	return nil
}

// addValue shapes one JSON value for the target.
func (b *builder) addValue(text []byte) error {
	switch {
	case b.verbatim() && !b.needsEnvelope(text):
		return b.emitVerbatim(text)
	case b.rowsOnly:
		return b.addBareRow(gjson.ParseBytes(text))
	case b.example && b.alone && b.isModel() && b.Target.Kind != result.Features:
		return b.shapeExample(gjson.ParseBytes(text))
	}
	return b.shape(gjson.ParseBytes(text))
}

// emitVerbatim sends a model's body as it is.
func (b *builder) emitVerbatim(body []byte) error {
	return b.emit(body, work{rows: countRows(members(gjson.ParseBytes(body)))})
}

func (b *builder) shape(value gjson.Result) error {
	fields := members(value)
	if fields.get("body").IsObject() && (fields.has("custom_id") || fields.has("url")) {
		b.add(result.Note, "payload_target_ignored", "the body of each batch line is sent; a URL in a file never directs the load")
		value = fields.get("body")
		fields = members(value)
	}
	if len(fields) > 0 && b.takesOneValue() {
		if err := fields.checkNames(); err != nil {
			return err
		}
		if b.picksColumns() {
			var err error
			if fields, err = b.pickFields(fields); err != nil {
				return err
			}
			fields = slices.DeleteFunc(fields, func(m member) bool { return !value.Get(gjson.Escape(m.name)).Exists() })
		}
	}
	return b.shapeFields(value, fields)
}

// shapeFields takes a value and those of its fields that are to be used.
func (b *builder) shapeFields(value gjson.Result, fields object) error {
	switch {
	case b.isIndex():
		return b.shapeQuery(value, fields)
	case b.isModel():
		return b.shapeForModel(value, fields)
	default:
		return b.shapePrompt(value, fields)
	}
}

// shapeEach takes an array as a list of records.
func (b *builder) shapeEach(array gjson.Result) error {
	b.alone = false
	return eachElement(array, b.shape)
}

func (b *builder) emit(body []byte, w work) error {
	if limit := b.bodyLimit(); len(body) > limit {
		return fmt.Errorf("a request is %s; send less in each (see --rows)", b.overLimit(limit))
	}
	if b.out.size > maxPrepared {
		return fmt.Errorf("the requests come to over %d MB; give fewer rows or sizes of request", maxPrepared/mebibyte)
	}
	b.out.add(body, w)
	return nil
}

// emitEdited sends the original text if the edits changed nothing.
func (b *builder) emitEdited(original gjson.Result, edited object, w work) error {
	if slices.Equal(members(original), edited) {
		b.scratch = append(b.scratch[:0], original.Raw...)
	} else {
		b.scratch = edited.appendTo(b.scratch[:0])
	}
	return b.emit(b.scratch, w)
}

// addRowWith adds a row that has settings of its own. It shares a request only with rows that have the same.
func (b *builder) addRowWith(e envelope, row string, beside object) error {
	if e = e.with(beside); len(beside) == 0 || b.Rows != "" {
		return b.addRow(e, row)
	}
	e = e.with(b.params)
	b.scratch = append(b.scratch[:0], e.open+"["+row+"]"+e.close...)
	return b.emit(b.scratch, b.batchWork(1))
}

// batchWork is the work of the rows in scratch.
func (b *builder) batchWork(rows int) work {
	if b.isModel() {
		return work{rows: int32(rows)}
	}
	return tokenWork(members(gjson.ParseBytes(b.scratch)))
}

func (b *builder) addRow(e envelope, row string) error {
	const mostEnvelopes = 100
	e = e.with(b.params)
	i := slices.IndexFunc(b.groups, func(g *rowGroup) bool { return g.envelope == e })
	if i < 0 {
		if i = len(b.groups); i == mostEnvelopes {
			return errors.New("the rows have too many different columns or settings to share requests; " +
				"leave out those that vary with --drop-columns")
		}
		g := &rowGroup{envelope: e}
		g.appendRow = func(dst []byte, i int) []byte { return append(dst, g.rows[i]...) }
		b.groups = append(b.groups, g)
	}
	g := b.groups[i]
	g.rows, g.count = append(g.rows, row), g.count+1
	return nil
}

// batch makes one pool of bodies for each size of the mix. The last bodies are
// filled up from the first rows, so that every request has the size asked for.
func (b *builder) batch(g *rowGroup) ([]pool, error) {
	b.applied["--rows"] = true
	if b.Rows == "" {
		b.wrapped("each row is sent as one request, wrapped in " + g.name + "; --rows puts several in each")
	} else {
		b.wrapped("rows are wrapped in " + g.name + ", " + excerpt(b.Rows, 100) + " to a request")
	}
	requests := float64(g.count) / b.meanRows()
	var pools []pool
	next := 0
	for _, size := range b.mix {
		if size.rows > g.count {
			b.wrapped(fmt.Sprintf("requests of %d rows repeat some of the %d that there are", size.rows, g.count))
		}
		p := pool{first: len(b.out.bodies), count: max(1, int(math.Ceil(requests*size.share-1e-9))), weight: requests * size.share}
		for range p.count {
			b.scratch = appendArray(append(b.scratch[:0], g.open...), size.rows, func(dst []byte, i int) []byte {
				if len(dst) > b.bodyLimit() {
					return dst
				}
				return g.appendRow(dst, (next+i)%g.count)
			})
			b.scratch, next = append(b.scratch, g.close...), next+size.rows
			if err := b.emit(b.scratch, b.batchWork(size.rows)); err != nil {
				return nil, err
			}
		}
		pools = append(pools, p)
	}
	return pools, nil
}
