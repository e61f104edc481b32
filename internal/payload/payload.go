// Package payload turns the files that users have into ready request bodies
// before the clock starts. Every input is checked in full, memory is bounded
// by seeded sampling, and whatever was wrapped or changed is said in a finding.
// Nothing in a file decides where load goes.
package payload

import (
	"io"
	"io/fs"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// Options are the payload flags as the user gave them. Zero values mean "not given".
type Options struct {
	Files []string  // --payload: PATH, PATH:WEIGHT, a folder of parts, or - for Stdin
	FS    fs.FS     // where paths are looked up; nil is the operating system
	Stdin io.Reader // read for the path -
	// Table, if set, gives the way to read a name that stands for a table, and nil for a file.
	Table  func(name string) Fetch
	Target result.Target
	Seed   uint64
	Limit  Limit

	Format      string   // --payload-format
	Columns     []string // --columns
	DropColumns []string // --drop-columns
	ColumnTypes []string // --column-type NAME=TYPE
	Rows        string   // --rows: 8, or a mix such as 1:80,32:20
	QueryColumn string   // --query-column

	ResultColumns []string // --result-columns
	NumResults    int      // --num-results
	Filters       string   // --filters: a JSON object or a SQL condition
	QueryType     string   // --query-type
	Rerank        []string // --rerank: the columns that the reranker reads

	MaxTokens int   // --max-tokens
	Stream    *bool // --stream

	Replay string  // --replay
	Speed  float64 // --speed
}

// Set is the load of a run. It is read-only, so senders may share it.
type Set struct {
	Bodies [][]byte
	// Order is cycled: request i sends Bodies[Order[i%len(Order)]].
	Order []int32
	// Times is set for a replay: request i is due at Times[i]. The first was logged at Start.
	Times    []time.Duration
	Start    time.Time
	Info     result.Payload
	Findings []result.Finding
	// Reranks is set if any of the bodies asks an index to rerank.
	Reranks bool
}

// File names the input that a body came from; it is empty unless there are several.
func (s *Set) File(body int) string {
	if len(s.Info.Files) < 2 {
		return ""
	}
	for _, f := range s.Info.Files {
		if body -= f.Bodies; body < 0 {
			return f.Name
		}
	}
	return ""
}

// Preview returns the first n distinct bodies in sending order, each scrubbed and then shortened to one printable line.
func (s *Set) Preview(n int, scrub func(string) string) []string {
	const width = 300
	var lines []string
	seen := map[int32]bool{}
	for _, i := range s.Order {
		if len(lines) >= n {
			break
		}
		if !seen[i] {
			seen[i] = true
			lines = append(lines, excerpt(scrub(string(s.Bodies[i])), width))
		}
	}
	return lines
}
