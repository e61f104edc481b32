package payload

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/result"
)

var errTooDeep = fmt.Errorf("the JSON is nested more than %d levels deep", maxNesting)

// looksLikeJSON tells JSON from text that merely starts with a bracket or a quote.
func looksLikeJSON(head []byte) bool {
	if len(head) == 0 || head[0] != '{' && head[0] != '[' {
		return false
	}
	rest := bytes.TrimLeft(head[1:], " \t\r\n")
	if len(rest) == 0 || bytes.IndexByte([]byte(`"{[]}'`), rest[0]) >= 0 {
		return true
	}
	line, _, ended := bytes.Cut(head, []byte("\n"))
	return !ended && len(line) > headSize/2 || json.Valid(line) || bytes.HasPrefix(head, []byte("[\n")) || bytes.HasPrefix(head, []byte("[\r"))
}

// readJSON reads one value, JSON Lines, or any other run of values.
func (s *source) readJSON(p *part, r *bufio.Reader) error {
	s.readAs = string(jsonFormat)
	values := &splitter{settings: s.settings, in: r, at: place{p, 1}}
	for first := true; ; first = false {
		at, text, err := values.next()
		_, tooLong := errors.AsType[*tooLongError](err)
		if tooLong && first && text[0] == '[' && s.format != rawFormat {
			s.piecemeal = true
			rest := bufio.NewReaderSize(io.MultiReader(bytes.NewReader(text[1:]), r), headSize)
			values = &splitter{settings: s.settings, in: rest, at: at, inArray: true}
			continue
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return at.errorf("%w", err)
		}
		alone := false
		if first {
			if err = values.skipToValue(); err != nil && !errors.Is(err, io.EOF) {
				return at.errorf("%w", err)
			}
			alone = err != nil
		}
		if err := s.checkedJSON(at, text, alone); err != nil || alone {
			return err
		}
		if s.format == pandasColumnsFormat || s.format == pandasIndexFormat {
			return at.errorf("a pandas frame is one JSON value, but here are more; leave out --payload-format")
		}
		if !first && !s.piecemeal {
			s.readAs = "JSON Lines"
		}
	}
}

// checkedJSON passes a value on if it is sound, or becomes so once NaN is null.
// One that is alone in its file may be a whole table.
func (s *source) checkedJSON(at place, text []byte, alone bool) error {
	if !utf8.Valid(text) {
		return at.errorf("%w", errNotUTF8)
	}
	if tooDeep(text) {
		return at.errorf("%w", errTooDeep)
	}
	if !gjson.ValidBytes(text) {
		mended := nullForNaN(text)
		var syntax *json.SyntaxError
		if errors.As(json.Unmarshal(mended, new(json.RawMessage)), &syntax) {
			before := mended[:max(syntax.Offset-1, 0)]
			at.line += bytes.Count(before, []byte("\n"))
			column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
			next := "mend it, or name another format with --payload-format"
			if s.tabular {
				next = "export it again"
			}
			return fmt.Errorf("%s, column %d: not valid JSON: %w; %s", at, column, syntax, next)
		}
		s.add(result.Warning, "payload_missing_values", "NaN and Infinity are not JSON, so they are sent as null")
		text = mended
	}
	sent := text
	// Indentation can triple a body, and no caller sends it.
	if (alone || !s.verbatim()) && bytes.IndexByte(text, '\n') >= 0 {
		var compact bytes.Buffer
		if err := json.Compact(&compact, text); err != nil {
			return at.errorf("%w", err)
		}
		text = compact.Bytes()
	}
	if alone {
		if isFrame, err := s.readFrame(at, text); isFrame || err != nil {
			return err
		}
	}
	if !s.verbatim() || s.needsEnvelope(text) {
		sent = text
	}
	return s.sink.value(at, sent)
}

// eachOutsideStrings visits the position of every byte that is not part of a string, until visit returns false.
func eachOutsideStrings(text []byte, visit func(i int) bool) {
	for i := 0; i < len(text); i++ {
		if text[i] != '"' {
			if !visit(i) {
				return
			}
			continue
		}
		for i++; i < len(text) && text[i] != '"'; i++ {
			if text[i] == '\\' {
				i++
			}
		}
	}
}

// tooDeep comes before any parser that recurses.
func tooDeep(text []byte) bool {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= maxNesting {
		return false
	}
	depth := 0
	eachOutsideStrings(text, func(i int) bool {
		depth += int(nesting[text[i]])
		return depth <= maxNesting
	})
	return depth > maxNesting
}

var nesting = [256]int8{'[': 1, '{': 1, ']': -1, '}': -1}

// nullForNaN replaces the words that Python writes for numbers that JSON lacks.
func nullForNaN(text []byte) []byte {
	var mended []byte
	copied := 0
	eachOutsideStrings(text, func(i int) bool {
		for _, word := range [...]string{"NaN", "Infinity", "-Infinity"} {
			if i >= copied && text[i] == word[0] && bytes.HasPrefix(text[i:], []byte(word)) {
				mended, copied = append(append(mended, text[copied:i]...), "null"...), i+len(word)
			}
		}
		return true
	})
	return append(mended, text[copied:]...)
}

// splitter finds where each value of a stream ends, whatever the lines. encoding/json's
// Decoder cannot serve: it has no bound on a value's size, no line numbers and no NaN.
type splitter struct {
	*settings
	in      *bufio.Reader
	at      place
	inArray bool
	value   []byte
}

// next returns the next value, unchecked. With a tooLongError it returns all that it has consumed of it.
func (s *splitter) next() (place, []byte, error) {
	if err := s.skipToValue(); err != nil {
		return s.at, nil, err
	}
	start := s.at
	s.value = s.value[:0]
	for end := (valueEnd{}); !end.found; {
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return start, nil, err
		}
		chunk, _ := s.in.Peek(s.in.Buffered())
		n := end.scan(chunk, len(s.value) == 0)
		s.value = append(s.value, chunk[:n]...)
		_, _ = s.in.Discard(n)
		if end.depth > maxNesting {
			return start, nil, errTooDeep
		}
		if len(s.value) > s.recordLimit() {
			return start, s.value, s.tooLong()
		}
	}
	s.at.line += bytes.Count(s.value, []byte("\n"))
	return start, s.value, nil
}

func (s *splitter) skipToValue() error {
	for {
		c, err := s.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && s.inArray:
			return errors.New("the array is never closed; the file may be cut short")
		case err != nil:
			return err
		case c == '\n':
			s.at.line++
		case c == ']' && s.inArray:
			s.inArray = false
		case c != ' ' && c != '\t' && c != '\r' && c != ',':
			return s.in.UnreadByte()
		}
	}
}

// valueEnd is the state of the search for a value's end, which may span several chunks.
type valueEnd struct {
	depth                    int
	inString, escaped, found bool
}

// scan returns how much of the chunk belongs to the value.
func (v *valueEnd) scan(chunk []byte, first bool) int {
	for i := 0; i < len(chunk); i++ {
		c := chunk[i]
		switch {
		case v.escaped:
			v.escaped = false
			continue
		case v.inString:
			for ; c != '"' && c != '\\' && c != '\n'; c = chunk[i] {
				if i++; i == len(chunk) {
					return i
				}
			}
			v.escaped, v.inString = c == '\\', c == '\\'
			// No string spans lines, so stop where the fault is.
			v.found = c == '\n' || c == '"' && v.depth == 0
		case c == '"':
			v.inString = true
		case v.depth == 0 && (c <= ' ' || c == ',' || c == ']') && (i > 0 || !first):
			v.found = true
			return i
		case nesting[c] != 0:
			v.depth += int(nesting[c])
			v.found = v.depth <= 0 || v.depth > maxNesting
		}
		if v.found {
			return i + 1
		}
	}
	return len(chunk)
}
