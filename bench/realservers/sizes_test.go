//go:build interop && unix

package realservers

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/mlflowtest"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// At 300 QPS, three minutes allow 54 refusals, which tells 0.07% from 0.1%.
var peakFor = flag.Duration("peak-for", 3*time.Minute, "how long the peak is offered to a recommended size")

const (
	peakQPS    = 300
	objectives = "--slo p99<250ms --slo errors<0.1%"
)

// queues are the places in each replica's queue. The deep one outlasts any test.
var queues = []struct {
	name   string
	places int
}{{"none", 0}, {"short", 4}, {"deep", 1000}}

// size fails the test unless it gets a size.
func (p program) size(t *testing.T, url string, workers, peak int) *sizing.Recommendation {
	t.Helper()
	began := time.Now()
	line := fmt.Sprintf("size --current-concurrency %d --peak-qps %d %s", workers, peak, objectives)
	summary, code := p.summarize(t, url, line)
	r := summary.Recommendation
	if code != 0 || r == nil || r.MaxConcurrency == 0 {
		t.Fatalf("no size from %d workers: exit %d, %v", workers, code, summary.Findings)
	}
	t.Logf("from %d workers, in %.0f s: %s", workers, time.Since(began).Seconds(), r.Headline)
	return r
}

func TestSizeHoldsOnGunicornReplicas(t *testing.T) {
	loadtest := build(t)
	for _, queue := range queues {
		t.Run(queue.name, func(t *testing.T) {
			const tested = 2 * replicaWorkers
			r := loadtest.size(t, startReplicas(t, tested, queue.places), tested, peakQPS)
			chosen := slices.IndexFunc(r.Options, func(o sizing.Option) bool { return o.Recommended })
			if chosen < 0 {
				t.Fatalf("no option is recommended: %+v", r.Options)
			}
			forecast := r.Options[chosen]

			url := startReplicas(t, r.MaxConcurrency, queue.places)
			line := fmt.Sprintf("run --rate %d --duration %v %s", peakQPS, *peakFor, objectives)
			peak, code := loadtest.summarize(t, url, line)
			refused, p99 := measured(t, peak)
			t.Logf("at %d workers: p99 %.0f ms (forecast %.0f), %.3f%% refused (forecast %.3f%%)",
				r.MaxConcurrency, p99, forecast.P99Millis, 100*refused, 100*forecast.Throttled)
			if code != 0 {
				t.Errorf("the size does not hold: exit %d, %+v, %v", code, peak.Objectives, peak.Findings)
			}
			if math.Abs(forecast.P99Millis-p99) > 0.15*p99 {
				t.Error("the forecast p99 must be within 15% of the measured one")
			}
		})
	}
}

func TestMLflowGetsOneSizeFromOneOrTwoWorkers(t *testing.T) {
	// This takes dozens of workers, so that one step of 4 is within the tolerance.
	const peak = 3000
	loadtest := build(t)
	var sizes []int
	for _, workers := range []int{1, 2} {
		t.Run(fmt.Sprint(workers), func(t *testing.T) {
			server := mlflowtest.ServeWorkers(t, workers)
			sizes = append(sizes, loadtest.size(t, server.URL, workers, peak).MaxConcurrency)
		})
	}
	if len(sizes) == 2 && float64(slices.Max(sizes)) > 1.25*float64(slices.Min(sizes)) {
		t.Errorf("the sizes %v must be within 25%% of each other", sizes)
	}
}
