package emulator

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"
)

const concurrencyStep = 4

var workloadSizes = map[string][2]int{"Small": {4, 4}, "Medium": {8, 16}, "Large": {16, 64}}

// deployment is one version of an endpoint's config: the JSON as written, and the parts that the emulator acts on.
type deployment struct {
	written []byte
	version int

	Entities []servedEntity `json:"served_entities"`
	Traffic  struct {
		Routes []trafficRoute `json:"routes"`
	} `json:"traffic_config"`
}

type servedEntity struct {
	Name           string `json:"name"`
	EntityName     string `json:"entity_name"`
	EntityVersion  string `json:"entity_version"`
	WorkloadSize   string `json:"workload_size"`
	MinConcurrency int    `json:"min_provisioned_concurrency"`
	MaxConcurrency int    `json:"max_provisioned_concurrency"`
	MinThroughput  int    `json:"min_provisioned_throughput"`
	MaxThroughput  int    `json:"max_provisioned_throughput"`
	ModelUnits     int    `json:"provisioned_model_units"`
	ScaleToZero    *bool  `json:"scale_to_zero_enabled"`
	Burst          *bool  `json:"burst_scaling_enabled"`
	External       object `json:"external_model"`
}

type trafficRoute struct {
	Entity  string `json:"served_entity_name"`
	Model   string `json:"served_model_name"`
	Percent int    `json:"traffic_percentage"`
}

func (r trafficRoute) name() string { return cmp.Or(r.Entity, r.Model) }

func parseDeployment(written []byte) (*deployment, error) {
	d := &deployment{written: written}
	if err := json.Unmarshal(written, d); err != nil {
		return nil, err
	}
	for i := range d.Entities {
		n := &d.Entities[i]
		n.Name = cmp.Or(n.Name, strings.ReplaceAll(n.EntityName, ".", "-")+"-"+n.EntityVersion)
	}
	if len(d.Entities) == 1 && len(d.Traffic.Routes) == 0 {
		d.Traffic.Routes = []trafficRoute{{Entity: d.Entities[0].Name, Percent: 100}}
	}
	return d, nil
}

// firstDeployment is the config that the endpoint was created with.
func firstDeployment(e Endpoint) *deployment {
	d := deploymentOf(object{
		"served_entities": mapped(e.Entities, e.entityJSON),
		"traffic_config": object{"routes": mapped(e.Entities, func(n Entity) trafficRoute {
			return trafficRoute{Entity: n.Name, Model: n.Name, Percent: n.Traffic}
		})},
	})
	d.version = 1
	return d
}

// deploymentOf is for configs built here, which always parse.
func deploymentOf(config object) *deployment {
	d, err := parseDeployment(encode(config))
	if err != nil {
		panic(err)
	}
	return d
}

func (e Endpoint) entityName() string {
	if e.Kind.sizedInSlots() {
		return "shop.ml." + e.Name
	}
	return "system.ai." + e.Name
}

func (e Endpoint) entityJSON(n Entity) object {
	o := object{"name": n.Name, "entity_name": e.entityName(), "entity_version": "1", "scale_to_zero_enabled": e.ScaleToZero}
	switch e.Kind {
	case CustomModel, FeatureServing:
		o["workload_type"] = e.WorkloadType
		if e.WorkloadSize != "" {
			o["workload_size"] = e.WorkloadSize
		} else {
			o["min_provisioned_concurrency"], o["max_provisioned_concurrency"] = n.Concurrency, n.MaxConcurrency
		}
		if e.Kind == FeatureServing {
			delete(o, "entity_version") // a feature spec has none
		}
	case ProvisionedThroughput:
		o["min_provisioned_throughput"], o["max_provisioned_throughput"] = e.Model.Provisioned, e.Model.MaxProvisioned
	case ModelUnits:
		o["provisioned_model_units"] = e.Model.Provisioned
		delete(o, "scale_to_zero_enabled")
		if e.Model.NoBurstScaling {
			o["burst_scaling_enabled"] = false
		}
	case PayPerToken:
		o = object{"name": n.Name, "foundation_model": object{"name": e.entityName(), "display_name": e.Name}}
	case ExternalModel:
		key := object{"openai_api_key": "{{secrets/llm/key}}"}
		if e.PlaintextKey {
			key = object{"openai_api_key_plaintext": "emulated-provider-key"}
		}
		o = object{"name": n.Name, "external_model": object{"provider": "openai", "name": e.Name, "task": e.Task.wire(), "openai_config": key}}
	}
	if len(e.Environment) > 0 {
		o["environment_vars"] = e.Environment
	}
	for key, value := range e.ExtraFields {
		o[key] = value
	}
	return o
}

func (t Task) wire() string { return "llm/v1/" + string(t) }

// concurrency gives the bounds that the entity asks for, in either spelling.
func (n servedEntity) concurrency() (least, most int) {
	if size, ok := workloadSizes[n.WorkloadSize]; ok {
		return size[0], size[1]
	}
	return n.MinConcurrency, n.MaxConcurrency
}

// bursts reports whether model units may take spare capacity, which they do unless told not to.
func (n servedEntity) bursts() bool { return n.Burst == nil || *n.Burst }

// slotRange gives the slots that an entity has while awake, and the step by which they change.
func (e Endpoint) slotRange(n servedEntity) (least, most, step int) {
	switch e.Kind {
	case CustomModel, FeatureServing:
		least, most = n.concurrency()
		return cmp.Or(least, concurrencyStep), most, concurrencyStep
	case ProvisionedThroughput:
		return e.Model.places(max(n.MinThroughput, e.Model.Chunk), false), e.Model.places(n.MaxThroughput, false), e.Model.Batch
	case ModelUnits:
		places := e.Model.places(n.ModelUnits, n.bursts())
		return places, places, e.Model.Batch
	default:
		return math.MaxInt32, math.MaxInt32, 1
	}
}

// places is the size of the batch for so many tokens per second or model units.
func (m Model) places(provisioned int, burst bool) int {
	places := float64(provisioned / m.Chunk * m.Batch)
	if burst {
		places *= 1 + m.Burst
	}
	return int(min(places, math.MaxInt32))
}
