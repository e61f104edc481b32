package platform

import (
	"math"
	"strings"
	"testing"
)

func TestOverrides(t *testing.T) {
	if err := CheckOverride("workspace_qsp", 1); err == nil || !strings.Contains(err.Error(), "workspace_qps") {
		t.Errorf("a misspelt name gave %v", err)
	}
	for _, value := range []float64{0, -1, math.NaN(), math.Inf(1), 80} {
		if CheckOverride("max_use", value) == nil || LimitsWith(map[string]float64{"max_use": value}).MaxUse != 0.8 {
			t.Errorf("max_use=%v was taken", value)
		}
	}
}
