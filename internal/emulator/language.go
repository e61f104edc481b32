package emulator

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	bytesPerToken  = 4
	templateTokens = 4 // added to each chat message
	mostTexts      = 2048
)

func tokensIn(text string) int { return (len(text) + bytesPerToken - 1) / bytesPerToken }

// textOf is a reply of so many tokens.
func textOf(tokens int) string { return strings.Repeat("tok ", tokens) }

// countTexts measures a string or a list of strings. Anything else has no texts.
func countTexts(value gjson.Result) (texts, tokens int) {
	for _, text := range value.Array() {
		if text.Type != gjson.String {
			return 0, 0
		}
		texts++
		tokens += tokensIn(text.Str)
	}
	return texts, tokens
}

func readTexts(body gjson.Result, q *request) *reply {
	q.rows, q.promptTokens = countTexts(body.Get("input"))
	if q.rows == 0 || q.rows > mostTexts {
		return badRequest("Bad request: 'input' must be a string or a list of 1 to %d strings.", mostTexts)
	}
	return nil
}

func (e *endpoint) readPrompt(body gjson.Result, q *request) *reply {
	fields := body.Map()
	var refused *reply
	if e.Task == Chat {
		q.promptTokens, refused = countMessages(fields["messages"])
	} else if q.rows, q.promptTokens = countTexts(fields["prompt"]); q.rows == 0 {
		refused = badRequest("Bad request: 'prompt' must be a string or a list of strings.")
	}
	if refused != nil {
		return refused
	}

	if e.Cache.PromptTokens > 0 {
		q.keys.blocks = blockKeys(e.promptText(fields))
	}

	q.replyTokens = e.Model.ReplyTokens
	if most := fields["max_tokens"]; most.Type != gjson.Null {
		if most.Num < 1 || most.Num > largestNumber || most.Num != float64(most.Int()) {
			return badRequest("Bad request: 'max_tokens' must be a positive integer.")
		}
		q.maxTokens = int(most.Num)
		q.replyTokens = min(q.replyTokens, q.maxTokens)
	}
	options := fields["stream_options"]
	q.stream, q.streamUsage = fields["stream"].Type == gjson.True, e.Model.NoStreamOptions || options.Get("include_usage").Type == gjson.True
	if options.Exists() && e.Model.NoStreamOptions {
		return badRequest(`Bad request: json: unknown field "stream_options"`)
	}
	if options.IsObject() && !q.stream {
		return badRequest("Bad request: 'stream_options' is only allowed when 'stream' is true.")
	}
	return nil
}

// promptText is what the model reads. A message's role fills its template tokens.
func (e *endpoint) promptText(fields map[string]gjson.Result) string {
	var text strings.Builder
	if e.Task == Chat {
		for _, message := range fields["messages"].ForEach {
			fmt.Fprintf(&text, "%-*s%s", templateTokens*bytesPerToken, message.Get("role").Str, message.Get("content"))
		}
	} else {
		for _, prompt := range fields["prompt"].Array() {
			text.WriteString(prompt.Str)
		}
	}
	return text.String()
}

func countMessages(messages gjson.Result) (tokens int, refused *reply) {
	if !messages.IsArray() || !messages.Get("0").Exists() {
		return 0, badRequest("Bad request: missing required chat parameter 'messages'.")
	}
	for _, message := range messages.ForEach {
		switch role := message.Get("role").Str; role {
		case "system", "developer", "user", "assistant", "tool":
			tokens += templateTokens + tokensIn(message.Get("content").String())
		default:
			return 0, badRequest("Bad request: invalid role '%s' in 'messages'.", role)
		}
	}
	return tokens, nil
}

func (q request) usage() object {
	return object{"prompt_tokens": q.promptTokens, "completion_tokens": q.replyTokens, "total_tokens": q.promptTokens + q.replyTokens}
}

func (q request) finishReason() string {
	if q.replyTokens == q.maxTokens {
		return "length"
	}
	return "stop"
}

// envelope wraps the choices of a whole answer or of one event.
func (e *endpoint) envelope(streamed bool, choices ...object) object {
	kind := "text_completion"
	if e.Task == Chat {
		kind = "chat.completion"
		if streamed {
			kind += ".chunk"
		}
	}
	return object{"id": "emulated", "object": kind, "created": time.Now().Unix(), "model": e.Name, "choices": append([]object{}, choices...)}
}

func (e *endpoint) completion(q request) *reply {
	choice := object{"index": 0, "finish_reason": q.finishReason()}
	if e.Task == Chat {
		choice["message"] = object{"role": "assistant", "content": textOf(q.replyTokens)}
	} else {
		choice["text"] = textOf(q.replyTokens)
	}
	answer := e.envelope(false, choice)
	answer["usage"] = q.usage()
	return success(answer)
}

func (e *endpoint) embeddings(q request) *reply {
	body := fmt.Appendf(make([]byte, 0, q.rows*(len(e.vector)+64)+256),
		`{"object":"list","model":%q,"usage":{"prompt_tokens":%[2]d,"total_tokens":%[2]d},"data":[`, e.Name, q.promptTokens)
	for i := range q.rows {
		body = fmt.Appendf(body, `{"object":"embedding","index":%d,"embedding":%s},`, i, e.vector)
	}
	return &reply{status: http.StatusOK, body: append(body[:len(body)-1], "]}"...)}
}
