package payload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/loadtest/loadtest/pkg/result"
)

// part is one file of an input.
type part struct {
	name string
	unit string // what its records are counted in: "line" or "row"
}

// place is where a record starts.
type place struct {
	*part
	line int
}

func (p place) String() string { return fmt.Sprintf("%s, %s %d", p.name, p.unit, p.line) }

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

func (p place) wrap(err error) error {
	if err == nil {
		return nil
	}
	return p.errorf("%w", err)
}

// notes gathers what was done to one input, saying each thing once.
type notes struct {
	name     string
	findings []result.Finding
}

func (n *notes) add(severity result.Severity, code, message string) {
	f := result.Finding{Severity: severity, Code: code, Message: message}
	if !slices.Contains(n.findings, f) {
		n.findings = append(n.findings, f)
	}
}

func (n *notes) wrapped(how string)  { n.add(result.Note, "payload_wrapped", how) }
func (n *notes) skipped(what string) { n.add(result.Note, "payload_skipped", what) }

// named returns the findings as sentences that name the input.
func (n *notes) named() []result.Finding {
	findings := slices.Clone(n.findings)
	for i := range findings {
		findings[i].Message = n.name + ": " + findings[i].Message + "."
	}
	return findings
}

// excerpt shortens text to one line that is safe to print.
func excerpt(text string, width int) string {
	var line strings.Builder
	for _, r := range text {
		if width--; width < 0 {
			return line.String() + "..."
		}
		if !unicode.IsGraphic(r) {
			r = ' '
		}
		line.WriteRune(r)
	}
	return line.String()
}

func quoted(text string) string { return strconv.Quote(excerpt(text, 40)) }

// listed joins the first few names.
func listed(names []string) string {
	const most = 12
	text := excerpt(strings.Join(names[:min(most, len(names))], ", "), 400)
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
