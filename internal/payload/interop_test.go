//go:build interop && unix

package payload

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/mlflowtest"
	"github.com/loadtest/loadtest/payloads"
	"github.com/loadtest/loadtest/pkg/result"
)

func writeParquet(t *testing.T) (folder string) {
	t.Helper()
	candidates, err := payloads.FS.ReadFile("candidates.csv")
	if err != nil {
		t.Fatal(err)
	}
	folder = t.TempDir()
	python := exec.Command("python", filepath.Join("testdata", "write_parquet.py"), folder)
	python.Stdin = bytes.NewReader(candidates)
	if output, err := python.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return folder
}

func TestParquetFromArrow(t *testing.T) {
	folder := writeParquet(t)
	want := split(`"id","small","ratio","price","at","day","label","blob","grid","items","user","attrs"`,
		`9007199254740993,4294967295,0.1,-0.05,"2026-03-02T08:00:00.123456","2026-03-02","é\n","/w==",[[1,null],[],null],[{"k":"a"},null],{"age":3,"tags":["x","y"]},{"a":1,"b":null}`,
		`null,0,null,12345678901234567890.10,null,null,"","",[],null,null,{}`,
		`-1,1,105.0,0.00,"1969-12-31T23:59:59","1969-12-31",null,null,null,[{"k":null}],{"age":null,"tags":[]},null`)
	for _, name := range []string{"zstd.parquet", "spark"} {
		if got := texts(mustLoad(t, Options{Target: model, Files: []string{filepath.Join(folder, name)}})); !slices.Equal(got, want) {
			t.Errorf("%s gave\n%s\nwant\n%s", name, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	fromCSV := mustLoad(t, Options{Target: model, FS: payloads.FS, Files: []string{"candidates.csv"}})
	fromParquet := mustLoad(t, Options{Target: model, Files: []string{filepath.Join(folder, "candidates.parquet")}})
	if !slices.Equal(texts(fromCSV), texts(fromParquet)) {
		t.Errorf("pandas' copy of a CSV gave other bodies, such as %s", fromParquet.Bodies[0])
	}
}

func TestFramesFromPandasAndExamplesFromMLflow(t *testing.T) {
	folder := t.TempDir()
	python := exec.Command("python", filepath.Join("testdata", "write_examples.py"), folder)
	python.Env = append(os.Environ(), "MLFLOW_DISABLE_TELEMETRY=true", "DO_NOT_TRACK=true",
		"MLFLOW_TRACKING_URI=sqlite:///"+filepath.Join(folder, "tracking.db"))
	if output, err := python.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	load := func(target result.Target, name string) []string {
		return texts(mustLoad(t, Options{Target: target, Files: []string{name}}))
	}
	frames, _ := filepath.Glob(filepath.Join(folder, "frame-*.json"))
	want := split(`"age","city","score"`, `31,"Leeds",1.0`, `45,null,2.5`, `27,"Hull",null`)
	for _, name := range frames {
		if got := load(model, name); !slices.Equal(got, want) {
			t.Errorf("%s gave %q", filepath.Base(name), got)
		}
	}
	models, _ := filepath.Glob(filepath.Join(folder, "model-*"))
	for _, dir := range models {
		text, err := os.ReadFile(filepath.Join(dir, "serving_input_example.json"))
		var request bytes.Buffer
		if err != nil || json.Compact(&request, text) != nil {
			t.Fatal(dir, err)
		}
		for _, target := range []result.Target{model, plain} {
			for _, name := range []string{dir, filepath.Join(dir, "input_example.json")} {
				var got bytes.Buffer
				if bodies := load(target, name); json.Compact(&got, []byte(strings.Join(bodies, ""))) != nil ||
					got.String() != request.String() {
					t.Errorf("%s gave %q for a %s, and MLflow sends %s", name, bodies, target.Kind, &request)
				}
			}
		}
	}
	if len(frames) != 11 || len(models) != 13 {
		t.Errorf("%d frames and %d models were written", len(frames), len(models))
	}
}

func TestMLflowAcceptsTheBodies(t *testing.T) {
	server := mlflowtest.Serve(t)
	post := func(body []byte) (int, []byte) {
		reply, err := http.Post(server.URL, "application/json", bytes.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body)
		return reply.StatusCode, text
	}
	// The first row has only whole numbers in its double columns, and the times have zones.
	saved := map[string]string{"saved.csv": "\ufeffuser_id;item_id;category;price;clicks_7d;affinity;in_stock;viewed_at\r\n" +
		"9007199254740993;00123;audio;105;3;1;TRUE;2026-03-02T09:00:00+01:00\r\n2;00124;camping;9,5;0;0,25;FALSE;31.01.2026 08:05\r\n"}
	label := []string{"clicked"}
	for name, o := range map[string]Options{
		"CSV":             {FS: payloads.FS, Files: []string{"candidates.csv"}, DropColumns: label, Rows: "1:1,8:1"},
		"spreadsheet":     withFiles(Options{}, saved),
		"batched":         withFiles(Options{Rows: "2"}, saved),
		"Parquet":         {Files: []string{filepath.Join(writeParquet(t), "candidates.parquet")}, DropColumns: label, Rows: "4"},
		"examples":        {FS: payloads.FS, Files: []string{"requests.jsonl", "input.json"}},
		"trace":           {FS: payloads.FS, Replay: "trace.csv"},
		"input example":   {Files: []string{filepath.Join(server.Folder, "input_example.json")}},
		"model folder":    {Files: []string{server.Folder}},
		"rows of a model": {Files: []string{server.Folder}, Rows: "3"},
		"serving example": {Files: []string{filepath.Join(server.Folder, "serving_input_example.json")}},
	} {
		o.Target = result.Target{Kind: result.PlainURL, URL: server.URL}
		set := mustLoad(t, o)
		for _, i := range set.Order[:min(10, len(set.Order))] {
			status, reply := post(set.Bodies[i])
			if rows := countRows(members(gjson.ParseBytes(set.Bodies[i]))); status != http.StatusOK || gjson.GetBytes(reply, "predictions.#").Int() != int64(rows) {
				t.Errorf("%s: %s gave %d %.600s", name, set.Bodies[i], status, reply)
				break
			}
		}
	}
	wrong := mustLoad(t, withFiles(Options{ColumnTypes: []string{"price=string"}}, saved))
	if status, _ := post(wrong.Bodies[1]); status != http.StatusBadRequest {
		t.Errorf("text for a double gave %d, so the server does not check its signature", status)
	}
}
