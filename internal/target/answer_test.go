package target

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

// answers are right replies, less their braces.
var answers = map[string]string{
	"url":   `"score":0.5`,
	"bare":  `"score":0.5`,
	"model": `"predictions":[{"label":"a","error":"of the fit"}]`,
	"agent": `"output":[{"type":"mcp_call","error":"tried again"},{"content":[{"text":"a"}]}]`,
	"chat":  `"choices":[{"message":{"content":"a"}}]`,
	"embed": `"data":[{"embedding":[0.5]}]`,
	"index": `"manifest":{},"result":{"data_array":[[1]]}`,
}

func TestAnErrorFailsAnyTargetWhereverItStands(t *testing.T) {
	faults := []string{
		`"error":"boom"`, `"error" : {"message":"boom"}`, `"error":{"code":13}`, `"error":true`, `"error":503`,
		`"errors":[{"message":"boom"}]`, `"error_code":"INTERNAL_ERROR"`, `"error_code":-7`, `"errorMessage":"boom"`,
		`"status":"error"`, `"status":"FAILED"`, `"status":{"code":500}`, `"statusCode":502`, `"success":false`,
		`"object":"error"`, `"response":{"body":{"error":"boom"}}`, `"databricks_output":{"error":{"message":"boom"}}`,
	}
	harmless := []string{
		`"error":null`, `"error":""`, `"error":false`, `"error":0.25`, `"error":{}`, `"error":{"code":0,"message":""}`,
		`"error":"None"`, `"errors":[]`, `"errors":[0.1,2]`, `"error_code":0`, `"error_code":"OK"`, `"status":"ok"`,
		`"status":200`, `"success":true`, `"note":"\"error\":\"boom\""`, `"rows":[{"error":"boom"}]`, `"messages":[]`,
	}
	padding := `"padding":[` + long + `]`
	for name, answer := range answers {
		for _, member := range slices.Concat(faults, harmless) {
			for _, order := range [][]string{
				{member, answer}, {answer, member}, {answer, `"a":[{"b":"]"}]`, member, `"c":{"d":[]}`},
				{answer, member, padding}, {answer, padding, member}, {answer, padding, member, `"c":{"d":"\\"}`},
			} {
				j, r := judges[name], reply(200, "{"+strings.Join(order, ", ")+"}")
				what := fmt.Sprintf("%s %.40q", name, order)
				got := j.Judge(r)
				if slices.Contains(faults, member) {
					equal(t, what, verdictOf(got), faulty)
				} else {
					equal(t, what, got.Kind, attack.OK)
				}
				equal(t, "allocations for "+what, testing.AllocsPerRun(1, func() { j.Judge(r) }), 0)
			}
		}
	}
}

func TestOnlyAUsefulAnswerIsASuccess(t *testing.T) {
	const chats, models = "chat agent model bare url", "model bare url"
	ok := verdict{}
	for _, c := range []struct {
		judges string
		want   verdict
		bodies []string
	}{
		{models, noOutput, []string{
			`{"predictions":null}`, `{"predictions":[ ]}`, `{"id":1,"predictions":{}}`, `{"predictions":""}`,
			`{"predictions":[null, null]}`, `{"predictions":[NaN]}`, `{"outputs":[],"data":{"id":1}}`,
			`{"embeddings":[]}`, `{"generated_text":""}`,
		}},
		{models, empty, []string{`{"predictions":[[]]}`, `{"predictions":[""]}`, `{"outputs":[{"age":null}]}`}},
		{models, ok, []string{
			`{"predictions":0}`, `{"predictions":[false]}`, `{"predictions":[null,1]}`, `{"predictions":[[],[7]]}`,
			`{"predictions":{"error":0.5}}`, `[{"error":"timeout","line":7}]`, `{"choices":["a","b"]}`,
			`{"predictions":[{"status":"failed"}],"error":null}`, `{"predictions":[{"error":true}]}`,
			`{"predictions":[{"error":"none"}]}`, `{"predictions":[{"score":0,"error":"timeout"}]}`,
			`{"predictions":[{"a":"}{","error":null},{"error":"timeout","b":[{"c":1}]}],"rows":[{"error":"x"}]}`,
		}},
		{models, faulty, []string{
			`{"predictions":{"error":"timeout"}}`, `[{"error":"timeout"}]`, `{"outputs":{"error":["boom"]},"id":1}`,
			`{"predictions":[{"score":1,"error":null}, {"score":null,"error":"boom"}]}`, `[0.5, {"exception":"boom"}]`,
			`{"predictions":[{"score":null,"error":"boom"}, {"score":1,"error":null}]}`,
			`{"predictions":[{"status":"error","error":{"message":"boom"},"items":[]}],"id":1}`,
		}},
		{"model bare", noOutput, []string{`[]`, `[null]`, `{"data":null}`}},
		{"bare", noOutput, []string{`{}`, `""`}},
		{"bare", ok, []string{`"an answer"`}},
		{chats, noOutput, []string{
			`{"choices":null}`, `{"choices":[{"message":{"role":"assistant","content":""},"finish_reason":"stop"}]}`,
			`{"choices":[{"message":{"content":null,"tool_calls":[]}}]}`, `{"choices":[{"text":"","index":0}]}`,
			`{"output":[{"type":"message","id":"m","content":[{"type":"output_text","text":""}]}]}`,
			`{"messages":[{"role":"assistant","content":""}]}`, `{"role":"assistant","content":[]}`,
			`{"choices":[{"message":{"content":""}}],"usage":{"completion_tokens":3}}`,
		}},
		{chats, ok, []string{
			`{"choices":[{"message":{"content":null,"tool_calls":[{"function":{"name":"f","arguments":""}}]}}]}`,
			`{"choices":[{"message":{"content":"","reasoning":"hm"}}]}`,
			`{"choices":[{"message":{"content":[{"type":"reasoning","summary":[{"text":"hm"}]}]}}]}`,
			`{"choices":[{"message":{"content":""}}],"usage":{"completion_tokens_details":{"reasoning_tokens":9}}}`,
			`{"output":[{"type":"function_call","name":"f"}]}`, `{"output":[],"custom_outputs":{"label":"a"}}`,
		}},
		{"chat", verdict{out: 3}, []string{`{"choices":[{"token_ids":[4,5,6]}],"usage":{"completion_tokens":3}}`}},
		{chats, faulty, []string{
			`{"choices":[{"text":"a","finish_reason":"error"}]}`, `{"choices":[{"error":{"message":"boom"}}]}`,
		}},
		{"embed model url", noOutput, []string{
			`{"data":[{"embedding":[]}]}`, `{"data":[{"embedding":null}]}`,
			`{"data":[{"embedding":[1]},{"embedding":[]}]}`,
		}},
		{"embed model url", ok, []string{`{"data":[{"embedding":"AAAA"}]}`}},
		{"url", empty, []string{`[]`, `{"results":[]}`, `{"manifest":{},"result":{"row_count":0}}`}},
		{"url", noOutput, []string{"null\n"}},
		{"url", wrongShape, []string{`{"predictions":[1`}},
		{"url", faulty, []string{
			"Internal Server Error", `"Error: boom"`, "{\"a\":[1]}\n{\"error\":\"boom\"}\n",
			"data: {\"error\":\"boom\"}\n\n",
		}},
		{"url", ok, []string{`{}`, `{"status":"ok","data":null}`, "{\"a\":1}\n{\"a\":2}\n", "error", "[ok] done"}},
		{"index", faulty, []string{`{"manifest":{},"result":{"error":"boom"}}`}},
	} {
		for name := range strings.FieldsSeq(c.judges) {
			for _, body := range c.bodies {
				got := judges[name].Judge(reply(200, body))
				if got.Cause == result.CauseNoUsage {
					got.Cause = ""
				}
				equal(t, name+" "+body, verdictOf(got), c.want)
			}
		}
	}
}

func TestOnlyAUsefulStreamIsASuccess(t *testing.T) {
	const (
		role = `{"choices":[{"delta":{"role":"assistant","content":""}}]}`
		stop = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
		all  = "chat agent model url"
	)
	for _, c := range []struct {
		judges, cause string
		events        []string
	}{
		{all, result.CauseNoOutput, []string{role, stop, `{"usage":{"completion_tokens":0}}`, "[DONE]"}},
		{all, result.CauseNoOutput, []string{`{"id":"1"}`, `{"response":{"output":[]},"type":"response.completed"}`}},
		{all, result.CauseNoOutput, []string{`{"predictions":null}`, `{"id":"1"}`, "[DONE]"}},
		{"url", result.CauseNoOutput, nil},
		{"url", result.CauseNoOutput, []string{`{"text":""}`, `{"type":"ping"}`}},
		{all, result.CauseStreamError, []string{`{"text":"a"}`, `{"id":1,"status":"error"}`, "[DONE]"}},
		{all, result.CauseStreamError, []string{`{"response":{"text":{"type":"t"}},"type":"response.failed"}`}},
		{all, result.CauseStreamCut, []string{`{"choices":[{"text":"a","finish_reason":"stop"`}},
		{all, "", []string{role, `{"choices":[{"delta":{"reasoning":"hm"}}]}`, stop}},
		{all, "", []string{`{"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]}`, stop}},
		{all, "", []string{role, stop, `{"usage":{"completion_tokens_details":{"reasoning_tokens":9}}}`}},
		{all, "", []string{`{"response":{"output":[{"type":"message","text":"a"}]},"type":"response.completed"}`}},
		{"model url", "", []string{`{"predictions":[{"line":7,"error":"timeout"}]}`, "[DONE]"}},
		{"model url", result.CauseStreamError, []string{`{"predictions":[{"error":"timeout"}]}`, "[DONE]"}},
		{"model url", "", []string{`{"token":"a"}`, "[DONE]"}},
	} {
		for name := range strings.FieldsSeq(c.judges) {
			s := judges[name].Follow(reply(200, ""))
			for _, event := range c.events {
				s.Event(nil, []byte(event))
			}
			got := s.End()
			equal(t, fmt.Sprint(name, c.events), strings.TrimPrefix(got.Cause, result.CauseNoUsage), c.cause)
			equal(t, fmt.Sprint(name, c.events, " passes"), got.Kind == attack.OK, c.cause == "")
		}
	}
}

func TestOnlyConfiguredEntitiesAreNamed(t *testing.T) {
	echo := servedBy("jane@example.com")
	got := judges["model"].Judge(&attack.Reply{Status: 200, Header: &echo, Head: []byte(`{"predictions":[1]}`)})
	equal(t, "server", string(got.Server), string(otherEntity))
}

func drawJSON(t *rapid.T, depth int) any {
	pieces := rapid.SampledFrom([]string{`"`, `\`, `],"`, `},"`, `{`, `[`, `:`, "error", strings.Repeat(" ", shortSpan)})
	text := func() string { return strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, "text"), "") }
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case depth == 0 || depth < 3 && kind == 0:
		fields := object{}
		for i := range rapid.IntRange(0, 4).Draw(t, "members") {
			fields[fmt.Sprint("m", depth, i)] = drawJSON(t, depth+1)
		}
		return fields
	case depth < 3 && kind == 1:
		return []any{drawJSON(t, depth+1), drawJSON(t, depth+1)}
	case kind == 2:
		return text()
	}
	return rapid.Int().Draw(t, "number")
}

// From either end, the outer members are those that encoding/json wrote, and no inner ones.
func TestMembersAgreeWithEncodingJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := drawJSON(t, 0).(object)
		text := must(json.Marshal(fields))
		if rapid.Bool().Draw(t, "indent") {
			text = must(json.MarshalIndent(fields, "", "    "))
		}
		cut := rapid.IntRange(0, len(text)).Draw(t, "cut")
		var forward, backward, whole, inTail []string
		for name := range members(text) {
			forward = append(forward, string(name))
		}
		for name := range lastMembers(text[cut:]) {
			backward = slices.Insert(backward, 0, string(name))
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if whole = append(whole, name); strings.Contains(string(text[cut:]), `"`+name+`"`) {
				inTail = append(inTail, name)
			}
		}
		if !slices.Equal(forward, whole) || !slices.Equal(backward, inTail) {
			t.Fatalf("%s: forward %q, backward from %d %q", text, forward, cut, backward)
		}
	})
}
