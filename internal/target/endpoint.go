package target

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

// endpoint is a serving endpoint as the workspace describes it.
type endpoint struct{ gjson.Result }

func queryGrant(name string) string { return "Can Query on serving endpoint " + name }

func (t *Target) readEndpoint(ctx context.Context, name string) (endpoint, error) {
	described, err := t.get(ctx, endpointPath(name))
	if err != nil {
		err = t.lookupFailed("serving endpoint "+name, queryGrant(name), err)
	}
	return endpoint{described}, err
}

// resolveEndpoint takes the route of a pasted URL if there is one, and otherwise the endpoint's own.
func (t *Target) resolveEndpoint(ctx context.Context, name string, pasted *url.URL) (err error) {
	var e endpoint
	t.UpdateWait, err = t.poll(ctx, t.spec.Wait, func() (waitingFor string, err error) {
		if e, err = t.readEndpoint(ctx, name); err != nil {
			return "", err
		}
		return e.waitingFor(name), t.checkPasted(pasted, name, e.optimizedURL())
	})
	if err != nil {
		return err
	}
	t.describeEndpoint(name, e)
	if err := e.unready(name, t.secrets); err != nil {
		return err
	}
	if t.Description.Kind == result.Provisioned {
		t.readChunks(ctx)
	}
	if pasted != nil && (t.onWorkspace(pasted.String()) || servingURL.FindStringSubmatch(pasted.Path)[2] != "") {
		return t.takePasted(ctx, e, pasted)
	}
	r, err := t.routeTo(name, e)
	if err != nil {
		return err
	}
	return t.take(ctx, r)
}

func (t *Target) describeEndpoint(name string, e endpoint) {
	t.Description = result.Target{Kind: e.kind(), Name: name, Endpoint: e.describe()}
	t.grants = queryGrant(name)
}

// takePasted keeps what a pasted URL says beyond the endpoint's name: the workspace's route, or one served entity.
func (t *Target) takePasted(ctx context.Context, e endpoint, pasted *url.URL) error {
	r := route{url: origin(pasted.String()) + strings.TrimSuffix(pasted.EscapedPath(), "/")}
	if !t.onWorkspace(r.url) {
		r.details = e.details()
	}
	if only := servingURL.FindStringSubmatch(pasted.Path)[2]; only != "" {
		entities := t.Description.Endpoint.Entities
		if !slices.ContainsFunc(entities, func(n result.Entity) bool { return n.Name == only }) {
			return fmt.Errorf("serving endpoint %s has no served entity %s: check the URL", t.Description.Name, only)
		}
		for i := range entities {
			entities[i].TrafficPercent = 0
			if entities[i].Name == only {
				entities[i].TrafficPercent = 100
			}
		}
	}
	return t.take(ctx, r)
}

func (t *Target) routeTo(name string, e endpoint) (route, error) {
	switch {
	case !e.optimized():
		return route{url: t.Workspace.Host() + "/serving-endpoints/" + url.PathEscape(name) + "/invocations"}, nil
	case e.optimizedURL() == "":
		return route{}, fmt.Errorf("serving endpoint %s is route-optimized, but the workspace names no URL for it yet: try again once it is ready", name)
	}
	return route{url: e.optimizedURL(), details: e.details()}, nil
}

func (e endpoint) optimized() bool { return e.Get("route_optimized").Bool() }
func (e endpoint) updating() bool  { return e.Get("state.config_update").Str == "IN_PROGRESS" }
func (e endpoint) failed() bool    { return e.Get("state.config_update").Str == "UPDATE_FAILED" }
func (e endpoint) ready() bool     { return e.Get("state.ready").Str != "NOT_READY" }

func (e endpoint) stopped() bool {
	return e.Get("state.suspend").Str == "STOPPED" || e.Get(`config.served_entities.#(state.deployment=="DEPLOYMENT_STOPPED")`).Exists()
}

func (e endpoint) optimizedURL() string {
	return withScheme(cmp.Or(e.Get("data_plane_info.query_info.endpoint_url").Str, e.Get("endpoint_url").Str))
}

// id is also the first label of the optimized host.
func (e endpoint) id() string {
	label, _, _ := strings.Cut(strings.TrimPrefix(e.optimizedURL(), "https://"), ".")
	return cmp.Or(e.Get("id").Str, label)
}

func (e endpoint) details() string {
	return cmp.Or(e.Get("data_plane_info.query_info.authorization_details").String(), auth.EndpointDetails(e.id()))
}

func (e endpoint) waitingFor(name string) string {
	switch {
	case e.updating():
		return "the update of " + name + " to finish"
	case !e.ready() && !e.stopped() && !e.failed():
		return name + " to be ready"
	}
	return ""
}

func (e endpoint) unready(name string, secrets *auth.Secrets) error {
	why := secrets.Show(e.stateMessage(), nil)
	switch {
	case e.ready():
		return nil
	case e.stopped() && !e.updating():
		return fmt.Errorf("serving endpoint %s is stopped. %s", name, startAdvice)
	case e.failed():
		return fmt.Errorf("serving endpoint %s failed to deploy (%s): see its build and service logs", name, why)
	}
	return fmt.Errorf("serving endpoint %s is not ready (%s): try again later, or wait longer with --wait", name, why)
}

func (e endpoint) stateMessage() string {
	for _, config := range []string{"pending_config", "config"} {
		for _, message := range e.Get(config + ".served_entities.#.state.deployment_state_message").Array() {
			if message.Str != "" {
				return strings.TrimSuffix(message.Str, ".")
			}
		}
	}
	return "no reason is given"
}

func (e endpoint) entities() []gjson.Result {
	if entities := e.Get("config.served_entities").Array(); len(entities) > 0 {
		return entities
	}
	return e.Get("config.served_models").Array()
}

// kind is that of the entity with the most traffic.
func (e endpoint) kind() result.TargetKind {
	entities := e.entities()
	if len(entities) == 0 {
		return result.CustomModel
	}
	n := slices.MaxFunc(entities, func(a, b gjson.Result) int { return cmp.Compare(e.traffic(a), e.traffic(b)) })
	switch {
	case n.Get("external_model").IsObject():
		return result.External
	case n.Get("max_provisioned_throughput").Int() > 0 || n.Get("provisioned_model_units").Int() > 0:
		return result.Provisioned
	case n.Get("foundation_model").IsObject():
		return result.PayPerToken
	case n.Get("entity_name").Exists() && n.Get("entity_version").String() == "": // a feature spec has no versions
		return result.Features
	}
	return result.CustomModel
}

func (e endpoint) traffic(entity gjson.Result) (percent int) {
	routes := e.Get("config.traffic_config.routes").Array()
	if len(routes) == 0 {
		return 100 / len(e.entities())
	}
	for _, r := range routes {
		if cmp.Or(r.Get("served_entity_name").Str, r.Get("served_model_name").Str) == entity.Get("name").Str {
			percent += int(r.Get("traffic_percentage").Int())
		}
	}
	return percent
}

var tasks = map[string]result.Task{
	"llm/v1/chat": result.Chat, "llm/v1/completions": result.Completions, "llm/v1/embeddings": result.Embeddings,
	"agent/v1/chat": result.Chat, "agent/v2/chat": result.Chat,
}

func (e endpoint) describe() *result.Endpoint {
	task := strings.ToLower(cmp.Or(e.Get("task").Str, e.Get("config.served_entities.0.external_model.task").Str))
	legacy := e.Get("config.auto_capture_config")
	d := &result.Endpoint{
		Task: tasks[task], Agent: strings.HasPrefix(task, "agent"), RouteOptimized: e.optimized(),
		ConfigVersion: e.Get("config.config_version").Int(), Updating: e.updating(), UpdateFailed: e.failed(),
		InferenceTables: e.Get("ai_gateway.inference_table_config.enabled").Bool() || legacy.Get("enabled").Bool() ||
			e.Get("telemetry_config.inference_table_config.name").Str != "",
	}
	for _, n := range e.entities() {
		d.Entities = append(d.Entities, describeEntity(n, e.traffic(n)))
	}
	for _, limit := range append(e.Get("ai_gateway.rate_limits").Array(), e.Get("rate_limits").Array()...) {
		d.RateLimits = append(d.RateLimits, result.RateLimit{
			Key: cmp.Or(limit.Get("key").Str, "endpoint"), Calls: limit.Get("calls").Int(), Tokens: limit.Get("tokens").Int(),
		})
	}
	return d
}

func describeEntity(n gjson.Result, traffic int) result.Entity {
	number := func(field string) int { return int(n.Get(field).Int()) }
	entity := result.Entity{
		Name:    n.Get("name").Str,
		Model:   cmp.Or(n.Get("entity_name").Str, n.Get("model_name").Str, n.Get("foundation_model.name").Str, n.Get("external_model.name").Str),
		Version: cmp.Or(n.Get("entity_version").String(), n.Get("model_version").String()),

		TrafficPercent: traffic, WorkloadType: n.Get("workload_type").Str, ScaleToZero: n.Get("scale_to_zero_enabled").Bool(),
		MinThroughput: number("min_provisioned_throughput"), MaxThroughput: number("max_provisioned_throughput"),
		ModelUnits: number("provisioned_model_units"), BurstOff: n.Get("burst_scaling_enabled").Type == gjson.False,
		MinDBU: statedPrice(n.Get("min_dbus")), MaxDBU: statedPrice(n.Get("max_dbus")),
	}
	entity.InputDBU, entity.OutputDBU = tokenPrices(n)
	switch {
	case entity.MaxThroughput > 0 || entity.ModelUnits > 0: // a workload_size beside these means nothing
	case number("max_provisioned_concurrency") > 0:
		entity.MinConcurrency, entity.MaxConcurrency = number("min_provisioned_concurrency"), number("max_provisioned_concurrency")
	default:
		entity.WorkloadSize = n.Get("workload_size").Str
		entity.MinConcurrency, entity.MaxConcurrency = platform.WorkloadSizeRange(entity.WorkloadSize)
	}
	return entity
}

// statedPrice reads a number, which may come as a string. What cannot be a price is zero, and so unknown.
func statedPrice(field gjson.Result) float64 {
	const dearest = 1e9 // far above any price, and low enough for a month's bill to be finite
	if price := field.Float(); !field.IsBool() && price > 0 && price < dearest {
		return price
	}
	return 0
}

// tokenPrices are the DBUs for a million tokens in and out. Prices in any other unit are left unknown.
func tokenPrices(entity gjson.Result) (input, output float64) {
	const perMillion = "DBUs per 1M tokens"
	for _, holder := range []gjson.Result{entity.Get("foundation_model"), entity} {
		input, output = statedPrice(holder.Get("input_price")), statedPrice(holder.Get("price"))
		if input+output > 0 && strings.EqualFold(cmp.Or(holder.Get("price_unit").Str, perMillion), perMillion) {
			return input, output
		}
	}
	return 0, 0
}

// readChunks asks in what steps each model's throughput is sold. The route is
// in no SDK, so a failure only leaves the chunk unknown.
func (t *Target) readChunks(ctx context.Context) {
	for i, entity := range t.Description.Endpoint.Entities {
		field := "throughput_chunk_size"
		if entity.ModelUnits > 0 {
			field = "model_unit_chunk_size"
		}
		path := servingAPI + "get-model-optimization-info/" + url.PathEscape(entity.Model) + "/" + url.PathEscape(entity.Version)
		if info, err := t.get(ctx, path); err == nil {
			t.Description.Endpoint.Entities[i].Chunk = max(0, int(info.Get(field).Int()))
		}
	}
}
