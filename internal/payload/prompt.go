package payload

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/result"
)

const (
	defaultMaxTokens = 256
	// The usual rule of thumb for English; the real count comes from the server's replies.
	bytesPerToken    = 4
	tokensPerMessage = 4
)

var promptKeys = map[result.Task]string{result.Chat: "messages", result.Completions: "prompt", result.Embeddings: "input"}

// shapePrompt makes a request to a token endpoint of a whole body, a text, a conversation, or a row that holds one.
func (b *builder) shapePrompt(value gjson.Result, fields object) error {
	prompt, beside := value, object(nil)
	own := fields.get(promptKeys[b.task])
	switch {
	case len(b.queryColumns) == 0 && !isBlank(own) && b.Rows == "":
		if b.task == result.Chat && !isConversation(own) {
			return errors.New(`messages must be a list such as [{"role": "user", "content": "..."}]`)
		}
		return b.finishPrompt(value, fields)
	case value.IsArray() && !isConversation(value):
		return b.shapeEach(value)
	case value.IsObject():
		values, others, err := b.pickValues(fields)
		if err != nil || len(values) == 0 {
			return err
		}
		prompt, beside = values[0], others
	}
	return b.wrapPrompt(prompt, beside)
}

// wrapPrompt makes a request of a text or a conversation, and the settings beside it.
func (b *builder) wrapPrompt(prompt gjson.Result, beside object) error {
	turns := []turn{{"user", prompt.String()}}
	switch {
	case isConversation(prompt):
		b.wrapped("conversations are sent up to their last question")
		turns = conversation(prompt)
	case prompt.IsArray() && b.task == result.Embeddings:
		return eachElement(prompt, func(text gjson.Result) error { return b.wrapPrompt(text, slices.Clone(beside)) })
	case prompt.Type == gjson.JSON:
		return errors.New("a prompt is a text or a list of messages; name the field that holds it with --query-column")
	}
	if len(turns) == 0 && (b.task != result.Chat || isAllText(prompt)) || isBlank(prompt) {
		b.empty++
		return nil
	}
	if b.task == result.Embeddings {
		b.dropModel(&beside)
		return b.addRowWith(keyed("input"), jsonString(transcript(turns)), beside)
	}
	var system []turn
	for _, name := range [...]string{"system", "system_prompt"} {
		if !isBlank(beside.get(name)) {
			system = append(system, turn{"system", beside.get(name).String()})
		}
		beside.remove(name)
	}
	text := messages(append(system, turns...))
	switch {
	case b.task != result.Chat:
		text = jsonString(transcript(append(system, turns...)))
	case !isAllText(prompt) && len(system) > 0:
		text = strings.TrimSuffix(messages(system), "]") + "," + strings.TrimPrefix(prompt.Raw, "[")
	case !isAllText(prompt):
		text = prompt.Raw
	}
	b.wrapped("prompts are sent as " + promptKeys[b.task])
	body := append(object{{promptKeys[b.task], text}}, beside...)
	return cmp.Or(body.checkNames(), b.finishPrompt(gjson.Result{}, body))
}

// isAllText reports whether turns hold all of a prompt: it has no image, tool call or the like.
func isAllText(prompt gjson.Result) bool {
	if !isConversation(prompt) || prompt.Get("0.from").Exists() {
		return true
	}
	return !slices.ContainsFunc(prompt.Array(), func(message gjson.Result) bool {
		return message.Get("content").IsArray() || slices.ContainsFunc(members(message), func(m member) bool {
			return m.name != "role" && m.name != "content" && m.raw != "null"
		})
	})
}

// transcript is a conversation as one text, for a model that takes no messages.
func transcript(turns []turn) string {
	texts := make([]string, len(turns))
	for i, t := range turns {
		texts[i] = t.content
	}
	return strings.Join(texts, "\n\n")
}

type turn struct{ role, content string }

// shareGPTRoles maps the speakers of ShareGPT files; any other is the assistant.
var shareGPTRoles = map[string]string{"human": "user", "user": "user", "system": "system"}

func isConversation(value gjson.Result) bool {
	return value.IsArray() && (value.Get("0.role").Exists() || value.Get("0.from").Exists())
}

// conversation returns the turns from the first question to the last, after any system prompt.
func conversation(value gjson.Result) []turn {
	var turns []turn
	asked := 0
	for _, m := range value.Array() {
		role, known := shareGPTRoles[strings.ToLower(m.Get("from").Str+m.Get("role").Str)]
		if !known {
			role = "assistant"
		}
		content := m.Get("value").Str + contentText(m.Get("content"))
		if strings.TrimSpace(content) == "" || role == "assistant" && asked == 0 {
			continue
		}
		// Endpoints want the speakers to take turns, and scraped conversations do not always.
		if last := len(turns) - 1; last >= 0 && turns[last].role == role {
			turns[last].content += "\n\n" + content
		} else {
			turns = append(turns, turn{role, content})
		}
		if role == "user" {
			asked = len(turns)
		}
	}
	return turns[:asked]
}

// contentText is a message's text, whether it is one string or a list of parts.
func contentText(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, p := range content.Array() {
		text.WriteString(p.Get("text").Str)
	}
	return text.String()
}

func messages(turns []turn) string {
	return string(appendArray(nil, len(turns), func(dst []byte, i int) []byte {
		return object{{"role", jsonString(turns[i].role)}, {"content", jsonString(turns[i].content)}}.appendTo(dst)
	}))
}

func (b *builder) dropModel(body *object) {
	if body.find("model") >= 0 {
		b.add(result.Note, "payload_target_ignored", "the field model is left out: a model named in a file never directs the load")
		body.remove("model")
	}
}

func (b *builder) finishPrompt(original gjson.Result, body object) error {
	b.dropModel(&body)
	if b.task == result.Chat {
		b.dropAnswer(&body)
	}
	if b.task != result.Embeddings {
		if err := b.boundReply(&body); err != nil {
			return err
		}
		b.setStream(&body)
	}
	return b.emitEdited(original, body, tokenWork(body))
}

// dropAnswer ends a chat before the answers that training files include, which leave the model nothing to say.
func (b *builder) dropAnswer(body *object) {
	all := body.get("messages").Array()
	if all[0].Get("from").Exists() {
		if turns := conversation(body.get("messages")); len(turns) > 0 {
			body.set("messages", messages(turns))
		}
		return
	}
	n := len(all)
	for n > 1 && all[n-1].Get("role").Str == "assistant" {
		n--
	}
	if n < len(all) {
		b.wrapped("conversations are sent up to their last question")
		body.set("messages", string(appendArray(nil, n, func(dst []byte, i int) []byte { return append(dst, all[i].Raw...) })))
	}
}

func replyLimitKey(body object) string {
	if body.has("max_completion_tokens") {
		return "max_completion_tokens"
	}
	return "max_tokens"
}

// boundReply makes sure that every request has a limit, since tokens cost money.
func (b *builder) boundReply(body *object) error {
	key := replyLimitKey(*body)
	switch {
	case b.MaxTokens > 0:
		body.remove(map[string]string{"max_completion_tokens": "max_tokens", "max_tokens": "max_completion_tokens"}[key])
		body.setInt(key, b.MaxTokens)
	case !body.has(key):
		b.add(result.Note, "payload_max_tokens", fmt.Sprintf("replies are limited to %d tokens where the file gives no limit; set --max-tokens to what your callers use", defaultMaxTokens))
		body.setInt(key, defaultMaxTokens)
	}
	return wholeField(body, key, math.MaxInt32)
}

func (b *builder) setStream(body *object) {
	switch {
	case b.Stream != nil:
		body.set("stream", strconv.FormatBool(*b.Stream))
	case !body.has("stream") && b.Replay == "": // a logged request that did not ask for a stream did not get one
		body.set("stream", "true")
	}
	if !body.get("stream").Bool() {
		body.remove("stream_options")
		return
	}
	// Without this a stream may carry no token counts.
	if options := members(body.get("stream_options")); !options.has("include_usage") {
		options.set("include_usage", "true")
		body.set("stream_options", options.String())
	}
}

// WithoutStreamOptions returns the same load for a model that refuses that field, as many do that state their usage unasked.
func (s *Set) WithoutStreamOptions() *Set {
	var out store
	for _, body := range s.Bodies {
		fields := members(gjson.ParseBytes(body))
		fields.remove("stream_options")
		out.add(fields.appendTo(nil), work{})
	}
	set, sized := *s, out.describe(s.Order).Info
	set.Bodies, set.Info.MinBytes, set.Info.MedianBytes, set.Info.MaxBytes = out.bodies, sized.MinBytes, sized.MedianBytes, sized.MaxBytes
	return &set
}

func tokenWork(body object) work {
	size := len(body.get("tools").Raw)
	for _, m := range body.get("messages").Array() {
		size += len(contentText(m.Get("content"))) + tokensPerMessage*bytesPerToken
	}
	prompts, inputs := body.get("prompt").Array(), body.get("input").Array()
	for _, text := range slices.Concat(prompts, inputs) {
		switch {
		case text.IsArray(): // token ids
			size += length(text) * bytesPerToken
		case text.Type == gjson.Number:
			size += bytesPerToken
		default:
			size += len(text.Str)
		}
	}
	replies := max(1, body.get("n").Float())
	if len(prompts) > 1 && prompts[0].Type != gjson.Number {
		replies *= float64(len(prompts))
	}
	return work{
		rows:         int32(len(inputs)),
		promptTokens: int32((size + bytesPerToken - 1) / bytesPerToken),
		maxTokens:    int32(min(replies*body.get(replyLimitKey(body)).Float(), math.MaxInt32)),
		streamed:     body.get("stream").Bool(),
	}
}
