package study_test

import (
	"slices"
	"testing"

	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

func TestLimitThatWasMetIsNotPassedUntilThePeakIsTried(t *testing.T) {
	t.Parallel()
	run := quickRun(4, 180, 150*ms)
	sizeUp(t, run, simulated.Limited(ranker(4), 200, result.CauseWorkspaceQPS))
	run.Steps = slices.DeleteFunc(run.Steps, func(s *result.Step) bool {
		return s.Purpose == result.Search && s.Rate >= run.Plan.Goal.PeakQPS
	})
	expect(t, adviceOn(run), result.Invalid, sizing.LimitUnknown, "limit_unproved")
}

func TestManySlotsOfAQuickModelSuggestBatching(t *testing.T) {
	t.Parallel()
	quick := &simulated.Queue{Slots: 4, Hold: simulated.Lognormal(1, 15*ms, 0.3)}
	run := lenient(quickRun(4, 4000, 150*ms))
	expect(t, sizeUp(t, run, quick), result.Pass, sizing.LimitConcurrency, "batching")
}
