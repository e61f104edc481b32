package sizing

import (
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
)

func TestOnlyAStepThatTheAssumedThresholdCannotExplainMeasuresIt(t *testing.T) {
	// Each of at most 128 slots serves 50 QPS.
	u := &unit{tested: 128, step: 4}
	u.fit, u.scale = queueing.Fit{Plausible: []queueing.Model{{Servers: 128, Group: 1, Hold: 0.02}}}, u.inProportion
	for name, c := range map[string]struct {
		active, slots, threshold float64
		origin                   Origin
	}{
		"36 on 72 is from 50% to 53%":  {36, 72, 0.53, Measured},
		"36 on 40 is from 90% to 100%": {36, 40, 1, Measured},
		"36 on 48 is from 75% to 82%":  {36, 48, 0.8, Assumed},
		"the maximum stopped it":       {36, 128, 0.8, Assumed},
		"something else held it back":  {36, 16, 0.8, Assumed},
		"no size is smaller":           {1, 4, 0.8, Assumed},
	} {
		a := Autoscaling{60, Assumed, 0.8, Assumed}
		a.measure(scaleUp{waited: 17 * time.Second, before: 200, after: 50 * c.slots, active: c.active}, u)
		if want := (Autoscaling{17, Measured, c.threshold, c.origin}); a != want {
			t.Errorf("%s: got %+v, want %+v", name, a, want)
		}
	}
}

func TestASizeThatTheTestLeftOpenIsNotBilledAsAFewQuickSlots(t *testing.T) {
	// Each serves 3,600 QPS.
	slots := func(n int) queueing.Model { return queueing.Model{Servers: n, Group: 1, Hold: float64(n) / 3600} }
	for likeliest, want := range map[int]int{8: 72, 68: 68} {
		u := &unit{entity: result.Entity{MinConcurrency: 4, MaxConcurrency: 256}, tested: 256, step: 4}
		u.fit, u.deciding = queueing.Fit{Plausible: []queueing.Model{slots(likeliest), slots(72)}}, slots(72)
		u.scale = func(m queueing.Model, size int) float64 { return float64(size) / float64(m.Servers) }
		if got := u.pricing().Servers; got != want {
			t.Errorf("with %d slots the likeliest, it is billed as %d, want %d", likeliest, got, want)
		}
	}
}
