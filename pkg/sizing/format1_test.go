package sizing_test

import (
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// The first release saved this run of its demo: 8 slots of 20 ms on the emulator, with none of today's steps.
func TestFormat1RunIsSizedFrom(t *testing.T) {
	run, err := result.Open("testdata/format1")
	if err != nil {
		t.Fatal(err)
	}
	// At 80% use, 600 and 2,000 QPS take 15 and 50 slots.
	if a := sizing.Advise(run); a.Verdict != result.Pass || a.Recommendation.MinConcurrency != 16 || a.Recommendation.MaxConcurrency != 52 {
		t.Errorf("%s: %s %v", a.Verdict, a.Recommendation.Headline, a.Findings)
	}
}
