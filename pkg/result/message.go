package result

import (
	"hash/crc32"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/pkg/attack"
)

const (
	mostExampleSize = 400
	// mostQuoted bounds the search for examples that differ, since quoting one reads its whole request.
	mostQuoted = 2 * mostExamples
)

// message is a server's words as they came. It stays in memory until it has been quoted.
type message struct {
	kind  CauseKind
	cause string
	words []byte
	body  int
}

type causeOfStep struct {
	step *Step
	name string
}

func (r *Recorder) addExamples(step *Step, messages []message) {
	for _, m := range messages {
		cause, key := step.cause(m.kind, m.cause), causeOfStep{step, m.cause}
		tried, sum := r.quoted[key], crc32.ChecksumIEEE(m.words)
		if len(cause.Examples) == mostExamples || len(tried) == mostQuoted || slices.Contains(tried, sum) {
			continue
		}
		r.quoted[key] = append(tried, sum)
		text := string(m.words)
		if r.labels.Quote != nil && !m.isOwn() {
			text = r.labels.Quote(m.words, m.body)
		}
		if text = r.labels.excerpt(text); text != "" {
			cause.add(Cause{Examples: []string{text}})
		}
	}
}

// isOwn reports whether the words are the client's, or came before any request could be echoed.
func (m message) isOwn() bool {
	return m.kind == KindUnsent || m.cause == attack.CauseConnect || m.cause == attack.CauseTimeout
}

// excerpt scrubs before it cuts, since half a secret would not be recognised.
func (l *Labels) excerpt(text string) string {
	if text = strings.TrimSpace(text); l.Scrub != nil {
		text = l.Scrub(text)
	}
	if len(text) > mostExampleSize {
		text = text[:mostExampleSize] + "..."
	}
	return strings.Clone(strings.ToValidUTF8(text, "?"))
}
