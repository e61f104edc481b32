//go:build interop && unix

package realservers

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/loadtest/loadtest/internal/servertest"
	"github.com/loadtest/loadtest/pkg/report"
)

var realServers = flag.Bool("real-servers", false, "run the sizing benchmark on real servers, which takes many minutes")

// The model sleeps for a lognormal time, whose p99 is 173 ms.
const (
	modelMean  = 100 * time.Millisecond
	modelSigma = 0.25
	// replicaWorkers is the size of a replica in Databricks' published design.
	replicaWorkers = 4
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startReplicas puts nginx before enough gunicorn replicas for so many workers, and gives the URL to post to.
// Each replica lets queue requests wait.
func startReplicas(t *testing.T, workers, queue int) string {
	t.Helper()
	// Sockets are named relative to dir, since a whole path may be too long for one.
	dir := t.TempDir()
	layout := struct {
		Port               string
		Replicas, Admitted int
	}{servertest.FreePort(t), (workers + replicaWorkers - 1) / replicaWorkers, replicaWorkers + queue}
	for i := range layout.Replicas {
		gunicorn := exec.Command("gunicorn", "model:app", "--pythonpath", must(filepath.Abs("testdata")),
			"--worker-class", "sync", "--workers", strconv.Itoa(replicaWorkers),
			"--bind", fmt.Sprintf("unix:model%d.sock", i))
		gunicorn.Dir = dir
		gunicorn.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1",
			fmt.Sprint("MODEL_MEAN_SECONDS=", modelMean.Seconds()), fmt.Sprint("MODEL_SIGMA=", modelSigma))
		servertest.Start(t, gunicorn, func(log string) bool {
			return strings.Count(log, "model loaded") >= replicaWorkers
		})
	}

	conf := must(os.Create(filepath.Join(dir, "nginx.conf")))
	defer conf.Close()
	if err := template.Must(template.ParseFiles("testdata/nginx.conf")).Execute(conf, layout); err != nil {
		t.Fatal(err)
	}
	nginx, base := exec.Command("nginx", "-p", dir, "-e", "stderr", "-c", conf.Name()), "http://127.0.0.1:"+layout.Port
	nginx.Dir = dir
	servertest.Start(t, nginx, func(string) bool { return servertest.Answers(base + "/ping") })
	return base + "/invocations"
}

// program is the path of a built loadtest.
type program string

// build skips the test unless the benchmark was asked for.
func build(t *testing.T) program {
	t.Helper()
	if !*realServers {
		t.Skip("a benchmark: run it with -real-servers")
	}
	path := filepath.Join(t.TempDir(), "loadtest")
	if output, err := exec.Command("go", "build", "-o", path, "../../cmd/loadtest").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program(path)
}

// summarize runs a command against url with the example requests, and gives its summary and its exit code.
func (p program) summarize(t *testing.T, url, line string) (summary report.Summary, code int) {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), string(p), append(strings.Fields(line), "--url", url,
		"--payload", "../../payloads/requests.jsonl", "--yes", "--json", "--out", filepath.Join(dir, "run"))...)
	var progress bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"HOME=" + dir}, &progress
	output, err := cmd.Output()
	if json.Unmarshal(output, &summary) != nil {
		t.Fatalf("loadtest %s: %v\n%s", line, err, &progress)
	}
	return summary, cmd.ProcessState.ExitCode()
}

// measured gives a run's share of 429s and its p99 in milliseconds. Any other error means that the servers are broken.
func measured(t *testing.T, summary report.Summary) (refused, p99 float64) {
	t.Helper()
	if summary.Figures == nil || summary.Latency == nil || summary.Requests.Failed > 0 {
		t.Fatalf("requests failed: %+v, %v", summary.Figures, summary.Findings)
	}
	return float64(summary.Requests.Throttled) / float64(summary.Requests.Sent), summary.Latency.P99
}
