package sizing

import (
	"math"
	"testing"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
)

func TestStatedPricesGiveACost(t *testing.T) {
	bands := []result.Entity{{Name: "a", MinThroughput: 950, MaxThroughput: 1900, MinDBU: 24, MaxDBU: 48}}
	sizes := []EntitySize{{Name: "a", MinThroughput: 1900, MaxThroughput: 4750}}
	c := throughputCost(platform.LimitsWith(nil), bands, sizes)
	now, next := c.Now, c.Recommended
	if math.Abs(now.MaxPerHour-48)+math.Abs(next.MinPerHour-48)+math.Abs(next.MaxPerHour-120) > 1e-9 {
		t.Errorf("five bands of 24 DBU: %+v to %+v", c.Now, c.Recommended)
	}

	// 500 tokens in and 100 out cost 0.002 DBU, which is 7.2 an hour for each request a second.
	model := result.Entity{TrafficPercent: 100, InputDBU: 2, OutputDBU: 10}
	d := &Decision{evidence: gather(&result.Run{
		Plan:    result.Plan{Goal: result.Goal{PeakQPS: 10, BaselineQPS: 1}},
		Target:  result.Target{Kind: result.PayPerToken, Endpoint: &result.Endpoint{Entities: []result.Entity{model}}},
		Payload: result.Payload{PromptTokens: 500, MaxTokens: 100},
	})}
	if s := d.cost(&Recommendation{}).Recommended; math.Abs(s.MinPerHour-7.2)+math.Abs(s.MaxPerHour-72) > 1e-9 {
		t.Errorf("paid by the token: %+v", s)
	}
}
