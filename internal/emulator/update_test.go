package emulator

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func sized(fields string) string {
	return `{"served_entities":[{"name":"m-1","entity_name":"shop.ml.m","entity_version":"1",` + fields + `}]}`
}

func pinned(least, most string) string {
	return sized(`"scale_to_zero_enabled":false,"min_provisioned_concurrency":` + least + `,"max_provisioned_concurrency":` + most)
}

func (r *rig) put(name, body string) response {
	return r.as(r.PAT, http.MethodPut, servingAPI+"/"+name+"/config", body)
}

func TestUpdateIsAsynchronousAndWholesale(t *testing.T) {
	inWorkspace(t, only(Endpoint{Service: ServiceTime{Mean: 100 * ms}, Environment: map[string]string{"A": "b"}}), func(r *rig) {
		load := func() int { return offer(100, time.Second, func() response { return r.ask(oneRow) }) }
		r.want(r.get(servingAPI+"/m"), 200, `"environment_vars":{"A":"b"}`)
		p := r.want(r.put("m", pinned("8", `8,"new_field":9007199254740993,"burst_scaling_enabled":false`)), 200, "IN_PROGRESS")
		r.same("versions", p.field("[config.config_version,pending_config.config_version]"), "[1,2]")
		r.want(r.put("m", pinned("4", "4")), 409, "RESOURCE_CONFLICT")
		r.same("successes on the old size", load(), 40)
		r.same("successes on the new size", load(), 80)

		p = r.want(r.get(servingAPI+"/m"), 200, "NOT_UPDATING", `"config_version":2`, `"new_field":9007199254740993`)
		r.same("dropped and hidden fields", p.field("config.served_entities.0.[environment_vars,burst_scaling_enabled]"), "[]")
		r.same("written field kept", strings.Contains(r.Deployed("m"), `"burst_scaling_enabled":false`), true)
		r.want(r.put("m", p.field("config")), 200)
	})
}

func TestFailedAndForeignUpdates(t *testing.T) {
	inWorkspace(t, only(Endpoint{}), func(r *rig) {
		r.FailNextUpdate("m")
		r.want(r.put("m", pinned("8", "8")), 200)
		time.Sleep(time.Second)
		r.same("version", r.want(r.get(servingAPI+"/m"), 200, "UPDATE_FAILED").field("config.config_version"), 1)

		r.Resize("m", 12, time.Minute)
		r.want(r.put("m", pinned("8", "8")), 409)
		time.Sleep(time.Minute)
		r.want(r.get(servingAPI), 200, `"max_provisioned_concurrency":12`, `"config_version":2`)
		r.Deny(CanManage, "m")
		r.want(r.put("m", pinned("8", "8")), 403, "'Manage'")
	})
}

func TestUpdateKeepsThePlatformRules(t *testing.T) {
	config := only(Endpoint{InferenceTable: true})
	config.Workspace.ConcurrencyQuota = 100
	inWorkspace(t, config, func(r *rig) {
		for body, complaint := range map[string]string{
			`{}`:                                 "served_entities",
			`{"served_entities":7}`:              "Invalid JSON",
			`{"served_entities":[null]}`:         "entity_name",
			sized(`"workload_size":"Small"`):     "scale_to_zero_enabled",
			pinned("4", `4,"workload_size":"x"`): "together",
			pinned("6", "8"):                     "multiples of 4",
			pinned("8", "4"):                     "no higher",
			pinned("0", "4"):                     "only with scale_to_zero",
			pinned("4", "1028"):                  "1024",
			pinned("4", "132"):                   "128",
			pinned("4", "104"):                   "Workspace exceeded provisioned concurrency quota",
		} {
			r.want(r.put("m", body), 400, complaint)
		}
	})
}

func TestFoundationModelUpdates(t *testing.T) {
	config := Default()
	config.Endpoints = append(config.Endpoints, Endpoint{Name: "keyed", Kind: ExternalModel, PlaintextKey: true})
	inWorkspace(t, config, func(r *rig) {
		r.want(r.get(servingAPI+"/get-model-optimization-info/system.ai.chat/1"), 200, `"throughput_chunk_size":1000`)
		r.want(r.get(servingAPI+"/get-model-optimization-info/system.ai.chat-units/1"), 200, `"model_unit_chunk_size":50`)
		r.want(r.put("chat", sized(`"max_provisioned_throughput":1500`)), 400, "multiples of 1000")
		r.want(r.put("chat", sized(`"max_provisioned_throughput":2000,"max_dbus":106`)), 400, "max_dbus")
		r.want(r.put("chat", sized(`"max_provisioned_throughput":2000,"workload_type":"CPU"`)), 400, "workload_type")
		logged := strings.Replace(pinned("4", "4"), "{", `{"auto_capture_config":{"enabled":true},`, 1)
		r.want(r.put("ranker", logged), 400, "auto_capture_config")
		r.want(r.put("chat", sized(`"max_provisioned_throughput":2000`)), 200)

		units := sized(`"provisioned_model_units":100`)
		r.want(r.put("chat-units", units), 400)
		r.want(r.put("pt/chat-units", units), 400, "config")
		r.want(r.put("pt/chat-units", `{"config":`+units+`}`), 200)

		// GET drops a plaintext key, so its config cannot be written back. A secret reference can.
		r.want(r.put("keyed", r.get(servingAPI+"/keyed").field("config")), 400, "API key")
		r.want(r.put("chat-external", r.get(servingAPI+"/chat-external").field("config")), 200)
	})
}
