package queueing

import (
	"math"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// Outcome is what a simulation counted. Its times are those of the requests that were served.
type Outcome struct {
	Requests, Refused int
	// queued counts those that waited for a server.
	queued int
	// Seconds is how long load was offered.
	Seconds                       float64
	Latency, FirstToken, PerToken Tally
}

// RefusedShare is from 0 to 1.
func (o *Outcome) RefusedShare() float64 { return float64(o.Refused) / float64(max(o.Requests, 1)) }

// Served is the successes for each second of load.
func (o *Outcome) Served() float64 { return float64(o.Requests-o.Refused) / o.Seconds }

// A Tally's bins are the exponent and top seven bits of a float32, so 0.8% wide, from a microsecond to 36 hours.
// That is several times quicker than an HDR histogram, and a fit records millions of times.
const (
	droppedBits = 16
	firstBin    = (127 - 20) << 7
	bins        = 37 << 7
)

// Tally counts simulated times.
type Tally struct {
	counts *[bins]int32
	total  int
}

func (t *Tally) add(seconds float64) {
	bin := int(math.Float32bits(float32(seconds))>>droppedBits) - firstBin
	t.counts[min(max(bin, 0), bins-1)]++
	t.total++
}

func middleOf(bin int) float64 {
	return float64(math.Float32frombits(uint32(bin+firstBin)<<droppedBits | 1<<(droppedBits-1)))
}

// quantiles are at shares that ascend.
func (t *Tally) quantiles(shares []float64) []float64 {
	values, below := make([]float64, 0, len(shares)), 0
	for bin := 0; bin < bins && len(values) < len(shares) && t.total > 0; bin++ {
		below += int(t.counts[bin])
		for len(values) < len(shares) && float64(below) >= shares[len(values)]*float64(t.total) {
			values = append(values, middleOf(bin))
		}
	}
	return values[:len(shares)]
}

// Histogram has the same times, each in the middle of its bin.
func (t *Tally) Histogram() (h result.Histogram) {
	if t.total == 0 {
		return h
	}
	for bin, n := range t.counts {
		h.RecordN(time.Duration(middleOf(bin)*float64(time.Second)), int64(n))
	}
	return h
}
