package payload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/parquet-go/parquet-go"
)

// readParquet reads a table whose cells have types. file is the origin of stream, and is used if it can seek.
func (s *source) readParquet(p *part, file, stream io.Reader) (err error) {
	defer func() {
		// The library panics on some damaged files and on types that it does not know.
		if cause := recover(); cause != nil {
			err = damagedParquet(p, fmt.Errorf("%v", cause))
		}
	}()
	data, size := seekable(file)
	if data == nil {
		spool, err := os.CreateTemp("", "loadtest-*.parquet")
		if err != nil {
			return err
		}
		defer os.Remove(spool.Name())
		defer spool.Close()
		if size, err = io.Copy(spool, stream); err != nil {
			return fmt.Errorf("cannot read %s: %w", p.name, err)
		}
		data = spool
	}
	table, err := parquet.OpenFile(data, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return damagedParquet(p, err)
	}
	if table.NumRows() > maxRecords {
		return fmt.Errorf("%s has more than %d rows; give a part of them", p.name, maxRecords)
	}

	fields := table.Root().Columns()
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name()
	}
	wanted, err := s.sink.header(place{p, 1}, names, jsonCells)
	if err != nil {
		return err
	}
	rows := &parquetRows{settings: s.settings, sink: s.sink, at: place{p, 0}}
	for _, i := range wanted {
		field, err := newParquetField(fields[i])
		if err != nil {
			return fmt.Errorf("%s, column %s: %w; leave it out with --drop-columns", p.name, quoted(names[i]), err)
		}
		rows.fields = append(rows.fields, field)
	}
	for _, group := range table.RowGroups() {
		if err := rows.readGroup(group); err != nil {
			return err
		}
	}
	return nil
}

func damagedParquet(p *part, cause error) error {
	return fmt.Errorf("%s is not a Parquet file, or is damaged (%s); export it again", p.name, excerpt(cause.Error(), 200))
}

func seekable(r io.Reader) (io.ReaderAt, int64) {
	if file, ok := r.(interface {
		io.ReaderAt
		fs.File
	}); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, info.Size()
		}
	}
	return nil, 0
}

// parquetRows passes on the wanted fields of each row.
type parquetRows struct {
	*settings
	sink   sink
	at     place
	fields []*parquetField

	leaves [][]parquet.Value
	text   []byte
	ends   []int
	cells  []string
}

func (r *parquetRows) readGroup(group parquet.RowGroup) error {
	if group.NumRows() == 0 {
		return nil // it has no page for the library to seek to
	}
	rows := group.Rows()
	defer rows.Close()
	r.leaves = make([][]parquet.Value, len(group.ColumnChunks()))
	buffer := make([]parquet.Row, 64)
	for {
		n, err := rows.ReadRows(buffer)
		for _, row := range buffer[:n] {
			if err := r.pass(row); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || n == 0 {
			return damagedParquet(r.at.part, cmp.Or(err, io.ErrNoProgress))
		}
	}
}

func (r *parquetRows) pass(row parquet.Row) error {
	r.at.line++
	row.Range(func(leaf int, values []parquet.Value) bool {
		r.leaves[leaf] = values
		return true
	})
	r.text, r.ends, r.cells = r.text[:0], r.ends[:0], r.cells[:0]
	for _, field := range r.fields {
		if r.text = field.appendValue(r.text, r.leaves); len(r.text) > r.recordLimit() {
			return r.at.errorf("%w", r.tooLong())
		}
		r.ends = append(r.ends, len(r.text))
	}
	text, start := string(r.text), 0
	for _, end := range r.ends {
		r.cells, start = append(r.cells, text[start:end]), end
	}
	return r.sink.row(r.at, r.cells)
}
