package target

import (
	"bytes"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

const mostStreamDetail = 16 << 10

// stream follows the events of a chat, a completion or an agent's response.
type stream struct {
	judge   *judge
	outcome attack.Outcome
	// generating is set once an event has had a model's shape, and finished once one has said that it is done.
	generating, finished bool
	// stated is set once an event has given the usage.
	stated bool
	// held is the most of an answer that any event has had.
	held amount
	// other is set once an event has held something in no form that is known.
	other bool
}

// Follow implements attack.StreamJudge.
func (j *judge) Follow(r *attack.Reply) attack.Stream {
	j.accepted()
	return &stream{judge: j, outcome: attack.Outcome{Server: bytes.Clone(j.server(r))}}
}

// Event implements attack.Stream.
func (s *stream) Event(name, data []byte) (text bool) {
	data = skipSpace(data)
	switch {
	case s.outcome.Kind == attack.Failed:
		return false
	case hasPrefix(data, "[DONE]"):
		s.finished = true
		return false
	}
	var e envelope
	var g generation
	if e.read(data, nil); e.predictions == nil {
		g = readGeneration(data)
	}
	if string(name) == "error" || e.fault != nil || g.fault != nil {
		s.outcome.Kind, s.outcome.Cause = attack.Failed, result.CauseStreamError
		s.outcome.Detail = bytes.Clone(data[:min(len(data), mostStreamDetail)])
		return false
	}
	if g.usage != nil {
		s.stated = readUsage(g.usage, &s.outcome) || s.stated
	}
	ends := g.finished || isOneOf(e.kind, "response.completed", "response.incomplete", "message_stop")
	s.finished = s.finished || ends && isWholeJSON(data, data)
	switch {
	case g.output || count(g.usage, keyReasoning) > 0 || amountIn(e.custom) == something:
		s.generating, s.held = s.generating || g.output, something
	case e.choices != nil || hasPrefix(e.kind, `"response.`) || hasPrefix(e.kind, `"message_`):
		s.generating = true
	case e.predictions != nil:
		s.held = max(s.held, amountIn(e.predictions))
	case !s.generating && !g.spoken && g.usage == nil && string(name) != "ping" && !isOneOf(e.kind, "ping"):
		s.other = s.other || amountIn(data) == something
	}
	return g.output
}

// End implements attack.Stream.
func (s *stream) End() attack.Outcome {
	kind := s.judge.kind
	// Events of a form of their own count as an answer, unless the target or its other events promise a generation.
	if s.other && !s.generating && s.held == absent && !kind.UsesTokens() {
		s.held = something
	}
	switch {
	case s.outcome.Kind == attack.Failed:
	case !s.finished && (s.generating || kind != result.PlainURL): // a plain URL's own events need no last one
		s.outcome.Kind, s.outcome.Cause = attack.Failed, result.CauseStreamCut
	case s.held <= nothing:
		s.outcome.Kind, s.outcome.Cause = attack.Failed, result.CauseNoOutput
	case s.held == noMatch:
		s.outcome.Cause = result.CauseEmptyResult
	case !s.stated && kind.UsesTokens():
		s.outcome.Cause = result.CauseNoUsage
	}
	return s.outcome
}
