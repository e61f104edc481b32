//go:build interop && unix

package main

import (
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/loadtest/loadtest/internal/mlflowtest"
)

func TestRealMLflowServer(t *testing.T) {
	sh := newShell(t)
	server := mlflowtest.Serve(t)
	line := "run --url " + server.URL + " --duration 2s --warmup 1s --payload "
	p := sh.valid(line + "requests.jsonl --rate 10 --arrivals even --slo p50<2s").exits(0)
	p.expect(p.Requests.OK == 20, "twenty predictions")
	p = sh.loadtest(line + "candidates.csv --drop-columns clicked --rows 1:3,16:1 --concurrency 2").exits(0)
	p.expect(p.Requests.OK > 10 && len(p.BySize) > 1, "a table's rows accepted")
	sh.loadtest(line+"candidates.csv --columns user_id --rate 10").exits(2).says("400", "Model is missing inputs", "loadtest check")
	sh.loadtest("check --url " + server.URL + " --payload candidates.csv --columns user_id").says("'price'")
}

func TestVegetaAgreesAtALightLoad(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
		if n%10 == 9 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		answerAfter(50*ms, w)
	})
	ours := sh.loadtest(m.run("--rate 50 --duration 4s")).exits(1)

	m.received.Store(1)
	var theirs vegeta.Metrics
	targeter := vegeta.NewStaticTargeter(vegeta.Target{Method: http.MethodPost, URL: m.URL, Body: []byte(`{"inputs":[1]}`)})
	// The 200th request is due at 4 s by vegeta's clock, so a count ends its attack and not a time.
	pacer := countedPacer{vegeta.Rate{Freq: 50, Per: time.Second}, 200}
	for hit := range vegeta.NewAttacker().Attack(targeter, pacer, time.Minute, "") {
		theirs.Add(hit)
	}
	theirs.Close()
	ours.expect(ours.Requests.Sent == int64(theirs.Requests) && ours.Requests.OK == int64(theirs.StatusCodes["200"]) &&
		ours.Requests.Throttled == int64(theirs.StatusCodes["429"]), "vegeta's counts")
	ours.expect(math.Abs(ours.Service.P50-theirs.Latencies.P50.Seconds()*1000) < 3, "vegeta's median of "+theirs.Latencies.P50.String())
}

type countedPacer struct {
	vegeta.Pacer
	hits uint64
}

func (p countedPacer) Pace(elapsed time.Duration, hits uint64) (time.Duration, bool) {
	wait, _ := p.Pacer.Pace(elapsed, hits)
	return wait, hits >= p.hits
}

// tool runs a build tool in dir, in the developer's own environment.
func tool(t *testing.T, dir string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
}

func TestExampleWorkflowPassesActionlint(t *testing.T) {
	tool(t, "../..", "actionlint", "examples/nightly/workflow.yml")
}

func TestDemoRunsFromACloneAndFromAReleaseArchive(t *testing.T) {
	sh := newShell(t)
	top, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	clone := filepath.Join(t.TempDir(), "loadtest")
	tool(t, top, "git", "clone", "--quiet", "file://"+top, clone)
	tool(t, clone, "env", "GOBIN="+sh.path("installed"), "go", "install", "./cmd/loadtest")

	// Building all six targets takes minutes, so the others are only vetted.
	tool(t, clone, "goreleaser", "check")
	tool(t, clone, "sed", "-i", "s/goos: \\[.*/goos: ["+runtime.GOOS+"]/; s/goarch: \\[.*/goarch: ["+runtime.GOARCH+"]/", ".goreleaser.yaml")
	tool(t, clone, "goreleaser", "release", "--snapshot", "--clean")
	archives, _ := filepath.Glob(filepath.Join(clone, "dist", "*.tar.gz"))
	if len(archives) != 1 || os.Mkdir(sh.path("released"), 0o755) != nil {
		t.Fatal("archives:", archives)
	}
	tool(t, sh.path("released"), "tar", "-xzf", archives[0])
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	for _, binary := range []string{"installed/loadtest", "released/loadtest"} {
		p := sh.startCommand(sh.path(binary), "demo", "--json").wait().exits(0)
		p.expect(p.Recommendation.MaxConcurrency >= 52, "a recommendation")
	}
	sh.startCommand(sh.path("released/loadtest"), "--version").wait().says("0.0.0-")
}
