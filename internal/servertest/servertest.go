//go:build interop && unix

// Package servertest runs an outside server for the length of a test.
package servertest

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// tether runs its arguments, and kills their whole process group when they end or its input does. So a server's
// workers stop with it, and all stop even if the test is interrupted or times out.
const tether = `("$@"; kill -KILL 0) & read -r _; kill -KILL 0`

// startLimit is generous, since each worker of a Python server may import for many seconds on a busy machine.
const startLimit = 3 * time.Minute

// Start runs a command, and returns once ready, which is shown all its output so far, is satisfied.
func Start(t testing.TB, server *exec.Cmd, ready func(output string) bool) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command("sh", append([]string{"-c", tether, "sh"}, server.Args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = server.Dir, server.Env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = input.Close()
		<-exited
	})

	output := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	for deadline := time.After(startLimit); !ready(output()); {
		select {
		case <-exited:
			t.Fatalf("%s ended before it was ready:\n%s", server.Args[0], output())
		case <-deadline:
			t.Fatalf("%s was not ready after %v:\n%s", server.Args[0], startLimit, output())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// FreePort is a port on 127.0.0.1 that nothing listens on.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Answers reports whether a GET of url gives 200.
func Answers(url string) bool {
	reply, err := (&http.Client{Timeout: 5 * time.Second}).Get(url)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}
