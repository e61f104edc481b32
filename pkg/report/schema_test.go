package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/loadtest/loadtest/pkg/result"
)

const schemaPath = "../../docs/summary.schema.json"

// schema allows keys that it does not name, since a format may gain keys without changing its number.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        any                `json:"type,omitempty"`
	Const       int                `json:"const,omitempty"`
	Format      string             `json:"format,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	Defs        map[string]*schema `json:"$defs,omitempty"`
}

// closedSets are the types whose constants are all the values that they take.
var closedSets = []string{"Verdict", "Severity", "Basis", "Bottleneck", "CauseKind", "Purpose", "Role", "Origin"}

func constantsOf(t *testing.T, typ reflect.Type) []string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join("..", filepath.Base(typ.PkgPath()), "*.go"))
	var values []string
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`\w +`+typ.Name()+` += "(\w+)"`).FindAllSubmatch(source, -1) {
			values = append(values, string(match[1]))
		}
	}
	return values
}

func (root *schema) of(t *testing.T, typ reflect.Type) *schema {
	t.Helper()
	switch kind := typ.Kind(); {
	case typ == reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case typ.Implements(reflect.TypeFor[json.Marshaler]()):
		t.Fatalf("%s has its own JSON form, which this test must be taught", typ)
	case slices.Contains(closedSets, typ.Name()):
		root.Defs[typ.Name()] = &schema{Type: "string", Enum: constantsOf(t, typ)}
	case kind == reflect.Struct:
		root.Defs[typ.Name()] = root.object(t, typ)
	case kind == reflect.Pointer:
		return root.of(t, typ.Elem())
	case kind == reflect.Slice:
		return &schema{Type: "array", Items: root.of(t, typ.Elem())}
	case kind == reflect.Map:
		return &schema{Type: "object", Values: root.of(t, typ.Elem())}
	case kind == reflect.String:
		return &schema{Type: "string"}
	case kind == reflect.Bool:
		return &schema{Type: "boolean"}
	case kind == reflect.Float64:
		return &schema{Type: "number"}
	default:
		return &schema{Type: "integer"}
	}
	return &schema{Ref: "#/$defs/" + typ.Name()}
}

func (root *schema) object(t *testing.T, typ reflect.Type) *schema {
	t.Helper()
	object := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, field := range reflect.VisibleFields(typ) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || !field.IsExported() || name == "-" {
			continue
		}
		property := root.of(t, field.Type)
		object.Properties[name] = property
		behindPointer := len(field.Index) > 1 && typ.Field(field.Index[0]).Type.Kind() == reflect.Pointer
		if options != "" || behindPointer {
			continue
		}
		object.Required = append(object.Required, name)
		if kind := field.Type.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
			property.Type = []any{property.Type, "null"}
		}
	}
	return object
}

func TestSchemaFollowsTheTypes(t *testing.T) {
	defs := &schema{Defs: map[string]*schema{}}
	root := defs.object(t, reflect.TypeFor[Summary]())
	root.Dialect, root.Title, root.Defs = "https://json-schema.org/draft/2020-12/schema", "loadtest summary", defs.Defs
	root.Description = "What --json prints. Keys that do not apply are left out. Names end in their units, and shares run from 0 to 1."
	root.Properties["format"].Const = result.Format
	text, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	golden(t, schemaPath, string(text)+"\n")
}

func TestSummariesMeetTheSchema(t *testing.T) {
	published, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	for name, fixture := range fixtures {
		if err := published.Validate(decoded[any](t, fixture().written(t, JSON))); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for good, bad := range map[string]string{`"verdict": "pass"`: `"verdict": "fine"`, `"p99":`: `"p98":`, `"format": 1`: `"format": 2`} {
		if published.Validate(decoded[any](t, strings.Replace(steadyRun().written(t, JSON), good, bad, 1))) == nil {
			t.Errorf("the schema accepts %s", bad)
		}
	}
}
