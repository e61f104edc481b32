package cli

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/plan.schema.json")

type property struct {
	Description string    `json:"description,omitempty"`
	Type        []string  `json:"type"`
	Pattern     string    `json:"pattern,omitempty"`
	Items       *property `json:"items,omitempty"`
}

func propertyOf(f *pflag.Flag) property {
	p := property{Description: strings.ReplaceAll(f.Usage, "`", ""), Type: []string{"string", "number"}}
	switch f.Value.Type() {
	case "bool":
		p.Type = []string{"boolean"}
	case "int", "int64", "uint64":
		p.Type = []string{"integer"}
	case "float64":
		p.Type = []string{"number"}
	case "duration":
		p.Type, p.Pattern = []string{"string"}, `^([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))+$`
	case "stringArray", "stringSlice":
		p.Type, p.Items = []string{"string", "array"}, &property{Type: p.Type}
	}
	return p
}

func TestPlanSchemaFollowsTheFlags(t *testing.T) {
	schema := struct {
		Schema     string              `json:"$schema"`
		Title      string              `json:"title"`
		Type       string              `json:"type"`
		Others     bool                `json:"additionalProperties"`
		Properties map[string]property `json:"properties"`
	}{"https://json-schema.org/draft/2020-12/schema", "A plan for loadtest run, size, check or job", "object", false, map[string]property{}}
	for _, cmd := range testCommands(new(app).rootCommand()) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if inPlans(f) {
				schema.Properties[f.Name] = propertyOf(f)
			}
		})
	}
	var want strings.Builder
	encoder := json.NewEncoder(&want)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	const path = "../../docs/plan.schema.json"
	if err := encoder.Encode(schema); err != nil || *update && os.WriteFile(path, []byte(want.String()), 0o644) != nil {
		t.Fatal("cannot write the schema:", err)
	}
	if got, _ := os.ReadFile(path); string(got) != want.String() {
		t.Error("the schema is out of date; run: go test ./internal/cli -run Schema -update")
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	root := new(app).rootCommand()
	for _, cmd := range append(testCommands(root), root.Commands()...) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.Name())
		}
	}
}

func TestStagesAreNamedForTheirShape(t *testing.T) {
	stages, err := parseStages("0-500:1m, 500:5m,2000:10s,lunch=500:2m,0:1s")
	var names []string
	for _, s := range stages {
		names = append(names, s.Name)
	}
	if err != nil || !slices.Equal(names, []string{"ramp", "hold", "spike", "lunch", "pause"}) || stages[0].Stage().Requests() != 15_000 {
		t.Fatal(stages, err)
	}
	for _, name := range []string{"ramp", "steps", "spike", "soak"} {
		var length time.Duration
		for _, s := range namedShape(name, 80, time.Minute) {
			length += s.Duration
		}
		if peak := peakRate(namedShape(name, 80, time.Minute)); length != time.Minute || peak != 80 {
			t.Errorf("%s lasts %v and peaks at %v", name, length, peak)
		}
	}
}

func FuzzStages(f *testing.F) {
	f.Add("0-500:1m,up=2.5:10s")
	f.Fuzz(func(t *testing.T, text string) {
		stages, _ := parseStages(text)
		for _, s := range stages {
			if s.Duration <= 0 || !(s.Rate >= 0 && s.EndRate >= 0) || s.Name == "" {
				t.Fatalf("%q gave %+v", text, s)
			}
		}
	})
}
