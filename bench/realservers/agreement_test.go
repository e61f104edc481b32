//go:build interop && unix

package realservers

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
)

// TestRealReplicasAgreeWithSimulatedOnes checks this benchmark's servers and the virtual-time benchmark's
// endpoints against each other, at sizes that are too small for the peak, where a difference shows most.
func TestRealReplicasAgreeWithSimulatedOnes(t *testing.T) {
	loadtest := build(t)
	for _, queue := range queues {
		t.Run(queue.name, func(t *testing.T) {
			workers := 36
			if queue.places == 0 {
				workers = 52
			}
			summary, _ := loadtest.summarize(t, startReplicas(t, workers, queue.places),
				fmt.Sprintf("run --rate %d --duration 30s --warmup 2s", peakQPS))
			refused, p99 := measured(t, summary)

			driver := &simulated.Driver{Run: &result.Run{}, Endpoint: &simulated.Replicas{
				Slots: workers, Group: replicaWorkers, Depth: queue.places,
				Balancer: simulated.TwoChoices(1, 1), Hold: simulated.Lognormal(1, modelMean, modelSigma),
			}}
			hour := study.Trial{Load: result.Steady(result.Measure, peakQPS, time.Hour)}
			figures := report.FiguresOf(must(driver.Offer(t.Context(), hour)))
			wantRefused, wantP99 := measured(t, report.Summary{Figures: &figures})
			t.Logf("at %d workers: p99 %.0f ms (simulated %.0f), %.2f%% refused (simulated %.2f%%)",
				workers, p99, wantP99, 100*refused, 100*wantRefused)
			// Refusals come in runs, so their share of 9,000 requests varies by about a sixth of itself.
			if math.Abs(refused-wantRefused) > 0.001+0.5*wantRefused || math.Abs(p99-wantP99) > 0.15*wantP99 {
				t.Error("the real servers and the simulated ones disagree")
			}
		})
	}
}
