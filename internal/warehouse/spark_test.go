//go:build interop

package warehouse

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/internal/traffic"
	"github.com/loadtest/loadtest/pkg/result"
)

// spark is Apache Spark on loopback, which runs one statement at a time.
type spark struct {
	dir        string
	statements io.Writer
	answers    *bufio.Scanner
}

func startSpark(t *testing.T) *spark {
	script, _ := filepath.Abs("testdata/engine.py")
	s, process := &spark{dir: t.TempDir()}, exec.Command("python", script)
	var log strings.Builder
	process.Dir, process.Stderr = s.dir, &log
	process.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "SPARK_LOCAL_IP=127.0.0.1",
		"PYSPARK_SUBMIT_ARGS=--master local[1] --conf spark.ui.enabled=false --conf spark.sql.shuffle.partitions=2 " +
			"--driver-java-options -XX:TieredStopAtLevel=1 pyspark-shell"}
	in, inErr := process.StdinPipe()
	out, outErr := process.StdoutPipe()
	if err := errors.Join(inErr, outErr, process.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(in.Close(), process.Wait()); err != nil {
			t.Errorf("Spark ended with %v:\n%s", err, &log)
		}
	})
	s.statements, s.answers = in, bufio.NewScanner(out)
	s.answers.Buffer(nil, 1<<28)
	return s
}

func (s *spark) execute(_ context.Context, statement emulator.Statement) (emulator.Rows, error) {
	var answer struct {
		emulator.Rows
		Error string
	}
	err := json.NewEncoder(s.statements).Encode(statement)
	for err == nil && s.answers.Scan() {
		if text, ok := strings.CutPrefix(s.answers.Text(), "answer "); ok {
			if err = json.Unmarshal([]byte(text), &answer); answer.Error != "" {
				err = errors.New(answer.Error)
			}
			return answer.Rows, err
		}
	}
	return answer.Rows, errors.Join(err, errors.New("the Spark session ended"))
}

// create makes a table of Parquet files, and returns its name and its folder.
func (s *spark) create(t *testing.T, query string) (name, folder string) {
	t.Helper()
	name = strings.ToLower(filepath.Base(t.Name()))
	folder, name = filepath.Join(s.dir, name), "spark_catalog.default."+name
	text := fmt.Sprintf("CREATE TABLE %s USING parquet LOCATION '%s' AS %s", name, folder, query)
	if _, err := s.execute(t.Context(), emulator.Statement{Text: text}); err != nil {
		t.Fatal(err)
	}
	return name, folder
}

const (
	// arrival is in milliseconds, bunched towards the start of three hours in which New York's clocks go back.
	arrival = "1793509200000 + CAST(pow(rand(1), 3) * 10800000 AS BIGINT)"
	body    = `concat('{"inputs":[', id, ']}')`
)

// Each table is read through the generated SQL, and its own Parquet files by the reader of files.
func TestSparkAgreesWithTheFiles(t *testing.T) {
	s := startSpark(t)
	client, w := serve(t, emulator.WarehouseConfig{Execute: s.execute, RowBytes: 2000})
	for name, query := range map[string]string{
		"inference": "SELECT current_date() AS request_date, timestamp_millis(" + arrival + ") AS request_time, " +
			body + " AS request, map('a', 'b') AS request_metadata, 1D AS sampling_fraction FROM range(30000)",
		"sampled": "SELECT " + arrival + " AS timestamp_ms, IF(id % 3 = 0, NULL, 0.25D) AS sampling_fraction FROM " +
			"range(9000)",
		"zoneless": "SELECT timestampadd(MILLISECOND, id * id % 9000 * 1000, TIMESTAMP_NTZ'2026-11-01 00:30:00') " +
			"AS `the ``time`` :at`, 'a' AS request_id FROM range(3000)",
		"seconds": "SELECT CAST((" + arrival + ") / 1000 AS DECIMAL(13, 3)) AS ts FROM range(3000)",
		"text":    "SELECT concat('2026-06-01T10:00:', 10 + id % 47, '.', id % 10, '+02:00') AS time FROM range(900)",
		"series": "SELECT timestamp_seconds(1793509200 + id DIV 2 * 60) AS minute, concat('pod', id % 2) AS pod, " +
			"id * 1.5D AS qps FROM range(500) WHERE id % 50 != 7",
	} {
		t.Run(name, func(t *testing.T) {
			table, folder := s.create(t, query)
			got, _, err := client.Traffic(t.Context(), table, "")
			want, _, fileErr := traffic.Read(folder, nil, "")
			if err := errors.Join(err, fileErr); err != nil {
				t.Fatal(err)
			}
			if !got.Start.Equal(want.Start) || got.Interval != want.Interval || got.Exact != want.Exact ||
				!slices.Equal(got.Counts, want.Counts) {
				t.Errorf("got %v requests from %v every %v, want %v from %v every %v",
					got.Requests(), got.Start, got.Interval, want.Requests(), want.Start, want.Interval)
			}
			if total := map[string]float64{"inference": 30000, "sampled": 3000 + 4*6000}[name]; total > 0 &&
				got.Requests() != total {
				t.Errorf("there are %v requests, not %v", got.Requests(), total)
			}
		})
	}
	t.Run("untimed", func(t *testing.T) {
		table, _ := s.create(t, "SELECT IF(id = 25000, NULL, "+arrival+") AS timestamp_ms FROM range(30000)")
		if _, _, err := client.Traffic(t.Context(), table, ""); !strings.Contains(fmt.Sprint(err), "no time") {
			t.Error(err)
		}
	})
	testBodies(t, s, client)
	sent, _ := w.Statements()
	for _, statement := range sent {
		if !strings.HasPrefix(statement.Text, "SELECT ") {
			t.Errorf("it sent %s", statement.Text)
		}
	}
}

func testBodies(t *testing.T, s *spark, client *Client) {
	load := func(t *testing.T, o payload.Options) *payload.Set {
		t.Helper()
		o.Target.Kind, o.Seed = result.CustomModel, 7
		o.Table = func(name string) payload.Fetch {
			switch {
			case !IsTable(name):
				return nil
			case o.Replay != "":
				return client.Replay(t.Context(), name, o.Seed)
			}
			return client.Payload(t.Context(), name, o.Seed)
		}
		set, err := payload.Load(o)
		if err != nil {
			t.Fatal(err)
		}
		return set
	}
	// The same values may be spelt in different ways, as 1.0E10 is.
	decoded := func(set *payload.Set) map[string]int {
		bodies := map[string]int{}
		for _, text := range set.Bodies {
			var value any
			_ = json.Unmarshal([]byte(strings.ReplaceAll(string(text), ".000000", "")), &value)
			bodies[fmt.Sprintf("%#v", value)]++
		}
		return bodies
	}
	t.Run("rows", func(t *testing.T) {
		table, folder := s.create(t, "SELECT id, id * 1e10 AS big, IF(id = 1, double('NaN'), 0.5D) AS odd, 'NaN' AS "+
			"`a \"b`, IF(id = 2, NULL, id > 1) AS flag, array(1.5F, 2F) AS vector, named_struct('x', id) AS nested, "+
			"1.25 AS price, DATE'2026-06-01' AS day, timestamp_seconds(1793509200) AS seen, X'00ff' AS raw, 'private' "+
			"AS email FROM range(5)")
		got := load(t, payload.Options{Files: []string{table}, DropColumns: []string{"email"}})
		want := load(t, payload.Options{Files: []string{folder}, DropColumns: []string{"email"}})
		if len(got.Bodies) != 5 || !reflect.DeepEqual(decoded(got), decoded(want)) {
			t.Errorf("got %s\nwant %s", got.Bodies, want.Bodies)
		}
	})
	t.Run("many", func(t *testing.T) {
		table, _ := s.create(t, "SELECT id FROM range(300000)")
		got, again := load(t, payload.Options{Files: []string{table}}), load(t, payload.Options{Files: []string{table}})
		if math.Abs(float64(got.Info.Distinct)-sampleRows) > 1500 || got.Info.Digest != again.Info.Digest {
			t.Errorf("the samples are %+v and %+v", got.Info, again.Info)
		}
	})
	for name, rows := range map[string]int{"replay": 500, "long_replay": 120_000} {
		t.Run(name, func(t *testing.T) {
			table, folder := s.create(t, fmt.Sprintf("SELECT timestamp_millis(%s) AS request_time, IF(id < 10, NULL, "+
				"%s) AS request, 1D AS sampling_fraction FROM range(%d)", arrival, body, rows))
			got, want := load(t, payload.Options{Replay: table}), load(t, payload.Options{Replay: folder})
			if !slices.Equal(got.Times, want.Times) || *got.Info.Trace != *want.Info.Trace ||
				got.Info.Trace.Unlogged != 10 ||
				got.Start.Sub(time.UnixMilli(1793509200000)).Abs() > time.Second {
				t.Errorf("got %+v from %v, want %+v", got.Info.Trace, got.Start, want.Info.Trace)
			}
			if rows < sampleRows && !reflect.DeepEqual(decoded(got), decoded(want)) ||
				math.Abs(float64(len(got.Bodies)-min(rows-10, sampleRows))) > 1000 {
				t.Errorf("there are %d bodies, of %d", len(got.Bodies), len(want.Bodies))
			}
		})
	}
}
