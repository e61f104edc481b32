package emulator

import "time"

// Config describes a workspace. A field left at zero takes the default that its comment names, or is off.
type Config struct {
	Seed            uint64           `yaml:"seed"` // for service times and traffic splits
	Workspace       Workspace        `yaml:"workspace"`
	Tokens          Tokens           `yaml:"tokens"`
	Endpoints       []Endpoint       `yaml:"endpoints"`
	SearchEndpoints []SearchEndpoint `yaml:"search_endpoints"`
	Indexes         []Index          `yaml:"indexes"`
}

// Workspace holds the limits that all targets share, and the ways in which real workspaces may differ on the wire.
type Workspace struct {
	QPS              int           `yaml:"qps"`               // for all serving off the optimized route; default 200
	Parallel         int           `yaml:"parallel"`          // requests in flight off the optimized route
	ConcurrencyQuota int           `yaml:"concurrency_quota"` // default 4,096
	SlowRouteQPS     int           `yaml:"slow_route_qps"`    // per search endpoint on the workspace URL; default 30
	UpdateDelay      time.Duration `yaml:"update_delay"`      // how long a resize takes; default 1 s
	MetricsWindow    time.Duration `yaml:"metrics_window"`    // default 1 minute

	SchemelessURLs   bool `yaml:"schemeless_urls"`    // endpoint_url and index_url lack https://
	NoDataPlaneInfo  bool `yaml:"no_data_plane_info"` // optimized endpoints give only endpoint_url and id
	MinQPSNaming     bool `yaml:"min_qps_naming"`     // search endpoints report requested_min_qps
	WrapPatchAnswers bool `yaml:"wrap_patch_answers"` // PATCH answers {"endpoint": ...}
	HideBurstScaling bool `yaml:"hide_burst_scaling"` // descriptions leave out burst_scaling_enabled
}

// Tokens describes the OAuth server.
type Tokens struct {
	Lifetime       time.Duration `yaml:"lifetime"`         // default 1 hour
	Delay          time.Duration `yaml:"delay"`            // added to every token request
	Scopes         []string      `yaml:"scopes"`           // assigned to the secret; default all-apis
	ExpiresAsText  bool          `yaml:"expires_as_text"`  // expires_in is a JSON string
	ExpiredStatus  int           `yaml:"expired_status"`   // for an expired or revoked token: 401 (default) or 403
	BadScopeStatus int           `yaml:"bad_scope_status"` // for a scope that the secret lacks: 403 (default) or 400
	RefuseDetails  bool          `yaml:"refuse_details"`   // all authorization_details are refused
	CheckAtMint    bool          `yaml:"check_at_mint"`    // a missing grant fails the mint, not the query
}

// Kind is what an endpoint serves and so how it is sized.
type Kind string

// The kinds of serving endpoint.
const (
	CustomModel           Kind = "custom"
	FeatureServing        Kind = "feature"
	ProvisionedThroughput Kind = "provisioned_throughput"
	ModelUnits            Kind = "model_units"
	PayPerToken           Kind = "pay_per_token"
	ExternalModel         Kind = "external"
)

// Task is the request format of a language or embedding model.
type Task string

// The tasks. Without one, an endpoint takes MLflow's scoring formats.
const (
	Chat        Task = "chat"
	Completions Task = "completions"
	Embeddings  Task = "embeddings"
)

// Grant is a permission that the caller holds unless it is denied.
type Grant string

// The grants. ReadMetrics is not one of Databricks' own: denying it makes only the metrics export unreadable.
const (
	CanQuery    Grant = "can_query"
	CanView     Grant = "can_view"
	CanManage   Grant = "can_manage"
	ReadMetrics Grant = "read_metrics"
	UseCatalog  Grant = "use_catalog"
	UseSchema   Grant = "use_schema"
	Select      Grant = "select"
)

// Endpoint is a Model Serving endpoint.
type Endpoint struct {
	Name           string `yaml:"name"`
	Kind           Kind   `yaml:"kind"` // default custom
	Task           Task   `yaml:"task"` // default chat for foundation and external models
	RouteOptimized bool   `yaml:"route_optimized"`

	Concurrency    int      `yaml:"concurrency"`     // slots; default 4
	MaxConcurrency int      `yaml:"max_concurrency"` // autoscales when above Concurrency
	WorkloadSize   string   `yaml:"workload_size"`   // Small, Medium or Large, in place of the two above
	WorkloadType   string   `yaml:"workload_type"`   // default CPU
	Entities       []Entity `yaml:"entities"`        // default one, named NAME-1

	Service  ServiceTime   `yaml:"service"`
	Queue    Queue         `yaml:"queue"`
	Overhead time.Duration `yaml:"overhead"` // latency that holds no slot; 429s take it too
	Model    Model         `yaml:"model"`
	Replicas Replicas      `yaml:"replicas"`
	Cache    Cache         `yaml:"cache"`

	ScaleUpDelay   time.Duration `yaml:"scale_up_delay"`   // from ordering a replica to its serving; default 2 s
	ScaleUpWindow  time.Duration `yaml:"scale_up_window"`  // of active requests averaged; default a third of that
	ScaleDownDelay time.Duration `yaml:"scale_down_delay"` // for which a replica is kept unwanted; default 5 minutes
	ScaleUse       float64       `yaml:"scale_use"`        // active requests for each slot aimed at; default 0.8
	ScaleToZero    bool          `yaml:"scale_to_zero"`
	ColdStart      time.Duration `yaml:"cold_start"` // with ScaleToZero: starts asleep and takes this long to wake
	Stopped        bool          `yaml:"stopped"`
	Updating       time.Duration `yaml:"updating"`     // an update is in progress for this long after the start
	FailUpdates    int           `yaml:"fail_updates"` // this many updates fail before one succeeds

	Gateway      Gateway `yaml:"gateway"`
	Quota        Quota   `yaml:"quota"`
	ThrottleBody string  `yaml:"throttle_body"` // replaces the body of the 429 for a full queue

	Columns        []string          `yaml:"columns"` // required in every row, and published as OpenAPI
	InferenceTable bool              `yaml:"inference_table"`
	Environment    map[string]string `yaml:"environment"`   // environment_vars of each entity
	ExtraFields    map[string]string `yaml:"extra_fields"`  // fields of each entity that no SDK knows
	PlaintextKey   bool              `yaml:"plaintext_key"` // an external model whose key cannot be read back
	OtherQPS       float64           `yaml:"other_qps"`     // other callers, seen in the metrics only
	Deny           []Grant           `yaml:"deny"`
}

// Entity is one of several served entities. What it leaves at zero comes from its endpoint.
type Entity struct {
	Name           string      `yaml:"name"`
	Traffic        int         `yaml:"traffic"` // percent
	Concurrency    int         `yaml:"concurrency"`
	MaxConcurrency int         `yaml:"max_concurrency"`
	Service        ServiceTime `yaml:"service"`
}

// ServiceTime is how long a request holds a slot: constant, lognormal if Sigma is set, two-humped if SlowShare is.
type ServiceTime struct {
	Mean      time.Duration `yaml:"mean"`       // of the main hump
	Sigma     float64       `yaml:"sigma"`      // standard deviation of the logarithm, in each hump
	SlowMean  time.Duration `yaml:"slow_mean"`  // of the second hump
	SlowShare float64       `yaml:"slow_share"` // of requests, from 0 to 1
	PerKB     time.Duration `yaml:"per_kb"`     // added for each 1,024 bytes of request
	PerRow    time.Duration `yaml:"per_row"`    // added for each row that a model scores
}

// Queue lets Depth + PerSlot × slots requests wait for a slot. Any more get 429.
type Queue struct {
	Depth   int     `yaml:"depth"`
	PerSlot float64 `yaml:"per_slot"`
}

// Replicas splits a served entity's slots, or the places in its batch, into replicas that each have their own Queue.
type Replicas struct {
	Slots      int      `yaml:"slots"`       // in each replica; default all in one
	Balancer   Balancer `yaml:"balancer"`    // default two_choices
	BlindShare float64  `yaml:"blind_share"` // of requests that two_choices sends to any replica, from 0 to 1
}

// Balancer is the way in which a request's replica is picked.
type Balancer string

// The balancers. TwoChoices, Databricks' published design, takes the one of two replicas with fewer active requests.
const (
	TwoChoices Balancer = "two_choices"
	Random     Balancer = "random"
	RoundRobin Balancer = "round_robin"
)

// Cache is what each replica remembers of the requests that it has admitted. The least recently used goes first.
type Cache struct {
	Bodies       int     `yaml:"bodies"`        // whole bodies kept
	Speedup      float64 `yaml:"speedup"`       // a kept body is served this many times as fast; default 5
	PromptTokens int     `yaml:"prompt_tokens"` // of prompts kept; a kept prefix takes no PerPromptToken
}

// Model is a batching language or embedding model. A request holds one place in the batch for
//
//	FirstToken + prompt tokens × PerPromptToken + (reply tokens − 1) × PerToken × (1 + Slowdown × share of the batch in use)
//
// and the batch has Batch places for each Chunk provisioned. Pay-per-token and external models never fill up.
type Model struct {
	Provisioned    int     `yaml:"provisioned"`      // tokens/s or model units; default one chunk
	MaxProvisioned int     `yaml:"max_provisioned"`  // tokens/s; autoscales when above Provisioned
	Chunk          int     `yaml:"chunk"`            // default 1,000 tokens/s or 50 model units
	Batch          int     `yaml:"batch"`            // default 16
	Burst          float64 `yaml:"burst"`            // extra share of places while burst scaling is on
	HideChunk      bool    `yaml:"hide_chunk"`       // get-model-optimization-info answers 404
	NoBurstScaling bool    `yaml:"no_burst_scaling"` // model units start with burst_scaling_enabled false

	// The prices that its description states: DBUs an hour for a chunk, and for a million tokens in and out.
	ChunkDBUs  float64 `yaml:"chunk_dbus"`
	InputPrice float64 `yaml:"input_price"`
	Price      float64 `yaml:"price"`

	FirstToken     time.Duration `yaml:"first_token"`
	PerPromptToken time.Duration `yaml:"per_prompt_token"`
	PerToken       time.Duration `yaml:"per_token"`
	Slowdown       float64       `yaml:"slowdown"`

	ReplyTokens     int         `yaml:"reply_tokens"`     // unless max_tokens is lower; default 32
	TokensPerEvent  int         `yaml:"tokens_per_event"` // default 3
	Dimension       int         `yaml:"dimension"`        // of embeddings; default 1,024
	StreamFault     StreamFault `yaml:"stream_fault"`
	NoStreamOptions bool        `yaml:"no_stream_options"` // refuses stream_options, and states a stream's usage unasked
}

// StreamFault is a way for streams to fail halfway, after their 200.
type StreamFault string

// The stream faults.
const (
	EarlyEnd    StreamFault = "early_end"
	StreamError StreamFault = "error"
)

// Gateway holds the rate limits that an endpoint's owner sets in AI Gateway.
type Gateway struct {
	CallsPerMinute  int `yaml:"calls_per_minute"`
	TokensPerMinute int `yaml:"tokens_per_minute"`
}

// Quota holds the limits that Databricks sets on a pay-per-token model.
type Quota struct {
	InputTokensPerMinute  int  `yaml:"input_tokens_per_minute"`
	OutputTokensPerMinute int  `yaml:"output_tokens_per_minute"`
	QueriesPerSecond      int  `yaml:"queries_per_second"`
	QueriesPerHour        int  `yaml:"queries_per_hour"`
	Structured            bool `yaml:"structured"` // 429s are {"error": {"limit_type": ...}}, with Retry-After
}

// SearchEndpoint is an AI Search endpoint. Its indexes share its capacity.
type SearchEndpoint struct {
	Name             string        `yaml:"name"`
	TargetQPS        int           `yaml:"target_qps"`
	Share            float64       `yaml:"share"`    // QPS delivered per QPS of target; default 1
	BaseQPS          float64       `yaml:"base_qps"` // delivered when no target is set; default 50
	StorageOptimized bool          `yaml:"storage_optimized"`
	Service          ServiceTime   `yaml:"service"` // default 20 ms, or 300 ms if storage-optimized
	Queue            Queue         `yaml:"queue"`   // default 16 and 2 per slot
	Overhead         time.Duration `yaml:"overhead"`
	Scaling          time.Duration `yaml:"scaling"`       // TargetQPS applies only this long after the start
	ThrottleBody     string        `yaml:"throttle_body"` // replaces the body of its 429s
	Deny             []Grant       `yaml:"deny"`
}

// IndexURL says what an index reports as its index_url.
type IndexURL string

// Only an optimized URL avoids the slow route.
const (
	OptimizedURL IndexURL = "optimized"
	WorkspaceURL IndexURL = "workspace"
	NoURL        IndexURL = "absent"
)

// Index is an AI Search index. It has managed embeddings if it names an EmbeddingEndpoint.
type Index struct {
	Name                   string   `yaml:"name"`     // catalog.schema.index
	Endpoint               string   `yaml:"endpoint"` // a search endpoint
	EmbeddingEndpoint      string   `yaml:"embedding_endpoint"`
	QueryEmbeddingEndpoint string   `yaml:"query_embedding_endpoint"` // embeds queries in place of the one above
	Dimension              int      `yaml:"dimension"`                // default 1,024, or the embedding model's
	DirectAccess           bool     `yaml:"direct_access"`
	URL                    IndexURL `yaml:"url"`     // default optimized
	Columns                []string `yaml:"columns"` // besides id, text and embedding
	Rows                   int      `yaml:"rows"`    // default 10,000
	NotReady               bool     `yaml:"not_ready"`

	MaskEmbedding429 bool          `yaml:"mask_embedding_429"` // the embedder's 429s look just like the index's
	EmptyResults     bool          `yaml:"empty_results"`
	RerankTime       time.Duration `yaml:"rerank_time"`
	RerankFails      bool          `yaml:"rerank_fails"` // seen only as a warning in a 200
	Deny             []Grant       `yaml:"deny"`
}
