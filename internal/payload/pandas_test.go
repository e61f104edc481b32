package payload

import (
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

var scoringServer = result.Target{Kind: result.PlainURL, URL: "http://127.0.0.1:5000/invocations"}

func TestPandasOrients(t *testing.T) {
	const (
		byColumns = `{"age":{"7":31,"2":45},"city":{"7":"Leeds","2":null}}`
		numbers   = `{"0":{"0":1,"1":2},"1":{"0":3,"1":4}}`
		nested    = `{"from":{"x":1,"name":"a"},"to":{"x":2,"name":"b"}}`
	)
	rows := split(`"age","city"`, `31,"Leeds"`, `45,null`)
	asRow := func(row string) []string { return one(`{"dataframe_records":[` + row + `]}`) }
	runCases(t, []fileCase{
		{name: "columns", file: "a.json", text: byColumns + "\n", bodies: rows},
		{name: "index", file: "a.json", text: `{"7":{"age":31,"city":"Leeds"},"2":{"city":NaN,"age":45}}`,
			bodies: rows},
		{name: "table", file: "a.json", bodies: rows, finding: "index that pandas saves",
			text: `{"schema":{"fields":[{"name":"index"},{"name":"age"},{"name":"city"}],"primaryKey":["index"]},` +
				`"data":[{"index":0,"age":31,"city":"Leeds"},{"index":1,"age":45}]}`},
		{name: "table with a named index", file: "a.json", bodies: split(`"at","index"`, `"2026-03-02T08:00:00",5`),
			text: `{"schema":{"fields":[{"name":"at","type":"datetime"},{"name":"index"}],"primaryKey":["at"]},` +
				`"data":[{"at":"2026-03-02T09:00:00.000+01:00","index":5}]}`},
		{name: "words for labels", file: "a.json", text: `{"age":{"x":31,"y":45},"city":{"x":"Leeds","y":null}}`,
			bodies: rows},
		{name: "a column named like an envelope", file: "a.json", text: `{"inputs":{"0":"a"},"n":{"0":1}}`,
			bodies: split(`"inputs","n"`, `"a",1`)},
		{name: "flags", file: "a.json", text: byColumns, bodies: split(`"age"`, `"31"],["45"`),
			options: Options{Rows: "2", DropColumns: []string{"city"}, ColumnTypes: []string{"age=string"}}},
		{name: "scoring server", file: "a.json", text: byColumns, options: Options{Target: scoringServer},
			bodies: rows},
		{name: "stated columns", file: "a.json", text: numbers, options: Options{Format: "pandas-columns"},
			bodies: split(`"0","1"`, "1,3", "2,4")},
		{name: "stated index", file: "a.json", text: numbers, options: Options{Format: "pandas-index"},
			bodies: split(`"0","1"`, "1,2", "3,4")},
		{name: "trace", file: "t.json", options: Options{Replay: "t.json"},
			bodies: []string{`{"inputs":[1]}`, `{"inputs":[2]}`},
			text: `{"request_time":{"0":1772438400001,"1":1772438400502},` +
				`"request":{"0":{"inputs":[1]},"1":"{\"inputs\":[2]}"}}`},

		{name: "any other URL", file: "a.json", text: byColumns, options: Options{Target: plain},
			bodies: one(byColumns)},
		{name: "a whole body", file: "a.json", text: `{"inputs":{"0":1}}`, bodies: one(`{"inputs":{"0":1}}`)},
		{name: "a row of structs", file: "a.json", text: `{"a":{"x":1},"b":{"y":2}}`,
			bodies: asRow(`{"a":{"x":1},"b":{"y":2}}`)},
		{name: "a row in brackets", file: "a.json", text: "[" + nested + "]", bodies: asRow(nested)},
		{name: "a line", file: "a.jsonl", text: nested, bodies: asRow(nested)},

		{name: "all numbers", file: "a.json", text: numbers, refusal: "pandas-columns or pandas-index"},
		{name: "a pair", file: "a.json", text: nested, refusal: "if it is one row"},
		{name: "ragged", file: "a.json", text: `{"0":{"a":1},"1":{"b":1}}`, refusal: `"1" has other keys than "0"`},
		{name: "beyond the schema", file: "a.json",
			text: `{"schema":{"fields":[{"name":"a"}]},"data":[{"a":1,"b":2}]}`, refusal: "row 1 has b"},
		{name: "stated wrongly", file: "a.json", text: `[1]`, options: Options{Format: "pandas-index"},
			refusal: "leave out --payload-format"},
	})
}
