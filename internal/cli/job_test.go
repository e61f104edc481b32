package cli

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/databricks/databricks-sdk-go/service/jobs"
	"github.com/goccy/go-yaml"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/report"
)

const jobVolume = "/Volumes/ml/tests/load"

// jobWorkspace is an emulated workspace that the test's folder and environment are signed in to.
type jobWorkspace struct {
	*testing.T
	server *emulator.Server
	jobs   *emulator.Jobs
	binary string
}

func newJobWorkspace(t *testing.T, execute func(context.Context, emulator.JobTask) error) *jobWorkspace {
	t.Helper()
	service := emulator.ServiceTime{Mean: 100 * time.Millisecond, Sigma: 0.3}
	server, err := emulator.Start(emulator.Config{Endpoints: []emulator.Endpoint{
		{Name: "ranker", RouteOptimized: true, Concurrency: 64, Service: service},
		{Name: "small", RouteOptimized: true, Concurrency: 4, Service: emulator.ServiceTime{Mean: 40 * time.Millisecond}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	t.Cleanup(server.Close)
	t.Chdir(root)
	w := &jobWorkspace{T: t, server: server, binary: "linux-amd64"}
	w.jobs = server.ServeJobs(emulator.JobsConfig{
		Root: root, Execute: execute,
		Secrets:   map[string]map[string]string{"load": {"client-id": server.ClientID, "client-secret": server.ClientSecret}},
		NodeTypes: []emulator.NodeType{{ID: "c6id.2xlarge", Cores: 8}, {ID: "c7g.xlarge", Cores: 4, Graviton: true}, {ID: "tiny", Cores: 1}},
	})
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Machine: uint16(elf.EM_X86_64), Version: 1}
	program, _ := binary.Append(nil, binary.LittleEndian, header)
	w.write(w.binary, string(program))
	w.write("."+jobVolume+"/.keep", "")
	w.write("ca.pem", string(server.CAPEM))
	w.write("body.json", `{"inputs":[[1]]}`)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "DATABRICKS_") || name == "GITHUB_STEP_SUMMARY" {
			t.Setenv(name, "")
		}
	}
	for _, variable := range append(server.Env(filepath.Join(root, "ca.pem")), "DATABRICKS_CONFIG_FILE="+filepath.Join(root, "none")) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return w
}

func (w *jobWorkspace) write(name, content string) {
	w.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte(content), 0o666)); err != nil {
		w.Fatal(err)
	}
}

type jobOutcome struct {
	report.Summary
	exit int
	said string
}

// loadtest runs a command line that is split at spaces.
func (w *jobWorkspace) loadtest(ctx context.Context, line string) (o jobOutcome) {
	w.Helper()
	var stdout, stderr bytes.Buffer
	o.exit = Main(ctx, strings.Fields(line), nil, &stdout, &stderr)
	if o.said = stderr.String() + stdout.String(); stdout.Len() > 0 {
		if err := json.Unmarshal(stdout.Bytes(), &o.Summary); err != nil {
			w.Fatalf("%s: stdout is not JSON alone:\n%s", line, o.said)
		}
	}
	return o
}

func (w *jobWorkspace) job(ctx context.Context, command, flags string) jobOutcome {
	w.Helper()
	defaults := fmt.Sprintf("job %s --volume %s --secret-scope load --binary %s", command, jobVolume, w.binary)
	return w.loadtest(ctx, overriding(defaults, flags))
}

// overriding adds flags to a command line, in place of any of the same name that it has with a value.
func overriding(line, flags string) string {
	words := strings.Fields(line)
	for _, flag := range strings.Fields(flags) {
		if i := slices.Index(words, flag); i >= 0 && strings.HasPrefix(flag, "--") {
			words = slices.Delete(words, i, i+2)
		}
	}
	return strings.Join(words, " ") + " " + flags
}

func (w *jobWorkspace) expect(o jobOutcome, exit int, words ...string) {
	w.Helper()
	if o.exit != exit || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(o.said, word) }) {
		w.Fatalf("exit %d, want %d and the words %q:\n%.5000s", o.exit, exit, words, o.said)
	}
}

// expectNoSecret searches the given text, the submissions and every file.
func (w *jobWorkspace) expectNoSecret(text string) {
	w.Helper()
	text += strings.Join(w.jobs.Submitted(), "")
	_ = filepath.WalkDir(".", func(name string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(name)
		text += string(content)
		return nil
	})
	if strings.Contains(text, w.server.ClientSecret) {
		w.Error("the client secret was written out")
	}
}

// whenLoaded calls do once the endpoint has had that many more requests.
func (w *jobWorkspace) whenLoaded(requests int, do func()) {
	requests += w.server.Counts("ranker").Received
	go func() {
		for w.Context().Err() == nil {
			if w.server.Counts("ranker").Received >= requests {
				do()
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()
}

func launcherFlag(task emulator.JobTask, name string) string {
	return task.Parameters[slices.Index(task.Parameters, name)+1]
}

// runUploadedPlan stands for the launcher, and keeps its log.
func runUploadedPlan(ctx context.Context, task emulator.JobTask, out string, more ...string) error {
	var said bytes.Buffer
	plan := filepath.Join(launcherFlag(task, "--inputs"), "plan.yaml")
	exit := Main(ctx, append([]string{task.Parameters[0], "--plan", plan, "--yes", "--out", out}, more...), nil, io.Discard, &said)
	var log []byte
	for i, line := range slices.Collect(strings.Lines(said.String())) {
		log = fmt.Appendf(log, "%d\t%s", i+1, line)
	}
	shards := launcherFlag(task, "--shards")
	err := errors.Join(os.MkdirAll(shards, 0o777), os.WriteFile(filepath.Join(shards, "0.log"), log, 0o666))
	if exit != 0 {
		return fmt.Errorf("SystemExit: %d", exit)
	}
	return err
}

func onOneNode(ctx context.Context, task emulator.JobTask) error {
	return runUploadedPlan(ctx, task, launcherFlag(task, "--out"))
}

const briefLoad = "--endpoint ranker --payload body.json --rate 40 --duration 500ms --warmup 0s --arrivals even "

func TestJobRunsThePlanAndExitsWithItsVerdict(t *testing.T) {
	var task emulator.JobTask
	w := newJobWorkspace(t, func(ctx context.Context, given emulator.JobTask) error {
		task = given
		return onOneNode(ctx, task)
	})
	w.write("plans/nightly.yaml", "slo: mean<1ms\npayload: [parts:3, ../body.json:1]\nnodes: 1\n")
	w.write("plans/parts/0.jsonl", `{"inputs":[[2]]}`)
	o := w.job(t.Context(), "run", strings.Replace(briefLoad, "--payload body.json", "--plan plans/nightly.yaml", 1)+"--yes --json --out here")
	w.expect(o, exitFail, "/jobs/runs/1", "shard 0  Probe", "files/0/parts", "files/1/body.json")
	if received := w.server.Counts("ranker").Received; o.Requests.Scheduled != 20 || received != int(o.Requests.Sent)+1 {
		t.Errorf("the report has %+v, and the server had %d with the probe", o.Requests, received)
	}
	w.expect(w.loadtest(t.Context(), "report here --json"), exitFail)
	if task.Env["LOADTEST_DATABRICKS_CLIENT_SECRET"] != w.server.ClientSecret || task.Workers != 0 {
		t.Errorf("the cluster has %d workers, or lacks the secret", task.Workers)
	}
	if submitted := w.jobs.Submitted(); len(submitted) != 1 || !strings.Contains(submitted[0], `"max_retries":0`) {
		t.Errorf("submitted %q", submitted)
	}
	if left, _ := os.ReadDir("." + jobVolume + "/inputs"); len(left) > 0 {
		t.Errorf("the inputs were left in %v", left)
	}
	w.expectNoSecret(o.said)
}

func TestInterruptCancelsTheJobAndKeepsWhatItMeasured(t *testing.T) {
	w := newJobWorkspace(t, onOneNode)
	ctx, interrupt := context.WithCancel(t.Context())
	w.whenLoaded(10, interrupt)
	o := w.job(ctx, "run", overriding(briefLoad, "--duration 1m --yes --json"))
	w.expect(o, exitInterrupted, "cancelling", "terminated")
	if !o.Partial || o.Requests.Sent < 9 || o.Requests.Sent > 2000 {
		t.Errorf("partial %v with %+v", o.Partial, o.Requests)
	}
}

func TestJobThatDiesBeforeMergingIsInvalid(t *testing.T) {
	w := newJobWorkspace(t, func(ctx context.Context, task emulator.JobTask) error {
		if task.Workers != 2 || task.SparkConf["spark.task.cpus"] != "8" {
			t.Errorf("not one task to each of two nodes: %d, %v", task.Workers, task.SparkConf)
		}
		out := filepath.Join(launcherFlag(task, "--shards"), "0")
		_ = runUploadedPlan(ctx, task, out, "--shard", "0/2", "--start-at", time.Now().Add(500*time.Millisecond).Format(time.RFC3339Nano))
		return errors.New("the driver was lost")
	})
	w.expect(w.job(t.Context(), "run", briefLoad+"--nodes 2 --yes --json"), exitInvalid, "missing_shard")
}

func TestJobWithNoRunSaysWhy(t *testing.T) {
	w := newJobWorkspace(t, onOneNode)
	o := w.job(t.Context(), "size", "--endpoint absent --peak-qps 10 --yes --out here")
	w.expect(o, exitUsage, "left no run", "Workload failed", "SystemExit: 2")
	if _, reasons, _ := strings.Cut(o.said, "left no run"); !strings.Contains(reasons, "absent") {
		t.Errorf("the shard's own error is missing:\n%s", o.said)
	}
	if _, err := os.Stat("here"); err == nil {
		t.Error("an empty run folder was left")
	}
}

func TestJobMistakesShowBeforeAnythingIsSubmitted(t *testing.T) {
	w := newJobWorkspace(t, onOneNode)
	w.write("taken/file", "")
	w.write("raw.yaml", "raw: requests.bin")
	for flags, words := range map[string]string{
		"--yes=false":                                "add --yes",
		"--volume ml.tests.load":                     "/Volumes/CATALOG/SCHEMA/VOLUME",
		"--volume /Volumes/ml/tests/absent":          "WRITE VOLUME",
		"--secret-scope absent":                      "READ on it",
		"--client-secret-key pasted-by-error":        "lacks the key that --client-secret-key names",
		"--node-type huge":                           "list-node-types",
		"--node-type c7g.xlarge":                     "GOARCH=arm64",
		"--binary body.json":                         "GOOS=linux GOARCH=amd64",
		"--binary absent":                            "--binary: open absent",
		"--nodes 0":                                  "--nodes must be above 0",
		"--nodes 5000":                               "at most 1024",
		"--header Key:pasted-by-error":               "must hold no secret",
		"--index a.b.c":                              "name one target",
		"--shard 0/2":                                "does not apply to a Job",
		"--payload absent.jsonl":                     "absent.jsonl",
		"--plan raw.yaml":                            "--raw does not apply to a Job",
		"--payload -":                                "cannot read stdin",
		"--slo fast":                                 "fast",
		"--out taken":                                "not empty",
		"--bundle taken":                             "not empty",
		"--bundle new --baseline taken":              "does not apply to --bundle",
		"--url http://me:pasted-by-error@127.0.0.1/": "no password",
	} {
		line := briefLoad + flags
		if !strings.HasPrefix(flags, "--yes") {
			line += " --yes"
		}
		if strings.HasPrefix(flags, "--url") {
			line = strings.TrimPrefix(line, "--endpoint ranker ")
		}
		o := w.job(t.Context(), "run", line)
		w.expect(o, exitUsage, words)
		if strings.Contains(o.said, "pasted-by-error") {
			t.Errorf("%s: its value was repeated:\n%s", flags, o.said)
		}
	}
	if submitted := w.jobs.Submitted(); len(submitted) > 0 {
		t.Errorf("submitted %q", submitted)
	}
}

func TestBundleIsANightlyJobThatHoldsAllItsFiles(t *testing.T) {
	w := newJobWorkspace(t, onOneNode)
	o := w.job(t.Context(), "run", briefLoad+"--nodes 3 --slo mean<1ms --bundle nightly")
	w.expect(o, exitPass, "databricks bundle deploy")
	text, _ := os.ReadFile("nightly/databricks.yml")
	text, _ = yaml.YAMLToJSON(text)
	var config struct {
		Resources struct{ Jobs map[string]jobs.JobSettings }
	}
	if err := json.Unmarshal(text, &config); err != nil {
		t.Fatal(err)
	}
	job := config.Resources.Jobs["loadtest"]
	task := job.Tasks[0]
	if job.Schedule.QuartzCronExpression != "0 0 2 * * ?" || job.MaxConcurrentRuns != 1 || task.NewCluster.NumWorkers != 3 ||
		task.NewCluster.SparkEnvVars["LOADTEST_DATABRICKS_CLIENT_SECRET"] != "{{secrets/load/client-secret}}" ||
		!slices.Contains(task.SparkPythonTask.Parameters, jobVolume+"/runs/{{job.run_id}}") || len(w.jobs.Submitted()) > 0 {
		t.Errorf("got %s", text)
	}
	for _, name := range []string{task.SparkPythonTask.PythonFile, "loadtest"} {
		if _, err := os.Stat(filepath.Join("nightly", name)); err != nil {
			t.Error(err)
		}
	}
	_ = os.Remove("body.json")
	w.expect(w.loadtest(t.Context(), "run --plan nightly/plan.yaml --json"), exitFail)
	w.expectNoSecret(o.said)
}

func TestPackedPlanSetsTheSameFlags(t *testing.T) {
	given, read := &sizeJob{}, &sizeJob{}
	a := &app{}
	packer := &remoteJob{options: &given.options}
	err := a.remoteCommand("size", packer, given.addFlags).ParseFlags([]string{
		"--index", "a.b.c", "--filters", "{\"né\": \"a: b #c\\n\"}\n\t'", "--columns", `"a,b",c`, "--columns", "007", "--stream=false",
		"--slo", "p99<150ms", "--slo", "errors<1%", "--peak-qps", "1000000", "--budget", "90s", "--seed", "18446744073709551615",
		"--payload", "/Volumes/ml/tests/load/queries.jsonl:80", "--nodes", "4",
	})
	plan, files, packErr := packer.packPlan()
	entries, parseErr := parsePlan(plan)
	if err := errors.Join(err, packErr, parseErr); err != nil || len(files) > 0 {
		t.Fatalf("%v, files %v:\n%s", err, files, plan)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	read.addFlags(flags)
	for _, entry := range entries {
		for _, value := range entry.values {
			if err := flags.Set(entry.key, value); err != nil {
				t.Error(err)
			}
		}
	}
	if given.flags, read.flags = nil, nil; !reflect.DeepEqual(given, read) {
		t.Errorf("given %+v\nread  %+v\n%s", given, read, plan)
	}
}
