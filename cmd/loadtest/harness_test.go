package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/payloads"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
)

// These tests run the program as a user does, in a folder and an environment of its own.
func TestMain(m *testing.M) {
	// They mostly wait for servers, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "16")
	testscript.Main(m, map[string]func(){"loadtest": main})
}

const ms = time.Millisecond

// shell is a folder holding the example payloads, and an environment that names no workspace.
type shell struct {
	*testing.T
	dir string
	env []string
}

func newShell(t *testing.T) *shell {
	t.Helper()
	t.Parallel()
	sh := &shell{T: t, dir: t.TempDir()}
	sh.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + sh.dir, "USERPROFILE=" + sh.dir, "DATABRICKS_AUTH_TYPE=oauth-m2m"}
	if err := os.CopyFS(sh.dir, payloads.FS); err != nil {
		t.Fatal(err)
	}
	return sh
}

func (sh *shell) path(name string) string { return filepath.Join(sh.dir, name) }

func (sh *shell) write(name, content string) {
	sh.Helper()
	if err := os.WriteFile(sh.path(name), []byte(content), 0o644); err != nil {
		sh.Fatal(err)
	}
}

// emulate starts a workspace from YAML, or the default one, and signs the shell in to it.
func (sh *shell) emulate(yaml string) *emulator.Server {
	sh.Helper()
	config := emulator.Default()
	if yaml != "" {
		var err error
		if config, err = emulator.ParseConfig([]byte(yaml)); err != nil {
			sh.Fatal(err)
		}
	}
	server, err := emulator.Start(config)
	if err != nil {
		sh.Fatal(err)
	}
	sh.Cleanup(server.Close)
	sh.write("ca.pem", string(server.CAPEM))
	sh.env = append(sh.env, server.Env(sh.path("ca.pem"))...)
	return server
}

func (sh *shell) usePAT(server *emulator.Server) {
	sh.env = append(sh.env, "DATABRICKS_CLIENT_ID=", "DATABRICKS_CLIENT_SECRET=", "DATABRICKS_AUTH_TYPE=pat", "DATABRICKS_TOKEN="+server.PAT)
}

// mock is a plain server. Its handler is given each request's number; the probe is 0.
type mock struct {
	*httptest.Server
	received atomic.Int64
}

func (sh *shell) mock(handle func(n int64, w http.ResponseWriter, r *http.Request)) *mock {
	m := &mock{}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		handle(m.received.Add(1)-1, w, r)
	}))
	sh.Cleanup(m.Close)
	return m
}

func (m *mock) run(flags string) string {
	if !strings.Contains(flags, "--warmup") {
		flags += " --warmup 0s"
	}
	return "run --url " + m.URL + " --payload input.json --arrivals even " + flags
}

func answerAfter(d time.Duration, w http.ResponseWriter) {
	time.Sleep(d)
	_, _ = io.WriteString(w, `{"predictions":[1]}`)
}

func taking(d time.Duration) func(int64, http.ResponseWriter, *http.Request) {
	return func(_ int64, w http.ResponseWriter, _ *http.Request) { answerAfter(d, w) }
}

// process is one run of the program.
type process struct {
	*shell
	report.Summary
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	exit           int
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (sh *shell) startCommand(name string, args ...string) *process {
	sh.Helper()
	ctx, cancel := context.WithTimeout(sh.Context(), 2*time.Minute)
	sh.Cleanup(cancel)
	p := &process{shell: sh, cmd: exec.CommandContext(ctx, name, args...)}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = sh.dir, sh.env, &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		sh.Fatal(err)
	}
	return p
}

// start runs a command line that is split at spaces, followed by more arguments and --json.
func (sh *shell) start(line string, more ...string) *process {
	sh.Helper()
	return sh.startCommand("loadtest", slices.Concat(strings.Fields(line), more, []string{"--json"})...)
}

func (sh *shell) loadtest(line string, more ...string) *process {
	sh.Helper()
	return sh.start(line, more...).wait()
}

// valid repeats a run that the test machine was too busy to send on time, as a user would.
func (sh *shell) valid(line string) *process {
	sh.Helper()
	return sh.untilValid(func() *process { return sh.loadtest(line) })
}

func (sh *shell) untilValid(run func() *process) *process {
	sh.Helper()
	for try := 1; ; try++ {
		p := run()
		// Nothing stops these runs, so a pause is the whole machine's, and the server stood still too.
		if try == 8 || !p.machineWasBusy() && !p.has("client_paused") {
			return p
		}
		if p.Folder != "" {
			_ = os.RemoveAll(sh.path(p.Folder))
		}
	}
}

// machineWasBusy reports whether the run is invalid, and says that its client ran late.
func (p *process) machineWasBusy() bool {
	late := []string{"client", "client_lag", "client_limited", "client_paused", "client_unsent"}
	return p.exit == 3 && slices.ContainsFunc(late, p.has)
}

// passes is for a run that cannot be repeated, and so lets the machine be too busy for a verdict.
func (p *process) passes() *process {
	p.Helper()
	return p.expect(p.exit == 0 || p.machineWasBusy(), "a pass")
}

func (p *process) wait() *process {
	p.Helper()
	_ = p.cmd.Wait()
	p.exit = p.cmd.ProcessState.ExitCode()
	if out := p.stdout.String(); out != "" && slices.Contains(p.cmd.Args, "--json") {
		p.expect(json.Unmarshal([]byte(out), &p.Summary) == nil, "JSON alone on stdout")
	}
	if p.Figures != nil {
		c := p.Requests
		p.expect(c.Scheduled == c.Sent+c.Unsent && c.Sent == c.OK+c.Throttled+c.Failed, "counts that add up")
	}
	return p
}

// until waits for something that the running process is about to bring about.
func (p *process) until(what string, happened func() bool) *process {
	p.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * ms) {
		p.expect(time.Now().Before(deadline), what)
	}
	return p
}

func (p *process) expect(holds bool, what string) *process {
	p.Helper()
	if !holds {
		p.Fatalf("%v: wanted %s; exit %d\n%s\n%.2000s", p.cmd.Args, what, p.exit, p.stderr.String(), strings.Join(strings.Fields(p.stdout.String()), " "))
	}
	return p
}

func (p *process) exits(code int) *process {
	p.Helper()
	return p.expect(p.exit == code, fmt.Sprint("exit ", code))
}

func (p *process) says(words ...string) *process {
	p.Helper()
	for _, word := range words {
		p.expect(strings.Contains(p.stderr.String()+p.stdout.String(), word), "the words "+word)
	}
	return p
}

func (p *process) has(code string) bool {
	return slices.ContainsFunc(p.Findings, func(f result.Finding) bool { return f.Code == code })
}

func (p *process) finds(code string) *process {
	p.Helper()
	return p.expect(p.has(code), "the finding "+code)
}

// keeps checks that no secret is in either stream, or in any file of the run.
func (p *process) keeps(secrets ...string) {
	p.Helper()
	all := p.stdout.String() + p.stderr.String()
	if p.Folder != "" {
		_ = filepath.WalkDir(p.path(p.Folder), func(path string, _ fs.DirEntry, _ error) error {
			content, _ := os.ReadFile(path)
			all += string(content)
			return nil
		})
	}
	for _, secret := range secrets {
		p.expect(!strings.Contains(all, secret), "no "+secret+" anywhere")
	}
}
