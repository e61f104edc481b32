package target

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

func endpointJudge(kind result.TargetKind, e result.Endpoint) *judge {
	e.Entities = []result.Entity{{Name: "ranker-1"}}
	return newJudge(result.Target{Kind: kind, Route: result.Workspace, Endpoint: &e}, nil)
}

var judges = map[string]*judge{
	"bare":      {kind: result.CustomModel, form: bareForm},
	"url":       newJudge(result.Target{Kind: result.PlainURL}, nil),
	"index":     newJudge(result.Target{Kind: result.SearchIndex, Route: result.Workspace}, nil),
	"model":     endpointJudge(result.CustomModel, result.Endpoint{}),
	"optimized": newJudge(result.Target{Kind: result.CustomModel, Route: result.Optimized, Endpoint: &result.Endpoint{}}, nil),
	"agent":     endpointJudge(result.CustomModel, result.Endpoint{Agent: true}),
	"chat":      endpointJudge(result.PayPerToken, result.Endpoint{Task: result.Chat}),
	"embed":     newJudge(result.Target{Kind: result.Provisioned, Endpoint: &result.Endpoint{Task: result.Embeddings}}, nil),
}

type servedBy []byte

func (s *servedBy) Peek(name string) []byte {
	if name == "Served-Model-Name" {
		return *s
	}
	return nil
}

// reply cuts a body as the engine does.
func reply(status int, body string) *attack.Reply {
	server := servedBy("ranker-1")
	r := &attack.Reply{Status: status, Header: &server, Head: []byte(body)}
	if len(body) > attack.HeadSize {
		r.Head, r.Tail = r.Head[:attack.HeadSize], r.Head[len(body)-attack.TailSize:]
	}
	return r
}

type verdict struct {
	kind    attack.Kind
	cause   string
	in, out int
}

func verdictOf(o attack.Outcome) verdict {
	return verdict{o.Kind, o.Cause, o.InputTokens, o.OutputTokens}
}

const (
	loginPage = "\n<!DOCTYPE html><html><body>Sign in</body></html>"
	usage     = `"usage":{"prompt_tokens_details":{"cached_tokens":5},"prompt_tokens": 12,"completion_tokens":34}`
	noRerank  = `"debug_info":{"warnings":[{"status_code":"RERANKER_TEMPORARILY_UNAVAILABLE"}]}`
)

var (
	long       = strings.Repeat("0.125,", 20_000) + "0"
	wrongShape = verdict{kind: attack.Failed, cause: result.CauseWrongShape}
	faulty     = verdict{kind: attack.Failed, cause: result.CauseErrorInReply}
	noOutput   = verdict{kind: attack.Failed, cause: result.CauseNoOutput}
	empty      = verdict{cause: result.CauseEmptyResult}
	unranked   = verdict{kind: attack.Failed, cause: result.CauseRerankFailed}
)

var bodies = []struct {
	judge, body string
	want        verdict
}{
	{"url", ``, verdict{}},
	{"url", `ok`, verdict{}},
	{"url", `{"anything":"<html>"}`, verdict{}},
	{"url", `<?xml version="1.0"?><score>1</score>`, verdict{}},
	{"url", loginPage, wrongShape},
	{"url", "\uFEFF" + `<?xml version="1.0"?><HTML></HTML>`, wrongShape},
	{"model", `{"predictions":[0.5]}`, verdict{}},
	{"model", "{\n  \"id\": 1,\n  \"predictions\" : {\"error\":\"of the fit\", \"score\": 1}\n}\n", verdict{}},
	{"model", `{"outputs":[{"a":1}]}`, verdict{}},
	{"model", `{"predictions":[` + long + `]}`, verdict{}},
	{"model", `{"predictions":[` + long, wrongShape},
	{"model", ``, wrongShape},
	{"model", `{"status":"no \"predictions\": sign in"}`, wrongShape},
	{"model", `{"error_code":"X","data":{}}`, faulty},
	{"model", loginPage, wrongShape},
	{"agent", `{"output":[{"text":"a"}],"usage":{"input_tokens":3,"output_tokens":4}}`, verdict{in: 3, out: 4}},
	{"agent", `{"messages":[]}`, noOutput},
	{"chat", `{"choices":[{"message":{"content":"\"usage\":{\"prompt_tokens\":9}"}}],` + usage + `}`, verdict{in: 12, out: 34}},
	{"chat", `{"choices":[{"text":"a"}],"usage":null}`, verdict{cause: result.CauseNoUsage}},
	{"chat", `{"choices":[],` + usage + `}`, noOutput},
	{"chat", `{"error":{"message":"overloaded"},"choices":[{}]}`, faulty},
	{"embed", `{"data":[{"object":"embedding","embedding":[` + long + `]}],"usage":{"prompt_tokens":7}}`, verdict{in: 7}},
	{"embed", `{"usage":{"prompt_tokens":7},"data":[{"embedding":[` + long + `]}]}`, verdict{in: 7}},
	{"embed", `{"data":[]}`, noOutput},
	{"index", `{"manifest":{},"result":{"row_count":1,"data_array":[[1,"reranker warnings"]]}}`, verdict{}},
	{"index", `{"result":{"data_array":[[1]]},"debug_info":{"warnings":[],"reranker_time":3}}`, verdict{}},
	{"index", `{"result":{"data_array":[[1]]},"debug_info":{"warnings":["slow filter"],"reranker_time":3}}`, verdict{}},
	{"index", `{"manifest":{"columns":[{"name":"data_array"}]},"result":{"row_count":0}}`, empty},
	{"index", `{"result":{"data_array":[ ]}}`, empty},
	{"index", `{"result":{"data_array":[[1]]},` + noRerank + `}`, unranked},
	{"index", `{"result":{"data_array":[[` + long + `]]},` + noRerank + `}`, unranked},
	{"index", `{}`, wrongShape},
}

func TestSuccessesHaveTheTargetsShape(t *testing.T) {
	for _, c := range bodies {
		j, r := judges[c.judge], reply(200, c.body)
		name := c.judge + " " + c.body[:min(len(c.body), 90)]
		equal(t, name, verdictOf(j.Judge(r)), c.want)
		if c.want.kind == attack.OK && !strings.HasPrefix(c.body, "<") {
			equal(t, "allocations for "+name, testing.AllocsPerRun(5, func() { j.Judge(r) }), 0)
		}
	}
}

func TestStatuses(t *testing.T) {
	for status, cause := range map[int]string{302: "http_302", 401: result.CauseUnauthorized, 403: result.CauseUnauthorized, 503: "http_503"} {
		outcome := judges["model"].Judge(reply(status, "why"))
		equal(t, "verdict", verdictOf(outcome), verdict{kind: attack.Failed, cause: cause})
		equal(t, "detail and server", string(outcome.Detail)+" "+string(outcome.Server), "why ranker-1")
	}
}

func TestEachKindOf429(t *testing.T) {
	const limit = `{"error_code":"REQUEST_LIMIT_EXCEEDED","message":"REQUEST_LIMIT_EXCEEDED: `
	for _, c := range []struct{ judge, body, cause string }{
		{"optimized", `{"message":"Too many concurrent requests. Consider increasing the provisioned concurrency of the served entity."}`, result.CauseConcurrency},
		{"model", `EXCEEDED MAX NUMBER OF PARALLEL REQUESTS.`, result.CauseWorkspaceParallel},
		{"model", "Too Many Requests\n", result.CauseWorkspaceQPS},
		{"model", `<html><title>429 Too Many Requests</title></html>`, result.CauseWorkspaceQPS},
		{"model", `{"error_code":429,"message":"Too Many Requests"}`, result.CauseWorkspaceQPS},
		{"optimized", `Too Many Requests`, result.CauseUnknown429},
		{"index", `Too Many Requests`, result.CauseUnknown429},
		{"url", `Too Many Requests`, result.CauseUnknown429},
		{"model", `Too many requests from this tenant`, result.CauseUnknown429},
		{"model", ``, result.CauseUnknown429},
		{"chat", limit + `User defined rate limit(s) exceeded for endpoint: input tokens per minute"}`, result.CauseGatewayLimit},
		{"chat", limit + `Exceeded workspace QPS rate limit for m."}`, result.CauseQueryQuota},
		{"chat", limit + `Exceeded workspace input tokens per minute rate limit for m."}`, result.CauseInputQuota},
		{"chat", limit + `Exceeded workspace output tokens per minute rate limit for m."}`, result.CauseOutputQuota},
		{"chat", `{"error":{"type":"rate_limit_exceeded","limit_type":"output_tokens_per_minute"}}`, result.CauseOutputQuota},
		{"chat", `{"error":{"type":"rate_limit_exceeded","limit_type":"queries_per_hour"}}`, result.CauseQueryQuota},
	} {
		j, r := judges[c.judge], reply(429, c.body)
		equal(t, c.body, verdictOf(j.Judge(r)), verdict{kind: attack.Throttled, cause: c.cause})
		equal(t, "allocations", testing.AllocsPerRun(5, func() { j.Judge(r) }), 0)
	}
}

func TestStreams(t *testing.T) {
	const (
		role   = `{"choices":[{"delta":{"role":"assistant","content":""},"finish_reason":null}],"usage":null,"error":null}`
		text   = `{"choices":[{"delta":{"content":"an \"error\": no"},"finish_reason":null}],"usage":{"prompt_tokens":12,"completion_tokens":1}}`
		stop   = `{"choices":[{"delta":{"content":null},"finish_reason":"stop"}]}`
		counts = `{"choices":[],` + usage + `}`
		fault  = `{"error":{"message":"the model failed"}}`
		done   = `[DONE]`
	)
	cut, broken := verdict{attack.Failed, result.CauseStreamCut, 12, 1}, verdict{attack.Failed, result.CauseStreamError, 12, 1}
	for name, c := range map[string]struct {
		judge  string
		events []string
		first  int
		want   verdict
	}{
		"whole":            {"chat", []string{role, text, stop, counts, done}, 1, verdict{in: 12, out: 34}},
		"no closing event": {"chat", []string{role, text, stop}, 1, verdict{in: 12, out: 1}},
		"no usage":         {"chat", []string{`{"choices":[{"text":"a"}]}`, done}, 0, verdict{cause: result.CauseNoUsage}},
		"tool call":        {"chat", []string{role, `{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"{"}}]}}]}`, counts, done}, 1, verdict{in: 12, out: 34}},
		"content in parts": {"chat", []string{role, `{"choices":[{"delta":{"content":[{"type":"text","text":"a"}]}}]}`, counts, done}, 1, verdict{in: 12, out: 34}},
		"ends early":       {"chat", []string{role, text}, 1, cut},
		"carries an error": {"chat", []string{text, fault, counts, done}, 0, broken},
		"finishes badly":   {"chat", []string{text, `{"choices":[{"finish_reason":"error"}]}`, done}, 0, broken},
		"nothing":          {"chat", nil, -1, verdict{kind: attack.Failed, cause: result.CauseStreamCut}},
		"only the end":     {"chat", []string{done}, -1, noOutput},
		"responses":        {"agent", []string{`{"type":"response.output_text.delta","delta":"a"}`, `{"type":"response.completed"}`}, 0, verdict{}},
		"any events":       {"url", []string{"tick"}, -1, verdict{}},
		"a model at a URL": {"url", []string{text}, 0, cut},
	} {
		r := reply(200, "")
		s, first := judges[c.judge].Follow(r), -1
		clear(r.Header.Peek("Served-Model-Name")) // the engine reuses its memory
		for i, event := range c.events {
			if s.Event(nil, []byte(event)) && first < 0 {
				first = i
			}
		}
		outcome := s.End()
		equal(t, name+": first text", first, c.first)
		equal(t, name, verdictOf(outcome), c.want)
		equal(t, name+": server kept", string(outcome.Server) == "ranker-1", c.judge != "url")
	}
	s, event := judges["chat"].Follow(reply(200, "")), []byte(text)
	equal(t, "allocations for an event", testing.AllocsPerRun(5, func() { s.Event(nil, event) }), 0)
}

// Whatever a model says, and however the JSON is laid out, the counts are those that encoding/json wrote.
func TestGeneratedTextCannotMislead(t *testing.T) {
	pieces := rapid.SampledFrom([]string{`"`, `\`, `:`, `{`, ` `, "usage", "error", "error_code", "finish_reason", "prompt_tokens", "9", "[DONE]"})
	rapid.Check(t, func(t *rapid.T) {
		content := strings.Join(rapid.SliceOfN(pieces, 1, 12).Draw(t, "content"), "")
		in, out := rapid.IntRange(1, 1e8).Draw(t, "in"), rapid.IntRange(0, 1e8).Draw(t, "out")
		body := must(json.MarshalIndent(object{
			"choices": []object{{"delta": object{"content": content}}}, "usage": object{"prompt_tokens": in, "completion_tokens": out},
		}, "", rapid.SampledFrom([]string{"", " ", "\t"}).Draw(t, "indent")))
		whole, s := verdictOf(judges["chat"].Judge(reply(200, string(body)))), judges["chat"].Follow(reply(200, ""))
		text := s.Event(nil, body)
		if streamed := verdictOf(s.End()); !text || whole != (verdict{in: in, out: out}) || streamed != (verdict{attack.Failed, result.CauseStreamCut, in, out}) {
			t.Fatalf("%s: whole %+v, streamed %+v, text %v", body, whole, streamed, text)
		}
	})
}

func FuzzJudge(f *testing.F) {
	for _, c := range bodies {
		f.Add(200, []byte(c.body[:min(len(c.body), 200)]))
	}
	f.Add(429, []byte("Too Many Requests"))
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		for name, j := range judges {
			r := reply(status, string(body))
			whole, s := j.Judge(r), j.Follow(r)
			for event := range bytes.Lines(body) {
				s.Event(nil, event)
			}
			equal(t, name+" throttled", whole.Kind == attack.Throttled, status == 429)
			equal(t, name+" passed a refusal", whole.Kind == attack.OK && status/100 != 2, false)
			for _, o := range []attack.Outcome{whole, s.End()} {
				equal(t, name+" lacks a cause or miscounts", o.Kind != attack.OK && o.Cause == "" || o.InputTokens < 0 || o.OutputTokens < 0, false)
			}
		}
	})
}

func BenchmarkJudge(b *testing.B) {
	prose := strings.Repeat("some words of a reply ", 10)
	for name, body := range map[string]string{
		"url":   `{"predictions":[0.5]}`,
		"model": `{"predictions":[0.5]}`,
		"chat":  `{"id":"1","choices":[{"message":{"content":"` + prose + `"}}],` + usage + `}`,
		"index": `{"manifest":{"columns":[{"name":"id"}]},"result":{"data_array":[` + strings.Repeat(`[1,"`+prose+`"],`, 10) + `[]]}}`,
	} {
		b.Run(name, func(b *testing.B) {
			for j, r := judges[name], reply(200, body); b.Loop(); {
				j.Judge(r)
			}
		})
	}
	for name, body := range map[string]string{
		"numbers": `{"predictions":[` + long + `]}`,
		"records": `{"predictions":[` + strings.Repeat(`{"label":"error","score":0.125},`, 600) + `{}]}`,
	} {
		b.Run(name, func(b *testing.B) {
			for j, r := judges["model"], reply(200, body); b.Loop(); {
				j.Judge(r)
			}
		})
	}
	b.Run("event", func(b *testing.B) {
		event := []byte(`{"id":"chatcmpl-1","object":"chat.completion.chunk","model":"m","choices":[{"index":0,"delta":{"content":"a few"},"finish_reason":null}]}`)
		for s := judges["chat"].Follow(reply(200, "")); b.Loop(); {
			s.Event(nil, event)
		}
	})
}
