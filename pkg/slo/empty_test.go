package slo_test

import (
	"slices"
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

func TestMostlyEmptySearchesDoNotPass(t *testing.T) {
	for _, c := range []struct {
		empty, found int
		run, trial   result.Verdict
	}{
		{0, 100, result.Pass, result.Pass},
		{50, 50, result.Pass, result.Pass},
		{51, 49, result.Fail, result.Pass},
		// Of 100 tosses of a coin, 65 or more are heads with probability 0.0018, and 66 or more with 0.0009.
		{65, 35, result.Fail, result.Pass},
		{66, 34, result.Fail, result.Fail},
		{100, 0, result.Fail, result.Fail},
	} {
		step := stepOf(some{n: c.empty, cause: result.CauseEmptyResult}, some{n: c.found})
		run, trial := slo.Judge(step, nil), slo.Try(step, nil)
		said := slices.ContainsFunc(run.Findings, func(f result.Finding) bool { return f.Code == "empty_results" })
		if run.Verdict != c.run || trial != c.trial || said != (c.run == result.Fail) {
			t.Errorf("%d empty and %d not: the run is %+v, and the trial %s", c.empty, c.found, run, trial)
		}
	}
}
