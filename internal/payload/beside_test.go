package payload

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

// sameRequests loads each file, and holds its bodies to the wanted ones whatever the order of their fields.
func sameRequests(t *testing.T, o Options, files map[string]string, want ...string) {
	t.Helper()
	decode := func(bodies []string) (values []any) {
		if err := json.Unmarshal([]byte("["+strings.Join(bodies, ",")+"]"), &values); err != nil {
			t.Fatal(bodies, err)
		}
		return values
	}
	for name, text := range files {
		set := mustLoad(t, withFiles(o, map[string]string{name: text}))
		if got := texts(set); !reflect.DeepEqual(decode(got), decode(want)) {
			t.Errorf("%s gave\n%s\nwant\n%s", name, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		if words := said(set); strings.Contains(words, "payload_skipped") || strings.Contains(words, "as null") {
			t.Errorf("%s: %s", name, words)
		}
	}
}

func TestSettingsBesideAQueryInEveryFormat(t *testing.T) {
	type filters struct {
		Kind  *string `parquet:"kind"`
		Price *int32  `parquet:"price"`
	}
	type row struct {
		Query     string   `parquet:"query"`
		Filters   filters  `parquet:"filters"`
		Results   *float64 `parquet:"num_results"`
		Threshold *float64 `parquet:"score_threshold"`
		Reranker  *string  `parquet:"reranker"`
		Novel     *bool    `parquet:"novel"`
	}
	const (
		first  = `"filters":{"kind":"a"},"num_results":200,"score_threshold":0.5`
		second = `"filters":{"price":5},"reranker":{"model":"m"},"novel":true`
		table  = "query,filters,num_results,score_threshold,reranker,novel\n" +
			`boots,"{""kind"":""a""}",200.0,0.5,,` + "\n" + `tent,"{""price"":5}",,,"{""model"":""m""}",TRUE` + "\n"
	)
	sameRequests(t, Options{Target: managed}, map[string]string{
		"q.jsonl":      `{"query":"boots",` + first + `,"novel":null}` + "\n" + `{"query":"tent",` + second + "}",
		"whole.jsonl":  `{"query_text":"boots",` + first + "}\n" + `{"query_text":"tent",` + second + "}",
		"q.csv":        table,
		"no extension": table,
		"api.csv":      strings.Replace(table, "query", "query_text", 1),
		"excel.csv": "Query;Filters;Num Results;Score Threshold;Reranker;novel\n" +
			`boots;"{""kind"":""a""}";200;0,5;NA;NA` + "\n" +
			`tent;"{""price"":5}";NA;NA;"{""model"":""m""}";true` + "\n",
		"q.parquet": parquetText(t, row{"boots", filters{Kind: new("a")}, new(200.0), new(0.5), nil, nil},
			row{"tent", filters{Price: new(int32(5))}, nil, nil, new(`{"model":"m"}`), new(true)}),
		"pandas.json": `{"query":{"0":"boots","1":"tent"},"filters":{"0":{"kind":"a"},"1":{"price":5}},` +
			`"num_results":{"0":200.0,"1":null},"score_threshold":{"0":0.5,"1":null},` +
			`"reranker":{"0":null,"1":{"model":"m"}},"novel":{"0":null,"1":true}}`,
	},
		`{"query_text":"boots","columns":["id"],"filters_json":"{\"kind\":\"a\"}",`+
			`"num_results":200,"score_threshold":0.5}`,
		`{"query_text":"tent","columns":["id"],"filters_json":"{\"price\":5}","reranker":{"model":"m"},`+
			`"debug_level":1,"novel":true}`)
}

func TestSettingsBesideAPromptInEveryFormat(t *testing.T) {
	type row struct {
		Prompt string   `parquet:"prompt"`
		Max    int32    `parquet:"max_tokens"`
		Stop   []string `parquet:"stop,list"`
		Effort string   `parquet:"reasoning_effort"`
		System string   `parquet:"system"`
		Novel  string   `parquet:"novel"`
	}
	sameRequests(t, Options{Target: chat, Stream: new(false)}, map[string]string{
		"p.jsonl": `{"prompt":"hi","max_tokens":2000,"stop":["x"],"reasoning_effort":"none",` +
			`"system":"s","novel":"[INST]"}`,
		"p.csv":     "prompt,Max Tokens,stop,reasoning_effort,system,novel\n" + `hi,2000,"[""x""]",none,s,[INST]`,
		"p.parquet": parquetText(t, row{"hi", 2000, []string{"x"}, "none", "s", "[INST]"}),
		"split.json": `{"columns":["prompt","max_tokens","stop","reasoning_effort","system","novel"],` +
			`"data":[["hi",2000,["x"],"none","s","[INST]"]]}`,
	}, `{"messages":[{"role":"system","content":"s"},{"role":"user","content":"hi"}],"max_tokens":2000,"stop":["x"],`+
		`"reasoning_effort":"none","novel":"[INST]","stream":false}`)
}

func TestEveryFieldIsSentOrNamed(t *testing.T) {
	const picture = `[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:,"}}]}]`
	index, embeddings := Options{Target: managed}, Options{Target: tokenTarget(result.Embeddings)}
	with := func(o Options, change func(*Options)) Options { change(&o); return o }
	keywords := result.Target{Kind: result.SearchIndex, Index: &result.Index{PrimaryKey: "id", FullText: true}}
	keywords.Index.Embedder = "gte"
	runCases(t, []fileCase{
		{name: "ids and answers", file: "q.csv", text: "id,query,answer,embedding\n1,a,b,[1]\n", options: index,
			bodies:  one(`{"query_text":"a","columns":["id"]}`),
			finding: "not sent with the query or prompt: id, answer, embedding;"},
		{name: "ids in JSON", file: "q.jsonl", text: `{"id":1,"query":"a"}`, options: index,
			bodies:  one(`{"query_text":"a","columns":["id"]}`),
			finding: "payload_skipped: q.jsonl: not sent with the query or prompt: id;"},
		{name: "asked for", file: "q.csv", text: "label,query,x\nl,a,1\n",
			bodies:  one(`{"query_text":"a","label":"l","columns":["id"]}`),
			options: with(index, func(o *Options) { o.Columns, o.QueryColumn = []string{"label"}, "query" })},
		{name: "dropped", file: "q.jsonl", text: `{"query_text":"a","x":1}` + "\n" + `{"query":"b"}`,
			options: with(index, func(o *Options) { o.DropColumns = []string{"x"} }),
			bodies:  []string{`{"query_text":"a","columns":["id"]}`, `{"query_text":"b","columns":["id"]}`}},
		{name: "a list in a cell", file: "q.csv", text: "query,columns\na,\"id, title\"\n", options: index,
			bodies: one(`{"query_text":"a","columns":["id","title"]}`)},
		{name: "hybrid in one row", file: "q.csv", text: "text,vector,query_type\na,\"[1,2]\",HYBRID\n",
			options: Options{Target: selfManaged},
			bodies:  one(`{"query_vector":[1,2],"query_text":"a","query_type":"HYBRID","columns":["id"]}`)},
		{name: "a query's own type", file: "q.json", text: `{"query_text":"a","query_type":"ANN"}`,
			options: Options{Target: keywords},
			bodies:  one(`{"query_text":"a","query_type":"ANN","columns":["id"]}`)},
		{name: "embeddings", file: "e.csv", text: "instruction,input,dimensions\ni,a,8\ni,b,8\nj,c,8\nj,d,8\n",
			options: with(embeddings, func(o *Options) { o.Rows = "2" }),
			bodies: []string{`{"input":["a","b"],"instruction":"i","dimensions":8}`,
				`{"input":["c","d"],"instruction":"j","dimensions":8}`}},
		{name: "embeddings regrouped", file: "e.json", text: `{"input":["a","b"],"model":"m","dimensions":8}`,
			options: with(embeddings, func(o *Options) { o.Rows = "1" }),
			bodies:  []string{`{"input":["a"],"dimensions":8}`, `{"input":["b"],"dimensions":8}`}},
		{name: "a picture", file: "p.json", text: `{"conversations":` + picture + `}`,
			options: Options{Target: chat, Stream: new(false)},
			bodies:  one(`{"messages":` + picture + `,"max_tokens":256,"stream":false}`)},
		{name: "turns for completions", file: "p.json",
			text:    `[{"role":"system","content":"s"},{"role":"user","content":"u"}]`,
			options: Options{Target: tokenTarget(result.Completions), Stream: new(false)},
			bodies:  one(`{"prompt":"s\n\nu","max_tokens":256,"stream":false}`)},
		{name: "a model's params", file: "a.csv", text: "t,params,x\na,\"{\"\"k\"\":1}\",2\n",
			options: Options{QueryColumn: "t"},
			bodies:  one(`{"inputs":["a"],"params":{"k":1}}`), finding: "not sent with the query or prompt: x;"},

		{name: "Python's quotes", file: "q.csv", text: "query,filters\na,{'k': 1}\n", options: index,
			refusal: `line 2: the column "filters" is not valid JSON`},
		{name: "a word among numbers", file: "q.csv", text: "query,score_threshold\na,0.5\nb,0.1\nc,low\n",
			options: index, refusal: `"low" is not a number`},
		{name: "two filters", file: "q.json", text: `{"query":"a","filters":{"k":1},"filter_string":"k=2"}`,
			options: index, refusal: "more than one of filters"},
		{name: "a field twice", file: "q.json", text: `{"query_text":"a","num_results":1,"num_results":2}`,
			options: index, refusal: "there twice"},
		{name: "two spellings", file: "p.csv", text: "prompt,max_tokens,Max Tokens\na,1,2\n",
			options: Options{Target: chat}, refusal: "there twice"},
		{name: "only a setting", file: "q.json", text: `{"num_results":1}`, options: index, refusal: "--query-column"},
		{name: "two texts", file: "q.csv", text: "a,b\nx,y\n", options: Options{Target: managed, QueryColumn: "a,b"},
			refusal: "one text and one vector"},
		{name: "two prompts", file: "q.csv", text: "a,b\nx,y\n", options: Options{Target: chat, QueryColumn: "a,b"},
			refusal: "two names"},
	})
}

func TestRerankingIsSeenInAnyBody(t *testing.T) {
	for last, want := range map[string]bool{
		`{"query_text":"a","reranker" : {"model":"m"},"debug_level":1,"columns":["id"]}`: true,
		`{"query":"a","columns_to_rerank":["text"]}`:                                     true,
		`{"query_text":"a \"reranker\":","reranker":null,"columns_to_rerank":[]}`:        false,
	} {
		file := numbered(`{"query_text":"%d"}`, 30) + last
		set := mustLoad(t, withFiles(Options{Target: managed}, map[string]string{"q.jsonl": file}))
		if set.Reranks != want || strings.Contains(string(set.Bodies[30]), `"debug_level":1`) != want {
			t.Errorf("%s: reranks is %v, and the body %s", last, set.Reranks, set.Bodies[30])
		}
	}
}
