// Package traffic reads production traffic, as monitoring tools and request logs export it, into counts over time.
// It keeps no request body, and its memory follows the time covered and not the number of requests. Whatever it
// assumes about units, zones and gaps is in the traffic's ReadAs, and what it cannot tell is an error.
package traffic

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/pkg/result"
)

// MaxSpan is the longest traffic that is read: a year, and a month to compare with the year before.
const MaxSpan = 400 * day

const day = 24 * time.Hour

// Unit is what the numbers of a series are. The zero value leaves that to the header and the cells.
type Unit string

// The values of --traffic-unit.
const (
	QPS   Unit = "qps"
	Count Unit = "count"
)

// Check refuses any other unit.
func (u Unit) Check() error {
	if u != "" && u != QPS && u != Count {
		return fmt.Errorf("--traffic-unit is qps, for requests a second, or count, for requests in each interval; "+
			"not %s", payload.Quoted(string(u)))
	}
	return nil
}

// Read reads a file, a folder of parts, or stdin for the name -. The findings' codes start with FindingPrefix.
func Read(name string, stdin io.Reader, unit Unit) (*result.Traffic, []result.Finding, error) {
	source := filepath.Base(name)
	if name == "-" {
		source = "standard input"
	}
	table := NewTable(source, unit)
	format, err := payload.ReadRows(name, stdin, table)
	if table.layoutErr != nil { // it is about the whole table, and no line of it
		return nil, nil, fmt.Errorf("%s: %w", source, table.layoutErr)
	}
	if err != nil {
		return nil, nil, err
	}
	return table.Traffic(format)
}

// FromTimes counts requests that arrive at the given times after start, as those of a replay do.
func FromTimes(source string, start time.Time, times []time.Duration) (*result.Traffic, error) {
	var log requestLog
	for _, at := range times {
		if err := log.add(start.Add(at), 1, 1); err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
	}
	t, err := log.traffic(&account{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	t.Source, t.ReadAs = source, "the times of the replay, counted every "+Length(t.Interval)
	return t, nil
}

var errOneTime = errors.New("traffic needs rows at two or more different times; export a longer stretch, " +
	"such as a week")

func checkSpan(first, last time.Time) error {
	if last.Sub(first) > MaxSpan {
		return fmt.Errorf("the times run from %s to %s, which is over the limit of %s; "+
			"export less, or remove a stray row", stamp(first), stamp(last), Length(MaxSpan))
	}
	return nil
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}
