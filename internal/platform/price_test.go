package platform

import (
	"math"
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

func TestAnOverrideBeatsAStatedPriceWhichBeatsTheList(t *testing.T) {
	bands := result.Entity{MinThroughput: 0, MaxThroughput: 2000, MaxDBU: 48}
	gpu := result.Entity{WorkloadType: "GPU_MEDIUM", MinConcurrency: 4, MaxConcurrency: 8, MinDBU: 30, MaxDBU: 60}
	for name, c := range map[string]struct {
		entity result.Entity
		set    map[string]float64
		dbu    float64
		stated bool
	}{
		"bands":        {bands, nil, 0.024, true},
		"bands, set":   {bands, map[string]float64{"dbu_1000_tokens_per_second": 10}, 0.01, false},
		"another set":  {bands, map[string]float64{"dbu_model_unit": 10}, 0.024, true},
		"minimum only": {result.Entity{MinThroughput: 1000, MaxThroughput: 2000, MinDBU: 24}, nil, 0.024, true},
		"units":        {result.Entity{ModelUnits: 50, MaxDBU: 100}, nil, 2, true},
		"unstated":     {result.Entity{ModelUnits: 50}, nil, 0, false},
		"gpu":          {gpu, nil, 7.5, true},
		"gpu, set":     {gpu, map[string]float64{"dbu_gpu_medium": 20}, 5, false},
		"gpu, list":    {result.Entity{WorkloadType: "GPU_MEDIUM", MaxConcurrency: 8}, nil, 5, false},
	} {
		if got := LimitsWith(c.set).PriceOf(c.entity); math.Abs(got.DBU-c.dbu) > 1e-12 || got.Stated != c.stated {
			t.Errorf("%s: got %+v, want %v DBU, stated %v", name, got, c.dbu, c.stated)
		}
	}
}

func TestARequestIsPricedByItsTokens(t *testing.T) {
	model := result.Entity{InputDBU: 2, OutputDBU: 10}
	cheaper := LimitsWith(map[string]float64{"dbu_million_output_tokens": 4})
	for name, c := range map[string]struct{ got, want float64 }{
		"stated":          {LimitsWith(nil).RequestDBU(model, 1000, 100), 0.003},
		"set":             {cheaper.RequestDBU(model, 1000, 100), 0.0024},
		"embeddings":      {LimitsWith(nil).RequestDBU(result.Entity{InputDBU: 2}, 1000, 0), 0.002},
		"half of a price": {LimitsWith(nil).RequestDBU(result.Entity{InputDBU: 2}, 1000, 100), 0},
	} {
		if math.Abs(c.got-c.want) > 1e-12 {
			t.Errorf("%s: got %v DBU, want %v", name, c.got, c.want)
		}
	}
}
