//go:build interop

package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// onItsOwnNetwork runs the test again in a network that has only a loopback
// device, after the given commands, and reports whether this is that second run.
func onItsOwnNetwork(t *testing.T, commands string) bool {
	const marker = "LOADTEST_TEST_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		return true
	}
	self, _ := os.Executable()
	cmd := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--net",
		"sh", "-ec", "ip link set lo up; "+commands+`; exec "$@"`, "sh", self, "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), marker+"=1")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestTooFewPortsIsTheClientsFault(t *testing.T) {
	if !onItsOwnNetwork(t, "echo 40000 40049 >/proc/sys/net/ipv4/ip_local_port_range") {
		return
	}
	sh := newShell(t)
	m := sh.mock(taking(1000 * ms))
	p := sh.loadtest(m.run("--rate 200 --duration 1s --out saved")).exits(3).finds("client_ports")
	p.expect(p.Requests.Failed == 0 && p.Requests.OK+int64(p.Probe.Requests) == m.received.Load() && p.Requests.Unsent > 0, "no failure blamed on the server")
	sh.loadtest("size --from saved --peak-qps 10").exits(3).finds("client_ports")
}

// Clients never use a proxy for 127.0.0.1, so the loopback device gets a second address.
func TestNoProxyExemptsTheTarget(t *testing.T) {
	if !onItsOwnNetwork(t, "ip address add 192.0.2.1/32 dev lo") {
		return
	}
	sh := newShell(t)
	listener, err := net.Listen("tcp", "192.0.2.1:0")
	if err != nil {
		t.Fatal(err)
	}
	target := &mock{Server: &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(
		func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })}}}
	target.Start()
	defer target.Close()
	proxy := sh.mock(taking(0))

	sh.env = append(sh.env, "HTTP_PROXY="+proxy.URL)
	p := sh.loadtest(target.run("--rate 10 --duration 1s")).passes()
	p.expect(p.Client.Proxy && proxy.received.Load() == 11, "a run through the proxy")
	sh.env = append(sh.env, "NO_PROXY=192.0.2.0/24")
	p = sh.loadtest(target.run("--rate 10 --duration 1s")).passes()
	p.expect(!p.Client.Proxy && p.Requests.OK == 10 && proxy.received.Load() == 11, "a run past the proxy")
}
