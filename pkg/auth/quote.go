package auth

import (
	"regexp"
	"strings"
)

// A server can cut and encode what it echoes in more ways than can be listed. So its message is not searched for
// secrets: it is split into words, and a word is kept only where there is a reason to think it harmless.

const (
	// mostRead of a message is looked at, and mostQuoted of what is kept of it is given.
	mostRead   = 16 << 10
	mostQuoted = 800
	// longestGap is the most punctuation that stands between two words, as in `": [{"`.
	longestGap = 6
)

// A word runs up to white space or to punctuation that no encoding uses, so that encoded text stays in one piece.
var wordPattern = regexp.MustCompile("[^\\s\\pC\\pZ\"'`(),:;<=>?!{}\\[\\]]+(?:'[st]\\b|\\(s\\))?")

// word is one word of a message, and the gap before it.
type word struct {
	gap, text string
	kept      bool
}

// split returns the words of a message, and a last one with no text for its closing punctuation.
func (s *Secrets) split(message string) []word {
	// Scrubbing first catches a secret that is all punctuation. It leaves a word that nothing keeps.
	message = strings.ReplaceAll(s.Scrub(message[:min(len(message), mostRead)]), Redacted, "\uFFFD")
	var words []word
	done := 0
	for _, span := range wordPattern.FindAllStringIndex(message, -1) {
		if text := strings.TrimRight(message[span[0]:span[1]], "."); text != "" {
			words = append(words, word{gap: message[done:span[0]], text: text})
			done = span[0] + len(text)
		}
	}
	return append(words, word{gap: message[done:], kept: true})
}

var notPunctuation = regexp.MustCompile(`[^!-~]+`)

// join writes the words that are kept as one printable line, with one mark for each stretch of others.
func join(words []word, private echoes) string {
	var line strings.Builder
	for i, w := range words {
		if !w.kept && i > 0 && !words[i-1].kept {
			continue
		}
		gap := notPunctuation.ReplaceAllString(w.gap, " ")
		if marks := strings.TrimSpace(gap); len(marks) > longestGap || len(marks) > 2 && private.has(marks) {
			gap = " "
		}
		if !w.kept {
			w.text = Redacted
		}
		if line.WriteString(gap); line.Len()+len(w.text) > mostQuoted {
			line.WriteString("...")
			break
		}
		line.WriteString(w.text)
	}
	return strings.TrimSpace(line.String())
}

// Quote gives what may be saved of a server's message about the body sent, which may be nil. It keeps the words of
// a fixed vocabulary that are in no secret and not in that body, so whatever is encoded, cut or rare is left out.
func (s *Secrets) Quote(message string, sent []byte) string {
	words, private := s.split(message), echoesOf(s.all(), sent)
	last := len(words) - 1
	for i, w := range words[:last] {
		known := isKnown(w.text) || i == 0 && isErrorCode(w.text)
		words[i].kept = known && !joiners[strings.ToLower(w.text)] && !private.hasPartOf(w.text)
	}
	keepStockPhrases(words[:last], private)
	for i, w := range words[:last] {
		if isFigure(words, i) && !private.has(w.text) {
			words[i].kept = true
		}
	}
	keepJoiners(words[:last], private)
	return join(words, private)
}

// keepStockPhrases keeps what platforms are known to say, even if the request has some of the same words.
func keepStockPhrases(words []word, private echoes) {
	for _, phrase := range stockPhrases {
	search:
		for start := range len(words) - len(phrase) + 1 {
			for i, text := range phrase {
				if !strings.EqualFold(words[start+i].text, text) {
					continue search
				}
			}
			if private.hasPhrase(phrase) {
				break
			}
			for i := range phrase {
				words[start+i].kept = true
			}
		}
	}
}

var (
	// A longer number could be an encoding of something.
	quantityPattern = regexp.MustCompile(`^\d{1,9}$`)
	codePattern     = regexp.MustCompile(`^[A-Z]{0,3}-?\d{1,5}$`)
)

// isFigure reports whether a word is a number that the words around it show to be a limit, a status or a code.
func isFigure(words []word, i int) bool {
	text, next := words[i].text, words[i+1]
	if quantityPattern.MatchString(text) && next.kept && next.gap == " " && units[strings.ToLower(next.text)] {
		return true
	}
	if i > 0 && strings.EqualFold(words[i-1].text, "is") {
		i--
	}
	return codePattern.MatchString(text) && i > 0 && words[i-1].kept && labels[strings.ToLower(words[i-1].text)]
}

// keepJoiners keeps words such as "of" and "is not", which any prose has, where they join the server's own words.
// One that the request has too needs them on both sides, since the first or last word of an echo has them on one.
func keepJoiners(words []word, private echoes) {
	for start := 0; start < len(words); start++ {
		end, sent := start, false
		for ; end < len(words) && !words[end].kept && joiners[strings.ToLower(words[end].text)]; end++ {
			if end > start && words[end].gap != " " {
				break
			}
			sent = sent || private.has(words[end].text)
		}
		if end == start {
			continue
		}
		opens := start == 0 || strings.TrimSpace(words[start].gap) == "." || strings.TrimSpace(words[start].gap) == ":"
		before := start > 0 && words[start-1].kept && (opens || strings.Trim(words[start].gap, ", ") == "")
		after := end < len(words) && words[end].kept && words[end].gap == " "
		for i := start; i < end; i++ {
			words[i].kept = after && (before || start == 0) || !sent && (before || after || len(words[i].text) > 1)
		}
		start = end - 1
	}
}
