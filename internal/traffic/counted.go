package traffic

import (
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// The names here let a database do the counting: it sends HeadRows rows for Logged to decide on, and if the table is a
// log of requests it sends their counts in each BinWidth.

// Logged reports whether the rows so far are one for each request, and if so names the column of their times. It
// forgets those rows, so that Count or Row can be given the whole table.
func (t *Table) Logged() (timeColumn string, logged bool, err error) {
	if err := t.decide(); err != nil {
		return "", false, err
	}
	t.log, t.series = requestLog{}, seriesSet{amounts: t.series.amounts}
	return t.layout.time, t.layout.values == nil && t.layout.clock == "", nil
}

// BinWidth is the finest interval in which requests from first to last can be counted.
func BinWidth(first, last time.Time) (time.Duration, error) {
	if err := checkSpan(first, last); err != nil {
		return 0, err
	}
	width := int64(finestBin)
	for last.UnixNano()/width-first.UnixNano()/width >= result.MaxTrafficIntervals {
		width *= 10
	}
	return time.Duration(width), nil
}

// Count adds the rows of one bin, given the earliest of their times and the requests that they stand for.
func (t *Table) Count(earliest time.Time, rows, requests float64) error {
	return t.log.add(earliest, rows, requests)
}
