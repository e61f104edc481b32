package payload

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestJSONForModels(t *testing.T) {
	const exact = `{"inputs": [105.0, 9007199254740993, "00123"], "params": {"k": 1}}`
	manyRows := "[" + strings.Repeat(`{"a":1},`, exampleRows) + `{"a":1}]`
	runCases(t, []fileCase{
		{name: "lines keep their text", file: "a.jsonl", text: "\ufeff" + exact + "\r\n\r\n" + `{"instances":[1]}`, bodies: []string{exact, `{"instances":[1]}`}},
		{name: "indented", file: "input.json", text: "{\n  \"dataframe_records\": [\n {\"a\": 105.0, \"b\": \"x y\"}]\n}\n", bodies: one(`{"dataframe_records":[{"a":105.0,"b":"x y"}]}`), finding: "few_payloads"},
		{name: "array of bodies", file: "a.json", text: `[{"inputs":[1]},{"inputs":[2]}]`, bodies: []string{`{"inputs":[1]}`, `{"inputs":[2]}`}},
		{name: "agent body", file: "a.json", text: `{"messages":[]}`, bodies: one(`{"messages":[]}`)},
		{name: "bare split", file: "a.json", text: `{"columns":["a"],"data":[[1],[2]]}`, bodies: split(`"a"`, "1],[2"), finding: "wrapped in dataframe_split"},
		{name: "bare split in rows", file: "a.json", text: `{"columns":["a","b"],"data":[[1,3],[2,4]],"params":{"k":1}}`, options: Options{Rows: "2", Columns: []string{"B"}},
			bodies: one(`{"dataframe_split":{"columns":["b"],"data":[[3],[4]]},"params":{"k":1}}`)},
		{name: "bare records", file: "a.json", text: `[{"a":1},{"a":2}]`, bodies: one(`{"dataframe_records":[{"a":1},{"a":2}]}`), finding: "wrapped in dataframe_records"},
		{name: "a long array is a table", file: "a.json", text: manyRows, bodies: strings.Fields(strings.Repeat(`{"dataframe_records":[{"a":1}]} `, exampleRows+1)), finding: "each row"},
		{name: "bare tensor", file: "a.json", text: `[[1,2],[3,4]]`, bodies: one(`{"inputs":[[1,2],[3,4]]}`)},
		{name: "named tensors", file: "a.json", text: `{"x":[1],"y":[2]}`, bodies: one(`{"inputs":{"x":[1],"y":[2]}}`)},
		{name: "lines of features", file: "a.jsonl", text: "[1,2]\n[3,4]", options: Options{Rows: "2"}, bodies: one(`{"inputs":[[1,2],[3,4]]}`)},
		{name: "lines of rows", file: "a.jsonl", text: `{"a":1,"y":0}` + "\n" + `{"a":2}`, options: Options{Rows: "2", DropColumns: []string{"y"}}, bodies: one(`{"dataframe_records":[{"a":1},{"a":2}]}`)},
		{name: "lines of text", file: "a.txt", text: "good, cheap\nbad \"fit\"\n", bodies: []string{`{"inputs":["good, cheap"]}`, `{"inputs":["bad \"fit\""]}`}},
		{name: "NaN", file: "a.json", text: `{"inputs":[NaN,-Infinity,"NaN"]}`, bodies: one(`{"inputs":[null,null,"NaN"]}`), finding: "sent as null"},
		{name: "plain URL", file: "a.json", text: "[\n {\"a\": 1}\n]\n", options: Options{Target: plain}, bodies: one("[\n {\"a\": 1}\n]")},
		{name: "raw", file: "a.json", text: `{"a":1}`, options: Options{Format: "raw"}, bodies: one(`{"a":1}`)},
		{name: "gzip", file: "a.jsonl.gz", text: gzipped(exact), bodies: one(exact)},
		{name: "UTF-16", file: "a.json", text: "\xff\xfe[\x001\x00]\x00", bodies: one(`{"inputs":[1]}`)},

		{name: "empty", file: "a.jsonl", text: "\n", refusal: "has no requests"},
		{name: "syntax", file: "a.jsonl", text: "{\"inputs\":[1]}\n\n{\"inputs\":[1,]}", refusal: "a.jsonl, line 3, column 14"},
		{name: "cut short", file: "a.jsonl", text: "{\"inputs\":[1]}\n{\"inputs\":[\"a", refusal: "line 2"},
		{name: "damaged gzip", file: "a.jsonl.gz", text: strings.TrimSuffix(gzipped(exact), "\x00\x00"), refusal: "unexpected EOF"},
		{name: "Latin-1", file: "a.json", text: "[\"caf\xe9\"]", refusal: "UTF-8"},
		{name: "two envelopes", file: "a.json", text: `{"inputs":[1],"instances":[1]}`, refusal: "exactly one"},
		{name: "rows of whole bodies", file: "a.json", text: exact, options: Options{Rows: "4"}, refusal: "whole request bodies"},
		{name: "misspelt column", file: "a.jsonl", text: `{"label":1,"a":2}`, options: Options{DropColumns: []string{"lable"}}, refusal: `"lable"`},
		{name: "nesting", file: "a.json", text: strings.Repeat("[", 1_000_000), refusal: "100 levels"},
	})
}

func TestLongLines(t *testing.T) {
	line := func(size int) string { return `{"inputs":["` + strings.Repeat("x", size) + `"]}` }
	long := line(15 * mebibyte)
	if set := mustLoad(t, withFiles(Options{}, map[string]string{"a.jsonl": long + "\n" + line(1)})); string(set.Bodies[0]) != long {
		t.Error("a 15 MB line was changed")
	}
	runCases(t, []fileCase{
		{name: "JSON", file: "a.jsonl", text: line(1) + "\n" + line(defaultMaxBytes),
			refusal: "line 2: the record is over the limit of 16 MB"},
		{name: "open quote", file: "a.csv", text: "a,b\n1,2\n3,\"" + strings.Repeat("x\n", defaultMaxBytes),
			refusal: "line 3: the record is over"},
		{name: "prompt", file: "a.txt", text: strings.Repeat("x", 4*mebibyte),
			options: Options{Target: chat, Limit: Limit{Bytes: 4 * mebibyte}}, refusal: "limit of 4 MB"},
		{name: "gzip bomb", file: "a.jsonl.gz", text: strings.Repeat(gzipped(strings.Repeat("\n", 4*mebibyte)), 1000), refusal: "expands more than"},
	})
}

func TestArrayLargerThanARequestIsReadByElement(t *testing.T) {
	row := `{"a":"` + strings.Repeat("x", mebibyte) + `"}`
	set := mustLoad(t, withFiles(Options{}, map[string]string{"a.json": "[" + strings.Repeat(row+",\n", 19) + row + "]\n"}))
	if len(set.Bodies) != 20 || string(set.Bodies[19]) != `{"dataframe_records":[`+row+"]}" {
		t.Errorf("got %d bodies, want 20 rows", len(set.Bodies))
	}
}

func TestSplitterFindsEveryValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		awkward := rapid.StringOf(rapid.RuneFrom([]rune("\"\\[]{},\n é")))
		value := rapid.OneOf(awkward.AsAny(), rapid.Int().AsAny(), rapid.MapOf(awkward, rapid.SliceOf(awkward)).AsAny())
		var stream bytes.Buffer
		var want []string
		for _, v := range rapid.SliceOf(value).Draw(t, "values") {
			text, _ := json.MarshalIndent(v, "", " ")
			want = append(want, string(text))
			stream.WriteString(string(text) + "\r\n")
		}
		s := &splitter{settings: &settings{}, in: bufio.NewReader(iotest.OneByteReader(&stream))}
		if rapid.Bool().Draw(t, "whole") {
			s.in = bufio.NewReader(&stream)
		}
		for _, w := range want {
			if _, got, err := s.next(); err != nil || string(got) != w {
				t.Fatalf("got %q, %v; want %q", got, err, w)
			}
		}
	})
}

func TestVegetaTargets(t *testing.T) {
	target := func(body string) string {
		return `{"method":"POST","url":"http://127.0.0.1:1/other","header":{"Authorization":["secret"]},"body":"` + base64.StdEncoding.EncodeToString([]byte(body)) + `"}`
	}
	large := `{"inputs":["` + strings.Repeat("x", 2*headSize) + `"]}`
	bodyFirst := `{"method":"POST","body":"` + base64.StdEncoding.EncodeToString([]byte(large)) + `","url":"http://127.0.0.1:1/"}`
	runCases(t, []fileCase{
		{name: "no last line end", file: "t.json", text: target(`{"inputs":[1]}`) + "\n" + target(`{"inputs":[2]}`), bodies: []string{`{"inputs":[1]}`, `{"inputs":[2]}`}, finding: "never direct the load"},
		{name: "long first line", file: "t.json", text: bodyFirst, bodies: one(large)},
		{name: "any body for a plain URL", file: "t.json", text: target("a=1"), options: Options{Target: plain}, bodies: one("a=1")},
		{name: "no body", file: "t.txt", text: "GET http://127.0.0.1:1/\n", refusal: "line 1: the target has no body"},
	})

	folder := t.TempDir()
	write := func(name, text string) string {
		name = filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	write("load/body.json", `{"inputs":[1]}`+"\n")
	write("elsewhere.json", `{"inputs":[2]}`)
	entry := "# note\nPOST http://127.0.0.1:1/\nX-Long: " + strings.Repeat("secret", 20_000) + "\n@body.json\n\n"
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		set := mustLoad(t, Options{Target: model, Files: []string{write("load/t.txt", strings.ReplaceAll(entry+entry, "\n", ending))}})
		if len(set.Bodies) != 2 || string(set.Bodies[1]) != `{"inputs":[1]}` || strings.Contains(said(set), "secret") {
			t.Errorf("with %q got %q and\n%s", ending, texts(set), said(set))
		}
	}
	_, err := Load(Options{Target: model, Files: []string{write("load/t.txt", "POST http://127.0.0.1:1/\n@../elsewhere.json\n")}})
	if err == nil || !strings.Contains(err.Error(), "outside") {
		t.Errorf("a body from another folder gave %v", err)
	}
}
