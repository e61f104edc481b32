package payload

import (
	"fmt"
	"slices"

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

// TooLargeError is a request over the limit of its target.
type TooLargeError struct{ error }

func (b *builder) emit(body []byte, w work) error {
	if limit := b.bodyLimit(); len(body) > limit {
		return TooLargeError{fmt.Errorf("a request is %s; send less in each (see --rows)", b.overLimit(limit))}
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
