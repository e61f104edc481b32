package emulator

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

const (
	mostPerModel           = 1024
	mostWithInferenceTable = 128
)

func invalidParameter(format string, args ...any) *reply {
	return apiError(http.StatusBadRequest, "INVALID_PARAMETER_VALUE", format, args...)
}

func conflict(message string) *reply {
	return apiError(http.StatusConflict, "RESOURCE_CONFLICT", "%s", message)
}

func (s *Server) putConfig(c call, e *endpoint) *reply {
	if e.Kind == ModelUnits {
		return invalidParameter("Endpoint '%s' uses model units. Update it through the provisioned throughput API.", e.Name)
	}
	return s.replaceConfig(c, e, c.body)
}

func (s *Server) putModelUnits(c call, e *endpoint) *reply {
	var body struct{ Config json.RawMessage }
	if err := json.Unmarshal(c.body, &body); err != nil || body.Config == nil {
		return invalidParameter("Missing required field: config.")
	}
	if e.Kind != ModelUnits {
		return invalidParameter("Endpoint '%s' does not use model units.", e.Name)
	}
	return s.replaceConfig(c, e, body.Config)
}

// replaceConfig merges nothing: what the new config leaves out is gone once it is deployed.
func (s *Server) replaceConfig(c call, e *endpoint, written []byte) *reply {
	if e.updating() {
		return conflict("Endpoint served entities are currently being updated. Please try again after the current update is no longer in progress.")
	}
	d, err := parseDeployment(written)
	if err != nil {
		return apiError(http.StatusBadRequest, "MALFORMED_REQUEST", "Invalid JSON given in the body of the request: %v", err)
	}
	if refused := e.checkDeployment(d); refused != nil {
		return refused
	}
	if field := d.unsupportedField(); field != "" {
		return invalidParameter("%s cannot be set in an update.", field)
	}
	total := d.concurrency()
	for _, other := range s.endpoints {
		if other != e {
			total += other.deployed.concurrency()
		}
	}
	if quota := s.config.Workspace.ConcurrencyQuota; total > quota && d.concurrency() > e.deployed.concurrency() {
		return apiError(http.StatusBadRequest, "QUOTA_EXCEEDED", "Workspace exceeded provisioned concurrency quota of %d.", quota)
	}
	e.beginUpdate(d, c.now, s.config.Workspace.UpdateDelay)
	return s.getEndpoint(c, e)
}

// unsupportedField names a field that descriptions have and that Databricks may refuse, if the config has one.
func (d *deployment) unsupportedField() string {
	config, entities := d.decoded()
	if config["auto_capture_config"] != nil {
		return "auto_capture_config"
	}
	for i, entity := range entities {
		fields := []string{"min_dbus", "max_dbus"}
		if n := d.Entities[i]; n.MaxThroughput > 0 || n.ModelUnits > 0 {
			fields = append(fields, "workload_size", "workload_type")
		}
		if at := slices.IndexFunc(fields, func(field string) bool { return entity[field] != nil }); at >= 0 {
			return fields[at]
		}
	}
	return ""
}

// concurrency is the most that all entities may scale to.
func (d *deployment) concurrency() (total int) {
	for _, n := range d.Entities {
		_, most := n.concurrency()
		total += most
	}
	return total
}

func (e *endpoint) checkDeployment(d *deployment) *reply {
	if len(d.Entities) == 0 {
		return invalidParameter("Missing required field: served_entities.")
	}
	var names []string
	for _, n := range d.Entities {
		if slices.Contains(names, n.Name) {
			return invalidParameter("Served entity name '%s' is used twice.", n.Name)
		}
		names = append(names, n.Name)
		if refused := e.checkEntity(n); refused != nil {
			return refused
		}
	}
	traffic := 0
	for _, r := range d.Traffic.Routes {
		if !slices.Contains(names, r.name()) || r.Percent < 0 || r.Percent > 100 {
			return invalidParameter("The route to '%s' must name a served entity and a percentage.", r.name())
		}
		traffic += r.Percent
	}
	if traffic != 100 {
		return invalidParameter("traffic_config must be given for several served entities, and add up to 100.")
	}
	if e.InferenceTable && d.concurrency() > mostWithInferenceTable {
		return invalidParameter("An endpoint with inference tables can have a provisioned concurrency of at most %d.", mostWithInferenceTable)
	}
	return nil
}

func (e *endpoint) checkEntity(n servedEntity) *reply {
	switch {
	case e.Kind == PayPerToken:
		return invalidParameter("Pay-per-token endpoints cannot be updated.")
	case e.Kind == ExternalModel:
		if !strings.Contains(string(encode(n.External)), "_api_key") {
			return invalidParameter("external_model must hold an API key.")
		}
		return nil
	case n.EntityName == "":
		return invalidParameter("Missing required field: entity_name.")
	case e.Kind == ModelUnits:
		return e.checkRange("provisioned_model_units", n.ModelUnits, n.ModelUnits)
	case e.Kind == ProvisionedThroughput:
		return e.checkRange("min_ and max_provisioned_throughput", n.MinThroughput, n.MaxThroughput)
	case n.ScaleToZero == nil:
		return invalidParameter("Missing required field: scale_to_zero_enabled.")
	case n.WorkloadSize != "" && (n.MinConcurrency != 0 || n.MaxConcurrency != 0):
		return invalidParameter("workload_size cannot be set together with min_ or max_provisioned_concurrency.")
	}
	least, most := n.concurrency()
	switch {
	case n.WorkloadSize != "" && most == 0:
		return invalidParameter("Workload size '%s' is not supported.", n.WorkloadSize)
	case most > mostPerModel:
		return invalidParameter("max_provisioned_concurrency can be at most %d.", mostPerModel)
	case least == 0 && !*n.ScaleToZero:
		return invalidParameter("min_provisioned_concurrency can be 0 only with scale_to_zero_enabled.")
	}
	return e.checkRange("min_ and max_provisioned_concurrency", least, most)
}

func (e *endpoint) checkRange(fields string, least, most int) *reply {
	step := concurrencyStep
	if e.Kind.sizedInChunks() {
		step = e.Model.Chunk
	}
	if least < 0 || most < max(least, step) || most > largestNumber || least%step != 0 || most%step != 0 {
		return invalidParameter("%s must be positive multiples of %d, with the minimum no higher than the maximum.", fields, step)
	}
	return nil
}

// resized is the deployed config with every entity pinned at one size.
func (e *endpoint) resized(size int) *deployment {
	config, entities := e.deployed.decoded()
	for _, o := range entities {
		switch e.Kind {
		case ModelUnits:
			o["provisioned_model_units"] = size
		case ProvisionedThroughput:
			o["min_provisioned_throughput"], o["max_provisioned_throughput"] = size, size
		default:
			delete(o, "workload_size")
			o["min_provisioned_concurrency"], o["max_provisioned_concurrency"] = size, size
		}
	}
	return deploymentOf(config)
}
