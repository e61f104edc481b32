package target

import (
	"bytes"
	"iter"
)

// A judge sees every reply, often only its two ends, so it steps from string to string and parses nothing else.
// Any text may be cut short, or be no JSON at all. None of these functions allocates.

// shortSpan is the length up to which a loop is quicker than a call of the vector routines in package bytes.
const shortSpan = 16

// key is the quoted name of a JSON member.
type key []byte

var (
	keyEmbedding = key(`"embedding"`)
	keyDataArray = key(`"data_array"`)
	keyWarnings  = key(`"warnings"`)
	keysOfInput  = []key{key(`"prompt_tokens"`), key(`"input_tokens"`)}
	keysOfOutput = []key{key(`"completion_tokens"`), key(`"output_tokens"`)}
	keyReasoning = key(`"reasoning_tokens"`)
)

// in returns text from the value of the first member of this name, at any
// depth, or nil. Within a JSON string quotes are escaped, so prose cannot match.
func (k key) in(text []byte) []byte {
	for from := 0; ; {
		// The opening quote is checked apart, since a search is quickest from a rare first byte.
		i := bytes.Index(text[from:], k[1:])
		if i < 0 {
			return nil
		}
		start := from + i
		from = start + len(k) - 1
		if start == 0 || text[start-1] != '"' || start > 1 && text[start-2] == '\\' {
			continue
		}
		if rest := skipSpace(text[from:]); startsWith(rest, ':') {
			return skipSpace(rest[1:])
		}
	}
}

// members yields the names and values of the object that text starts with, and of none within it.
// A value may have more text after it.
func members(text []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		if !startsWith(text, '{') {
			return
		}
		for rest := skipSpace(text[1:]); startsWith(rest, '"'); {
			name, after := cutString(rest)
			if after = skipSpace(after); !startsWith(after, ':') {
				return
			}
			value := skipSpace(after[1:])
			if rest = nextMember(value); !yield(name, value[:len(value)-len(rest)]) {
				return
			}
		}
	}
}

// objectsIn yields each whole object of the list that text starts with, and of any lists within it.
func objectsIn(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var start []byte
		for lists, objects, rest := 0, 0, list; len(rest) > 0; {
			switch rest[0] {
			case '"':
				_, rest = cutString(rest)
				continue
			case '[':
				lists++
			case ']':
				if lists--; lists == 0 {
					return
				}
			case '{':
				if objects++; objects == 1 {
					start = rest
				}
			case '}':
				if objects--; objects == 0 && !yield(start[:len(start)-len(rest)+1]) {
					return
				}
			}
			rest = rest[1:]
		}
	}
}

// nextMember returns text from the name that follows the value at its start, or nil.
func nextMember(text []byte) []byte {
	if startsWith(text, '"') {
		_, text = cutString(text)
		return fromQuote(text)
	}
	if !startsWith(text, '[') && !startsWith(text, '{') {
		return fromQuote(text)
	}
	opener, closer := text[0], text[0]+2 // in ASCII, for both kinds of bracket
	if !precedesName(text, closer) {
		return nil // which spares the walk through a long list of records
	}
	for depth := 0; ; _, text = cutString(text) {
		next := fromQuote(text)
		if next == nil {
			return nil
		}
		if depth += balance(text[:len(text)-len(next)], opener, closer); depth <= 0 {
			return next
		}
		text = next
	}
}

// precedesName reports whether c is anywhere followed by a comma and a string.
func precedesName(text []byte, c byte) bool {
	for i := bytes.IndexByte(text, c); i >= 0; i = bytes.IndexByte(text, c) {
		if text = skipSpace(text[i+1:]); startsWith(text, ',') && startsWith(skipSpace(text[1:]), '"') {
			return true
		}
	}
	return false
}

// followsName reports whether c is anywhere preceded by a colon.
func followsName(text []byte, c byte) bool {
	for i := bytes.IndexByte(text, c); i >= 0; i = bytes.IndexByte(text, c) {
		if bytes.HasSuffix(bytes.TrimSpace(text[:i]), []byte(":")) {
			return true
		}
		text = text[i+1:]
	}
	return false
}

// lastMembers is like members for the end of an object whose start is not at hand. It yields the last one first.
func lastMembers(tail []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		last := bytes.TrimSpace(bytes.TrimSuffix(bytes.TrimSpace(tail), []byte("}")))
		if bytes.HasSuffix(last, []byte("]")) && !followsName(tail, '[') {
			return // the last value began before the tail did
		}
		first := bytes.IndexByte(tail, '"')
		for depth, i := 0, len(tail)-1; i > first && first >= 0; i-- {
			switch tail[i] {
			case '}':
				depth++
			case '{':
				depth--
			case '"':
				end := i
				if i = lastQuote(tail[:end]); i < 0 {
					return
				}
				after := skipSpace(tail[end+1:])
				if depth == 1 && startsWith(after, ':') && !yield(tail[i+1:end], skipSpace(after[1:])) {
					return
				}
			}
		}
	}
}

// allMembers yields the name of each member at any depth, and text from its value on.
func allMembers(text []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := fromQuote(text); rest != nil; rest = fromQuote(rest) {
			var name []byte
			name, rest = cutString(rest)
			if rest = skipSpace(rest); startsWith(rest, ':') && !yield(name, skipSpace(rest[1:])) {
				return
			}
		}
	}
}

// cutString splits text, which starts with a quote, into that string's content and what follows it.
func cutString(text []byte) (content, rest []byte) {
	for rest = fromQuote(text[1:]); rest != nil; rest = fromQuote(rest[1:]) {
		if end := len(text) - len(rest); !escaped(text, end) {
			return text[1:end], rest[1:]
		}
	}
	return text[1:], nil
}

// fromQuote returns text from its first quote on, or nil.
func fromQuote(text []byte) []byte {
	for i, c := range text[:min(len(text), shortSpan)] {
		if c == '"' {
			return text[i:]
		}
	}
	if i := bytes.IndexByte(text, '"'); i >= 0 {
		return text[i:]
	}
	return nil
}

// lastQuote is the index of the last quote that is not escaped, or -1.
func lastQuote(text []byte) int {
	i := bytes.LastIndexByte(text, '"')
	for i >= 0 && escaped(text, i) {
		i = bytes.LastIndexByte(text[:i], '"')
	}
	return i
}

func escaped(text []byte, i int) (odd bool) {
	for ; i > 0 && text[i-1] == '\\'; i-- {
		odd = !odd
	}
	return odd
}

// balance is how many more brackets open than close in text, which holds no string.
func balance(text []byte, opener, closer byte) (n int) {
	if len(text) > shortSpan {
		return bytes.Count(text, []byte{opener}) - bytes.Count(text, []byte{closer})
	}
	for _, c := range text {
		switch c {
		case opener:
			n++
		case closer:
			n--
		}
	}
	return n
}

func skipSpace(text []byte) []byte {
	for len(text) > 0 && text[0] <= ' ' {
		text = text[1:]
	}
	return text
}

func startsWith(text []byte, c byte) bool { return len(text) > 0 && text[0] == c }

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// isWholeJSON checks the outer brackets only.
func isWholeJSON(start, end []byte) bool {
	end = bytes.TrimSpace(end)
	if len(end) == 0 {
		return false
	}
	last := end[len(end)-1]
	return startsWith(start, '{') && last == '}' || startsWith(start, '[') && last == ']'
}

// filled reports whether a value is a string, array or object with something in it.
func filled(value []byte) bool {
	switch {
	case len(value) < 2:
		return false
	case value[0] == '"':
		return value[1] != '"'
	case value[0] == '[' || value[0] == '{':
		inner := skipSpace(value[1:])
		return !startsWith(inner, ']') && !startsWith(inner, '}')
	}
	return false
}

// isOneOf reports whether a value is one of these lower-case strings, in any case.
func isOneOf(value []byte, words ...string) bool {
	for _, word := range words {
		if end := len(word) + 1; len(value) > end && value[0] == '"' && value[end] == '"' &&
			bytes.EqualFold(value[1:end], []byte(word)) {
			return true
		}
	}
	return false
}

// wholeNumber reads a value that is one, and is zero for any other.
func wholeNumber(value []byte) (n int) {
	const mostDigits = 9 // which an int of 32 bits holds
	i := 0
	for ; i < min(len(value), mostDigits) && '0' <= value[i] && value[i] <= '9'; i++ {
		n = n*10 + int(value[i]-'0')
	}
	if startsWith(value[i:], '.') {
		return 0
	}
	return n
}

// count reads the number under the first of the keys that text has.
func count(text []byte, keys ...key) int {
	for _, k := range keys {
		if value := k.in(text); value != nil {
			whole, _, _ := bytes.Cut(value[:min(len(value), shortSpan)], []byte("."))
			return wholeNumber(whole)
		}
	}
	return 0
}

// lowered copies the start of text into buffer in lower case.
func lowered(buffer, text []byte) []byte {
	buffer = buffer[:copy(buffer, text)]
	for i, c := range buffer {
		if 'A' <= c && c <= 'Z' {
			buffer[i] = c + 'a' - 'A'
		}
	}
	return buffer
}

func mentions(text []byte, phrases ...string) bool {
	for _, phrase := range phrases {
		if bytes.Contains(text, []byte(phrase)) {
			return true
		}
	}
	return false
}
