package warehouse

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/payload"
)

const (
	// A sample has more distinct requests than a cache holds, and fits in the memory that payloads are given.
	sampleRows  = 100_000
	sampleBytes = 64 << 20
	// sizedRows are looked at to tell how large a row is.
	sizedRows = 1000
)

// asJSON writes the columns as one object. Times are in UTC and have no zone, as MLflow takes them.
func asJSON(columns ...string) string {
	const layout = `'yyyy-MM-dd\'T\'HH:mm:ss.SSSSSS'`
	return "to_json(struct(" + strings.Join(columns, ", ") + "), map('ignoreNullFields', 'false', 'timeZone', 'UTC', " +
		"'timestampFormat', " + layout + ", 'timestampNTZFormat', " + layout + "))"
}

// drawn is true for the share of rows that is bound to :share. A seed must be a literal, and is only digits.
func drawn(seed uint64) string { return fmt.Sprintf("rand(%d) < :share", seed&math.MaxInt64) }

// share is the part of a table's rows that a sample has room for, given the expression for a row's text.
func (t *table) share(ctx context.Context, rows float64, text string) (float64, error) {
	f, err := t.figures(ctx, 1, fmt.Sprintf("SELECT avg(octet_length(text)) FROM (SELECT %[1]s AS text FROM %[2]s "+
		"WHERE %[1]s IS NOT NULL LIMIT %[3]d)", text, t.quoted, sizedRows))
	if err != nil {
		return 0, err
	}
	return min(1, sampleRows/rows, sampleBytes/(rows*f[0])), nil
}

// Spark writes these numbers as strings. A file's reader makes them null.
var notFinite = strings.NewReplacer(`"NaN"`, "null", `"Infinity"`, "null", `"-Infinity"`, "null")

// readObjects runs a statement whose one column is asJSON of the given columns.
func (t *table) readObjects(ctx context.Context, s statement, columns []column, row visitor) error {
	var cells []string
	_, err := t.query(ctx, s, func(result []string) error {
		if len(result) != 1 || !gjson.Valid(result[0]) {
			return errIncomplete
		}
		cells = cells[:0]
		gjson.Parse(result[0]).ForEach(func(_, cell gjson.Result) bool {
			cells = append(cells, cell.Raw)
			return true
		})
		if len(cells) != len(columns) {
			return errIncomplete
		}
		for i, c := range columns {
			if !strings.Contains(c.sqlType, "STRING") && !strings.Contains(c.sqlType, "CHAR") {
				cells[i] = notFinite.Replace(cells[i])
			}
		}
		return row(cells)
	})
	return err
}

// A visitor takes the cells of one row.
type visitor = func(cells []string) error

// A bodyReader reads the columns that were wanted.
type bodyReader func(t *table, wanted []column, row visitor) (payload.Fetched, error)

func (c *Client) fetch(ctx context.Context, name string, read bodyReader) payload.Fetch {
	return func(header func([]string) ([]int, error), row func([]string) error) (got payload.Fetched, err error) {
		t, err := c.describe(ctx, name)
		if err != nil {
			return got, fmt.Errorf("%s: %w", name, err)
		}
		wanted, err := header(t.names())
		if err != nil {
			return got, err
		}
		var refusal error // which names the table already
		got, err = read(t, t.pick(wanted), func(cells []string) error {
			refusal = row(cells)
			return refusal
		})
		if err != nil && refusal == nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
		return got, err
	}
}

// Payload reads a seeded sample of a table's rows. Only the columns that are sent leave the warehouse.
func (c *Client) Payload(ctx context.Context, name string, seed uint64) payload.Fetch {
	return c.fetch(ctx, name, func(t *table, wanted []column, row visitor) (got payload.Fetched, err error) {
		var names []string
		for _, c := range wanted {
			names = append(names, quote(c.name))
		}
		count, err := t.figures(ctx, 1, "SELECT count(*) FROM "+t.quoted)
		if err != nil {
			return got, err
		}
		if got.Rows = int64(count[0]); got.Rows == 0 {
			return got, errors.New("it has no rows")
		}
		share, err := t.share(ctx, count[0], asJSON(names...))
		if err != nil {
			return got, err
		}
		// The order makes the same rows give the same run, and does not put like rows in one batch.
		s := statement{text: fmt.Sprintf("SELECT text FROM (SELECT %s AS text FROM %s WHERE %s) "+
			"ORDER BY xxhash64(text), text", asJSON(names...), t.quoted, drawn(seed))}
		s.parameters = append(s.parameters, bind("share", "DOUBLE", share))
		err = t.readObjects(ctx, s, wanted, func(cells []string) error {
			got.Sampled++
			return row(cells)
		})
		return got, err
	})
}

// Replay reads the time of every row of an inference table, and the bodies of a seeded sample.
func (c *Client) Replay(ctx context.Context, name string, seed uint64) payload.Fetch {
	// A replay wants the time, the request and, if there is one, the sampling fraction.
	return c.fetch(ctx, name, func(t *table, wanted []column, row visitor) (got payload.Fetched, err error) {
		e, err := t.measure(ctx, wanted[0])
		if err != nil {
			return got, err
		}
		if e.requests > payload.MaxTrace {
			return got, fmt.Errorf("it stands for %.0f requests, and a replay takes at most %d; name a view of a "+
				"shorter time, such as the busiest hour, and give the whole table to --traffic", e.requests,
				payload.MaxTrace)
		}
		body := "CAST(" + quote(wanted[1].name) + " AS STRING)"
		share, err := t.share(ctx, e.rows, body)
		if err != nil {
			return got, err
		}
		sampled := fmt.Sprintf(", CASE WHEN %[1]s IS NULL OR %[2]s THEN %[1]s ELSE '%[3]s' END AS body",
			body, drawn(seed), payload.Withheld)
		condition, parameters := e.within()
		s := statement{
			text: fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY micros, body",
				asJSON([]string{"micros", "body", "fraction"}[:len(wanted)]...), t.logged(wanted[0], sampled),
				condition),
			parameters: append(parameters, bind("share", "DOUBLE", share)),
		}
		wanted[1].sqlType = "STRING"
		err = t.readObjects(ctx, s, wanted, func(cells []string) error {
			if got.Rows++; cells[1] != `"`+payload.Withheld+`"` {
				got.Sampled++
			}
			return row(cells)
		})
		return got, err
	})
}
