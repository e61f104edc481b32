package sizing

import (
	"math"

	"gonum.org/v1/gonum/mathext"

	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// sure is the confidence at which a share counts as shown, the same as for a run's percentiles.
	sure = 0.95
	// beyondDoubt is the confidence at which a target is blamed.
	beyondDoubt = 0.99
	// leaning is that of an estimate that goes into a size, which has other margins too.
	leaning = 0.55
)

// shareAtMost is the Clopper-Pearson upper bound on a share of which k in n were seen.
func shareAtMost(k, n int64, confidence float64) float64 {
	if k >= n {
		return 1
	}
	return mathext.InvRegIncBeta(float64(k+1), float64(n-k), confidence)
}

// shareAtLeast is the lower bound.
func shareAtLeast(k, n int64, confidence float64) float64 { return 1 - shareAtMost(n-k, n, confidence) }

// meanAndError are a histogram's mean and its standard error, in seconds.
func meanAndError(h result.Histogram) (mean, standardError float64) {
	mean = h.Mean().Seconds()
	var squares float64
	for d, n := range h.Buckets() {
		squares += float64(n) * (d.Seconds() - mean) * (d.Seconds() - mean)
	}
	n := float64(h.Count())
	return mean, math.Sqrt(squares / max(n-1, 1) / max(n, 1))
}
