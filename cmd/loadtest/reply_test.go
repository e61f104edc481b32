package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

const tenRequests = " --rate 50 --duration 200ms --warmup 0s --arrivals even --yes"

// scriptedEndpoint signs the shell in to a workspace whose endpoint e and index a.b.c answer as told.
// The handler is given each request's number; the probe is 0.
func (sh *shell) scriptedEndpoint(task string, handle func(n int64, w http.ResponseWriter, r *http.Request)) string {
	entity := `{"name":"m","entity_name":"c.s.m","entity_version":"1"}`
	if task != "" {
		entity = `{"name":"m","foundation_model":{"name":"m"}}`
	}
	var received atomic.Int64
	routes := http.NewServeMux()
	routes.HandleFunc("/oidc/v1/token", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"dkea7Qx2LmZp9Rv4Tn6Wb8Yc3Hs5","token_type":"Bearer","expires_in":3600}`)
	})
	routes.HandleFunc("/api/2.0/serving-endpoints/e", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"name":"e","task":%q,"state":{"ready":"READY"},"config":{"served_entities":[%s]}}`,
			task, entity)
	})
	routes.HandleFunc("/api/2.0/vector-search/indexes/a.b.c", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"name":"a.b.c","endpoint_name":"s","primary_key":"id","status":{"ready":true},
			"direct_access_index_spec":{"embedding_vector_columns":[{"name":"v","embedding_dimension":2}]}}`)
	})
	routes.HandleFunc("/api/2.0/vector-search/endpoints/s", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"name":"s","endpoint_type":"STANDARD","endpoint_status":{"state":"ONLINE"}}`)
	})
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		handle(received.Add(1)-1, w, r)
	})
	server := httptest.NewServer(routes)
	sh.Cleanup(server.Close)
	sh.env = append(sh.env,
		"DATABRICKS_HOST="+server.URL, "DATABRICKS_CLIENT_ID=id", "DATABRICKS_CLIENT_SECRET=dose4Jk8Vq1Xw7Nf2Gd")
	return server.URL
}

func (p *process) failsAllAs(cause string) {
	p.Helper()
	p.exits(1).expect(p.Requests.OK == 0 && len(p.Causes) == 1 && p.Causes[0].Name == cause, "only "+cause)
}

func TestUselessRepliesFailAnEndpointAndAURL(t *testing.T) {
	t.Parallel()
	long := `{"predictions":[` + strings.Repeat("0.125,", 20_000) + `0],"error":"model crashed"}`
	for _, c := range []struct{ body, cause string }{
		{`{"predictions":null,"error":"model crashed"}`, result.CauseErrorInReply},
		{`{"status":"error","message":"boom","data":null}`, result.CauseErrorInReply},
		{`{"message":"boom","error_code":"INTERNAL_ERROR","details":{"data":1}}`, result.CauseErrorInReply},
		{long, result.CauseErrorInReply},
		{`{"predictions":[]}`, result.CauseNoOutput},
	} {
		t.Run(c.cause, func(t *testing.T) {
			sh := newShell(t)
			url := sh.scriptedEndpoint("", func(n int64, w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("X-Probe") != "" && n%11 == 0 {
					answerAfter(0, w)
					return
				}
				w.Header().Set("Content-Encoding", "gzip")
				zipped := gzip.NewWriter(w)
				_, _ = io.WriteString(zipped, c.body)
				_ = zipped.Close()
			})
			const run = "run --payload input.json" + tenRequests
			sh.loadtest(run + " --header X-Probe:1 --endpoint e").failsAllAs(c.cause)
			sh.loadtest(run + " --header X-Probe:1 --url " + url).failsAllAs(c.cause)
			sh.loadtest(run + " --endpoint e").exits(2).says("answered 200")
		})
	}
}

func TestAStreamThatGeneratesNothingFails(t *testing.T) {
	sh := newShell(t)
	sh.scriptedEndpoint("llm/v1/chat", func(n int64, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		content := map[bool]string{true: "a"}[n == 0]
		fmt.Fprintf(w, `data: {"choices":[{"delta":{"role":"assistant","content":%q},"finish_reason":"stop"}]}`, content)
		fmt.Fprint(w, "\n\n", `data: {"usage":{"prompt_tokens":20,"completion_tokens":0}}`, "\n\ndata: [DONE]\n\n")
	})
	const run = "run --endpoint e --payload prompts.txt" + tenRequests
	sh.loadtest(run).failsAllAs(result.CauseNoOutput)
	sh.loadtest(run).exits(2).says("no output")
}

func TestMostlyEmptyResultsFailARun(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"manifest":{},"result":{"data_array":[%s]}}`, map[bool]string{true: "[1]"}[n%3 == 0])
	})
	sh.loadtest(m.run("--rate 50 --duration 200ms")).exits(1).finds("empty_results")
}
