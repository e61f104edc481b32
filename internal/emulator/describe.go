package emulator

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

func idOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

func (s *Server) listEndpoints(c call) *reply {
	list := []object{}
	for _, spec := range s.config.Endpoints {
		if c.token.require(spec.Name, CanView) == nil {
			list = append(list, s.describeEndpoint(c, s.endpoints[spec.Name]))
		}
	}
	return success(object{"endpoints": list})
}

func (s *Server) getEndpoint(c call, e *endpoint) *reply { return success(s.describeEndpoint(c, e)) }

func (s *Server) describeEndpoint(c call, e *endpoint) object {
	state := object{"ready": "READY", "config_update": e.updateState}
	deployed := "DEPLOYMENT_READY"
	if e.Stopped {
		state["ready"], state["suspend"], deployed = "NOT_READY", "STOPPED", "DEPLOYMENT_STOPPED"
	}
	showBurst := e.Kind == ModelUnits && !s.config.Workspace.HideBurstScaling
	o := object{
		"name": e.Name, "id": idOf(e.Name), "creator": userName, "route_optimized": e.RouteOptimized,
		"permission_level": permissionLevel(c.token, e.Name), "state": state,
		"config": e.deployed.describe(e.Model, showBurst, func(i int) object {
			if e.entities[i].asleep(c.now) {
				return deploymentState(deployed, "Scaled to zero")
			}
			return deploymentState(deployed, "")
		}),
	}
	if e.pending != nil {
		pending := e.pending.describe(e.Model, showBurst, func(int) object {
			if e.updating() {
				return deploymentState("DEPLOYMENT_CREATING", "Provisioning resources")
			}
			return deploymentState("DEPLOYMENT_FAILED", "The model server failed to start.")
		})
		pending["start_time"] = e.pending.started.UnixMilli()
		o["pending_config"] = pending
	}
	if e.Task != "" {
		o["task"] = e.Task.wire()
	}
	if gateway := e.describeGateway(); len(gateway) > 0 {
		o["ai_gateway"] = gateway
	}
	if e.RouteOptimized {
		url := s.DataPlaneHost + "/" + WorkspaceID + strings.Replace(invocations, "{name}", e.Name, 1)
		o["endpoint_url"] = s.advertised(url)
		if !s.config.Workspace.NoDataPlaneInfo {
			o["data_plane_info"] = object{"query_info": object{"endpoint_url": url, "authorization_details": string(encode([]detail{e.detail()}))}}
		}
	}
	return o
}

func permissionLevel(t *token, name string) string {
	switch {
	case t.require(name, CanQuery) != nil:
		return "CAN_VIEW"
	case t.require(name, CanManage) != nil:
		return "CAN_QUERY"
	}
	return "CAN_MANAGE"
}

func deploymentState(state, message string) object {
	return object{"deployment": state, "deployment_state_message": message}
}

func (e *endpoint) describeGateway() object {
	gateway := object{}
	if e.Gateway != (Gateway{}) {
		limit := object{"key": "endpoint", "renewal_period": "minute"}
		for key, value := range map[string]int{"calls": e.Gateway.CallsPerMinute, "tokens": e.Gateway.TokensPerMinute} {
			if value > 0 {
				limit[key] = value
			}
		}
		gateway["rate_limits"] = []object{limit}
	}
	if e.InferenceTable {
		gateway["inference_table_config"] = object{"enabled": true, "catalog_name": "shop", "schema_name": "ml", "table_name_prefix": e.Name}
	}
	return gateway
}

// decoded is a fresh copy of the config as written, and the served entities within it.
func (d *deployment) decoded() (config object, entities []object) {
	decoder := json.NewDecoder(bytes.NewReader(d.written))
	decoder.UseNumber()
	_ = decoder.Decode(&config) // parseDeployment has read it once already
	list, _ := config["served_entities"].([]any)
	for _, item := range list {
		if o, ok := item.(object); ok {
			entities = append(entities, o)
		}
	}
	return config, entities
}

// describe is the config as GET shows it.
func (d *deployment) describe(model Model, showBurst bool, stateOf func(entity int) object) object {
	config, entities := d.decoded()
	for i, o := range entities {
		o["name"], o["state"], o["creator"] = d.Entities[i].Name, stateOf(i), userName
		hideWriteOnly(o)
		model.statePrices(o, d.Entities[i])
		delete(o, "burst_scaling_enabled")
		if showBurst {
			o["burst_scaling_enabled"] = d.Entities[i].bursts()
		}
	}
	config["config_version"] = d.version
	config["traffic_config"] = object{"routes": mapped(d.Traffic.Routes, func(r trafficRoute) trafficRoute {
		return trafficRoute{Entity: r.name(), Model: r.name(), Percent: r.Percent}
	})}
	return config
}

// statePrices adds the fields that the workspace works out itself. A token's price comes as a string.
func (m Model) statePrices(o object, n servedEntity) {
	if most := n.MaxThroughput + n.ModelUnits; most > 0 && m.ChunkDBUs > 0 {
		dbus := func(size int) float64 { return m.ChunkDBUs * float64(size) / float64(m.Chunk) }
		o["min_dbus"], o["max_dbus"] = dbus(n.MinThroughput+n.ModelUnits), dbus(most)
	}
	if shared, ok := o["foundation_model"].(object); ok && m.InputPrice+m.Price > 0 {
		shared["input_price"], shared["price"] = fmt.Sprint(m.InputPrice), fmt.Sprint(m.Price)
		shared["price_unit"] = "DBUs per 1M tokens"
	}
}

func hideWriteOnly(o object) {
	maps.DeleteFunc(o, func(key string, _ any) bool { return strings.HasSuffix(key, "_plaintext") })
	for _, value := range o {
		if inner, ok := value.(object); ok {
			hideWriteOnly(inner)
		}
	}
}

// describeSchema gives the OpenAPI document of a model with a signature. Columns may hold any type.
func describeSchema(_ call, e *endpoint) *reply {
	if len(e.Columns) == 0 {
		return notFound("Signature of endpoint", e.Name)
	}
	columns := object{}
	for _, name := range e.Columns {
		columns[name] = object{}
	}
	record := func(properties object) object { return object{"type": "object", "properties": properties} }
	list := func(items object) object { return object{"type": "array", "items": items} }
	row := record(columns)
	row["required"] = e.Columns
	schema := object{"oneOf": []object{
		record(object{"dataframe_split": record(object{"columns": list(object{"type": "string", "enum": e.Columns}), "data": list(list(object{}))})}),
		record(object{"dataframe_records": list(row)}),
	}}
	paths := object{}
	for _, n := range e.entities {
		paths["/served-models/"+n.name+"/invocations"] = object{"post": object{
			"requestBody": object{"content": object{"application/json": object{"schema": schema}}},
			"responses":   object{"200": object{"description": "Successful operation"}},
		}}
	}
	return success(object{"openapi": "3.1.0", "info": object{"title": e.Name, "version": "1"}, "paths": paths})
}

func (s *Server) describeChunk(c call) *reply {
	model := c.PathValue("model")
	for _, e := range s.config.Endpoints {
		switch {
		case e.entityName() != model || e.Model.HideChunk:
		case e.Kind == ProvisionedThroughput:
			return success(object{"optimizable": true, "throughput_chunk_size": e.Model.Chunk})
		case e.Kind == ModelUnits:
			return success(object{"optimizable": true, "model_unit_chunk_size": e.Model.Chunk})
		default:
			return success(object{"optimizable": false})
		}
	}
	return notFound("Model", model)
}
