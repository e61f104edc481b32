package payload

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/pkg/result"
)

// settings are the Options, checked and parsed.
type settings struct {
	Options
	index        result.Index
	task         result.Task
	format       format
	mix          []batch
	types        []typedColumn
	queryColumns []string
	budget       int
	// tabular is set where the input can only be a table, and no bodies are made of it.
	tabular bool
	// typeFromIndex is set where QueryType is only the default, which a query's own replaces.
	typeFromIndex bool
	// applied holds the flags for rows that some input has had a use for.
	applied map[string]bool
}

// batch is one size of request, and its share of the requests.
type batch struct {
	rows  int
	share float64
}

type typedColumn struct {
	name string
	columnType
}

// Check finds the mistakes in the options that show without reading anything.
func (o Options) Check() error {
	_, err := parseOptions(o)
	return err
}

func parseOptions(o Options) (*settings, error) {
	s := &settings{Options: o, task: result.Chat, budget: sampleBudget, applied: map[string]bool{}}
	s.Columns, s.DropColumns = splitNames(o.Columns...), splitNames(o.DropColumns...)
	s.ResultColumns, s.Rerank = splitNames(o.ResultColumns...), splitNames(o.Rerank...)
	s.queryColumns = splitNames(o.QueryColumn)
	if o.Target.Index != nil {
		s.index = *o.Target.Index
	}
	if o.Target.Endpoint != nil {
		s.task = cmp.Or(o.Target.Endpoint.Task, s.task)
	}
	return s, errors.Join(s.checkScope(), s.checkRanges(), s.parseFormat(), s.parseRows(), s.parseTypes(), s.parseQuery())
}

func splitNames(lists ...string) []string {
	var names []string
	for name := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (s *settings) isIndex() bool { return s.Target.Kind == result.SearchIndex }
func (s *settings) isPlain() bool { return s.Target.Kind == result.PlainURL }
func (s *settings) isModel() bool { return !s.isIndex() && !s.Target.Kind.UsesTokens() }

// reshapesRows reports whether the user asked for something that only rows allow.
func (s *settings) reshapesRows() bool {
	return s.Rows != "" || len(s.Columns)+len(s.DropColumns)+len(s.queryColumns) > 0
}

func (s *settings) picksColumns() bool { return len(s.Columns)+len(s.DropColumns) > 0 }

// checkScope refuses flags that would otherwise do nothing.
func (s *settings) checkScope() error {
	const index, generation = "an index", "a chat or completions endpoint"
	tokens, replay := s.Target.Kind.UsesTokens(), s.Replay != ""
	generates := tokens && s.task != result.Embeddings
	var problems []error
	for _, f := range []struct {
		flag           string
		given, applies bool
		scope          string
	}{
		{"--result-columns", len(s.ResultColumns) > 0, s.isIndex(), index},
		{"--num-results", s.NumResults != 0, s.isIndex(), index},
		{"--filters", s.Filters != "", s.isIndex(), index},
		{"--query-type", s.QueryType != "", s.isIndex(), index},
		{"--rerank", len(s.Rerank) > 0, s.isIndex(), index},
		{"--max-tokens", s.MaxTokens != 0, generates, generation},
		{"--stream", s.Stream != nil && *s.Stream, generates, generation},
		{"--rows", s.Rows != "", !replay && !s.isIndex() && !generates, "--payload for a model or an embeddings endpoint"},
		{"--columns", len(s.Columns) > 0, !replay && (!s.isModel() || s.QueryColumn == ""),
			"--payload, and for a model not with --query-column"},
		{"--drop-columns", len(s.DropColumns) > 0, !replay, "--payload"},
		{"--query-column with two names", len(s.queryColumns) > 1, s.isIndex(), index},
		{"--payload-format", s.Format != "", replay || len(s.Files) > 0, "--payload or --replay"},
		{"--column-type", len(s.ColumnTypes) > 0, !replay, "--payload"},
		{"--query-column", s.QueryColumn != "", !replay, "--payload"},
		{"--payload-format raw", strings.EqualFold(s.Format, "raw"), s.isModel(), "a model or a plain URL"},
		{"--speed", s.Speed != 0 && s.Speed != 1, replay, "--replay"},
		{"--payload", len(s.Files) > 0, !replay, "a run without --replay, which brings its own bodies"},
	} {
		if f.given && !f.applies {
			problems = append(problems, fmt.Errorf("%s applies only to %s; leave it out", f.flag, f.scope))
		}
	}
	return errors.Join(problems...)
}

// checkApplied refuses the flags for rows that turned out to have nothing to act on, in any of the inputs.
func (s *settings) checkApplied() error {
	for _, f := range []struct {
		flag  string
		given bool
		why   string
	}{
		{"--rows", s.Rows != "", "these are whole request bodies"},
		{"--columns or --drop-columns", s.picksColumns(), "these are whole request bodies or bare values"},
		{"--query-column", len(s.queryColumns) > 0, "the values have no names"},
		{"--column-type", len(s.types) > 0, "none of the input is a table, such as CSV or Parquet"},
	} {
		if f.given && !s.applied[f.flag] {
			return fmt.Errorf("%s changes nothing, as %s; leave it out, or give rows", f.flag, f.why)
		}
	}
	return nil
}

func (s *settings) checkRanges() error {
	s.Speed = cmp.Or(s.Speed, 1)
	switch {
	case !positive(s.Speed):
		return fmt.Errorf("--speed is %v; give a factor above 0, such as 2 for twice as fast", s.Speed)
	case s.NumResults < 0 || s.NumResults > maxResults:
		return fmt.Errorf("--num-results is %d; give 1 to %d", s.NumResults, maxResults)
	case s.MaxTokens < 0 || s.MaxTokens > math.MaxInt32:
		return fmt.Errorf("--max-tokens is %d; give the most tokens that a reply may have, such as 256", s.MaxTokens)
	}
	return nil
}

func positive(x float64) bool { return x > 0 && !math.IsInf(x, 0) }

func (s *settings) parseFormat() error {
	name := strings.ToLower(s.Format)
	if name == "" || name == "auto" {
		return nil
	}
	if s.format = formatNamed[name]; s.format == "" {
		return fmt.Errorf("--payload-format is %q; use json, raw, csv, tsv, parquet, text, vegeta, "+
			"pandas-columns or pandas-index", s.Format)
	}
	if s.format == rawFormat && s.reshapesRows() {
		return errors.New("--payload-format raw sends bodies as they are; leave out --rows and the column flags")
	}
	return nil
}

func (s *settings) parseRows() error {
	var total float64
	for _, part := range splitNames(cmp.Or(strings.Trim(s.Rows, ", "), "1")) {
		size, weight, weighted := strings.Cut(part, ":")
		if !weighted {
			weight = "1"
		}
		rows, rowsErr := strconv.Atoi(strings.TrimSpace(size))
		share, shareErr := strconv.ParseFloat(strings.Trim(weight, " %"), 64)
		if rowsErr != nil || shareErr != nil || rows < 1 || rows > maxBatch || !positive(share) || !positive(total+share) {
			return fmt.Errorf("--rows has %q; give 1 to %d rows a request, such as 8, or ROWS:WEIGHT pairs, such as 1:80,32:20", part, maxBatch)
		}
		s.mix = append(s.mix, batch{rows, share})
		total += share
	}
	for i := range s.mix {
		s.mix[i].share /= total
	}
	return nil
}

func (s *settings) meanRows() float64 {
	var mean float64
	for _, b := range s.mix {
		mean += float64(b.rows) * b.share
	}
	return mean
}

func (s *settings) parseTypes() error {
	for _, pair := range splitNames(s.ColumnTypes...) {
		at := strings.LastIndex(pair, "=")
		kind, known := columnTypes[strings.ToLower(strings.TrimSpace(pair[at+1:]))]
		if at < 1 || !known {
			return fmt.Errorf("--column-type has %q; give NAME=TYPE, where TYPE is string, long, double, boolean, datetime, json, decimal-comma, day-first or month-first", pair)
		}
		s.types = append(s.types, typedColumn{strings.TrimSpace(pair[:at]), kind})
	}
	return nil
}

func (s *settings) parseQuery() error {
	s.Filters = strings.TrimSpace(s.Filters)
	if strings.HasPrefix(s.Filters, "{") && !json.Valid([]byte(s.Filters)) {
		return errors.New(`--filters is not valid JSON; give an object such as {"price <": 50}, or a SQL condition`)
	}
	kind := strings.ToUpper(strings.NewReplacer("-", "_", " ", "_").Replace(s.QueryType))
	if !slices.Contains([]string{"", nearest, hybrid, fullText}, kind) {
		return fmt.Errorf("--query-type is %q; use ann, hybrid or full-text", s.QueryType)
	}
	if s.QueryType = kind; kind == "" && s.index.FullText {
		s.QueryType, s.typeFromIndex = fullText, true
	}
	return nil
}

// fingerprint spells out the settings that change the bodies in ways that the records do not show.
func (s *settings) fingerprint() string {
	stream := "default"
	if s.Stream != nil {
		stream = strconv.FormatBool(*s.Stream)
	}
	return fmt.Sprintln(s.format == rawFormat, s.Rows != "", s.mix, s.Columns, s.DropColumns, s.types, s.queryColumns,
		s.ResultColumns, s.NumResults, s.Filters, s.QueryType, s.Rerank, s.MaxTokens, stream, s.Speed)
}
