package compare

import (
	"testing"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
)

func TestARiseInEmptyResultsIsARegression(t *testing.T) {
	random := seeded(1)
	searches := func(night int, empty float64) Entry {
		return endpoint{night: night, change: func(s *attack.Sample) {
			if random.Float64() < empty {
				s.Cause = result.CauseEmptyResult
			}
		}}.run(random)
	}
	for _, c := range []struct {
		before, now float64
		want        string
	}{
		{0, 0, "absent"},
		{0, 0.002, report.DeltaSame},
		{0, 0.05, report.DeltaRegressed},
		{0.2, 0.2, report.DeltaSame},
		{0.2, 0.3, report.DeltaRegressed},
		{0.3, 0, report.DeltaBetter},
	} {
		got := against(searches(1, c.now), searches(0, c.before))
		equal(t, "empty results", got.result(emptyShare), c.want)
		if c.want == report.DeltaRegressed {
			got.want(t, result.Fail, "regression: empty results went from")
		} else {
			got.want(t, result.Pass)
		}
	}
}
