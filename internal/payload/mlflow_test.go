package payload

import (
	"slices"
	"strings"
	"testing"
)

const bareFrame = `{"columns":["a"],"data":[[1],[2]]}`

func TestInputExample(t *testing.T) {
	const name = "model/input_example.json"
	url := Options{Target: plain}
	runCases(t, []fileCase{
		{name: "frame", file: name, text: bareFrame, options: url, bodies: split(`"a"`, "1],[2"),
			finding: "payload_wrapped"},
		{name: "tensor", file: name, text: `[[1,2]]`, options: url, bodies: one(`{"inputs":[[1,2]]}`)},
		{name: "dict", file: name, text: `{"q":"hi"}`, bodies: one(`{"inputs":{"q":"hi"}}`)},
		{name: "text", file: name, text: `"hi"`, options: url, bodies: one(`{"inputs":"hi"}`)},
		{name: "params", file: name, text: `{"inputs":` + bareFrame + `,"params":{"k":1}}`,
			bodies: one(`{"dataframe_split":` + bareFrame + `,"params":{"k":1}}`)},
		{name: "params in rows", file: name, text: `{"inputs":[[1],[2]],"params":{"k":1}}`, options: Options{Rows: "1"},
			bodies: []string{`{"inputs":[[1]],"params":{"k":1}}`, `{"inputs":[[2]],"params":{"k":1}}`}},
		{name: "chat with params", file: name, text: `{"inputs":{"prompt":"hi"},"params":{"k":1}}`,
			bodies: one(`{"prompt":"hi","k":1}`)},
		{name: "already whole", file: name, text: `{"instances":[1]}`, options: url, bodies: one(`{"instances":[1]}`)},
		{name: "raw", file: name, text: bareFrame, options: Options{Target: scoringServer, Format: "raw"},
			bodies: one(bareFrame)},
		{name: "renamed", file: "a.json", text: bareFrame, options: Options{Target: scoringServer},
			bodies: split(`"a"`, "1],[2")},
		{name: "another server's frame", file: "a.json", text: bareFrame, options: url, bodies: one(bareFrame)},
	})
}

func TestModelFolder(t *testing.T) {
	const (
		bare    = "saved_input_example_info:\n  artifact_path: saved.json\n"
		both    = bare + "  serving_input_path: request.json\n"
		request = `{"inputs":[9]}`
	)
	for _, c := range []struct {
		mlmodel, path, rows string
		want                []string
		refusal             string
	}{
		{mlmodel: both, path: "run/model", want: one(request)},
		{mlmodel: both, path: "run/model/MLmodel", want: one(request)},
		{mlmodel: both, path: "run/model", rows: "1", want: split(`"a"`, "1", "2")},
		{mlmodel: bare, path: "run/model", want: split(`"a"`, "1],[2")},
		{mlmodel: both, path: "run", refusal: "give its own folder"},
		{mlmodel: "flavors: {}\n", path: "run/model", refusal: "no input example"},
		{mlmodel: strings.Replace(bare, "saved.json", "../other.json", 1), path: "run/model",
			refusal: "no input example"},
		{mlmodel: "[", path: "run/model", refusal: "not as MLflow writes it"},
	} {
		set, err := Load(withFiles(Options{Target: plain, Files: []string{c.path}, Rows: c.rows}, map[string]string{
			"run/model/MLmodel": c.mlmodel, "run/model/saved.json": bareFrame, "run/model/request.json": request,
			"run/model/model.pkl": "\x80\x04", "run/other.json": request,
		}))
		if c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) ||
			c.refusal == "" && (err != nil || !slices.Equal(texts(set), c.want)) {
			t.Errorf("%+v gave %+v, %v", c, set, err)
		}
	}
}
