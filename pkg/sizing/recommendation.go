package sizing

import (
	"slices"

	"github.com/loadtest/loadtest/pkg/result"
)

// Advice is all that sizing concludes from a run.
type Advice struct {
	// Verdict is Pass if some size meets the goal, Fail if none can, and Invalid if the run cannot tell.
	Verdict        result.Verdict
	Recommendation *Recommendation
	Findings       []result.Finding
}

// Basis is how far a recommendation has been proved.
type Basis string

// The bases, weakest first.
const (
	BasisFormula  Basis = "formula"
	BasisModelled Basis = "modelled"
	BasisMeasured Basis = "measured"
	BasisVerified Basis = "verified"
)

// Bottleneck is what keeps a target from its goal.
type Bottleneck string

// The bottlenecks.
const (
	LimitNone              Bottleneck = "none"
	LimitConcurrency       Bottleneck = "concurrency"
	LimitModelLatency      Bottleneck = "model_latency"
	LimitNetwork           Bottleneck = "network"
	LimitWorkspaceQPS      Bottleneck = "workspace_qps"
	LimitWorkspaceParallel Bottleneck = "workspace_parallel"
	LimitGateway           Bottleneck = "gateway_limit"
	LimitTokenQuota        Bottleneck = "token_quota"
	LimitIndex             Bottleneck = "index"
	LimitEmbedder          Bottleneck = "embedding_endpoint"
	LimitRoute             Bottleneck = "route"
	LimitClient            Bottleneck = "client"
	LimitUnknown           Bottleneck = "unknown"
)

// Recommendation is a size with its evidence. Sizes that do not apply, or would not help, are zero.
type Recommendation struct {
	// Headline is the answer in one sentence.
	Headline   string     `json:"headline"`
	Basis      Basis      `json:"basis"`
	Bottleneck Bottleneck `json:"bottleneck"`

	FormulaConcurrency int    `json:"formula_concurrency,omitempty"`
	MinConcurrency     int    `json:"min_provisioned_concurrency,omitempty"`
	MaxConcurrency     int    `json:"max_provisioned_concurrency,omitempty"`
	WorkloadSize       string `json:"nearest_workload_size,omitempty"`
	TargetQPS          int    `json:"target_qps,omitempty"`
	MinThroughput      int    `json:"min_provisioned_throughput,omitempty"`
	MaxThroughput      int    `json:"max_provisioned_throughput,omitempty"`
	ModelUnits         int    `json:"provisioned_model_units,omitempty"`
	// Entities gives each served entity's part of the sizes above.
	Entities []EntitySize `json:"served_entities,omitempty"`

	Capacity *Capacity `json:"capacity,omitempty"`
	// Options are the recommended size and its neighbours, at the peak.
	Options []Option `json:"options,omitempty"`
	// Curve is what the model expects of the size that was tested.
	Curve []Expectation `json:"curve,omitempty"`
	// Traffic is set where the run has some.
	Traffic *Traffic `json:"traffic,omitempty"`
	// Working is the reasoning, a sentence a line, with its inputs.
	Working []string `json:"working,omitempty"`
	Cost    *Cost    `json:"cost,omitempty"`
	Changes []Change `json:"changes,omitempty"`
}

// EntitySize is the recommended size of one served entity.
type EntitySize struct {
	Name           string `json:"name"`
	MinConcurrency int    `json:"min_provisioned_concurrency,omitempty"`
	MaxConcurrency int    `json:"max_provisioned_concurrency,omitempty"`
	MinThroughput  int    `json:"min_provisioned_throughput,omitempty"`
	MaxThroughput  int    `json:"max_provisioned_throughput,omitempty"`
	ModelUnits     int    `json:"provisioned_model_units,omitempty"`
}

// Capacity brackets the highest rate at which the tested size met the objectives.
type Capacity struct {
	// PassQPS is the highest rate that the cautious model sustains, and FailQPS the lowest that the likeliest
	// does not. Where the target was never full they are rates that were tried, and FailQPS is zero if none failed.
	PassQPS float64 `json:"pass_qps"`
	FailQPS float64 `json:"fail_qps,omitempty"`
	// SaturatedQPS is what it served when offered more than it could take.
	SaturatedQPS float64 `json:"saturated_qps,omitempty"`
}

// Expectation is what a model predicts at one rate. Shares run from 0 to 1.
type Expectation struct {
	QPS       float64 `json:"qps"`
	P50Millis float64 `json:"p50_ms,omitempty"`
	P99Millis float64 `json:"p99_ms,omitempty"`
	Throttled float64 `json:"throttled_share"`
	Use       float64 `json:"use"`
}

// Option is a size and what to expect of it.
type Option struct {
	Size int `json:"size"`
	Expectation
	Meets       bool `json:"meets_goal"`
	Recommended bool `json:"recommended,omitempty"`
}

// Cost sets the present size against the recommended one. A side is nil where it is unknown, and Note says why.
type Cost struct {
	Now         *Spend `json:"now,omitempty"`
	Recommended *Spend `json:"recommended,omitempty"`
	// ExpectedPerMonth and NowPerMonth are the DBUs for a month of the run's traffic, at the recommended size
	// and at the present one. They are zero where it has no traffic, or the price is not known.
	ExpectedPerMonth float64 `json:"expected_dbu_per_month,omitempty"`
	NowPerMonth      float64 `json:"now_dbu_per_month,omitempty"`
	DollarsPerDBU    float64 `json:"usd_per_dbu,omitempty"`
	Note             string  `json:"note,omitempty"`
}

// Spend is the DBUs that a size uses at its minimum and at its maximum.
type Spend struct {
	MinPerHour  float64 `json:"min_dbu_per_hour"`
	MaxPerHour  float64 `json:"max_dbu_per_hour"`
	MinPerMonth float64 `json:"min_dbu_per_month"`
	MaxPerMonth float64 `json:"max_dbu_per_month"`
}

// Change is the recommendation as text to paste.
type Change struct {
	// Format is "rest", "bundle" or "terraform".
	Format string `json:"format"`
	// Title says where the text goes.
	Title string `json:"title"`
	Text  string `json:"text"`
}

// Size is the recommended maximum in the target's own unit, as in result.Step.Size, or zero if there is none.
func (r *Recommendation) Size() int {
	if r == nil {
		return 0
	}
	return max(r.MaxConcurrency, r.TargetQPS, r.MaxThroughput, r.ModelUnits)
}

// Pinned is a copy whose minimums are its maximums, so that autoscaling plays no part in a test of it.
func (r *Recommendation) Pinned() *Recommendation {
	pinned := *r
	pinned.MinConcurrency, pinned.MinThroughput = r.MaxConcurrency, r.MaxThroughput
	pinned.Entities = slices.Clone(r.Entities)
	for i, e := range r.Entities {
		pinned.Entities[i].MinConcurrency, pinned.Entities[i].MinThroughput = e.MaxConcurrency, e.MaxThroughput
	}
	return &pinned
}
