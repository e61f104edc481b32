package emulator

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualsExampleParses(t *testing.T) {
	page, err := os.ReadFile("../../docs/emulator.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```yaml")
	example, _, _ = strings.Cut(example, "```")
	c, err := ParseConfig([]byte(example))
	if err != nil {
		t.Fatal(err)
	}
	if got := c.Endpoints[0].Service; got != (ServiceTime{Mean: 20 * ms, Sigma: 0.3}) {
		t.Errorf("the service time is %+v", got)
	}
}

func TestBadConfigsAreExplained(t *testing.T) {
	for text, complaint := range map[string]string{
		"":                                                               "nothing to serve",
		"endpoints: [{name: a, slots: 4}]":                               `unknown field "slots"`,
		"endpoints: [{name: a}, {name: a}]":                              "used twice",
		"endpoints: [{name: a/b}]":                                       "letters, digits",
		"endpoints: [{name: a, kind: llm}]":                              "kind is llm",
		"endpoints: [{name: a, deny: [all]}]":                            "deny is all",
		"endpoints: [{name: a, overhead: -1s}]":                          "overhead must not be negative",
		"endpoints: [{name: a, overhead: 20}]":                           "Duration",
		"endpoints: [{name: a, queue: {per_slot: .nan}}]":                "per_slot must be from 0",
		"endpoints: [{name: a, concurrency: 8, max_concurrency: 4}]":     "below concurrency",
		"endpoints: [{name: a, kind: external, route_optimized: true}]":  "only custom and feature",
		"endpoints: [{name: a, entities: [{name: b, traffic: 60}]}]":     "adds up to 60",
		"endpoints: [{name: a, extra_fields: {Workload_Size: Small}}]":   "sets itself",
		"endpoints: [{name: a, replicas: {balancer: random}}]":           "needs slots",
		"endpoints: [{name: a, replicas: {slots: 4, balancer: best}}]":   "balancer is best",
		"endpoints: [{name: a, replicas: {slots: 4, blind_share: 2}}]":   "at most 1",
		"endpoints: [{name: a, kind: external, replicas: {slots: 4}}]":   "never fills up",
		"endpoints: [{name: a, cache: {speedup: 2}}]":                    "needs bodies",
		"endpoints: [{name: a, cache: {bodies: 9, speedup: 0.5}}]":       "at least 1",
		"endpoints: [{name: a, cache: {prompt_tokens: 64}}]":             "chat or completions",
		"endpoints: [{name: a, model: {no_burst_scaling: true}}]":        "kind model_units",
		"indexes: [{name: a.b.c, endpoint: s}]":                          "not among search_endpoints",
		"indexes: [{name: a.b.c, endpoint: s, embedding_endpoint: foo}]": "with the task embeddings",
	} {
		if _, err := ParseConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s: got %v, want %q", text, err, complaint)
		}
	}
}
