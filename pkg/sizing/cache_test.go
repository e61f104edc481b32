package sizing

import (
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

func TestQuickLoadIsACacheOnlyIfLoneRepeatsLeanThatWay(t *testing.T) {
	taking := func(millis int, n int64, repeats float64) step {
		s := step{Step: &result.Step{}, repeats: repeats}
		s.Counts.OK = n
		s.Service.RecordN(time.Duration(millis)*time.Millisecond, n)
		return s
	}
	first, loaded := taking(46, 600, 0), steps{taking(8, 3000, 1)}
	if cacheIn(steps{first, taking(47, 2, 1)}, loaded) != nil {
		t.Error("repeats that are no quicker alone were taken for a cache")
	}
	if cacheIn(steps{first, taking(40, 2, 1)}, loaded) == nil {
		t.Error("a cache was missed")
	}
}
