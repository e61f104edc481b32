package payload

import (
	"fmt"

	"github.com/loadtest/loadtest/pkg/result"
)

// A Fetch reads a table that is no file. It gives header the names of the columns, and then gives row the cells that
// header wanted, as JSON.
type Fetch func(header func(names []string) (wanted []int, err error), row func(cells []string) error) (Fetched, error)

// Fetched says how much of a table was read.
type Fetched struct {
	// Rows are all that the table has, and Sampled those whose content came.
	Rows, Sampled int64
}

// Withheld stands in a fetched replay for a body that was logged, and left out of the sample.
const Withheld = "(withheld)"

func (s *source) readFetched(name string, fetch Fetch) error {
	if s.format != "" {
		return fmt.Errorf("--payload-format does not apply to the table %s; leave it out", name)
	}
	at := place{&part{name, "row"}, 0}
	got, err := fetch(
		func(names []string) ([]int, error) { return s.sink.header(at, names, jsonCells) },
		func(cells []string) error {
			at.line++
			return s.sink.row(at, cells)
		})
	s.readAs = "a table in the warehouse"
	if got.Sampled < got.Rows {
		sampled := fmt.Sprintf("a seeded sample of %d of its %d rows", got.Sampled, got.Rows)
		s.readAs += ", with bodies from " + sampled
		s.add(result.Note, "payload_sampled", "the bodies come from "+sampled+"; --seed picks another")
	}
	return err
}
