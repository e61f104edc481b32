package traffic

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// monday is 2026-06-01, far from any change of clocks.
var monday = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func read(text string, unit Unit) (*result.Traffic, []result.Finding, error) {
	return Read("-", strings.NewReader(text), unit)
}

// table writes a header and rows. In a row, @ stands for its time: start, and then every step.
func table(header string, start time.Time, step time.Duration, layout string, rows ...string) string {
	var text strings.Builder
	fmt.Fprintln(&text, header)
	for i, row := range rows {
		fmt.Fprintln(&text, strings.ReplaceAll(row, "@", start.Add(time.Duration(i)*step).Format(layout)))
	}
	return text.String()
}

func byMinute(header string, rows ...string) string {
	return table(header, monday, time.Minute, time.DateTime, rows...)
}

func wantCounts(t testing.TB, got *result.Traffic, interval time.Duration, want ...float32) {
	t.Helper()
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-6*float64(b) }
	if got.Interval != interval || !slices.EqualFunc(got.Counts, want, near) {
		t.Errorf("got %.50s every %v, want %.50s every %v (%s)",
			fmt.Sprint(got.Counts), got.Interval, fmt.Sprint(want), interval, got.ReadAs)
	}
}

func mustRead(t testing.TB, text string, unit Unit) (*result.Traffic, []result.Finding) {
	t.Helper()
	got, findings, err := read(text, unit)
	if err != nil {
		t.Fatal(err)
	}
	return got, findings
}

func hasFinding(findings []result.Finding, code string) bool {
	return slices.ContainsFunc(findings, func(f result.Finding) bool { return f.Code == code })
}
