package result

import (
	"slices"
	"time"
)

// TargetKind decides how a target is sized.
type TargetKind string

// The kinds of target.
const (
	CustomModel TargetKind = "custom_model"
	Features    TargetKind = "feature_serving"
	SearchIndex TargetKind = "index"
	Provisioned TargetKind = "provisioned_throughput"
	PayPerToken TargetKind = "pay_per_token"
	External    TargetKind = "external_model"
	PlainURL    TargetKind = "url"
)

// UsesTokens reports whether the target's work is counted in tokens.
func (k TargetKind) UsesTokens() bool { return k == Provisioned || k == PayPerToken || k == External }

// Route is the way by which requests reach a target.
type Route string

// The routes.
const (
	Optimized Route = "optimized"
	Workspace Route = "workspace" // shares the workspace's limits
	Direct    Route = "direct"    // a URL that no workspace named
)

// Task is what a token endpoint does.
type Task string

// The tasks.
const (
	Chat        Task = "chat"
	Completions Task = "completions"
	Embeddings  Task = "embeddings"
)

// Target is what was tested, as it was configured at the start.
type Target struct {
	Kind  TargetKind `json:"kind"`
	Name  string     `json:"name"`
	URL   string     `json:"url"`
	Route Route      `json:"route"`
	// SignIn is the kind of credential, such as "oauth-m2m"; never the credential.
	SignIn string `json:"sign_in,omitempty"`
	// Concurrency is the workers behind a plain URL, where the user gave them.
	Concurrency int       `json:"concurrency,omitempty"`
	Endpoint    *Endpoint `json:"endpoint,omitempty"`
	Index       *Index    `json:"index,omitempty"`
}

// Endpoint is a serving endpoint's configuration.
type Endpoint struct {
	Task            Task        `json:"task,omitempty"`
	Agent           bool        `json:"agent,omitempty"`
	RouteOptimized  bool        `json:"route_optimized"`
	ConfigVersion   int64       `json:"config_version"`
	Updating        bool        `json:"updating,omitempty"`
	UpdateFailed    bool        `json:"update_failed,omitempty"`
	InferenceTables bool        `json:"inference_tables,omitempty"`
	Entities        []Entity    `json:"served_entities"`
	RateLimits      []RateLimit `json:"rate_limits,omitempty"`
}

// MaySleep reports whether any served entity scales to zero. A nil Endpoint does not.
func (e *Endpoint) MaySleep() bool {
	return e != nil && slices.ContainsFunc(e.Entities, func(n Entity) bool { return n.ScaleToZero })
}

// Entity is one served model and its size.
type Entity struct {
	Name           string `json:"name"`
	Model          string `json:"entity_name,omitempty"`
	Version        string `json:"entity_version,omitempty"`
	TrafficPercent int    `json:"traffic_percentage"`
	WorkloadType   string `json:"workload_type,omitempty"`
	WorkloadSize   string `json:"workload_size,omitempty"`
	ScaleToZero    bool   `json:"scale_to_zero_enabled"`
	// The concurrency is that of WorkloadSize where that is a known name, and zero where it is not.
	MinConcurrency int `json:"min_provisioned_concurrency,omitempty"`
	MaxConcurrency int `json:"max_provisioned_concurrency,omitempty"`
	MinThroughput  int `json:"min_provisioned_throughput,omitempty"`
	MaxThroughput  int `json:"max_provisioned_throughput,omitempty"`
	ModelUnits     int `json:"provisioned_model_units,omitempty"`
	// BurstOff is set where the description says that model units do not burst. It may not say.
	BurstOff bool `json:"burst_off,omitempty"`
	// Chunk is the step in which tokens per second or model units are sold, where it could be read.
	Chunk int `json:"chunk,omitempty"`
	// MinDBU and MaxDBU are the DBUs an hour at its least and greatest size, where the description states them.
	MinDBU float64 `json:"min_dbu_per_hour,omitempty"`
	MaxDBU float64 `json:"max_dbu_per_hour,omitempty"`
	// InputDBU and OutputDBU are its model's pay-per-token prices, where the description states them.
	InputDBU  float64 `json:"dbu_per_million_input_tokens,omitempty"`
	OutputDBU float64 `json:"dbu_per_million_output_tokens,omitempty"`
}

// RateLimit is an AI Gateway limit, per minute.
type RateLimit struct {
	Key    string `json:"key"`
	Calls  int64  `json:"calls,omitempty"`
	Tokens int64  `json:"tokens,omitempty"`
}

// Index is an AI Search index and the endpoint that serves it.
type Index struct {
	PrimaryKey string `json:"primary_key"`
	Rows       int64  `json:"rows"`
	Dimension  int    `json:"dimension,omitempty"`
	// Embedder is the endpoint that embeds text queries; it is empty where embeddings are self-managed.
	Embedder string `json:"embedding_endpoint,omitempty"`
	// EmbedderKind is empty where the principal may not read that endpoint.
	EmbedderKind TargetKind `json:"embedding_endpoint_kind,omitempty"`
	// FullText is set for an index of keywords alone, which takes text and has no embeddings.
	FullText bool `json:"full_text,omitempty"`
	// SlowRoute says why queries do not take the optimized route.
	SlowRoute string `json:"slow_route,omitempty"`

	Endpoint string `json:"endpoint"`
	// EndpointRead is false if the principal may not read the endpoint; of the
	// fields below, only a TargetQPS that the user gave is then set.
	EndpointRead     bool `json:"endpoint_read"`
	StorageOptimized bool `json:"storage_optimized,omitempty"`
	TargetQPS        int  `json:"target_qps,omitempty"`
	Scaling          bool `json:"scaling,omitempty"`
	Indexes          int  `json:"indexes,omitempty"`
}

// ServerMetrics is one minute of an endpoint's metrics export. Absent figures are zero.
type ServerMetrics struct {
	Minute      time.Time     `json:"minute"`
	Requests    float64       `json:"requests"`
	Concurrency float64       `json:"provisioned_concurrency,omitempty"`
	CPUPercent  float64       `json:"cpu_percent,omitempty"`
	MeanLatency time.Duration `json:"mean_latency_ns,omitempty"`
	MeanModel   time.Duration `json:"mean_model_ns,omitempty"`
	MeanQueue   time.Duration `json:"mean_queue_ns,omitempty"`
}
