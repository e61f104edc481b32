package emulator

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
)

// ParseConfig reads a Config from YAML. Unknown keys and impossible settings are errors.
func ParseConfig(data []byte) (Config, error) {
	var c Config
	if err := yaml.UnmarshalWithOptions(data, &c, yaml.Strict()); err != nil {
		return Config{}, fmt.Errorf("emulator configuration: %w", err)
	}
	if len(c.Endpoints)+len(c.Indexes) == 0 {
		return Config{}, errors.New("emulator configuration: nothing to serve; add endpoints or indexes")
	}
	return c, c.withDefaults().validate()
}

// Bounds that keep a slip of the keyboard from using up the machine's memory.
const (
	mostSlots       = 1 << 20
	mostDimension   = 1 << 16
	mostReplyTokens = 1 << 20
	largestNumber   = 1 << 30
)

var (
	plainName = regexp.MustCompile(`^[\w-]+$`)
	indexName = regexp.MustCompile(`^[\w-]+\.[\w-]+\.[\w-]+$`)
)

// checker gathers every problem of a configuration, so that one run shows them all.
type checker struct {
	where    string
	names    map[string]bool
	problems []error
}

func (k *checker) require(ok bool, format string, args ...any) {
	if !ok {
		k.problems = append(k.problems, fmt.Errorf("%s: %s", k.where, fmt.Sprintf(format, args...)))
	}
}

func oneOf[T comparable](k *checker, key string, value T, allowed ...T) {
	k.require(slices.Contains(allowed, value), "%s is %v; use one of %v", key, value, allowed)
}

// numbers checks the range of every number under v.
func (k *checker) numbers(key string, v reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			k.numbers(v.Type().Field(i).Tag.Get("yaml"), v.Field(i))
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			k.numbers(key, v.Index(i))
		}
	case v.Type() == reflect.TypeFor[time.Duration]():
		k.require(v.Int() >= 0, "%s must not be negative", key)
	case v.CanInt(), v.CanFloat():
		n := v.Convert(reflect.TypeFor[float64]()).Float()
		k.require(n >= 0 && n <= largestNumber, "%s must be from 0 to %d", key, largestNumber)
	}
}

// target starts on the next named item. Names are unique across kinds, since counters and controls go by name.
func (k *checker) target(kind, name string, item any, denied []Grant, grants ...Grant) {
	k.where = fmt.Sprintf("%s %q", kind, name)
	k.require(!k.names[name], "the name is used twice")
	k.names[name] = true
	k.numbers("", reflect.ValueOf(item))
	for _, g := range denied {
		oneOf(k, "deny", g, grants...)
	}
}

func (k *checker) name(name string) {
	k.require(plainName.MatchString(name), "name %q must be made of letters, digits, - and _", name)
}

func (k *checker) service(t ServiceTime) {
	k.require(t.Sigma <= 3, "service sigma must be at most 3")
	k.require(t.SlowShare <= 1, "service slow_share must be at most 1")
	k.require((t.SlowShare > 0) == (t.SlowMean > 0), "service slow_share and slow_mean go together")
}

// validate expects the defaults to be filled in.
func (c Config) validate() error {
	k := &checker{where: "workspace", names: map[string]bool{}}
	k.numbers("", reflect.ValueOf(c.Workspace))
	k.require(c.Workspace.MetricsWindow >= time.Millisecond, "metrics_window must be at least 1ms")
	k.where = "tokens"
	k.numbers("", reflect.ValueOf(c.Tokens))
	k.require(c.Tokens.Lifetime >= time.Second, "lifetime must be at least 1s")
	oneOf(k, "expired_status", c.Tokens.ExpiredStatus, 401, 403)
	oneOf(k, "bad_scope_status", c.Tokens.BadScopeStatus, 400, 403)

	for _, e := range c.Endpoints {
		k.endpoint(e)
	}
	for _, e := range c.SearchEndpoints {
		k.searchEndpoint(e)
	}
	for _, x := range c.Indexes {
		k.index(x, c)
	}
	if err := errors.Join(k.problems...); err != nil {
		return fmt.Errorf("emulator configuration: %w", err)
	}
	return nil
}

func (k *checker) endpoint(e Endpoint) {
	k.target("endpoint", e.Name, e, e.Deny, CanQuery, CanView, CanManage, ReadMetrics)
	k.name(e.Name)
	oneOf(k, "kind", e.Kind, CustomModel, FeatureServing, ProvisionedThroughput, ModelUnits, PayPerToken, ExternalModel)
	if e.Task != "" {
		oneOf(k, "task", e.Task, Chat, Completions, Embeddings)
	}
	if e.WorkloadSize != "" {
		oneOf(k, "workload_size", e.WorkloadSize, "Small", "Medium", "Large")
		k.require(e.Concurrency+e.MaxConcurrency == 0, "set workload_size or concurrency, not both")
	}
	if !e.Kind.sizedInSlots() {
		k.require(!e.RouteOptimized, "only custom and feature endpoints can be route_optimized")
		k.require(e.Concurrency+e.MaxConcurrency == 0 && e.WorkloadSize == "" && e.Service == ServiceTime{},
			"concurrency, workload_size and service are for custom and feature endpoints; describe this one under model")
	}
	k.require(!e.RouteOptimized || e.Gateway == Gateway{}, "a route_optimized endpoint has no gateway limits")
	k.require(e.ScaleToZero || e.ColdStart == 0, "cold_start needs scale_to_zero")
	for _, field := range reflect.VisibleFields(reflect.TypeFor[servedEntity]()) {
		for key := range e.ExtraFields {
			k.require(!strings.EqualFold(key, field.Tag.Get("json")), "extra field %q is one that the emulator sets itself", key)
		}
	}
	k.require(e.Kind == ModelUnits || !e.Model.NoBurstScaling, "no_burst_scaling is for the kind model_units")
	k.entities(e.Entities)
	k.model(e.Model)
	k.replicas(e)
	k.cache(e)
}

func (k *checker) replicas(e Endpoint) {
	r := e.Replicas
	if r.Slots == 0 {
		k.require(r == Replicas{}, "replicas needs slots, the number in each replica")
		return
	}
	k.require(e.Kind.sizedInSlots() || e.Kind.sizedInChunks(), "the kind %s never fills up; leave out replicas", e.Kind)
	oneOf(k, "balancer", r.Balancer, TwoChoices, Random, RoundRobin)
	k.require(r.BlindShare <= 1, "blind_share must be at most 1")
	k.require(r.BlindShare == 0 || r.Balancer == TwoChoices, "blind_share is for the balancer two_choices")
}

func (k *checker) cache(e Endpoint) {
	c := e.Cache
	k.require(c.Bodies > 0 || c.Speedup == 0, "cache speedup needs bodies, the number to keep")
	k.require(c.Bodies == 0 || c.Speedup >= 1, "cache speedup must be at least 1")
	if c.PromptTokens > 0 {
		k.require(c.PromptTokens >= blockTokens, "cache prompt_tokens must be at least %d, one block", blockTokens)
		k.require((e.Task == Chat || e.Task == Completions) && e.Model.PerPromptToken > 0,
			"cache prompt_tokens needs the task chat or completions, and a per_prompt_token to save")
	}
}

func (k *checker) entities(entities []Entity) {
	traffic, seen := 0, map[string]bool{}
	for _, n := range entities {
		k.name(n.Name)
		k.require(!seen[n.Name], "entity %q is listed twice", n.Name)
		seen[n.Name] = true
		k.require(n.Concurrency <= n.MaxConcurrency, "max_concurrency is below concurrency")
		k.require(n.MaxConcurrency <= mostSlots, "concurrency must be at most %d", mostSlots)
		k.service(n.Service)
		traffic += n.Traffic
	}
	k.require(traffic == 100, "the entities' traffic adds up to %d, not 100", traffic)
}

func (k *checker) model(m Model) {
	if m.StreamFault != "" {
		oneOf(k, "stream_fault", m.StreamFault, EarlyEnd, StreamError)
	}
	k.require(m.Provisioned%m.Chunk == 0 && m.MaxProvisioned%m.Chunk == 0, "provisioned must be a multiple of the chunk, %d", m.Chunk)
	k.require(m.Provisioned <= m.MaxProvisioned, "max_provisioned is below provisioned")
	k.require(m.places(m.MaxProvisioned, true) <= mostSlots, "the batch must have at most %d places in all", mostSlots)
	k.require(m.Dimension <= mostDimension, "dimension must be at most %d", mostDimension)
	k.require(m.ReplyTokens <= mostReplyTokens, "reply_tokens must be at most %d", mostReplyTokens)
}

func (k *checker) searchEndpoint(e SearchEndpoint) {
	k.target("search endpoint", e.Name, e, e.Deny, CanView, CanManage)
	k.name(e.Name)
	k.service(e.Service)
	k.require(!e.StorageOptimized || e.TargetQPS == 0, "a storage_optimized endpoint has no target_qps; set base_qps")
	k.require(e.Scaling == 0 || e.TargetQPS > 0, "scaling needs a target_qps")
}

func (k *checker) index(x Index, c Config) {
	k.target("index", x.Name, x, x.Deny, UseCatalog, UseSchema, Select)
	k.require(indexName.MatchString(x.Name), "the name must be catalog.schema.index")
	oneOf(k, "url", x.URL, OptimizedURL, WorkspaceURL, NoURL)
	k.require(x.Dimension <= mostDimension, "dimension must be at most %d", mostDimension)
	k.require(slices.ContainsFunc(c.SearchEndpoints, func(e SearchEndpoint) bool { return e.Name == x.Endpoint }),
		"endpoint %q is not among search_endpoints", x.Endpoint)
	k.require(x.EmbeddingEndpoint != "" || x.QueryEmbeddingEndpoint == "", "query_embedding_endpoint needs embedding_endpoint")
	for _, name := range []string{x.EmbeddingEndpoint, x.QueryEmbeddingEndpoint} {
		if name != "" {
			e := c.endpoint(name)
			k.require(e.Task == Embeddings, "%q must be among endpoints, with the task embeddings", name)
			k.require(e.Task != Embeddings || e.Model.Dimension == x.Dimension, "%q gives %d dimensions, not %d", name, e.Model.Dimension, x.Dimension)
		}
	}
}
