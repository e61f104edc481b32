//go:build unix

package main

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// pause stops the process for d, once the mock has had so many requests.
func (p *process) pause(m *mock, after int64, d time.Duration) *process {
	p.Helper()
	p.until("load", func() bool { return m.received.Load() > after })
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	time.Sleep(d)
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	return p
}

// limitedTo refuses what is over so many requests at once.
func limitedTo(slots int, service time.Duration) func(int64, http.ResponseWriter, *http.Request) {
	busy := make(chan struct{}, slots)
	return func(_ int64, w http.ResponseWriter, _ *http.Request) {
		select {
		case busy <- struct{}{}:
			answerAfter(service, w)
			<-busy
		default:
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}
}

// inTurn serves one request at a time, and queues the rest.
func inTurn(service time.Duration) func(int64, http.ResponseWriter, *http.Request) {
	var turn sync.Mutex
	return func(_ int64, w http.ResponseWriter, _ *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		answerAfter(service, w)
	}
}

func TestPausedClientDoesNotBlameTheServer(t *testing.T) {
	t.Parallel()
	const closed = "--warmup 0s --duration 3s --concurrency 4 "
	const open = "--warmup 0s --duration 3s --arrivals even --rate 40 "
	for name, c := range map[string]struct {
		flags  string
		server func(int64, http.ResponseWriter, *http.Request)
		trace  func(*process) bool
	}{
		"429s":    {open, limitedTo(16, 100*ms), func(p *process) bool { return p.Requests.Throttled > 0 }},
		"a queue": {open + "--slo p90<400ms", inTurn(15 * ms), func(p *process) bool { return p.Service.P90 > 400 }},
		"timeouts": {closed + "--timeout 1s", taking(500 * ms),
			func(p *process) bool { return p.Requests.Failed > 0 || p.Service.Max > 1000 }},
		"closed loop": {closed, taking(20 * ms), func(p *process) bool { return p.ServedQPS < 120 }},
		"paced clients": {"--warmup 0s --duration 4s --concurrency 16 --max-rate 32", limitedTo(12, 50*ms),
			func(p *process) bool { return p.Requests.Throttled < 8 }},
		"a spike": {"--warmup 0s --arrivals even --shape 10:1s,80:1s,10:2s", limitedTo(16, 100*ms),
			func(p *process) bool { return p.Requests.Throttled > 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			m := sh.mock(c.server)
			p := sh.start("run --payload input.json --out saved --url "+m.URL+" "+c.flags).pause(m, 8, 1500*ms).wait()
			p.exits(3).finds("client_paused").expect(c.trace(p), "the pause's trace in the figures")
			sh.loadtest("report saved").exits(3).finds("client_paused")
		})
	}
}

func TestPauseDoesNotExcuseABrokenServer(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
		if n%2 == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	sh.start(m.run("--rate 100 --duration 4s")).pause(m, 50, 300*ms).wait().exits(1).finds("client_paused")
}

func TestPauseOfOneShardVoidsTheWhole(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(limitedTo(16, 200*ms))
	line := m.run("--rate 40 --duration 3s --start-at " + time.Now().Add(4*time.Second).Format(time.RFC3339Nano))
	first, second := sh.start(line+" --shard 0/2 --out a"), sh.start(line+" --shard 1/2 --out b")
	first.pause(m, 10, 1500*ms).wait().exits(3)
	second.wait()
	p := sh.loadtest("merge a b").exits(3).finds("client_paused")
	p.expect(p.Requests.Throttled > 0, "429s from the burst")
}

const briefClosedLoop = "run --payload input.json --concurrency 1 --duration 2s --warmup 0s --out saved --json --url "

// The shell's trap does what nohup does to SIGHUP, and what a script does to SIGINT in a background job.
func TestIgnoredSignalsStayIgnored(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(20 * ms))
	p := sh.startCommand("sh", append([]string{"-c", `trap "" HUP INT; exec loadtest "$@"`, "sh"},
		strings.Fields(briefClosedLoop+m.URL)...)...)
	p.until("load", func() bool { return m.received.Load() > 2 })
	_ = p.cmd.Process.Signal(syscall.SIGHUP)
	_ = p.cmd.Process.Signal(syscall.SIGINT)
	p.wait().passes().expect(!p.Partial && p.Seconds == 2, "the whole run")
}

func TestClosedStreamsDoNotLoseTheRun(t *testing.T) {
	t.Parallel()
	endings := map[string][]syscall.Signal{"a pipe": nil, "a terminal": {syscall.SIGTERM, syscall.SIGHUP}}
	for name, signals := range endings {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			m := sh.mock(func(n int64, w http.ResponseWriter, r *http.Request) {
				if n > 2 && signals != nil {
					<-r.Context().Done() // so that the interrupt's grace lasts past the second signal
				}
				if n > 1 {
					w.WriteHeader(http.StatusBadRequest)
				}
			})
			reader, writer, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			p := &process{shell: sh}
			p.cmd = exec.CommandContext(t.Context(), "loadtest", strings.Fields(briefClosedLoop+m.URL)...)
			p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = sh.dir, sh.env, writer, writer
			p.expect(p.cmd.Start() == nil && writer.Close() == nil && reader.Close() == nil, "a start")
			p.until("load", func() bool { return m.received.Load() > 3 })
			for _, signal := range signals {
				_ = p.cmd.Process.Signal(signal)
				time.Sleep(1200 * ms)
			}
			p.wait()
			saved := sh.loadtest("report saved")
			_, err = os.Stat(sh.path("saved/report.html"))
			saved.expect(err == nil && saved.Requests.Sent > 2, "the run and its page")
			if signals == nil {
				p.exits(1).expect(saved.Verdict == result.Fail, "the verdict's own exit code")
			} else {
				p.exits(130).expect(saved.Partial, "a partial run")
			}
		})
	}
}
