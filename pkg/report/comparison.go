package report

import (
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// Comparison holds a run against its baselines.
type Comparison struct {
	// Verdict is Fail for a regression, and Invalid where the runs are not comparable.
	Verdict result.Verdict `json:"verdict"`
	// Baselines are the folders that were used. There are none on a first night.
	Baselines []string `json:"baselines"`
	// Margin is the relative change, from 0 to 1, that a regression must exceed.
	Margin float64 `json:"margin"`
	Deltas []Delta `json:"metrics,omitempty"`
	// Changes are the conditions that differ between the runs, in words.
	Changes []string `json:"changes,omitempty"`
	// Trend lists the history and then the run itself, oldest first.
	Trend []TrendPoint `json:"trend,omitempty"`
}

// Delta is one metric in the baselines and in the run.
type Delta struct {
	Metric   string  `json:"metric"`
	Unit     string  `json:"unit"`
	Baseline float64 `json:"baseline"`
	Run      float64 `json:"run"`
	// Threshold is the value past which the run has regressed, given margin and noise.
	Threshold float64 `json:"threshold"`
	Result    string  `json:"result"`
}

// The results of a Delta.
const (
	DeltaSame      = "same"
	DeltaBetter    = "better"
	DeltaRegressed = "regressed"
	// DeltaDrifted is a regression against the oldest runs of a history, which are then the Baseline.
	DeltaDrifted = "drifted"
	// DeltaOtherHardware is a size that is not judged, as its units are not those of the baselines. It has no Threshold.
	DeltaOtherHardware = "other hardware"
)

// TrendPoint is one run in a history.
type TrendPoint struct {
	Folder  string         `json:"folder"`
	Start   time.Time      `json:"start"`
	Verdict result.Verdict `json:"verdict"`
	P50     float64        `json:"p50_ms"`
	P99     float64        `json:"p99_ms"`
	Errors  float64        `json:"error_share"`
}
