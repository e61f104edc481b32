// Package result holds what a load test measured and the conditions it was
// measured under. It records an attack into histograms and timelines, saves
// them as a run folder, and merges shards. It judges nothing.
package result

import "time"

// Format is the version of the saved run and of the summary.
const Format = 1

// Command is the job that made a run.
type Command string

// The commands that make runs. A check has a probe and no steps.
const (
	CommandCheck Command = "check"
	CommandRun   Command = "run"
	CommandSize  Command = "size"
)

// Run is everything needed to judge, size from, compare and report a test.
type Run struct {
	Format  int       `json:"format"`
	Version string    `json:"version"` // of loadtest
	Command Command   `json:"command"`
	Start   time.Time `json:"start"`
	// Partial is set until a run has ended as planned, and Stopped says why it did not.
	Partial bool   `json:"partial"`
	Stopped string `json:"stopped,omitempty"`

	Plan    Plan    `json:"plan"`
	Target  Target  `json:"target"`
	Payload Payload `json:"payload"`
	Client  Client  `json:"client"`
	Probe   Probe   `json:"probe"`
	// Traffic is the production traffic to size for, if any was given.
	Traffic *Traffic `json:"traffic,omitempty"`
	// TargetChanged is set if a sizing read its target again after the load, and found it updated.
	TargetChanged bool `json:"target_changed,omitempty"`
	// Metrics are the endpoint's own figures, read after the load.
	Metrics *ServerMetrics `json:"server_metrics,omitempty"`
	// Shards lists the parts that this run holds, if it was split.
	Shards []Shard `json:"shards,omitempty"`
	// Findings are those made while the run was under way, which its measurements cannot show.
	Findings []Finding `json:"findings,omitempty"`
	Steps    []*Step   `json:"steps"`
}

// StepsFor returns the steps with the given purpose, in order.
func (r *Run) StepsFor(purpose Purpose) []*Step {
	var steps []*Step
	for _, step := range r.Steps {
		if step.Purpose == purpose {
			steps = append(steps, step)
		}
	}
	return steps
}

// Arrivals is how requests are spread in time.
type Arrivals string

// The kinds of arrivals.
const (
	Poisson    Arrivals = "poisson"
	Even       Arrivals = "even"
	ClosedLoop Arrivals = "closed"
	Replay     Arrivals = "replay"
)

// Plan is what was asked for.
type Plan struct {
	Arrivals Arrivals `json:"arrivals"`
	Seed     uint64   `json:"seed"`
	// Loads are those of the run command, for all shards together.
	Loads      []Load      `json:"loads,omitempty"`
	Objectives []Objective `json:"objectives"`
	Goal       Goal        `json:"goal,omitzero"`
}

// Goal is the traffic to size for.
type Goal struct {
	PeakQPS     float64 `json:"peak_qps"`
	BaselineQPS float64 `json:"baseline_qps,omitempty"`
	// Burstiness is the variance of arrivals in a second over their mean: 1 for Poisson, which zero also means.
	Burstiness float64 `json:"burstiness,omitempty"`
	// Growth multiplies the counts of Run.Traffic. Zero means 1.
	Growth float64 `json:"growth,omitempty"`
	// Budget bounds the time under load, and MaxRate the rate offered.
	Budget  time.Duration `json:"budget_ns,omitempty"`
	MaxRate float64       `json:"max_rate,omitempty"`
	// TokenBudget bounds the tokens, in and out, that a test of a token endpoint may use.
	TokenBudget int64 `json:"token_budget,omitempty"`
	// Overrides replace built-in platform limits and prices, by name.
	Overrides map[string]float64 `json:"overrides,omitempty"`
}

// Client is the machine and the settings that offered the load.
type Client struct {
	Host        string        `json:"host"`
	Platform    string        `json:"platform"`
	Cores       int           `json:"cores"` // of all shards together
	Protocol    string        `json:"protocol"`
	Proxy       bool          `json:"proxy"`
	Addresses   int           `json:"addresses"` // of the target, over which connections were spread
	Timeout     time.Duration `json:"timeout_ns"`
	MaxInFlight int           `json:"max_in_flight"`
}

// Probe is what was seen before any load.
type Probe struct {
	// Requests is how many were sent outside the steps.
	Requests int `json:"requests"`
	// Latency is that of one request to a target that is awake.
	Latency time.Duration `json:"latency_ns"`
	// RoundTrip is the network's share: the quickest of several TCP handshakes.
	RoundTrip time.Duration `json:"round_trip_ns"`
	// ColdStart is how long a sleeping target took to answer, and UpdateWait
	// how long a change in progress took to finish.
	ColdStart  time.Duration `json:"cold_start_ns,omitempty"`
	UpdateWait time.Duration `json:"update_wait_ns,omitempty"`
	Tokens     Tokens        `json:"tokens,omitzero"`
	// Index is an index's own account of a query's time.
	Index *IndexTimings `json:"index_timings,omitempty"`
}

// IndexTimings are medians of what an index reports at debug_level 1.
type IndexTimings struct {
	Response  time.Duration `json:"response_ns"`
	Search    time.Duration `json:"search_ns"`
	Embedding time.Duration `json:"embedding_ns,omitempty"`
	Rerank    time.Duration `json:"rerank_ns,omitempty"`
}

// Shard is one part of a run that several processes shared.
type Shard struct {
	Index int    `json:"index"`
	Of    int    `json:"of"`
	Host  string `json:"host"`
	// Late is how long after the agreed start this shard was ready.
	Late time.Duration `json:"late_ns"`
	// Skew is its clock less shard 0's, where a launcher measured that.
	Skew       time.Duration `json:"skew_ns,omitempty"`
	SendLagP99 time.Duration `json:"send_lag_p99_ns"`
}
