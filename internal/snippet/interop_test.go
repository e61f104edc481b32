//go:build interop

package snippet

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/databricks/databricks-sdk-go/service/serving"

	"github.com/loadtest/loadtest/pkg/result"
)

const oddName = `-it's "$(echo odd)" \`

// paste runs a change in sh and jq, with a function in place of the CLI, and returns the update's arguments.
func paste(t *testing.T, command, description string) ([]string, error) {
	t.Helper()
	const cli = `databricks() { if [ "$2" = get ]; then printf %s "$DESCRIPTION"; else printf '%s\0' "$@"; fi; }` + "\n"
	shell := exec.CommandContext(t.Context(), "sh", "-c", cli+command)
	shell.Env, shell.Stderr = append(os.Environ(), "DESCRIPTION="+description), t.Output()
	out, err := shell.Output()
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), err
}

func TestCommandCarriesTheConfigurationOver(t *testing.T) {
	quoted, _ := json.Marshal(oddName)
	description := `{"config": {"config_version": 3, "auto_capture_config": {"enabled": true}, "served_models": [{"name": "twin"}],
		"served_entities": [
			{"name": ` + string(quoted) + `, "workload_size": "Small", "scale_to_zero_enabled": true, "creator": "x",
			 "creation_timestamp": 1, "state": {}, "environment_vars": {"KEY": "{{secrets/a/b}}"}, "instance_profile_arn": "arn"},
			{"name": "idle", "workload_size": "Large"}],
		"traffic_config": {"routes": [{"served_entity_name": "idle", "traffic_percentage": 0}]}}}`
	target := servingTarget(oddName, result.Entity{Name: oddName}, result.Entity{Name: "idle"})
	command := changeText(t, resized(target, Size{MinConcurrency: 8, MaxConcurrency: 16}), "rest")

	args, err := paste(t, command, description)
	if err != nil || len(args) != 6 || args[1] != "update-config" || args[4] != "--" || args[5] != oddName {
		t.Fatalf("%q, %v", args, err)
	}
	var config serving.EndpointCoreConfigInput
	decodeExactly(t, []byte(args[3]), &config)
	e, idle := config.ServedEntities[0], config.ServedEntities[1]
	if e.MinProvisionedConcurrency != 8 || e.MaxProvisionedConcurrency != 16 || e.WorkloadSize != "" || e.ScaleToZeroEnabled ||
		e.EnvironmentVars["KEY"] != "{{secrets/a/b}}" || e.InstanceProfileArn != "arn" ||
		idle.WorkloadSize != "Large" || len(config.TrafficConfig.Routes) != 1 || config.AutoCaptureConfig != nil {
		t.Errorf("sent %s", args[3])
	}

	if args, err := paste(t, command, ""); err == nil || len(args) > 0 {
		t.Errorf("with no description it sent %q", args)
	}
}

func TestCommandWrapsModelUnits(t *testing.T) {
	command := changeText(t, resized(servingTarget("llm", result.Entity{Name: "l"}), Size{ModelUnits: 150}), "rest")
	args, err := paste(t, command, `{"config": {"served_entities": [{"name": "l", "entity_name": "system.ai.l",
		"entity_version": "1", "provisioned_model_units": 50, "scale_to_zero_enabled": false, "state": {}}]}}`)
	if err != nil || len(args) != 5 || args[1] != "update-provisioned-throughput-endpoint-config" {
		t.Fatalf("%q, %v", args, err)
	}
	var request serving.UpdateProvisionedThroughputEndpointConfigRequest
	decodeExactly(t, []byte(args[3]), &request)
	if e := request.Config.ServedEntities[0]; e.ProvisionedModelUnits != 150 || e.EntityName != "system.ai.l" {
		t.Errorf("sent %s", args[3])
	}
}
