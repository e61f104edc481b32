package target

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

// answerForm is the form that a target's answers take.
type answerForm uint8

const (
	anyForm        answerForm = iota // a plain URL's, which is held to the form that its members suggest
	predictionForm                   // in one of the envelopes of a custom model
	bareForm                         // a model's own output, which may be any object, list or text
	agentForm
	choicesForm
	embeddingsForm
	searchForm
)

// otherEntity stands for a name that the endpoint's configuration does not have, since a header can hold anything.
var otherEntity = []byte("(another)")

// judge tells what a target's replies mean. It allocates nothing for a success or a 429.
type judge struct {
	kind result.TargetKind
	form answerForm
	// inTokens is set where replies state their usage.
	inTokens bool
	// sharesQPS is set where the workspace's QPS limit applies.
	sharesQPS bool
	entities  []result.Entity
	tokens    *auth.Tokens // nil for a plain URL
}

func newJudge(target result.Target, tokens *auth.Tokens) *judge {
	j := &judge{kind: target.Kind, form: predictionForm, inTokens: target.Kind.UsesTokens(), tokens: tokens}
	switch target.Kind {
	case result.PlainURL:
		j.form = anyForm
	case result.SearchIndex:
		j.form = searchForm
	}
	if e := target.Endpoint; e != nil {
		j.sharesQPS, j.entities = target.Route == result.Workspace, e.Entities
		j.inTokens = j.inTokens || e.Task != "" || e.Agent
		switch {
		case e.Agent:
			j.form = agentForm
		case !target.Kind.UsesTokens(): // a custom model's task does not bind its output
		case e.Task == result.Embeddings:
			j.form = embeddingsForm
		case e.Task != "":
			j.form = choicesForm
		}
	}
	return j
}

// ExpectBareOutput is for bodies of messages, prompt or input, to which a custom model that is
// no agent answers with whatever it returns. Call it before reading the Target's Judge.
func (t *Target) ExpectBareOutput() {
	if t.Description.Kind == result.CustomModel && !t.Description.Endpoint.Agent {
		j := newJudge(t.Description, t.tokens)
		j.form = bareForm
		t.Judge = j
	}
}

// Judge implements attack.Judge.
func (j *judge) Judge(r *attack.Reply) attack.Outcome {
	var outcome attack.Outcome
	switch {
	case r.Status/100 == 2:
		j.accepted()
		outcome = j.success(r)
	case r.Status == http.StatusTooManyRequests:
		outcome = attack.Outcome{Kind: attack.Throttled, Cause: throttleCause(r.Head, j.sharesQPS), Detail: r.Head}
	case r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden:
		if j.tokens != nil {
			j.tokens.Rejected(r.Authorization)
		}
		outcome = failure(result.CauseUnauthorized, r.Head)
	default:
		outcome = attack.StatusJudge{}.Judge(r)
	}
	outcome.Server = j.server(r)
	return outcome
}

func (j *judge) accepted() {
	if j.tokens != nil {
		j.tokens.Accepted()
	}
}

func (j *judge) server(r *attack.Reply) []byte {
	if len(j.entities) == 0 || r.Header == nil {
		return nil
	}
	name := r.Header.Peek("Served-Model-Name")
	for i := range j.entities {
		if len(name) == 0 || j.entities[i].Name == string(name) {
			return name
		}
	}
	return otherEntity
}

func failure(cause string, detail []byte) attack.Outcome {
	return attack.Outcome{Kind: attack.Failed, Cause: cause, Detail: detail}
}

// success judges a 2xx.
func (j *judge) success(r *attack.Reply) attack.Outcome {
	body, end := skipSpace(bytes.TrimPrefix(r.Head, []byte("\uFEFF"))), r.Tail
	if end == nil {
		end = body
	}
	isText := startsWith(body, '"') && bytes.HasSuffix(bytes.TrimSpace(end), []byte(`"`))
	switch {
	case j.form == anyForm && isLines(body):
		return judgeLines(body, r.Tail)
	case j.form == anyForm && !startsWith(body, '{') && !startsWith(body, '['):
		return judgeText(body)
	case !isWholeJSON(body, end) && (j.form != bareForm || !isText):
		if j.form == anyForm && !startsAnAnswer(body) {
			return attack.Outcome{}
		}
		return failure(result.CauseWrongShape, r.Head)
	}
	var e envelope
	e.read(body, r.Tail)
	held := j.weigh(&e, body)
	var outcome attack.Outcome
	switch {
	case e.fault != nil && r.Tail != nil:
		return failure(result.CauseErrorInReply, e.fault)
	case e.fault != nil:
		return failure(result.CauseErrorInReply, r.Head)
	// An agent's answer may start after a long trace, in the part of the reply that is not at hand.
	case held == absent && (j.form != agentForm || r.Tail == nil):
		return failure(result.CauseWrongShape, r.Head)
	case held == nothing:
		return failure(result.CauseNoOutput, r.Head)
	case rerankFailed(e.debug):
		return failure(result.CauseRerankFailed, e.debug)
	case j.inTokens && !readUsage(e.usage, &outcome) && j.kind.UsesTokens():
		outcome.Cause = result.CauseNoUsage
	}
	if held == noMatch {
		outcome.Cause = result.CauseEmptyResult
	}
	return outcome
}

// weigh says how much of an answer a JSON reply holds, and adds to e any error within a generation.
func (j *judge) weigh(e *envelope, body []byte) amount {
	switch j.form {
	case searchForm:
		return e.searched()
	case embeddingsForm:
		return max(amountEmbedded(e.data), min(amountIn(e.data), nothing))
	case choicesForm:
		return e.generated(true)
	}
	if held := max(amountIn(e.predictions), amountIn(e.embeddings), e.generated(j.form == agentForm)); held != absent {
		return held
	}
	if j.form == anyForm {
		return e.unlabelled(body)
	}
	if held := amountEmbedded(e.data); held != absent {
		return held
	}
	if e.data == nil && (j.form == bareForm || startsWith(body, '[')) {
		return amountIn(body)
	}
	return amountIn(e.data)
}

// startsAnAnswer reports whether a body that is no whole JSON was meant to be, or is other text in brackets.
func startsAnAnswer(body []byte) bool {
	return startsWith(body, '{') && startsWith(skipSpace(body[1:]), '"')
}

func judgeLines(head, tail []byte) attack.Outcome {
	_, tail, _ = bytes.Cut(tail, []byte("\n"))
	for _, text := range [][]byte{head, tail} {
		if fault := faultInLines(text); fault != nil {
			return failure(result.CauseErrorInReply, fault)
		}
	}
	return attack.Outcome{}
}

// judgeText takes any text from a plain URL for an answer, unless it is plainly none.
func judgeText(body []byte) attack.Outcome {
	var buffer [32]byte
	start := bytes.TrimPrefix(lowered(buffer[:], body), []byte(`"`))
	for _, words := range [...]string{"error:", "<error>", "internal server error", "traceback (most recent call"} {
		if hasPrefix(start, words) {
			return failure(result.CauseErrorInReply, body)
		}
	}
	switch {
	case isPage(body):
		return failure(result.CauseWrongShape, body)
	case string(bytes.TrimSpace(body)) == "null":
		return failure(result.CauseNoOutput, body)
	}
	return attack.Outcome{}
}

// isPage goes by the body, since some servers call any text HTML.
func isPage(body []byte) bool {
	if !startsWith(body, '<') {
		return false
	}
	var buffer [512]byte
	return mentions(lowered(buffer[:], body), "<html", "<!doctype html") ||
		strings.HasPrefix(http.DetectContentType(body), "text/html")
}

// rerankFailed reads a search's debug_info. A reranker that fails leaves the results unranked, and says so only there.
func rerankFailed(debug []byte) bool {
	warnings := keyWarnings.in(debug)
	if !filled(warnings) {
		return false
	}
	var buffer [1024]byte
	list, _, _ := bytes.Cut(warnings, []byte("]"))
	return mentions(lowered(buffer[:], list), "rerank")
}

// readUsage reads the value of a member named usage, and reports whether it states any.
func readUsage(usage []byte, into *attack.Outcome) bool {
	input, output := count(usage, keysOfInput...), count(usage, keysOfOutput...)
	if !startsWith(usage, '{') || input+output == 0 {
		return false
	}
	into.InputTokens, into.OutputTokens = input, output
	return true
}
