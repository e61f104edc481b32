package report

import (
	"strings"
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

// Such a run meets every objective in its table, so nothing else above the findings says why it failed.
func TestAFailureWithNoBrokenObjectiveIsNamed(t *testing.T) {
	for code, want := range map[string]string{"backlog": "did not keep up", "empty_results": "answers were empty"} {
		s := &Summary{
			Verdict: result.Fail, Objectives: []result.Check{{Objective: "errors<0.1%", Verdict: result.Pass}},
			Findings: []result.Finding{result.Error.Findingf(code, "Why.")},
		}
		for _, format := range []Format{Text, Markdown, HTML, JUnit} {
			var out strings.Builder
			if err := Write(&out, format, s, nil); err != nil {
				t.Fatal(err)
			}
			if !strings.Contains(out.String(), want) || format == JUnit && !strings.Contains(out.String(), "<failure") {
				t.Errorf("%s does not fail with %q:\n%.600s", format, want, &out)
			}
		}
	}
}
