package payload

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/result"
)

// logged is one row of an inference table.
type logged struct {
	at     time.Duration // since 1970, and later since the first row
	weight float32       // the requests that it stands for
	// body is the number of its record in the sample, and later of its body; -1 if there is none.
	body int32
}

// withheldBody marks a row whose body was logged, and stayed in the warehouse.
const withheldBody = -2

// traceReader is the sink for an inference table.
type traceReader struct {
	*input
	syntax   cellSyntax
	rows     []logged
	requests float64
}

func (s *settings) replay() (*Set, error) {
	a := newAssembly(s)
	r := &traceReader{input: s.newInput(s.Replay, a.digest, s.budget)}
	r.sink = r
	if err := r.read(s.Replay); err != nil {
		return nil, err
	}
	if len(r.rows) < 2 {
		return nil, fmt.Errorf("%s has %s; a replay needs at least 2", r.name, counted(len(r.rows), "row"))
	}
	unlogged, err := r.buildBodies(&a.store)
	if err != nil {
		return nil, err
	}
	t, err := newTrace(r.rows, s.Speed, seeded(s.Seed, traceStream))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.name, err)
	}
	times, order := t.requests(len(a.bodies))
	info := t.describe()
	info.Unlogged, info.Requests = int64(unlogged), int64(len(times))

	r.readAs += ", an inference table of " + counted(len(r.rows), "row")
	r.explain(t, info)
	a.addFile(r.input, len(a.bodies), 1)
	set := a.finish(order)
	set.Start, set.Times, set.Info.Trace = t.start, times, info
	return set, nil
}

func (r *traceReader) explain(t *trace, info *result.Trace) {
	r.add(result.Note, "trace_hides_throttling", "requests that were throttled may be missing from an inference table, so the real peak may be higher than the logged one")
	if info.Requests > info.Logged {
		r.add(result.Note, "trace_sampled", fmt.Sprintf("by its sampling_fraction the %d logged requests stand for %d; the others are placed among them and reuse their bodies", info.Logged, info.Requests))
	}
	if info.Unlogged > 0 {
		r.add(result.Warning, "trace_unlogged_bodies", fmt.Sprintf("%d of %d rows have no usable body, so others are sent at their times; large requests are the ones that go unlogged, so the real load may be heavier", info.Unlogged, info.Logged))
	}
	if t.tick > 0 {
		r.add(result.Note, "trace_coarse_times", fmt.Sprintf("the times are rounded to %v, so requests are spread at random within each and shorter bursts are lost", t.tick))
	}
}

// traceColumns finds the time, the request and, if it is there, the sampling fraction.
func traceColumns(names []string) ([]int, error) {
	wanted := []int{findFirst(names, TimeColumns...), findName(names, "request"), findName(names, "sampling_fraction")}
	if wanted[0] < 0 {
		return nil, fmt.Errorf("an inference table has one of the columns %s, but here are only %s", listed(TimeColumns), listed(names))
	}
	return wanted, nil
}

func (r *traceReader) header(at place, names []string, syntax cellSyntax) ([]int, error) {
	wanted, err := traceColumns(names)
	if err == nil && wanted[1] < 0 {
		err = errors.New("there is no column named request; export it too, as it holds the bodies")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at.name, err)
	}
	r.syntax = syntax
	return slices.DeleteFunc(wanted, func(i int) bool { return i < 0 }), nil
}

func (r *traceReader) row(at place, cells []string) error {
	var text [3]string
	for i, cell := range cells {
		if text[i] = cell; r.syntax == jsonCells {
			text[i] = cellText(cell)
		}
	}
	return r.log(at, text[0], text[1], text[2])
}

// value takes a row, or an array of rows. Spark leaves nulls out, so only the time must be there.
func (r *traceReader) value(at place, text []byte) error {
	for _, row := range gjson.ParseBytes(text).Array() {
		fields := members(row)
		if fields == nil {
			return at.errorf("expected a row of an inference table, with its time and request")
		}
		wanted, err := traceColumns(fields.names())
		if err != nil {
			return at.errorf("%w", err)
		}
		var cells [3]string
		for i, position := range wanted {
			if position >= 0 {
				cells[i] = cellText(fields[position].raw)
			}
		}
		if err := r.log(at, cells[0], cells[1], cells[2]); err != nil {
			return err
		}
	}
	return nil
}

func (r *traceReader) log(at place, when, body, fraction string) error {
	arrival, err := ParseArrival(when, EitherOrder)
	if err != nil {
		return at.errorf("the time %s %w", quoted(when), err)
	}
	weight, err := RequestsPerRow(fraction)
	if err != nil {
		return at.wrap(err)
	}
	if isMissing(fraction) {
		r.add(result.Note, "trace_no_sampling_fraction", "rows with no sampling_fraction each count as one request; if logging was sampled, export that column too")
	}
	row := logged{at: time.Duration(arrival.UnixNano()), weight: float32(weight), body: -1}
	if r.requests += float64(row.weight); r.requests > MaxTrace {
		return at.errorf("the trace stands for more than %d requests; export a shorter time, such as the busiest hour", MaxTrace)
	}
	fmt.Fprint(r.digest, int64(row.at), row.weight)
	if body == Withheld {
		row.body = withheldBody
	} else if text := []byte(body); strings.HasPrefix(body, "{") && !tooDeep(text) {
		if !gjson.Valid(body) {
			text = nullForNaN(text)
		}
		if gjson.ValidBytes(text) {
			row.body = int32(r.sample.offered)
			err = r.keep(at, text)
		}
	}
	r.rows = append(r.rows, row)
	return err
}

// buildBodies points each row at its body, and counts the rows that have none that can be sent.
func (r *traceReader) buildBodies(out *store) (unusable int, err error) {
	b := &builder{source: &r.source, out: out}
	bodyOf := slices.Repeat([]int32{-1}, r.sample.offered)
	firstErr := fmt.Errorf("%s has no logged request bodies; turn on payload logging, or export the request column", r.name)
	for rec := range r.sample.records() {
		before := len(out.bodies)
		if r.isModel() { // what a model was sent needs no wrapping
			err = b.emitVerbatim(rec.data)
		} else {
			err = b.addValue(rec.data)
		}
		// Production logs hold the requests that were refused, too.
		if len(out.bodies) > before {
			bodyOf[rec.number] = int32(before)
		} else if unusable++; unusable == 1 && err != nil {
			firstErr = rec.at.errorf("%w", err)
		}
	}
	if len(out.bodies) == 0 {
		return 0, firstErr
	}
	for i, row := range r.rows {
		if row.body >= 0 {
			r.rows[i].body = bodyOf[row.body]
		} else if row.body != withheldBody {
			unusable++
		}
	}
	return unusable, nil
}
