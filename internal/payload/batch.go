package payload

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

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
