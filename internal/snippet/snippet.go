// Package snippet spells a change of size for the Databricks CLI, an Asset Bundle and Terraform.
package snippet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/loadtest/loadtest/pkg/result"
)

// Change is a size as text to paste.
type Change struct {
	// Format is "rest", "bundle" or "terraform", and Title says where the text goes.
	Format, Title, Text string
}

// Size is the new size of one served entity.
type Size struct {
	Name                           string
	MinConcurrency, MaxConcurrency int
	MinThroughput, MaxThroughput   int
	ModelUnits                     int
}

// ForIndex sets the target_qps of a search endpoint.
func ForIndex(endpoint string, targetQPS int) []Change {
	kind, size := field{"endpoint_type", textValue("STANDARD")}, field{"target_qps", strconv.Itoa(targetQPS)}
	return []Change{{
		Format: "rest",
		Title:  "Databricks CLI (PATCH /api/2.0/vector-search/endpoints/NAME)",
		Text: fmt.Sprintf("databricks vector-search-endpoints patch-endpoint --json '%s' %s\n",
			fields{size}.json(), shellOperand(endpoint)),
	}, {
		Format: "bundle",
		Title:  "Asset Bundle: merge into the endpoint's resource, which needs the direct engine",
		Text: fmt.Sprintf("resources:\n  vector_search_endpoints:\n    %s:\n%s", resourceKey(endpoint),
			fields{{"name", textValue(endpoint)}, kind, size}.yaml("      ", "      ")),
	}, {
		Format: "terraform",
		Title:  "Terraform: merge into the endpoint's resource (databricks_vector_search_endpoint has no target_qps)",
		Text: fmt.Sprintf("resource \"databricks_ai_search_endpoint\" %q {\n%s}\n", resourceKey(endpoint),
			fields{{"endpoint_id", textValue(endpoint)}, kind, size}.hcl("  ")),
	}}
}

// resizedEntity is a served entity and the settings that give it its new size.
type resizedEntity struct {
	result.Entity
	size fields
}

// ForEndpoint resizes served entities. It is empty where none of them has a size to set.
func ForEndpoint(name string, endpoint *result.Endpoint, sizes []Size) []Change {
	var entities []resizedEntity
	for _, entity := range endpoint.Entities {
		i := slices.IndexFunc(sizes, func(s Size) bool { return s.Name == entity.Name })
		if i >= 0 && sizes[i].settings() != nil {
			entities = append(entities, resizedEntity{entity, sizes[i].settings()})
		}
	}
	if len(entities) == 0 {
		return nil
	}
	merge := "merge into the endpoint's resource, keeping its other settings and served entities"
	if slices.ContainsFunc(entities, func(e resizedEntity) bool { return e.WorkloadSize != "" }) {
		merge += ", and remove workload_size"
	}
	inUnits := slices.ContainsFunc(sizes, func(s Size) bool { return s.ModelUnits > 0 })
	return []Change{
		commandChange(name, entities, inUnits),
		{Format: "bundle", Title: "Asset Bundle: " + merge, Text: bundleText(name, endpoint, entities)},
		{Format: "terraform", Title: "Terraform: " + merge, Text: terraformText(name, endpoint, entities, inUnits)},
	}
}

// settings always turn scale to zero off aloud, since tools differ on what its absence means.
func (s Size) settings() fields {
	pair := func(of string, low, high int) fields {
		return fields{
			{"min_provisioned_" + of, strconv.Itoa(low)},
			{"max_provisioned_" + of, strconv.Itoa(high)},
			{"scale_to_zero_enabled", "false"},
		}
	}
	switch {
	case s.ModelUnits > 0:
		return fields{{"provisioned_model_units", strconv.Itoa(s.ModelUnits)}}
	case s.MaxThroughput > 0:
		return pair("throughput", s.MinThroughput, s.MaxThroughput)
	case s.MaxConcurrency > 0:
		return pair("concurrency", s.MinConcurrency, s.MaxConcurrency)
	}
	return nil
}

// The jq programs turn an endpoint's description into the body of an update.
// A run holds no environment variables, so only the live description can supply them.
// They leave out auto_capture_config, which is no longer supported and may be refused.
const (
	mergeConfig = `
    input | .config | {served_entities, traffic_config} | map_values(values)
    | del(.served_entities[]["state", "creator", "creation_timestamp", "foundation_model", "min_dbus", "max_dbus"])
    | .served_entities[] |= if .max_provisioned_throughput then del(.workload_size, .workload_type) else . end
    | .served_entities[] |= if $sizes[.name] then del(.workload_size) + $sizes[.name] else . end`
	mergeUnits = `
    input | .config | {served_entities, traffic_config} | map_values(values)
    | .served_entities[] |= ({name, entity_name, entity_version, provisioned_model_units, burst_scaling_enabled} | map_values(values)) + $sizes[.name]
    | {config: .}`
)

func commandChange(name string, entities []resizedEntity, inUnits bool) Change {
	route, command, program, caveat := "NAME", "update-config", mergeConfig, ""
	if inUnits {
		route, command, program = "pt/NAME", "update-provisioned-throughput-endpoint-config", mergeUnits
		caveat = ", but for burst_scaling_enabled, which a workspace may not show: add it to the sizes if you had turned it off"
	}
	var sizes []string
	for _, e := range entities {
		sizes = append(sizes, "    "+textValue(e.Name)+": "+e.size.json())
	}
	return Change{
		Format: "rest",
		Title: "Databricks CLI and jq (PUT /api/2.0/serving-endpoints/" + route + "/config). An update replaces the whole " +
			"configuration, so this carries over the present one, with its environment variables and traffic split" + caveat,
		Text: fmt.Sprintf("config=$(databricks serving-endpoints get --output json %[1]s |\n  jq -n --argjson sizes %s '%s') &&\n"+
			"  databricks serving-endpoints %s --json \"$config\" %[1]s\n",
			shellOperand(name), shellescape.Quote("{\n"+strings.Join(sizes, ",\n")+"\n  }"), program, command),
	}
}

func bundleText(name string, endpoint *result.Endpoint, entities []resizedEntity) string {
	var b strings.Builder
	fmt.Fprintf(&b, "resources:\n  model_serving_endpoints:\n    %s:\n%s      config:\n        served_entities:\n",
		resourceKey(name), endpointSettings(name, endpoint).yaml("      ", "      "))
	for _, e := range entities {
		b.WriteString(e.settings().yaml("          - ", "            "))
	}
	return b.String()
}

func terraformText(name string, endpoint *result.Endpoint, entities []resizedEntity, inUnits bool) string {
	resource := "databricks_model_serving"
	if inUnits {
		resource += "_provisioned_throughput"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "resource %q %q {\n%s  config {\n", resource, resourceKey(name), endpointSettings(name, endpoint).hcl("  "))
	for _, e := range entities {
		fmt.Fprintf(&b, "    served_entities {\n%s    }\n", e.settings().hcl("      "))
	}
	b.WriteString("  }\n}\n")
	return b.String()
}

// endpointSettings repeat route_optimized as it is, because a change to it recreates the endpoint.
func endpointSettings(name string, endpoint *result.Endpoint) fields {
	all := fields{{"name", textValue(name)}}
	if endpoint.RouteOptimized {
		all = append(all, field{"route_optimized", "true"})
	}
	return all
}

func (e resizedEntity) settings() fields {
	var all fields
	add := func(key, value string) {
		if value != "" {
			all = append(all, field{key, textValue(value)})
		}
	}
	add("name", e.Name)
	add("entity_name", e.Model)
	add("entity_version", e.Version)
	if e.ModelUnits == 0 {
		add("workload_type", e.WorkloadType)
	}
	return append(all, e.size...)
}
