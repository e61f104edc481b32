//go:build interop && linux

package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/result"
)

// sparkCluster is Apache Spark with two executors on loopback, set up as the first task asks.
type sparkCluster struct {
	t       *testing.T
	script  string
	process *exec.Cmd
	tasks   io.WriteCloser
	answers *bufio.Scanner
	// again has each task run a second time, as a retry of the Job would.
	again bool
}

func (c *sparkCluster) start(task emulator.JobTask) error {
	home, err := exec.Command("python", "-c", "import pyspark; print(pyspark.__path__[0])").Output()
	if err != nil {
		return fmt.Errorf("finding pyspark: %w", err)
	}
	submit := "--master local-cluster[2,1,1024] --conf spark.ui.enabled=false --driver-java-options -XX:TieredStopAtLevel=1" +
		" --conf spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"
	for name, value := range task.SparkConf {
		submit += " --conf " + name + "=" + value
	}
	c.process = exec.Command("python", c.script)
	// The shards can sign in only through the task's secret references.
	c.process.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + c.t.TempDir(), "SSL_CERT_FILE=" + os.Getenv("SSL_CERT_FILE"), "DATABRICKS_TOKEN=the-cluster's-own",
		"SPARK_HOME=" + strings.TrimSpace(string(home)), "SPARK_LOCAL_IP=127.0.0.1", "PYSPARK_SUBMIT_ARGS=" + submit + " pyspark-shell",
	}
	for name, value := range task.Env {
		c.process.Env = append(c.process.Env, name+"="+value)
	}
	log, logErr := os.Create("spark.log")
	tasks, inErr := c.process.StdinPipe()
	answers, outErr := c.process.StdoutPipe()
	if err := errors.Join(logErr, inErr, outErr); err != nil {
		return err
	}
	defer log.Close()
	c.tasks, c.answers, c.process.Stderr = tasks, bufio.NewScanner(answers), log
	return c.process.Start()
}

func (c *sparkCluster) execute(_ context.Context, task emulator.JobTask) error {
	if c.process == nil {
		if err := c.start(task); err != nil {
			return err
		}
	}
	err := c.launch(task)
	if c.again && c.launch(task) == nil {
		c.t.Error("a retry succeeded")
	}
	return err
}

func (c *sparkCluster) launch(task emulator.JobTask) error {
	if err := json.NewEncoder(c.tasks).Encode(append([]string{task.PythonFile}, task.Parameters...)); err != nil {
		return err
	}
	for c.answers.Scan() {
		if code, ended := strings.CutPrefix(c.answers.Text(), "exit "); ended && code == "0" {
			return nil
		} else if ended {
			return errors.New("SystemExit: " + code)
		}
	}
	return errors.New("the Spark session ended")
}

func (c *sparkCluster) stop() {
	if c.tasks != nil {
		_, _ = c.tasks.Close(), c.process.Wait()
	}
	if log, _ := os.ReadFile("spark.log"); c.t.Failed() {
		c.t.Logf("Spark's log:\n%s", log)
	}
}

// processesWith finds the processes that have every one of the words in their command lines.
func processesWith(words ...string) (ids []int) {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		line, _ := os.ReadFile(name)
		if !slices.ContainsFunc(words, func(word string) bool { return !bytes.Contains(line, []byte(word)) }) {
			id, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			ids = append(ids, id)
		}
	}
	return ids
}

// killExecutorOf kills the JVM that a shard descends from.
func killExecutorOf(shard int) error {
	executors := processesWith("CoarseGrainedExecutorBackend")
	for id := shard; id > 1; {
		if slices.Contains(executors, id) {
			return syscall.Kill(id, syscall.SIGKILL)
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", id))
		_, parent, _ := strings.Cut(string(status), "PPid:")
		if _, scanErr := fmt.Sscan(parent, &id); scanErr != nil {
			return errors.Join(err, scanErr)
		}
	}
	return errors.New("the shard has no executor")
}

func TestJobOnSpark(t *testing.T) {
	program := filepath.Join(t.TempDir(), "loadtest")
	if said, err := exec.Command("go", "build", "-o", program, "../../cmd/loadtest").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	script, _ := filepath.Abs("../cluster/testdata/session.py")
	spark := &sparkCluster{t: t, script: script}
	w := newJobWorkspace(t, spark.execute)
	defer spark.stop()
	w.binary = program
	const onTwo = " --payload body.json --nodes 2 --node-type tiny --yes --json"
	subtest := func(name string, test func(*jobWorkspace)) {
		t.Run(name, func(t *testing.T) { test(&jobWorkspace{t, w.server, w.jobs, w.binary}) })
	}

	subtest("shards add up to one process's run, and a retry sends nothing", func(w *jobWorkspace) {
		spark.again = true
		defer func() { spark.again = false }()
		const load = "--endpoint ranker --rate 150 --duration 3s --warmup 0s"
		o := w.job(w.Context(), "run", load+onTwo+" --out merged")
		received := w.server.Counts("ranker").Received
		run := w.wholeRun(o, "merged")
		if want := int(o.Requests.Sent) + run.Probe.Requests; received != want {
			w.Errorf("the server had %d requests, and the merged run %d", received, want)
		}
		// Lag counts from the common schedule, so it shows a shard that began late.
		if lag := run.Steps[0].SendLag.Percentile(90); lag > 100*time.Millisecond {
			w.Errorf("p90 send lag %v", lag)
		}
		w.loadtest(w.Context(), "run --payload body.json --yes --json --out alone "+load)
		alone, err := result.Open("alone")
		if err != nil {
			w.Fatal(err)
		}
		if got, want := run.Steps[0].Counts.Scheduled, alone.Steps[0].Counts.Scheduled; got != want {
			w.Errorf("the shards scheduled %d, and one process %d", got, want)
		}
		for _, p := range []float64{10, 50, 90} {
			got, want := run.Steps[0].Service.Percentile(p), alone.Steps[0].Service.Percentile(p)
			if w.Logf("p%g: %v merged, %v alone", p, got, want); math.Abs(float64(got)/float64(want)-1) > 0.2 {
				w.Errorf("p%g differs", p)
			}
		}
	})

	subtest("size", func(w *jobWorkspace) {
		o := w.job(w.Context(), "size", "--endpoint small --peak-qps 200 --budget 8s --out sized"+onTwo)
		run := w.wholeRun(o, "sized")
		if received, want := w.server.Counts("small").Received, int(result.Sum(run.Steps).Counts.Sent)+run.Probe.Requests; received != want || len(run.Steps) < 2 {
			w.Errorf("the server had %d requests, and the merged run %d in %d steps", received, want, len(run.Steps))
		}
		// 200 QPS at 40 ms keep 8 slots busy, and with no queue Erlang B asks for 18.
		if o.exit == exitPass && (o.Recommendation.MaxConcurrency < 20 || o.Recommendation.MaxConcurrency > 32) {
			w.Error(o.Recommendation.Headline)
		}
	})

	subtest("a shard that cannot start says why", func(w *jobWorkspace) {
		w.expect(w.job(w.Context(), "run", "--endpoint absent --rate 1"+onTwo), exitUsage, "left no run", "absent")
	})

	subtest("one node", func(w *jobWorkspace) {
		w.expect(w.job(w.Context(), "run", briefLoad+"--slo mean<1ms --yes --json"), exitFail, "shard 0  Probe")
	})

	ours := filepath.Join(w.jobs.Root, jobVolume)
	// killUnderLoad runs a Job, gives kill the process of its second shard, and wants an invalid run.
	killUnderLoad := func(w *jobWorkspace, flags string, kill func(shard int) error) jobOutcome {
		killed := make(chan error, 1)
		w.whenLoaded(75, func() {
			if shards := processesWith(ours, "1/2"); len(shards) == 1 {
				killed <- kill(shards[0])
			}
		})
		o := w.job(w.Context(), "run", "--endpoint ranker --rate 50 --warmup 0s --arrivals even "+flags+onTwo)
		if w.expect(o, exitInvalid); len(killed) == 0 || <-killed != nil || !o.Partial {
			w.Fatalf("nothing was killed, or the run is whole:\n%.5000s", o.said)
		}
		return o
	}

	subtest("a shard that dies leaves no other waiting", func(w *jobWorkspace) {
		killUnderLoad(w, "--duration 4s", func(shard int) error { return syscall.Kill(shard, syscall.SIGKILL) })
	})

	subtest("a lost executor is invalid, with no second wave", func(w *jobWorkspace) {
		before := w.server.Counts("ranker").Received
		o := killUnderLoad(w, "--duration 2m --out killed", killExecutorOf)
		run, err := result.Open("killed")
		if err != nil {
			w.Fatal(err)
		}
		// Each shard saved as it stopped, so the run accounts for all that the server saw.
		received, sent := w.server.Counts("ranker").Received-before, int(o.Requests.Sent)+run.Probe.Requests
		if w.Logf("the server had %d and the run %d", received, sent); received > sent || sent > 3000 {
			w.Error("load went on after the kill")
		}
		for deadline := time.Now().Add(10 * time.Second); len(processesWith(ours)) > 0; time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				w.Fatal("a sender outlived its task")
			}
		}
	})
	w.expectNoSecret("")
}

// wholeRun opens a run in which both shards began together and finished. A busy machine may still have made it invalid.
func (w *jobWorkspace) wholeRun(o jobOutcome, folder string) *result.Run {
	w.Helper()
	run, err := result.Open(folder)
	busy := o.exit == exitInvalid &&
		slices.ContainsFunc(o.Findings, func(f result.Finding) bool { return strings.HasPrefix(f.Code, "client") })
	if err != nil || run.Partial || len(run.Shards) != 2 || o.exit != exitPass && !busy {
		w.Fatalf("%v; exit %d:\n%.5000s", err, o.exit, o.said)
	}
	for _, shard := range run.Shards {
		if w.Logf("%+v", shard); shard.Late+shard.Skew.Abs() > 100*time.Millisecond {
			w.Errorf("shard %d did not start within 100 ms", shard.Index)
		}
	}
	return run
}
