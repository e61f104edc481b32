package target

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/result"
)

var (
	masked = regexp.MustCompile(`(?i)^(\*{3,}|[\[<]?redacted[\]>]?)$`)

	// The fields that a description has and an update may refuse. auto_capture_config is no longer supported.
	serverConfigFields = []string{"config_version", "served_models", "auto_capture_config"}
	serverEntityFields = []string{
		"state", "creator", "creation_timestamp", "foundation_model", "min_dbus", "max_dbus", "price", "input_price",
	}
)

// object is JSON of which only a part is understood. The rest is sent back as it came.
type object = map[string]any

// servingSize is the size of a serving endpoint, which only an update of its whole configuration can change.
type servingSize struct {
	target *Target
	name   string
}

func (s servingSize) plan(ctx context.Context) (now reading, risks []result.Finding, err error) {
	e, err := s.describe(ctx)
	if err != nil {
		return now, nil, err
	}
	now = s.reading(e)
	switch level := e.Get("permission_level").Str; {
	case level != "" && level != "CAN_MANAGE":
		return now, nil, errors.New("the principal needs " + manageGrant(s.name))
	case now.Version != s.target.Description.Endpoint.ConfigVersion:
		return now, nil, fmt.Errorf("%w; size it again", ErrChangedByOthers)
	}
	if slices.ContainsFunc(e.entities(), hidesBurstScaling) {
		risks = append(risks, result.Warning.Findingf("burst_scaling_unknown",
			"burst_scaling_enabled cannot be read, so an update of %s leaves it at Databricks' default: on. "+
				"If it was off, turn it off again afterwards.", s.name))
	}
	if legacy := e.Get("config.auto_capture_config"); legacy.IsObject() && legacy.Get("enabled").Type != gjson.False {
		risks = append(risks, result.Warning.Findingf("legacy_inference_table",
			"%s logs to a legacy inference table (auto_capture_config), which an update can no longer name. "+
				"That logging may stop for good; turn on an AI Gateway inference table in its place.", s.name))
	}
	if e.failed() {
		risks = append(risks, result.Warning.Findingf("failed_update_replaced",
			"The last update of %s failed. A resize discards that pending configuration.", s.name))
	}
	return now, risks, now.unwritable
}

func (s servingSize) describe(ctx context.Context) (endpoint, error) {
	e, err := s.target.readEndpoint(ctx, s.name)
	// With no entities there would seem to be nothing to undo.
	if err == nil && !e.Get("config.served_entities.0").IsObject() {
		err = fmt.Errorf("the workspace lists no served_entities for %s", s.name)
	}
	return e, err
}

func (s servingSize) read(ctx context.Context) (reading, error) {
	e, err := s.describe(ctx)
	if err != nil {
		return reading{}, err
	}
	return s.reading(e), nil
}

func (s servingSize) reading(e endpoint) reading {
	now := reading{busy: e.updating(), unwritable: checkWritable(e)}
	now.ID, now.Version = e.Get("id").Str, e.Get("config.config_version").Int()
	for _, n := range e.entities() {
		now.Sizes = append(now.Sizes, describeEntity(n, 0).Size())
	}
	pending := e.Get("pending_config.served_entities").Array()
	for _, n := range append(pending, e.entities()...) {
		for _, value := range n.Get("environment_vars").Map() {
			now.variables = fmt.Appendln(now.variables, value.String())
		}
	}
	if state := e.Get("state.config_update").Str; e.failed() || state == "UPDATE_CANCELED" {
		now.FailedUpdate = fmt.Sprint(state, " ", e.Get("pending_config.start_time").Int())
		now.failure = "it was cancelled"
	}
	if e.failed() {
		why := e.Get(`pending_config.served_entities.#.state.deployment_state_message|#(!="")`)
		said := s.target.secrets.Quote(strings.TrimSuffix(why.Str, "."), now.variables)
		now.failure = cmp.Or(said, "no reason is given")
	}
	config := decode([]byte(e.Get("config").Raw))
	drop(config, serverConfigFields...)
	for _, entity := range entitiesOf(config) {
		drop(entity, serverEntityFields...)
	}
	now.config = encode(config)
	return now
}

func inTokens(size result.Size) bool { return size.ModelUnits > 0 || size.MaxThroughput > 0 }

func hidesBurstScaling(entity gjson.Result) bool {
	return inTokens(describeEntity(entity, 0).Size().Size) && !entity.Get("burst_scaling_enabled").Exists()
}

// checkWritable refuses a configuration that holds a secret which the workspace does not give back.
func checkWritable(e endpoint) error {
	for _, entity := range e.entities() {
		lost := ""
		external := entity.Get("external_model")
		if external.IsObject() && !strings.Contains(external.Raw, "{{secrets/") {
			lost = "provider's key"
		}
		for name, value := range entity.Get("environment_vars").Map() {
			if masked.MatchString(value.Str) {
				lost = "variable " + name
			}
		}
		if lost != "" {
			return fmt.Errorf("the %s of served entity %s was given as plain text and cannot be read, so an update "+
				"would lose it; make it a reference such as {{secrets/SCOPE/KEY}}", lost, entity.Get("name").Str)
		}
	}
	return nil
}

func (s servingSize) request(live reading, to result.Sizes) (method, path string, body []byte) {
	config := decode(live.config)
	for _, entity := range entitiesOf(config) {
		name, _ := entity["name"].(string)
		size, _ := to.Of(name)
		setSize(entity, size)
	}
	if slices.ContainsFunc(to, func(n result.EntitySize) bool { return n.ModelUnits > 0 }) {
		return http.MethodPut, servingAPI + "pt/" + url.PathEscape(s.name) + "/config", encode(object{"config": config})
	}
	return http.MethodPut, endpointPath(s.name) + "/config", encode(config)
}

// setSize leaves an entity with one spelling of its size, as an update demands.
func setSize(entity object, size result.Size) {
	const least, most = "min_provisioned_concurrency", "max_provisioned_concurrency"
	if inTokens(size) {
		drop(entity, "workload_size", "workload_type") // the workspace chooses these
	}
	switch {
	case size.ModelUnits > 0:
		entity["provisioned_model_units"] = size.ModelUnits
		return
	case size.MaxThroughput > 0:
		entity["min_provisioned_throughput"] = size.MinThroughput
		entity["max_provisioned_throughput"] = size.MaxThroughput
	case size.MaxConcurrency > 0:
		drop(entity, "workload_size")
		entity[least], entity[most] = size.MinConcurrency, size.MaxConcurrency
	case size.WorkloadSize != "":
		drop(entity, least, most)
		entity["workload_size"] = size.WorkloadSize
	default:
		return // an external model has no size
	}
	entity["scale_to_zero_enabled"] = size.ScaleToZero
}

func entitiesOf(config object) (entities []object) {
	list, _ := config["served_entities"].([]any)
	for _, item := range list {
		if entity, ok := item.(object); ok {
			entities = append(entities, entity)
		}
	}
	return entities
}

func drop(from object, fields ...string) {
	for _, field := range fields {
		delete(from, field)
	}
}

// decode keeps numbers as they are written. What is not an object gives nil.
func decode(text []byte) (o object) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&o)
	return o
}

// encode sorts keys, so that equal configurations have equal bytes.
func encode(o object) []byte {
	text, _ := json.Marshal(o) // it came from JSON
	return text
}
