//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

func TestSignalInTheThirdStageKeepsTheFirstTwo(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			sh := newShell(t)
			m := sh.mock(func(n int64, _ http.ResponseWriter, r *http.Request) {
				if n > 30 {
					<-r.Context().Done()
				}
			})
			p := sh.start(m.run("--shape 10:1s,20:1s,0:1s,10:1h --out saved"))
			p.until("5 s of hanging requests", func() bool { return m.received.Load() > 80 })
			_ = p.cmd.Process.Signal(signal)
			time.Sleep(20 * time.Millisecond)
			_ = p.cmd.Process.Signal(signal) // as timeout(1) does
			p.wait()

			saved := sh.loadtest("report saved").exits(3)
			saved.expect(saved.Partial && saved.Steps[0].Requests.OK == 10 && saved.Steps[1].Requests.OK == 20, "both finished stages")
			if signal == syscall.SIGKILL {
				return
			}
			p.exits(130).expect(p.Partial && p.Verdict == result.Invalid && p.Requests == saved.Requests && p.Requests.Failed >= 50, "the same partial report")
			for _, name := range []string{"report.md", "report.html", "junit.xml", "summary.jsonl"} {
				content, _ := os.ReadFile(sh.path("saved/" + name))
				p.expect(strings.Contains(strings.ToLower(string(content)), "partial"), name+" marked partial")
			}
		})
	}
}

// limited runs the program under a ulimit.
func (sh *shell) limited(limit, line string) *process {
	return sh.startCommand("sh", append([]string{"-c", "ulimit " + limit + `; exec loadtest "$@"`, "sh"}, strings.Fields(line+" --json")...)...).wait()
}

func TestTooFewDescriptorsIsTheClientsFault(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(time.Second))
	p := sh.limited("-n 128", m.run("--rate 500 --duration 1s --out saved")).exits(3).finds("client_descriptors")
	p.expect(p.Requests.Failed == 0 && p.Requests.OK > 0 && p.Requests.Unsent > 0, "no failure blamed on the server")
	sh.loadtest("report saved").exits(3).finds("client_descriptors")
}

// A limit on the size of files fails writes as a full disk does.
func TestFullDiskStopsTheRunAndKeepsItsResult(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
		if n > 0 && n%2 == 0 {
			http.Error(w, fmt.Sprint(n, strings.Repeat(" long", 80)), 500+int(n%40))
		}
	})
	p := sh.limited("-f 8", m.run("--rate 200 --duration 100s --out saved")).exits(3).finds("not_saved")
	p.expect(p.Partial && p.Requests.OK > 0 && p.Seconds < 30, "a prompt stop, with what was measured on stdout")
	sh.loadtest("report saved").exits(3).finds("partial")
}

func TestRawExportThatIsCutShortVoidsTheRun(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(0))
	p := sh.limited("-f 32", m.run("--rate 1000 --duration 1s --raw raw.bin --out saved")).exits(3).finds("raw_export")
	p.expect(!p.Partial && p.Requests.Scheduled == 1000, "the whole load all the same")
	sh.loadtest("report saved").exits(3).finds("raw_export")
}

func TestServerThatGoesAwayFailsTheRun(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(0))
	p := sh.start(m.run("--rate 100 --duration 3s")).until("load", func() bool { return m.received.Load() > 20 })
	m.Close()
	p.wait().exits(1).says("connect_failed").expect(p.Requests.OK >= 20 && p.Requests.Scheduled == 300, "both halves counted")
}

func TestServerThatStallsFailsTheRun(t *testing.T) {
	sh := newShell(t)
	var stalled atomic.Bool
	m := sh.mock(func(n int64, _ http.ResponseWriter, r *http.Request) {
		if stalled.CompareAndSwap(false, n > 50); stalled.Load() {
			<-r.Context().Done()
		}
	})
	p := sh.loadtest(m.run("--rate 100 --duration 1s --timeout 2s")).exits(1)
	p.expect(p.Causes[0].Name == "timeout" && p.Requests.OK >= 40, "timeouts as the cause")
}

func TestTokenEndpointThatComesBackGoesUnnoticed(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(roomyEndpoint + "tokens: {lifetime: 8s}")
	p := sh.start(steadyRun + "9s").untilLoaded(server)
	server.FailMints(-1)
	before := server.TokenCounts()
	p.until("two refused renewals", func() bool { return server.TokenCounts().Requests >= before.Requests+2 })
	server.FailMints(0)
	p.wait().passes().expect(!p.Partial && p.Requests.OK == 450 && server.TokenCounts().Scoped > before.Scoped, "no errors, and a new token")
}

func TestDamagedRunIsNamedAndNeverOverwritten(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(0))
	line := "run --url " + m.URL + " --payload input.json --concurrency 1 --max-rate 100 --duration 300ms --warmup 0s --out saved"
	whole := sh.loadtest(line).exits(0)
	sh.loadtest(line).exits(2).says("saved")

	sh.write("saved/summary.json", `{"verdict":`)
	chunks, _ := filepath.Glob(sh.path("saved/timeline*/*"))
	whole.expect(len(chunks) > 0 && os.Truncate(chunks[0], 3) == nil, "a timeline to damage")
	p := sh.loadtest("report saved").says("timeline")
	p.expect(p.Requests == whole.Requests && *p.Latency == *whole.Latency, "the totals kept")
	sh.write("saved/run.json", `{"format":1,"steps":[{`)
	sh.loadtest("report saved").exits(2).says("damaged")
	sh.loadtest("report nowhere").exits(2).says("nowhere")
}
