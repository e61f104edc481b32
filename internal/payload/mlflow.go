package payload

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/tidwall/gjson"
)

// modelFile marks the folder of an MLflow model, and says where its examples are.
const modelFile = "MLmodel"

// examples are the names of a model's saved input: bare, and in newer versions also as a whole request.
type examples struct {
	Bare    string `yaml:"artifact_path"`
	Request string `yaml:"serving_input_path"`
}

// ModelFiles names the files in an MLflow model's folder that a load is made of. It gives none for another folder.
func ModelFiles(folder string) ([]string, error) {
	found, err := new(settings).findExamples(folder)
	if found == nil {
		return nil, err
	}
	names := []string{modelFile, found.Bare, found.Request}
	return slices.DeleteFunc(names, func(n string) bool { return n == "" }), nil
}

// ModelFolder gives a model's folder for its MLmodel file, and any other path as it is.
func ModelFolder(name string) string {
	if filepath.Base(name) == modelFile {
		return filepath.Dir(name)
	}
	return name
}

// findExamples gives nil for a folder that holds no model, and otherwise at least one example that is there.
func (s *settings) findExamples(folder string) (*examples, error) {
	name := inFolder(folder, modelFile)
	if info, err := s.stat(name); err != nil || info.IsDir() {
		return nil, nil
	}
	file, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var model struct {
		Examples examples `yaml:"saved_input_example_info"`
	}
	if yaml.NewDecoder(io.LimitReader(file, defaultMaxBytes)).Decode(&model) != nil {
		return nil, fmt.Errorf("%s is not as MLflow writes it; give the model's input_example.json itself", name)
	}
	found := &model.Examples
	for _, example := range []*string{&found.Bare, &found.Request} {
		name := inFolder(folder, *example)
		// A borrowed model must not send a private file from outside its folder.
		if info, err := s.stat(name); err != nil || !info.Mode().IsRegular() || !filepath.IsLocal(*example) ||
			s.FS == nil && !within(folder, name) {
			*example = ""
		}
	}
	if *found == (examples{}) {
		return nil, fmt.Errorf("the MLflow model in %s has no input example in its folder; "+
			"log it with input_example, or give a file of requests", folder)
	}
	return found, nil
}

func inFolder(folder, name string) string { return filepath.ToSlash(filepath.Join(folder, name)) }

// readExample reads the whole request where there is one, unless flags ask for its rows.
func (s *source) readExample(folder string, found *examples) error {
	name := cmp.Or(found.Request, found.Bare)
	if s.reshapesRows() {
		name = cmp.Or(found.Bare, name)
	}
	s.example = name == found.Bare
	err := s.readFile(inFolder(folder, name))
	s.readAs = "an MLflow model's " + name
	return err
}

// isExampleName knows MLflow's bare example, and copies of it, by name. Its content could be any JSON.
func isExampleName(file string) bool {
	name := strings.ToLower(filepath.Base(file))
	return strings.Contains(name, "input_example") && !strings.Contains(name, "serving_input_example")
}

// servesMLflow reports whether a plain URL has the path of MLflow's scoring server, which takes no bare frame.
func (s *settings) servesMLflow() bool {
	u, err := url.Parse(s.Target.URL)
	return err == nil && s.format != rawFormat && path.Base(u.Path) == "invocations"
}

// shapeExample makes of an input_example.json the request that MLflow makes of it.
func (b *builder) shapeExample(value gjson.Result) error {
	fields := members(value)
	// An example with parameters is saved as a pair.
	paired := len(fields) == 2 && fields.has("inputs") && fields.get("params").IsObject()
	if paired {
		b.params, value = object{{"params", fields.get("params").Raw}}, fields.get("inputs")
		fields = members(value)
	}
	switch {
	case paired && fields.hasAny(conversationKeys) && !b.reshapesRows():
		for _, m := range members(b.params.get("params")) {
			fields.set(m.name, m.raw)
		}
		return b.emit(fields.appendTo(nil), work{})
	case b.reshapesRows(), isBareSplit(fields) && fields.get("data").Get("0").IsArray(),
		!paired && (fields.hasAny(envelopeKeys) || fields.hasAny(conversationKeys)),
		value.IsArray() && (length(value) > exampleRows || members(value.Get("0")).hasAny(envelopeKeys)):
		return b.shapeForModel(value, fields)
	}
	return b.wrapWhole("inputs", value.Raw)
}

// needsEnvelope reports whether a value for a plain URL is a bare frame, and the URL one that would refuse it.
func (s *source) needsEnvelope(text []byte) bool {
	if !s.isPlain() || s.readAs == string(vegetaFormat) || !bytes.Contains(text, []byte(`"columns"`)) {
		return false
	}
	fields := members(gjson.ParseBytes(text))
	return isBareSplit(fields) && fields.has("columns") && s.servesMLflow()
}
