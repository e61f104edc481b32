package payload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

var (
	// envelopeKeys are MLflow's four ways to send rows or tensors.
	envelopeKeys = []string{"dataframe_split", "dataframe_records", "instances", "inputs"}
	// conversationKeys mark the bodies that MLflow hands to chat models and agents with no envelope.
	conversationKeys = []string{"messages", "prompt", "input"}
)

// exampleRows is the most rows that a bare array can have and still be taken for one request.
const exampleRows = 100

func (o object) hasAny(names []string) bool { return slices.ContainsFunc(names, o.has) }

// Unenveloped reports whether the load has a body that MLflow answers with the model's bare output, and not under predictions.
func (s *Set) Unenveloped() bool {
	return slices.ContainsFunc(s.Bodies, func(body []byte) bool { return members(gjson.ParseBytes(body)).hasAny(conversationKeys) })
}

// shapeForModel passes whole bodies through, and wraps bare data.
func (b *builder) shapeForModel(value gjson.Result, fields object) error {
	switch {
	case fields != nil && len(b.queryColumns) > 0:
		values, params, err := b.pickValues(fields)
		if err != nil || len(values) == 0 {
			return err
		}
		if inner := members(values[0]); inner.hasAny(envelopeKeys) {
			inner = append(inner, params...)
			return cmp.Or(inner.checkNames(), b.emitEdited(values[0], inner, work{rows: countRows(inner)}))
		}
		return b.addRowWith(keyed("inputs"), values[0].Raw, params)
	case fields.hasAny(envelopeKeys), fields.hasAny(conversationKeys) && !b.reshapesRows():
		if n := len(slices.DeleteFunc(slices.Clone(envelopeKeys), func(key string) bool { return !fields.has(key) })); n > 1 {
			return errors.New("a body takes exactly one of dataframe_split, dataframe_records, instances and inputs")
		}
		b.scratch = append(b.scratch[:0], value.Raw...)
		return b.emit(b.scratch, work{rows: countRows(fields)})
	case isBareSplit(fields):
		return b.shapeSplit(fields)
	case value.IsArray():
		return b.shapeArray(value)
	case value.IsObject() && len(fields) == 0, value.Type == gjson.Null:
		b.empty++
		return nil
	case b.alone && !b.reshapesRows() && isNamedTensors(fields):
		return b.wrapWhole("inputs", value.Raw)
	default:
		return b.addBareRow(value)
	}
}

func isBareSplit(fields object) bool {
	return fields.get("data").IsArray() && !slices.ContainsFunc(fields, func(m member) bool {
		return !slices.Contains([]string{"columns", "data", "index", "params"}, m.name)
	})
}

func isNamedTensors(fields object) bool {
	return len(fields) > 0 && !slices.ContainsFunc(fields, func(m member) bool { return m.raw[0] != '[' })
}

// isOneRequest tells a saved example from a whole table.
func (b *builder) isOneRequest(rows gjson.Result) bool {
	if b.reshapesRows() || b.piecemeal {
		return false
	}
	return !b.alone || length(rows) <= exampleRows
}

func (b *builder) wrapWhole(key, data string) error {
	b.wrapped("bare data is wrapped in " + key + " and sent as one request; --rows splits it into rows, and --payload-format raw sends it as it is")
	body := append(object{{key, data}}, b.params...)
	return b.emit(body.appendTo(nil), work{rows: countRows(body)})
}

func (b *builder) shapeSplit(fields object) error {
	data := fields.get("data")
	if length(data) == 0 {
		b.empty++
		return nil
	}
	if fields.has("params") {
		b.params = object{{"params", fields.get("params").Raw}}
		defer func() { b.params = nil }()
		fields.remove("params")
	}
	if b.isOneRequest(data) {
		return b.wrapWhole("dataframe_split", fields.String())
	}
	if fields.has("index") {
		b.skipped(indexSkipped)
	}
	var names, keptNames []string
	for _, name := range fields.get("columns").Array() {
		names = append(names, name.String())
	}
	e := splitEnvelope(fields.get("columns").Raw)
	var kept []int
	if b.picksColumns() {
		var err error
		if kept, err = b.keptColumns(names); err != nil {
			return err
		}
		for _, i := range kept {
			keptNames = append(keptNames, names[i])
		}
		e = splitEnvelope(jsonStrings(keptNames))
	}
	return eachElement(data, func(row gjson.Result) error {
		cells := row.Array()
		if names != nil && len(cells) != len(names) {
			return fmt.Errorf("the row has %s for %s", counted(len(cells), "cell"), counted(len(names), "column"))
		}
		if kept != nil {
			row.Raw = string(appendArray(nil, len(kept), func(dst []byte, i int) []byte { return append(dst, cells[kept[i]].Raw...) }))
		}
		return b.addRow(e, row.Raw)
	})
}

func (b *builder) shapeArray(array gjson.Result) error {
	first := array.Get("0")
	inner := members(first)
	flat := !first.IsObject() && !first.IsArray()
	switch {
	case !first.Exists():
		b.empty++
		return nil
	case inner.hasAny(envelopeKeys), inner.has("messages"), inner.has("custom_id"), isBareSplit(inner), inner != nil && len(b.queryColumns) > 0:
		return b.shapeEach(array)
	case b.piecemeal, flat && !b.alone:
		return b.addBareRow(array)
	case b.isOneRequest(array) && first.IsObject():
		return b.wrapWhole("dataframe_records", array.Raw)
	case b.isOneRequest(array), first.Type == gjson.Number && !b.reshapesRows():
		return b.wrapWhole("inputs", array.Raw)
	}
	return eachElement(array, b.addBareRow)
}

func (b *builder) addBareRow(row gjson.Result) error {
	picks := b.picksColumns()
	switch {
	case !row.IsObject() && picks:
		return errors.New("--columns and --drop-columns need rows whose columns have names")
	case !row.IsObject():
		return b.addRow(keyed("inputs"), row.Raw)
	case !picks:
		return b.addRow(keyed("dataframe_records"), row.Raw)
	}
	picked, err := b.pickFields(members(row))
	if err != nil {
		return err
	}
	return b.addRow(keyed("dataframe_records"), picked.String())
}

// countRows is zero for a body that has none.
func countRows(body object) int32 {
	for _, key := range envelopeKeys {
		data := body.get(key)
		if key == "dataframe_split" {
			data = data.Get("data")
		}
		if named := members(data); len(named) > 0 {
			data = gjson.Parse(named[0].raw)
		}
		if data.IsArray() {
			return int32(length(data))
		}
	}
	return 0
}
