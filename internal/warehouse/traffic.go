package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/databricks/databricks-sdk-go/service/sql"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/internal/traffic"
	"github.com/loadtest/loadtest/pkg/result"
)

// Traffic reads a table as traffic.Read does a file. Requests are counted in the warehouse, and no body leaves it.
func (c *Client) Traffic(
	ctx context.Context, name string, unit traffic.Unit,
) (*result.Traffic, []result.Finding, error) {
	into := traffic.NewTable(name, unit)
	t, err := c.describe(ctx, name)
	if err == nil {
		err = t.readTraffic(ctx, into)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	return into.Traffic("a table in the warehouse")
}

func (t *table) readTraffic(ctx context.Context, into *traffic.Table) error {
	t.columns = slices.DeleteFunc(t.columns, func(c column) bool {
		return strings.Contains(c.sqlType, "<") || c.sqlType == "BINARY" || c.sqlType == "VARIANT"
	})
	wanted, err := into.Header(t.names(), 0)
	if err != nil {
		return err
	}
	if len(wanted) == 0 {
		return errors.New("it has no column of times; name a view that has one")
	}
	columns := t.pick(wanted)
	if err := t.readCells(ctx, columns, " LIMIT "+strconv.Itoa(traffic.HeadRows), into); err != nil {
		return err
	}
	name, logged, err := into.Logged()
	if err != nil {
		return err
	}
	if i := slices.Index(t.names(), name); logged && i >= 0 {
		return t.countRequests(ctx, t.columns[i], into)
	}
	return t.readCells(ctx, columns, "", into)
}

// readCells passes rows on as a file would have them.
func (t *table) readCells(ctx context.Context, columns []column, limit string, into *traffic.Table) error {
	layouts := map[string]string{"TIMESTAMP": time.RFC3339Nano, "TIMESTAMP_NTZ": "2006-01-02T15:04:05.999999"}
	var cells []string
	for _, c := range columns {
		if layouts[c.sqlType] != "" {
			cells = append(cells, c.micros())
		} else {
			cells = append(cells, fmt.Sprintf("left(CAST(%s AS STRING), %d)", quote(c.name), traffic.LongestCell))
		}
	}
	s := statement{text: "SELECT " + strings.Join(cells, ", ") + " FROM " + t.quoted + limit,
		mostRows: traffic.MaxValues}
	_, err := t.query(ctx, s, func(row []string) error {
		if len(row) != len(columns) {
			return errIncomplete
		}
		for i, c := range columns {
			if micros, err := strconv.ParseInt(row[i], 10, 64); err == nil && layouts[c.sqlType] != "" {
				row[i] = time.UnixMicro(micros).UTC().Format(layouts[c.sqlType])
			}
		}
		return into.Row(row)
	})
	return err
}

// extent is what a log of requests holds. Its times are in microseconds.
type extent struct{ rows, requests, first, last float64 }

// logged is the table as a log, with the columns micros and fraction, and any more that are given.
func (t *table) logged(at column, more string) string {
	return fmt.Sprintf("(SELECT %s AS micros, %s AS fraction%s FROM %s)", at.micros(), t.fraction(), more, t.quoted)
}

// measure refuses the rows that a file's reader would, which a count would pass over.
func (t *table) measure(ctx context.Context, at column) (extent, error) {
	f, err := t.figures(ctx, 6, "SELECT count(*), sum(try_divide(1, fraction)), min(micros), max(micros), "+
		"count_if(micros IS NULL), count_if(NOT (fraction > 0 AND fraction <= 1)) FROM "+t.logged(at, ""))
	if err != nil {
		return extent{}, err
	}
	e, untimed, badFractions := extent{f[0], f[1], f[2], f[3]}, f[4], f[5]
	_, unlikely := payload.ParseArrival(time.UnixMicro(int64(e.first)).UTC().Format(time.RFC3339), payload.EitherOrder)
	switch {
	case e.rows == 0:
		err = errors.New("it has no rows; an inference table gets them up to an hour after the requests")
	case untimed > 0 || unlikely != nil:
		err = fmt.Errorf("some rows have no time, or one before 2000, in %s; name a view that leaves them out",
			payload.Quoted(at.name))
	case badFractions > 0:
		err = fmt.Errorf("in %.0f rows sampling_fraction is not above 0 and at most 1; "+
			"name a view that leaves them out", badFractions)
	}
	return e, err
}

// within keeps a later statement to the times that were measured, as a live table grows between the two.
func (e extent) within() (condition string, parameters []sql.StatementParameterListItem) {
	return "micros BETWEEN :earliest AND :latest",
		[]sql.StatementParameterListItem{bind("earliest", "BIGINT", e.first), bind("latest", "BIGINT", e.last)}
}

func (t *table) countRequests(ctx context.Context, at column, into *traffic.Table) error {
	e, err := t.measure(ctx, at)
	if err != nil {
		return err
	}
	width, err := traffic.BinWidth(time.UnixMicro(int64(e.first)), time.UnixMicro(int64(e.last)))
	if err != nil {
		return fmt.Errorf("%w, with a view", err)
	}
	condition, parameters := e.within()
	s := statement{
		text: "SELECT min(micros), count(*), sum(1 / fraction) FROM " + t.logged(at, "") + " WHERE " + condition +
			" GROUP BY micros DIV :width",
		parameters: append(parameters, bind("width", "BIGINT", float64(width.Microseconds()))),
	}
	var f []float64
	_, err = t.query(ctx, s, func(row []string) (err error) {
		if f, err = parseFigures(row, f[:0]); err != nil || len(f) != 3 ||
			!(f[0] >= e.first && f[0] <= e.last && f[2] >= 0) {
			return errIncomplete
		}
		return into.Count(time.UnixMicro(int64(f[0])), f[1], f[2])
	})
	return err
}
