package snippet

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/databricks/databricks-sdk-go/service/serving"
	"github.com/databricks/databricks-sdk-go/service/vectorsearch"
	"github.com/goccy/go-yaml"
	"pgregory.net/rapid"

	"github.com/loadtest/loadtest/pkg/result"
)

func servingTarget(name string, entities ...result.Entity) result.Target {
	return result.Target{Name: name, Endpoint: &result.Endpoint{Entities: entities}}
}

// resized gives the target's first served entity a size.
func resized(target result.Target, size Size) []Change {
	size.Name = target.Endpoint.Entities[0].Name
	return ForEndpoint(target.Name, target.Endpoint, []Size{size})
}

func changeText(t testing.TB, changes []Change, format string) string {
	t.Helper()
	for _, c := range changes {
		if c.Format == format {
			return c.Text
		}
	}
	t.Fatalf("no %s change", format)
	return ""
}

// decodeExactly reads JSON into one of the SDK's types, and fails if the type loses or adds a field.
func decodeExactly(t testing.TB, data []byte, into any) {
	t.Helper()
	canonical := func(data []byte) []byte {
		var value any
		if err := json.Unmarshal(data, &value); err != nil {
			t.Fatalf("%v in %s", err, data)
		}
		data, _ = json.Marshal(value)
		return data
	}
	want := canonical(data)
	if err := json.Unmarshal(data, into); err != nil {
		t.Fatal(err)
	}
	if back, _ := json.Marshal(into); !bytes.Equal(canonical(back), want) {
		t.Fatalf("the SDK read\n%s\nas\n%s", want, back)
	}
}

// bundleResource gives, as JSON, the one resource of a kind in a bundle.
func bundleResource(t testing.TB, text, kind string) []byte {
	t.Helper()
	var bundle struct {
		Resources map[string]map[string]any `yaml:"resources"`
	}
	if err := yaml.Unmarshal([]byte(text), &bundle); err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	for _, resource := range bundle.Resources[kind] {
		data, _ := json.Marshal(resource)
		return data
	}
	t.Fatalf("no %s in\n%s", kind, text)
	return nil
}

func TestBundleFieldsAreTheSDKs(t *testing.T) {
	entity := result.Entity{Name: "m-1", Model: "c.s.m", Version: "1", WorkloadType: "CPU", WorkloadSize: "Small"}
	for _, r := range []Size{
		{MinConcurrency: 24, MaxConcurrency: 48},
		{MinThroughput: 970, MaxThroughput: 2910},
		{ModelUnits: 150},
	} {
		var endpoint serving.CreateServingEndpoint
		text := changeText(t, resized(servingTarget("m", entity), r), "bundle")
		decodeExactly(t, bundleResource(t, text, "model_serving_endpoints"), &endpoint)
		e := endpoint.Config.ServedEntities[0]
		if e.MinProvisionedConcurrency != r.MinConcurrency || e.MaxProvisionedConcurrency != r.MaxConcurrency ||
			e.MinProvisionedThroughput != r.MinThroughput || e.MaxProvisionedThroughput != r.MaxThroughput ||
			int(e.ProvisionedModelUnits) != r.ModelUnits || e.WorkloadSize != "" || e.EntityVersion != "1" {
			t.Errorf("%+v became\n%s", r, text)
		}
	}
}

func TestIndexChanges(t *testing.T) {
	changes := ForIndex("shop-search", 1250)

	var endpoint vectorsearch.CreateEndpoint
	decodeExactly(t, bundleResource(t, changeText(t, changes, "bundle"), "vector_search_endpoints"), &endpoint)
	if endpoint.Name != "shop-search" || endpoint.TargetQps != 1250 || endpoint.EndpointType != vectorsearch.EndpointTypeStandard {
		t.Errorf("bundle: %+v", endpoint)
	}

	var patch vectorsearch.PatchEndpointRequest
	command := strings.Split(changeText(t, changes, "rest"), "'")
	decodeExactly(t, []byte(command[1]), &patch)
	if patch.TargetQps != 1250 || command[2] != " shop-search\n" {
		t.Errorf("command: %q", command)
	}

	want := `resource "databricks_ai_search_endpoint" "shop_search" {
  endpoint_id   = "shop-search"
  endpoint_type = "STANDARD"
  target_qps    = 1250
}
`
	if got := changeText(t, changes, "terraform"); got != want {
		t.Errorf("terraform:\n%s", got)
	}
}

func TestTerraformSizesEachEntityThatTakesTraffic(t *testing.T) {
	target := servingTarget("ranker", result.Entity{Name: "a", Model: "c.s.m", Version: "1"}, result.Entity{Name: "idle"})
	target.Endpoint.RouteOptimized = true
	want := `resource "databricks_model_serving" "ranker" {
  name            = "ranker"
  route_optimized = true
  config {
    served_entities {
      name                        = "a"
      entity_name                 = "c.s.m"
      entity_version              = "1"
      min_provisioned_concurrency = 8
      max_provisioned_concurrency = 16
      scale_to_zero_enabled       = false
    }
  }
}
`
	r := Size{MinConcurrency: 8, MaxConcurrency: 16}
	if got := changeText(t, resized(target, r), "terraform"); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestNoSizeIsNoChange(t *testing.T) {
	if got := resized(servingTarget("m", result.Entity{Name: "m-1"}), Size{}); got != nil {
		t.Errorf("got %v", got)
	}
}

func TestNamesStayTextInYAMLAndHCL(t *testing.T) {
	pieces := []string{"a", "0", "no", " ", "\n", "\t", "\x1b", `"`, "'", `\`, ": ", " #", "- ", "${", "%{", "}", "é", "\u2028"}
	rapid.Check(t, func(rt *rapid.T) {
		name := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 6).Draw(rt, "name"), "")
		target, r := servingTarget(name, result.Entity{Name: name}), Size{MinConcurrency: 4, MaxConcurrency: 4}

		var endpoint serving.CreateServingEndpoint
		decodeExactly(t, bundleResource(t, changeText(t, resized(target, r), "bundle"), "model_serving_endpoints"), &endpoint)
		if endpoint.Name != name || endpoint.Config.ServedEntities[0].Name != name {
			rt.Fatalf("YAML gave %+v", endpoint)
		}

		literal := strings.TrimPrefix(strings.Split(changeText(t, resized(target, r), "terraform"), "\n")[1], "  name = ")
		if bare := strings.NewReplacer("$${", "", "%%{", "").Replace(literal); strings.Contains(bare, "{") {
			rt.Fatalf("HCL would expand %s", literal)
		}
		if got, err := strconv.Unquote(strings.NewReplacer("$${", "${", "%%{", "%{").Replace(literal)); got != name {
			rt.Fatalf("HCL gave %q, %v", got, err)
		}
	})
}
