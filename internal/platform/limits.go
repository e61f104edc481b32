// Package platform holds Databricks' limits and prices, and the rules on them that both check and size apply.
package platform

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// Date is when the limits and prices below were last read from
// Databricks' documentation. Prices are those of AWS US East.
const Date = "2026-10"

// Platform rules that no workspace can change.
const (
	// ConcurrencyStep is the multiple in which concurrency is provisioned.
	ConcurrencyStep = 4
	// ConcurrencyPerGPUReplica is the concurrency that one GPU replica gives.
	ConcurrencyPerGPUReplica = 4
	// HoursPerMonth is a twelfth of a year.
	HoursPerMonth = 730
)

// What is assumed of the autoscaler, whose delay and threshold are not published.
const (
	// CPUScaleUp is the published minute from 10 to 10,000 QPS.
	CPUScaleUp = time.Minute
	// GPUScaleUp adds the minutes that a large model takes to load.
	GPUScaleUp = 5 * time.Minute
	// ScaleThreshold is the use at which it adds replicas.
	ScaleThreshold = 0.8
	// IdleToZero is how long an endpoint that scales to zero waits for a request.
	IdleToZero = 30 * time.Minute
)

// Limits are the platform's limits and prices. Databricks raises most limits on
// request and prices differ by contract, so each can be overridden by name.
// A price of zero is unknown.
type Limits struct {
	// MaxUse is the share of capacity, from 0 to 1, above which queueing shows in the tail.
	MaxUse float64
	// ScaleUpSeconds and ScaleThreshold are the autoscaler's delay and the use that it aims at, or zero if not given.
	ScaleUpSeconds, ScaleThreshold float64

	ModelConcurrency          float64
	WorkspaceConcurrency      float64
	InferenceTableConcurrency float64
	// WorkspaceQPS is shared by all endpoints that are not route-optimized.
	WorkspaceQPS float64
	OptimizedQPS float64

	PayloadBytes float64
	// AgentPayloadBytes holds for foundation models too.
	AgentPayloadBytes  float64
	LoggedPayloadBytes float64

	// SlowRouteIndexQPS is about where an index stops on the workspace route.
	SlowRouteIndexQPS   float64
	StorageOptimizedQPS float64
	// A unit of an AI Search endpoint holds this many vectors of 768 dimensions.
	StandardUnitVectors, StorageOptimizedUnitVectors float64

	// ProvisionedQPS is shared by a workspace's provisioned-throughput endpoints.
	ProvisionedQPS float64
	// The pay-per-token quotas are typical ones: they differ by model and tier.
	InputTokensPerMinute, OutputTokensPerMinute, QueriesPerHour float64

	// BurstFactor is how many times its model units an endpoint ran as under test: 1 with bursting off, zero if unknown.
	BurstFactor float64

	DollarsPerDBU float64
	// DBUs an hour for one unit of an AI Search endpoint.
	StandardUnitDBU, StorageOptimizedUnitDBU float64
	// DBUs an hour for one model unit, and for 1,000 provisioned tokens a second.
	ModelUnitDBU, ThroughputDBU float64
	// DBUs for a million tokens sent to a pay-per-token model, and for a million that it writes.
	InputTokensDBU, OutputTokensDBU float64

	workloadDBU map[string]float64
	overrides   map[string]float64
}

const megabyte = 1 << 20

// workloadPrefix and a workload type, such as dbu_gpu_small, name that type's price.
const workloadPrefix = "dbu_"

type setting struct {
	field   *float64
	builtIn float64
}

func (l *Limits) settings() map[string]setting {
	return map[string]setting{
		"max_use":                        {&l.MaxUse, 0.8},
		"scale_up_seconds":               {&l.ScaleUpSeconds, 0},
		"scale_threshold":                {&l.ScaleThreshold, 0},
		"model_concurrency":              {&l.ModelConcurrency, 1024},
		"workspace_concurrency":          {&l.WorkspaceConcurrency, 4096},
		"inference_table_concurrency":    {&l.InferenceTableConcurrency, 128},
		"workspace_qps":                  {&l.WorkspaceQPS, 200},
		"optimized_qps":                  {&l.OptimizedQPS, 300_000},
		"payload_bytes":                  {&l.PayloadBytes, 16 * megabyte},
		"agent_payload_bytes":            {&l.AgentPayloadBytes, 4 * megabyte},
		"logged_payload_bytes":           {&l.LoggedPayloadBytes, megabyte},
		"slow_route_index_qps":           {&l.SlowRouteIndexQPS, 30},
		"storage_optimized_qps":          {&l.StorageOptimizedQPS, 50},
		"standard_unit_vectors":          {&l.StandardUnitVectors, 2e6},
		"storage_optimized_unit_vectors": {&l.StorageOptimizedUnitVectors, 64e6},
		"provisioned_qps":                {&l.ProvisionedQPS, 200},
		"input_tokens_per_minute":        {&l.InputTokensPerMinute, 200_000},
		"output_tokens_per_minute":       {&l.OutputTokensPerMinute, 20_000},
		"queries_per_hour":               {&l.QueriesPerHour, 7200},
		"burst_factor":                   {&l.BurstFactor, 0},
		"usd_per_dbu":                    {&l.DollarsPerDBU, 0.07},
		"dbu_standard_unit":              {&l.StandardUnitDBU, 4},
		"dbu_storage_optimized_unit":     {&l.StorageOptimizedUnitDBU, 18.29},
		"dbu_model_unit":                 {&l.ModelUnitDBU, 0},
		"dbu_1000_tokens_per_second":     {&l.ThroughputDBU, 0},
		"dbu_million_input_tokens":       {&l.InputTokensDBU, 0},
		"dbu_million_output_tokens":      {&l.OutputTokensDBU, 0},
	}
}

// workloadPrices are DBUs an hour: for a unit of concurrency on CPU, and for a replica on GPU.
var workloadPrices = map[string]float64{
	"cpu": 1, "cpu_medium": 0, "cpu_large": 0,
	"gpu_small": 10.48, "gpu_medium": 20, "multigpu_medium": 112, "gpu_medium_8": 290.8,
	"gpu_large": 0, "gpu_xlarge": 0, "gpu_xlarge_8": 0,
}

// workloadSizes are the presets, smallest first.
var workloadSizes = []struct {
	name     string
	min, max int
}{{"Small", 4, 4}, {"Medium", 8, 16}, {"Large", 16, 64}}

// LimitsWith returns the built-in limits and prices with overrides applied. It
// ignores those that CheckOverride refuses.
func LimitsWith(overrides map[string]float64) Limits {
	l := Limits{workloadDBU: maps.Clone(workloadPrices), overrides: overrides}
	settings := l.settings()
	for _, s := range settings {
		*s.field = s.builtIn
	}
	for name, value := range overrides {
		if CheckOverride(name, value) != nil {
			continue
		}
		if s, ok := settings[name]; ok {
			*s.field = value
		} else {
			l.workloadDBU[strings.TrimPrefix(name, workloadPrefix)] = value
		}
	}
	return l
}

// OverrideNames lists, in order, the names that can be overridden.
func OverrideNames() []string {
	names := slices.Collect(maps.Keys(new(Limits).settings()))
	for workload := range workloadPrices {
		names = append(names, workloadPrefix+workload)
	}
	slices.Sort(names)
	return names
}

// CheckOverride says what is wrong with an override, if anything.
func CheckOverride(name string, value float64) error {
	switch names := OverrideNames(); {
	case !slices.Contains(names, name):
		return fmt.Errorf("no limit or price is named %q; the names are %s", name, strings.Join(names, ", "))
	case !(value > 0) || math.IsInf(value, 0):
		return fmt.Errorf("%s must be a number above 0, not %v", name, value)
	case name == "max_use" && (value < 0.05 || value > 0.99):
		return fmt.Errorf("max_use is a share from 0.05 to 0.99, such as 0.8, not %v", value)
	case name == "scale_threshold" && (value < 0.05 || value > 1):
		return fmt.Errorf("scale_threshold is a share from 0.05 to 1, such as 0.7, not %v", value)
	case name == "scale_up_seconds" && value > 24*time.Hour.Seconds():
		return fmt.Errorf("scale_up_seconds is at most a day, such as 120, not %v", value)
	case name == "burst_factor" && value < 1:
		return fmt.Errorf("burst_factor is 1 with bursting off, and more with it on, not %v", value)
	}
	return nil
}

// WorkloadPrice is the DBUs an hour of one unit of concurrency, or zero if that is not known.
// Override is the name that would set it, or empty for a type that has none.
func (l Limits) WorkloadPrice(workloadType string) (dbu float64, override string) {
	workload := strings.ToLower(cmp.Or(workloadType, "cpu"))
	dbu, named := l.workloadDBU[workload]
	if named {
		override = workloadPrefix + workload
	}
	if IsGPU(workload) {
		dbu /= ConcurrencyPerGPUReplica
	}
	return dbu, override
}

// WorkloadSizeRange gives the concurrency of a preset such as "Medium", or zeros for another name.
func WorkloadSizeRange(name string) (least, most int) {
	for _, size := range workloadSizes {
		if strings.EqualFold(size.name, name) {
			return size.min, size.max
		}
	}
	return 0, 0
}

// NearestWorkloadSize is the smallest preset that reaches a concurrency, if one does.
func NearestWorkloadSize(concurrency int) string {
	for _, size := range workloadSizes {
		if concurrency <= size.max {
			return size.name
		}
	}
	return ""
}

// IsGPU reports whether a workload type runs on GPUs.
func IsGPU(workloadType string) bool { return strings.Contains(strings.ToUpper(workloadType), "GPU") }
