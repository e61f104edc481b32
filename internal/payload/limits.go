package payload

import (
	"cmp"
	"fmt"
)

const mebibyte = 1 << 20

// The stated limits. Input beyond one is refused, except that input beyond sampleBudget is sampled.
const (
	// defaultMaxBytes bounds a request where the options do not. A line or row may always be this large.
	defaultMaxBytes = 16 * mebibyte
	// largestRecord caps what the options may ask for, so that a record and its body fit in maxPrepared.
	largestRecord = 2 * sampleBudget

	maxNesting = 100
	maxRecords = 200_000_000 // lines or rows in one input
	maxBatch   = 100_000     // rows in one request
	maxResults = 10_000      // AI Search's own limit

	// Real data shrinks far less than maxInflation; small files may be as repetitive as they like.
	maxInflation  = 200
	freeInflation = 64 * mebibyte

	sampleBudget = 128 * mebibyte
	maxPrepared  = 3 * sampleBudget // all bodies together, where wrapping makes them much larger than their records
)

// MaxTrace is the most requests in a replay.
const MaxTrace = 10_000_000

// A Limit is the most bytes that a target takes in a request.
type Limit struct {
	Bytes int
	// Name is what --set calls it.
	Name string
}

func (s *settings) bodyLimit() int { return min(cmp.Or(s.Limit.Bytes, defaultMaxBytes), largestRecord) }

// recordLimit bounds a line, row or JSON value, which may hold more than what is sent of it.
func (s *settings) recordLimit() int { return max(s.bodyLimit(), defaultMaxBytes) }

// overLimit words the limit that something is over, and how to raise it.
func (s *settings) overLimit(limit int) string {
	text := "over the limit of " + byteSize(limit)
	if s.Limit.Name != "" && limit < largestRecord {
		text += " (--set " + s.Limit.Name + "=BYTES moves it)"
	}
	return text
}

func byteSize(n int) string {
	if n > 0 && n%mebibyte == 0 {
		return fmt.Sprintf("%d MB", n/mebibyte)
	}
	return fmt.Sprintf("%d bytes", n)
}

// tooLongError refuses a record that is over recordLimit.
type tooLongError struct{ limit string }

func (e *tooLongError) Error() string {
	return "the record is " + e.limit + "; split it, or look for a quote or bracket that is never closed"
}

func (s *settings) tooLong() error { return &tooLongError{s.overLimit(s.recordLimit())} }
