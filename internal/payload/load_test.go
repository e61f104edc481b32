package payload

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/payloads"
	"github.com/loadtest/loadtest/pkg/result"
)

func numbered(format string, n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, format+"\n", i)
	}
	return lines.String()
}

func TestWeightsHoldInEveryHundredRequests(t *testing.T) {
	set := mustLoad(t, withFiles(Options{Files: []string{"a.jsonl:80", "b.jsonl:20"}}, map[string]string{
		"a.jsonl": numbered(`{"inputs":[%d]}`, 3), "b.jsonl": numbered(`{"instances":[%d]}`, 5000),
	}))
	sent := map[int32]bool{}
	for round := range slices.Chunk(set.Order, 100) {
		from := map[string]int{}
		for _, i := range round {
			from[set.File(int(i))]++
			sent[i] = true
		}
		if from["a.jsonl"] != 80 || from["b.jsonl"] != 20 {
			t.Fatalf("a round has %v", from)
		}
	}
	if len(sent) != 5003 || set.Info.MedianBytes != len(`{"inputs":[0]}`) {
		t.Errorf("%d bodies are sent, of median size %d", len(sent), set.Info.MedianBytes)
	}
}

func TestMixOfRows(t *testing.T) {
	set := mustLoad(t, withFiles(Options{Rows: "1:80,32:20"}, map[string]string{"a.csv": "a\n" + numbered("%d", 50)}))
	requests := map[int64]int{}
	for _, i := range set.Order {
		requests[gjson.GetBytes(set.Bodies[i], "dataframe_split.data.#").Int()]++
	}
	if len(requests) != 2 || requests[1] != 4*requests[32] || math.Abs(set.Info.Rows-7.2) > 1e-9 {
		t.Errorf("got sizes %v and a mean of %v", requests, set.Info.Rows)
	}
}

func TestSeedMovesTheOrderAndNotTheDigest(t *testing.T) {
	files := map[string]string{"a.csv": "a\n" + numbered("%d", 50) + "7\n"}
	load := func(o Options) *Set { return mustLoad(t, withFiles(o, files)) }
	first, again, other := load(Options{Seed: 1}), load(Options{Seed: 1}), load(Options{Seed: 2})
	if !slices.Equal(first.Order, again.Order) || slices.Equal(first.Order, other.Order) || first.Info.Digest != other.Info.Digest {
		t.Error("the order must follow the seed, and the digest must not")
	}
	if first.Info.Bodies != 51 || first.Info.Distinct != 50 || first.File(0) != "" || strings.Contains(said(first), "few_payloads") {
		t.Errorf("got %+v\n%s", first.Info, said(first))
	}
	batched := load(Options{Rows: "2"})
	files["a.csv"] += "8\n"
	if batched.Info.Digest == first.Info.Digest || load(Options{}).Info.Digest == first.Info.Digest {
		t.Error("other bodies have the same digest")
	}
}

func TestLargeInputIsSampledEvenly(t *testing.T) {
	const lines = 50_000
	load := func(seed uint64, last string) (*Set, error) {
		s, err := parseOptions(withFiles(Options{Seed: seed}, map[string]string{"a.csv": "a\n" + numbered("%d", lines) + last}))
		if err != nil {
			t.Fatal(err)
		}
		s.budget = 500_000
		return s.load()
	}
	set, err := load(1, "")
	if err != nil {
		t.Fatal(err)
	}
	var tenths [10]float64
	for _, body := range set.Bodies {
		tenths[gjson.GetBytes(body, "dataframe_split.data.0.0").Int()*10/lines]++
	}
	expected := float64(len(set.Bodies)) / 10
	if expected < 200 || expected > 500 || slices.Max(tenths[:])-slices.Min(tenths[:]) > 6*math.Sqrt(expected) || set.Info.Distinct != len(set.Bodies) {
		t.Errorf("the sample by tenth of the file is %v", tenths)
	}
	if !strings.Contains(said(set), fmt.Sprintf("payload_sampled: a.csv: to bound memory, the bodies come from "+
		"a seeded sample of %d of its 50000", len(set.Bodies))) {
		t.Errorf("the sample is not stated:\n%s", said(set))
	}
	if other, _ := load(2, ""); other.Info.Digest != set.Info.Digest || slices.Equal(texts(other), texts(set)) {
		t.Error("another seed must give another sample of the same input")
	}
	if _, err := load(1, "oops\n"); err == nil {
		t.Error("a bad cell outside the sample passed")
	}
}

func TestFlagsAreNamedInErrors(t *testing.T) {
	for want, o := range map[string]Options{
		"--rows has":                  {Rows: "1:80,0:20"},
		"--rows applies":              {Rows: "2", Target: chat},
		"--payload-format":            {Format: "xlsx"},
		"--payload-format raw":        {Format: "raw", Target: chat},
		"--column-type has":           {ColumnTypes: []string{"a=text"}},
		"--query-type is":             {QueryType: "fuzzy", Target: managed},
		"--filters is not":            {Filters: "{a}", Target: managed},
		"--num-results applies":       {NumResults: 5},
		"--num-results is":            {NumResults: 10_001, Target: managed},
		"--max-tokens is":             {MaxTokens: -1, Target: chat},
		"--speed applies":             {Speed: 2},
		"--speed is":                  {Speed: math.NaN(), Replay: "a.csv"},
		"--payload a.csv:0":           {Files: []string{"a.csv:0"}},
		"--payload applies":           {Files: []string{"a.csv"}, Replay: "a.csv"},
		"cannot read b.csv: file doe": {Files: []string{"b.csv:2"}},
	} {
		if _, err := Load(withFiles(o, map[string]string{"a.csv": "a\n1\n"})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPreviewIsOneSafeLine(t *testing.T) {
	body := "[\n\"\u009b31m" + strings.Repeat("é", 1000) + "\"]"
	preview := mustLoad(t, withFiles(Options{Target: plain}, map[string]string{"a.json": body})).Preview(3, strings.Clone)
	if want := `[ " 31m` + strings.Repeat("é", 293) + "..."; len(preview) != 1 || preview[0] != want {
		t.Errorf("got %q", preview)
	}
}

func TestExamples(t *testing.T) {
	for name, target := range map[string]result.Target{
		"requests.jsonl": model, "candidates.csv": model, "queries.jsonl": managed, "prompts.txt": chat, "chat.jsonl": chat,
	} {
		set := mustLoad(t, Options{FS: payloads.FS, Files: []string{name}, Target: target})
		if strings.Contains(said(set), "few_payloads") || !json.Valid(set.Bodies[0]) {
			t.Errorf("%s: %s", name, said(set))
		}
	}
	// The trace was drawn at 50 requests a second with a spike of 200, and one in ten was kept.
	trace := mustLoad(t, Options{FS: payloads.FS, Replay: "trace.csv", Target: model}).Info.Trace
	if !near(trace.BaselineQPS, 50, 0.2) || !near(trace.PeakQPS, 200, 0.2) {
		t.Errorf("trace.csv: %+v", trace)
	}
}

// FuzzLoad holds that no text crashes a reader, and that every body is JSON.
func FuzzLoad(f *testing.F) {
	targets := []result.Target{model, managed, selfManaged, chat, tokenTarget(result.Completions), tokenTarget(result.Embeddings)}
	names := []string{"a.json", "a.csv", "a.txt"}
	for i, text := range []string{
		`{"columns":["a"],"data":[[NaN]],"params":{}} [{"a":1}]`, "t\n\na;b;query\n1,5;\"x\\\"\";1/2/2026 8:00\n", "POST /\n@a.txt",
		`[{"conversations":[{"from":"human","value":"a"}]},{"messages":[{"role":"user"}]}]`, `{"query_vector":[1,2],"filters":{}}`,
		"query,stop,reranker,system\na,\"[1]\",{},b\n", `{"schema":{"fields":[{"name":"text"}]},"data":[{"text":"a"}]}`,
		`{"text":{"0":"a","1":"b"},"n":{"0":1,"1":null}}`,
		"request_time,request,sampling_fraction\n1772438400,{},1\n1772438401.5,,0.5\n",
	} {
		for j := range uint8(len(targets) * len(names) * 3) {
			if int(j)%len(names) == i%len(names) || j%7 == 0 {
				f.Add(text, j)
			}
		}
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		name, o := names[int(choice)%len(names)], Options{Target: targets[int(choice)/len(names)%len(targets)]}
		switch int(choice) / len(names) / len(targets) {
		case 1:
			o.Rows = "2"
		case 2:
			o.Replay = name
		}
		if set, err := Load(withFiles(o, map[string]string{name: text})); err == nil {
			for _, i := range set.Order {
				if !json.Valid(set.Bodies[i]) {
					t.Fatalf("not JSON: %s", set.Bodies[i])
				}
			}
		}
	})
}

func TestFlagsWithNothingToActOnAreRefused(t *testing.T) {
	files := map[string]string{
		"a.jsonl": `{"inputs":[1]}`, "b.jsonl": `{"inputs":[2]}`, "c.txt": "a\n", "d.csv": "a\n1\n",
	}
	bodies := []string{"a.jsonl", "b.jsonl"}
	for want, o := range map[string]Options{
		"--rows changes nothing":         {Files: bodies, Rows: "2"},
		"--drop-columns changes nothing": {Files: bodies, DropColumns: []string{"a"}},
		"--column-type changes nothing":  {Files: bodies, ColumnTypes: []string{"a=long"}},
		"--query-column changes nothing": {Files: []string{"c.txt"}, Format: "text", QueryColumn: "a", Target: chat},
		`--column-type names "a" twice`:  {Files: []string{"d.csv"}, ColumnTypes: []string{"a=long", "A=string"}},
		"--columns applies only":         {Files: []string{"d.csv"}, Columns: []string{"a"}, QueryColumn: "a"},
		"--payload-format applies only":  {Files: []string{}, Format: "csv"},
	} {
		if _, err := Load(withFiles(o, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLimitMovesBothWays(t *testing.T) {
	large := strings.Repeat("x", defaultMaxBytes+headSize*2)
	raised := Options{Limit: Limit{2 * defaultMaxBytes, "payload_bytes"}}
	for name, text := range map[string]string{
		"a.json": `{"inputs":["` + large + `"]}`, "a.csv": "a\n" + large, "a.txt": large,
	} {
		if set := mustLoad(t, withFiles(raised, map[string]string{name: text})); set.Info.MaxBytes < len(large) {
			t.Errorf("%s gave %+v", name, set.Info)
		}
	}
	const body = `{"inputs":[1]}`
	runCases(t, []fileCase{
		{name: "at it", file: "a.json", text: body, options: Options{Limit: Limit{len(body), "payload_bytes"}},
			bodies: one(body)},
		{name: "over it", file: "a.json", text: body, options: Options{Limit: Limit{len(body) - 1, "payload_bytes"}},
			refusal: "over the limit of 13 bytes (--set payload_bytes=BYTES moves it)"},
	})
}

// TestFindings holds each file to exactly the findings that it should draw.
func TestFindings(t *testing.T) {
	const (
		few    = " few_payloads:warning"
		header = "request_time,request,sampling_fraction\n"
		hides  = "trace_hides_throttling:note"
	)
	trace := Options{Replay: "a.csv"}
	for _, c := range []struct {
		file, text string
		options    Options
		want       string
	}{
		{"a.jsonl", numbered(`{"inputs":[%d]}`, fewBodies), Options{}, ""},
		{"a.json", `{"inputs":[NaN]}`, Options{}, "payload_missing_values:warning" + few},
		{"a.csv", "a\n$5\n", Options{}, "payload_column_type:warning payload_wrapped:note" + few},
		{"a.jsonl", "{}\n" + `{"inputs":[1]}`, Options{}, "payload_skipped:warning" + few},
		{"a.json", `{"model":"m","messages":[{"role":"user","content":"a"}]}`, Options{Target: chat},
			"payload_target_ignored:note payload_max_tokens:note" + few},
		{"a.csv", header + "1772438400001,{},1\n1772438400502,{},1\n", trace, hides + few},
		{"a.csv", header + "1772438400001,{},0.1\n1772438400502,,0.1\n", trace,
			hides + " trace_sampled:note trace_unlogged_bodies:warning" + few},
		{"a.csv", "request_time,request\n" + strings.Repeat(numbered("17724384%02d,{}", 30), 3), trace,
			"trace_no_sampling_fraction:note " + hides + " trace_coarse_times:note" + few},
	} {
		var got []string
		for _, f := range mustLoad(t, withFiles(c.options, map[string]string{c.file: c.text})).Findings {
			got = append(got, f.Code+":"+string(f.Severity))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%.60q gave %q, want %q", c.text, got, c.want)
		}
	}
}
