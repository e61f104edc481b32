package payload

import (
	"slices"
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

func TestQueries(t *testing.T) {
	const whole = `{"query_text": "tent", "columns": ["title"], "filters_json": "{\"a\": 1}"}`
	keywords := result.Target{Kind: result.SearchIndex, Index: &result.Index{PrimaryKey: "id", FullText: true}}
	runCases(t, []fileCase{
		{name: "whole body", file: "q.jsonl", text: whole, options: Options{Target: managed}, bodies: one(whole)},
		{name: "flags win", file: "q.jsonl", text: whole,
			options: Options{Target: managed, ResultColumns: []string{"a,b"}, NumResults: 3, Filters: "price < 5", QueryType: "hybrid", Rerank: []string{"a"}},
			bodies:  one(`{"query_text":"tent","columns":["a","b"],"num_results":3,"query_type":"HYBRID","reranker":{"model":"databricks_reranker","parameters":{"columns_to_rerank":["a"]}},"debug_level":1,"filter_string":"price < 5"}`)},
		{name: "the Python client's filters", file: "q.jsonl", text: `{"query":"x","filters":{"a":1},"num_results":5.0,"user":7}`, options: Options{Target: managed},
			bodies: one(`{"query_text":"x","num_results":5,"user":7,"columns":["id"],"filters_json":"{\"a\":1}"}`)},
		{name: "lines", file: "q.txt", text: "[sale] tent, red\n42\n", options: Options{Target: managed},
			bodies: []string{`{"query_text":"[sale] tent, red","columns":["id"]}`, `{"query_text":"42","columns":["id"]}`}},
		{name: "vectors", file: "q.json", text: "[[0.10,2],[3,4]]", options: Options{Target: selfManaged},
			bodies: []string{`{"query_vector":[0.10,2],"columns":["id"]}`, `{"query_vector":[3,4],"columns":["id"]}`}},
		{name: "column", file: "q.csv", text: "id,search\n1,007\n2,\n",
			options: Options{Target: managed, QueryColumn: "search"},
			bodies:  one(`{"query_text":"007","columns":["id"]}`), finding: "1 record with nothing to send"},
		{name: "hybrid takes both", file: "q.csv", text: "text,embedding\ntent,\"[1,2]\"\n", options: Options{Target: selfManaged, QueryType: "HYBRID"},
			bodies: one(`{"query_vector":[1,2],"query_text":"tent","columns":["id"],"query_type":"HYBRID"}`)},
		{name: "keyword index", file: "q.txt", text: "tent", options: Options{Target: keywords}, bodies: one(`{"query_text":"tent","columns":["id"],"query_type":"FULL_TEXT"}`)},

		{name: "dimension", file: "q.jsonl", text: "[1,2]\n[1,2,3]", options: Options{Target: selfManaged}, refusal: "line 2: the vector has 3 dimensions, but the index has 2"},
		{name: "NaN in a vector", file: "q.jsonl", text: "[1,NaN]", options: Options{Target: selfManaged}, refusal: "none missing"},
		{name: "text without an embedder", file: "q.txt", text: "tent", options: Options{Target: selfManaged}, refusal: "self-managed"},
		{name: "hybrid without text", file: "q.jsonl", text: "[1,2]", options: Options{Target: selfManaged, QueryType: "hybrid"}, refusal: "need text"},
		{name: "which column", file: "q.csv", text: "a,b\nx,y\n", options: Options{Target: managed}, refusal: "--query-column"},
		{name: "a model's body", file: "q.json", text: `{"inputs":["a"]}`, options: Options{Target: managed}, refusal: "list of numbers"},
	})
}

func TestSameQueriesWithVectors(t *testing.T) {
	const file = `{"query_text":"a","num_results":3}` + "\n" + `{"query_text":"bb","query_type":"HYBRID"}` + "\n" + `{"query_vector":[9]}`
	set := mustLoad(t, withFiles(Options{Target: managed}, map[string]string{"q.jsonl": file}))
	var vectors [][]float64
	for _, text := range set.Texts(10) {
		vectors = append(vectors, []float64{float64(len(text))})
	}
	ready, err := set.WithVectors(vectors)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{`{"num_results":3,"columns":["id"],"query_vector":[1.0]}`, `{"query_text":"bb","query_type":"HYBRID","columns":["id"],"query_vector":[2.0]}`}
	if got := slices.Sorted(slices.Values(texts(ready))); !slices.Equal(got, want) || ready.Info.TextQueries || !set.Info.TextQueries {
		t.Errorf("got %q, %+v", got, ready.Info)
	}
	if _, err := set.WithVectors(append(vectors, vectors...)); err == nil {
		t.Error("more vectors than texts were accepted")
	}
	if got := string(WithDebug([]byte(`{"debug_level":0,"a":1.0}`))); got != `{"debug_level":1,"a":1.0}` {
		t.Errorf("WithDebug gave %s", got)
	}
}
