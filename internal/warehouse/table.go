package warehouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/databricks/databricks-sdk-go/service/sql"

	"github.com/loadtest/loadtest/internal/payload"
)

const namePart = "([\\pL\\pN_-]+|`(?:[^`]|``)+`)"

var (
	threeParts = regexp.MustCompile(`^` + namePart + `\.` + namePart + `\.` + namePart + `$`)
	// fileEndings keep week.csv.gz from being taken for a table. In backticks they are names like any other.
	fileEndings = []string{"csv", "tsv", "json", "jsonl", "ndjson", "parquet", "txt", "gz"}
)

// IsTable reports whether a name has the form CATALOG.SCHEMA.TABLE, and not that of a file.
func IsTable(name string) bool {
	parts := threeParts.FindStringSubmatch(name)
	return parts != nil && !slices.Contains(fileEndings, strings.ToLower(parts[3]))
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteTable(name string) (string, error) {
	match := threeParts.FindStringSubmatch(name)
	if match == nil {
		return "", fmt.Errorf("a table is named CATALOG.SCHEMA.TABLE, not %s", payload.Quoted(name))
	}
	parts := match[1:]
	for i, part := range parts {
		if part[0] != '`' {
			parts[i] = quote(part)
		}
	}
	return strings.Join(parts, "."), nil
}

// table is a table or view whose columns are known.
type table struct {
	*Client
	quoted  string
	columns []column
}

type column struct {
	name string
	// sqlType is in capitals, as in ARRAY<DOUBLE>.
	sqlType string
}

func (c *Client) describe(ctx context.Context, name string) (t *table, err error) {
	t = &table{Client: c}
	if t.quoted, err = quoteTable(name); err != nil {
		return nil, err
	}
	columns, err := c.query(ctx, statement{text: "SELECT * FROM " + t.quoted + " LIMIT 0"},
		func([]string) error { return nil })
	for _, info := range columns {
		t.columns = append(t.columns, column{info.Name, strings.ToUpper(info.TypeText)})
	}
	return t, err
}

func (t *table) names() (names []string) {
	for _, c := range t.columns {
		names = append(names, c.name)
	}
	return names
}

// pick gives the columns at these positions.
func (t *table) pick(positions []int) (columns []column) {
	for _, i := range positions {
		columns = append(columns, t.columns[i])
	}
	return columns
}

// figures runs a statement whose result is one row of n numbers. A null, as the sum of no rows is, becomes zero.
// A float holds any count, and any time in microseconds, exactly.
func (t *table) figures(ctx context.Context, n int, text string) (figures []float64, err error) {
	_, err = t.query(ctx, statement{text: text}, func(row []string) (err error) {
		figures, err = parseFigures(row, figures)
		return err
	})
	if err == nil && len(figures) != n {
		err = errIncomplete
	}
	return figures, err
}

func parseFigures(row []string, figures []float64) ([]float64, error) {
	for _, cell := range row {
		figure, err := strconv.ParseFloat(cell, 64)
		if err != nil && cell != "" {
			return nil, errIncomplete
		}
		figures = append(figures, figure)
	}
	return figures, nil
}

func bind(name, sqlType string, value float64) sql.StatementParameterListItem {
	return sql.StatementParameterListItem{Name: name, Type: sqlType, Value: strconv.FormatFloat(value, 'f', -1, 64)}
}

// micros is the column as microseconds since 1970, whatever the warehouse's time zone, but for text that states none.
func (c column) micros() string {
	name := quote(c.name)
	switch c.sqlType {
	case "TIMESTAMP":
		return "unix_micros(" + name + ")"
	case "TIMESTAMP_NTZ", "DATE":
		return "timestampdiff(MICROSECOND, TIMESTAMP_NTZ'1970-01-01 00:00:00', CAST(" + name + " AS TIMESTAMP_NTZ))"
	case "STRING":
		return "unix_micros(try_cast(" + name + " AS TIMESTAMP))"
	}
	// A count since 1970 shows its unit by its size, as in a file.
	return fmt.Sprintf("CAST(CAST(%[1]s AS DECIMAL(26, 6)) * CASE WHEN %[1]s < 1e10 THEN 1000000 WHEN %[1]s < 1e13 "+
		"THEN 1000 WHEN %[1]s < 1e16 THEN 1 ELSE 0.001 END AS BIGINT)", name)
}

// fraction is the share of requests that were logged, which is 1 where the table does not say.
func (t *table) fraction() string {
	for _, c := range t.columns {
		if strings.EqualFold(c.name, "sampling_fraction") {
			return "coalesce(CAST(" + quote(c.name) + " AS DOUBLE), 1D)"
		}
	}
	return "1D"
}
