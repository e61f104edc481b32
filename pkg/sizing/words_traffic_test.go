package sizing

import (
	"strings"
	"testing"
)

func TestOnlyAnAssumedThresholdThatDecidesTheRangeIsNoted(t *testing.T) {
	for _, c := range []struct {
		origin     Origin
		badMinutes int
		noted      bool
	}{{Assumed, 5, true}, {Assumed, 0, false}, {Given, 5, false}} {
		w := &writer{&Decision{evidence: &evidence{}}, Advice{Recommendation: &Recommendation{}}}
		w.explainRange(&Traffic{
			Autoscaling: &Autoscaling{Threshold: 0.8, ThresholdIs: c.origin}, Ranges: []Range{{Min: 4, Max: 16}},
			Thresholds: []Range{{Threshold: 0.7}, {Threshold: 0.9, BadMinutes: c.badMinutes}},
		})
		noted := len(w.Findings) == 1 && w.Findings[0].Code == "threshold_assumed" &&
			strings.Contains(w.Findings[0].Message, "scale_threshold=0.9")
		if noted != c.noted {
			t.Errorf("%+v: got %v", c, w.Findings)
		}
	}
}
