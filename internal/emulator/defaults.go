package emulator

import (
	"cmp"
	"time"
)

// Default returns a small workspace with one target of every kind. Its figures are made up, not Databricks'.
func Default() Config {
	const ms = time.Millisecond
	language := Model{FirstToken: 40 * ms, PerPromptToken: ms / 10, PerToken: 10 * ms, Slowdown: 0.6}
	language.ChunkDBUs, language.InputPrice, language.Price = 20, 2, 6
	bursting := language
	bursting.Burst = 0.5
	return Config{
		Endpoints: []Endpoint{
			{
				Name: "ranker", RouteOptimized: true, Concurrency: 8,
				Service: ServiceTime{Mean: 20 * ms, Sigma: 0.3}, Queue: Queue{Depth: 16}, Overhead: 3 * ms,
			},
			{
				Name: "classifier", WorkloadSize: "Small", ScaleToZero: true,
				Service: ServiceTime{Mean: 30 * ms, Sigma: 0.3}, Queue: Queue{Depth: 16}, Overhead: 10 * ms,
			},
			{
				Name: "features", Kind: FeatureServing, RouteOptimized: true,
				Service: ServiceTime{Mean: 8 * ms, Sigma: 0.2}, Queue: Queue{Depth: 16}, Overhead: 3 * ms,
			},
			{Name: "chat", Kind: ProvisionedThroughput, Model: language, Queue: Queue{PerSlot: 1}},
			{Name: "chat-units", Kind: ModelUnits, Model: bursting, Queue: Queue{PerSlot: 1}},
			{
				Name: "chat-pay-per-token", Kind: PayPerToken, Model: language,
				Quota: Quota{InputTokensPerMinute: 200_000, OutputTokensPerMinute: 20_000, QueriesPerHour: 7200},
			},
			{Name: "chat-external", Kind: ExternalModel, Model: language, Gateway: Gateway{CallsPerMinute: 600}},
			{
				Name: "embeddings", Kind: ProvisionedThroughput, Task: Embeddings, Queue: Queue{PerSlot: 2},
				Model: Model{Chunk: 20_000, ChunkDBUs: 20, FirstToken: 6 * ms, PerPromptToken: ms / 50},
			},
		},
		SearchEndpoints: []SearchEndpoint{
			{Name: "search", TargetQPS: 200, Share: 0.9, Service: ServiceTime{Mean: 20 * ms, Sigma: 0.25}, Overhead: 3 * ms},
		},
		Indexes: []Index{
			{Name: "shop.ml.products", Endpoint: "search", EmbeddingEndpoint: "embeddings", Columns: shopColumns(), RerankTime: 40 * ms},
			{Name: "shop.ml.images", Endpoint: "search", Columns: shopColumns()},
		},
	}
}

func shopColumns() []string { return []string{"title", "category", "price"} }

const defaultDimension = 1024

// withDefaults returns a copy with every default filled in.
func (c Config) withDefaults() Config {
	w := &c.Workspace
	w.QPS = cmp.Or(w.QPS, 200)
	w.ConcurrencyQuota = cmp.Or(w.ConcurrencyQuota, 4096)
	w.SlowRouteQPS = cmp.Or(w.SlowRouteQPS, 30)
	w.UpdateDelay = cmp.Or(w.UpdateDelay, time.Second)
	w.MetricsWindow = cmp.Or(w.MetricsWindow, time.Minute)

	t := &c.Tokens
	t.Lifetime = cmp.Or(t.Lifetime, time.Hour)
	t.ExpiredStatus = cmp.Or(t.ExpiredStatus, 401)
	t.BadScopeStatus = cmp.Or(t.BadScopeStatus, 403)
	if len(t.Scopes) == 0 {
		t.Scopes = []string{allAPIs}
	}

	c.Endpoints = mapped(c.Endpoints, Endpoint.withDefaults)
	c.SearchEndpoints = mapped(c.SearchEndpoints, SearchEndpoint.withDefaults)
	c.Indexes = mapped(c.Indexes, func(x Index) Index {
		embedder := c.endpoint(x.EmbeddingEndpoint)
		x.Dimension = cmp.Or(x.Dimension, embedder.Model.Dimension, defaultDimension)
		x.URL = cmp.Or(x.URL, OptimizedURL)
		x.Rows = cmp.Or(x.Rows, 10_000)
		return x
	})
	return c
}

func (e Endpoint) withDefaults() Endpoint {
	e.Kind = cmp.Or(e.Kind, CustomModel)
	if !e.Kind.sizedInSlots() {
		e.Task = cmp.Or(e.Task, Chat)
	}
	e.WorkloadType = cmp.Or(e.WorkloadType, "CPU")
	e.ScaleUpDelay = cmp.Or(e.ScaleUpDelay, 2*time.Second)
	e.ScaleUpWindow = cmp.Or(e.ScaleUpWindow, e.ScaleUpDelay/3) // so a delay of a minute gets Databricks' 20 s
	e.ScaleDownDelay = cmp.Or(e.ScaleDownDelay, 5*time.Minute)
	e.ScaleUse = cmp.Or(e.ScaleUse, 0.8)
	if e.Replicas.Slots > 0 {
		e.Replicas.Balancer = cmp.Or(e.Replicas.Balancer, TwoChoices)
	}
	if e.Cache.Bodies > 0 {
		e.Cache.Speedup = cmp.Or(e.Cache.Speedup, 5)
	}
	if len(e.Entities) == 0 {
		e.Entities = []Entity{{Name: e.Name + "-1", Traffic: 100}}
	}
	e.Entities = mapped(e.Entities, func(n Entity) Entity {
		n.Concurrency = cmp.Or(n.Concurrency, e.Concurrency, concurrencyStep)
		n.MaxConcurrency = cmp.Or(n.MaxConcurrency, e.MaxConcurrency, n.Concurrency)
		n.Service = cmp.Or(n.Service, e.Service)
		return n
	})

	m := &e.Model
	if e.Kind == ModelUnits {
		m.Chunk = cmp.Or(m.Chunk, 50)
	}
	m.Chunk = cmp.Or(m.Chunk, 1000)
	m.Provisioned = cmp.Or(m.Provisioned, m.Chunk)
	m.MaxProvisioned = cmp.Or(m.MaxProvisioned, m.Provisioned)
	m.Batch = cmp.Or(m.Batch, 16)
	m.ReplyTokens = cmp.Or(m.ReplyTokens, 32)
	m.TokensPerEvent = cmp.Or(m.TokensPerEvent, 3)
	m.Dimension = cmp.Or(m.Dimension, defaultDimension)
	return e
}

func (e SearchEndpoint) withDefaults() SearchEndpoint {
	e.Share = cmp.Or(e.Share, 1)
	e.BaseQPS = cmp.Or(e.BaseQPS, 50)
	if e.StorageOptimized {
		e.Service.Mean = cmp.Or(e.Service.Mean, 300*time.Millisecond)
	}
	e.Service.Mean = cmp.Or(e.Service.Mean, 20*time.Millisecond)
	e.Queue = cmp.Or(e.Queue, Queue{Depth: 16, PerSlot: 2})
	return e
}

// endpoint is the zero Endpoint if none has that name.
func (c Config) endpoint(name string) Endpoint {
	for _, e := range c.Endpoints {
		if e.Name == name {
			return e
		}
	}
	return Endpoint{}
}

func (k Kind) sizedInSlots() bool { return k == CustomModel || k == FeatureServing }

func (k Kind) sizedInChunks() bool { return k == ProvisionedThroughput || k == ModelUnits }

func mapped[From, To any](items []From, convert func(From) To) []To {
	out := make([]To, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}
