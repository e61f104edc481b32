package auth

import (
	"encoding/base64"
	"html"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// shortestPiece is the length from which a word is taken for an echo even inside a longer one, as a cut leaves it.
// A shorter one is in most tokens by chance, and counts only as a whole word.
const shortestPiece = 4

// echoes is the text that a server could repeat, in lower case, both as it was sent and as a server would decode it.
type echoes string

// apiWords are the names and roles of the serving APIs. They are in every request, and are not the user's data.
var apiWords = setOf(`dataframe_records dataframe_split columns data index instances input inputs params messages
	content prompt role max_tokens max_output_tokens max_completion_tokens temperature stream stream_options
	include_usage model query_text query_vector query_type num_results filters filters_json score_threshold reranker
	debug_level`)

var roles = setOf("system user assistant tool")

// all gives every secret and value as it was given.
func (s *Secrets) all() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := slices.Clone(s.values)
	for _, spellings := range s.tokens {
		all = append(all, spellings[:min(1, len(spellings))]...)
	}
	return all
}

func echoesOf(secrets []string, sent []byte) echoes {
	text := strings.Join(append(secrets, withoutAPIWords(string(sent))), "\n")
	if plain := html.UnescapeString(unescape(text)); plain != text {
		text += "\n" + plain
	}
	return echoes(strings.ToLower(text + decodedRuns(text)))
}

// withoutAPIWords leaves out the API's own names, and the role of each message.
func withoutAPIWords(body string) string {
	var rest strings.Builder
	for pieces := strings.Split(body, `"`); len(pieces) > 0; pieces = pieces[1:] {
		isName := len(pieces) > 1 && strings.HasPrefix(strings.TrimSpace(pieces[1]), ":")
		switch {
		case !isName || !apiWords[pieces[0]]:
			rest.WriteString(pieces[0])
		case pieces[0] == "role" && len(pieces) > 2 && roles[pieces[2]]:
			pieces = pieces[2:]
		}
		rest.WriteByte('"')
	}
	return rest.String()
}

// unescape undoes the escapes of JSON and of URLs, and leaves a faulty one as it is.
func unescape(text string) string {
	var plain strings.Builder
	for {
		i := strings.IndexAny(text, `\%`)
		if i < 0 || i == len(text)-1 {
			return plain.String() + text
		}
		plain.WriteString(text[:i])
		text = text[i:]
		if code, ok := hexAfter(text, "%", 2); ok {
			plain.WriteByte(byte(code))
			text = text[3:]
		} else if code, ok := hexAfter(text, `\u`, 4); ok {
			plain.WriteRune(rune(code))
			text = text[6:]
		} else if text[0] == '\\' && strings.ContainsAny(text[1:2], "bfnrt") {
			plain.WriteByte(' ')
			text = text[2:]
		} else {
			plain.WriteByte(text[0])
			text = text[1:]
		}
	}
}

func hexAfter(text, mark string, digits int) (code uint64, ok bool) {
	if text, ok = strings.CutPrefix(text, mark); !ok || len(text) < digits {
		return 0, false
	}
	code, err := strconv.ParseUint(text[:digits], 16, 16)
	return code, err == nil
}

// decodedRuns gives the text within whatever looks like base64: a document in a payload, or a token's claims.
func decodedRuns(text string) string {
	var all strings.Builder
	isOther := func(r rune) bool { return r > 'z' || !isAlphanumeric(r) && !strings.ContainsRune("+/-_", r) }
	for run := range strings.FieldsFuncSeq(text, isOther) {
		if len(run) < 2*shortestPiece {
			continue
		}
		decoded, _ := base64.RawStdEncoding.DecodeString(standardAlphabet.Replace(run)) // its start is enough
		all.WriteString("\n" + strings.ToValidUTF8(string(decoded), " "))
	}
	return all.String()
}

var standardAlphabet = strings.NewReplacer("-", "+", "_", "/")

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// has reports whether text may be an echo.
func (e echoes) has(text string) bool {
	text, all := strings.ToLower(text), string(e)
	for from := 0; ; {
		i := strings.Index(all[from:], text)
		if i < 0 {
			return false
		}
		start := from + i
		from = start + len(text)
		if len(text) >= shortestPiece || !sameClass(all, start-1, start) && !sameClass(all, from, from-1) {
			return true
		}
	}
}

// sameClass reports whether two bytes are both letters or both digits.
func sameClass(text string, i, j int) bool {
	return inWord(text, i) && inWord(text, j) && text[i] > '9' == (text[j] > '9')
}

// hasPartOf reports whether a name such as CamelCase or snake_case may be made of an echo.
func (e echoes) hasPartOf(name string) bool {
	return slices.ContainsFunc(partsOf(name), func(part string) bool { return !joiners[part] && e.has(part) })
}

// hasPhrase reports whether the words stand in a row, with anything but letters and digits between them.
func (e echoes) hasPhrase(words []string) bool {
	for rest := string(e); ; {
		_, after, found := strings.Cut(rest, words[0])
		if !found {
			return false
		}
		rest = after
		for _, next := range words[1:] {
			after = strings.TrimLeftFunc(after, func(r rune) bool { return !isAlphanumeric(r) })
			if after, found = strings.CutPrefix(after, next); !found {
				break
			}
		}
		if found {
			return true
		}
	}
}
