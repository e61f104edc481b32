package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	roomyEndpoint = "endpoints: [{name: e, route_optimized: true, concurrency: 256, service: {mean: 20ms}}]\n"
	steadyRun     = "run --endpoint e --payload input.json --rate 50 --arrivals even --warmup 0s --duration "
)

func (p *process) untilLoaded(server *emulator.Server) *process {
	p.Helper()
	return p.until("load to begin", func() bool { return server.Counts("e").OK > 10 })
}

func TestTokensExpireUnnoticed(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(roomyEndpoint + "tokens: {lifetime: 5s, delay: 700ms}")
	p := sh.start(steadyRun + "9s").untilLoaded(server)
	server.FailMints(1)
	p.wait().passes().expect(p.Requests.OK == 450 && p.Latency.Max < 700, "no errors, and no request that waited for a token")
	mints := server.TokenCounts()
	p.expect(mints.Scoped >= 3 && mints.MostAtOnce == 1, fmt.Sprintf("several mints, one at a time, not %+v", mints))
}

func TestRevokedTokenIsReplacedOnce(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(roomyEndpoint + "tokens: {expired_status: 403}")
	p := sh.start(steadyRun + "3s").untilLoaded(server)
	before := server.TokenCounts().Scoped
	server.RevokeTokens()
	p.wait().expect(p.exit != 0 && !p.Partial && p.Requests.Failed > 0 && p.Requests.OK > 75 && server.TokenCounts().Scoped == before+1, "one shared refresh")
}

func TestLastingRefusalStopsTheRunAndNamesTheGrant(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(roomyEndpoint)
	p := sh.start(steadyRun + "100s").untilLoaded(server)
	server.Deny(emulator.CanQuery, "e")
	server.RevokeTokens()
	p.wait().exits(3).says("Can Query").expect(p.Partial && p.Requests.OK >= 10 && p.Seconds < 30, "a quick stop that keeps its measurements")
	sh.loadtest(steadyRun + "100s").exits(2).says("Can Query")
}

func TestTokenEndpointThatStaysDownIsNamed(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(roomyEndpoint + "tokens: {lifetime: 3s}")
	p := sh.start(steadyRun + "100s").untilLoaded(server)
	server.FailMints(-1)
	p.wait().exits(3).says("token endpoint is down").expect(p.Partial && p.Requests.OK >= 10, "its measurements kept")
}

func TestWrongSettingsFailAtOnce(t *testing.T) {
	sh := newShell(t)
	sh.loadtest("check --endpoint e").exits(2).says("DATABRICKS_HOST")
	server := sh.emulate(roomyEndpoint)
	sh.loadtest("check --endpoint missing").exits(2).says("missing")
	began := time.Now()
	sh.env = append(sh.env, "DATABRICKS_CLIENT_SECRET=marker-wrong-secret")
	sh.loadtest("check --endpoint e").exits(2).says("secret").keeps("marker-wrong-secret")
	server.Close()
	p := sh.loadtest("check --endpoint e").exits(2).says(server.Host)
	p.expect(time.Since(began) < time.Minute, "no five minutes of retries")
}

func TestOptimizedRouteIsUsedOrNoneIs(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(`{workspace: {schemeless_urls: true}, search_endpoints: [{name: s}], indexes: [{name: a.b.c, endpoint: s}],
		endpoints: [{name: e, route_optimized: true, concurrency: 64}, {name: plain, concurrency: 64}]}`)
	const load = " --rate 10 --duration 500ms --warmup 0s --arrivals even --yes"
	p := sh.loadtest("run --endpoint e --payload input.json" + load).passes().says("optimized: " + server.DataPlaneHost)
	p = sh.loadtest("run --payload input.json --url " + p.Target.URL + load).passes()
	p.expect(p.Target.Name == "e" && server.Counts("e") == emulator.Counts{Received: 12, OK: 12, DataPlane: 12}, "a pasted URL matched to its endpoint")
	p = sh.loadtest("run --index a.b.c" + load).passes()
	p.expect(p.Target.Route == result.Optimized && server.Counts("a.b.c").DataPlane == 6, "the index's own route")

	sh.usePAT(server)
	p = sh.loadtest("run --endpoint e --payload input.json"+load).exits(2).says("personal access token", "OAuth")
	p.expect(server.Counts("e").Received == 12, "no fallback")
	p = sh.loadtest("run --endpoint plain --payload input.json" + load).passes()
	p.expect(p.Requests.OK == 5 && p.Target.Route == result.Workspace, "a token that works on an ordinary endpoint").keeps(server.PAT)
}

func TestSecretsStayOutOfEveryStreamAndFile(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(roomyEndpoint)
	var strayCredentials atomic.Int64
	m := sh.mock(func(n int64, w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			strayCredentials.Add(1)
		}
		if n > 0 {
			http.Error(w, fmt.Sprint("\x1b[2J you sent ", r.Header, r.URL), http.StatusBadRequest)
		}
	})
	line := "run --url " + m.URL + "/?token=marker-in-query --payload input.json --rate 20 --duration 500ms --warmup 0s"
	for _, exit := range []int{1, 2} { // in the load, and then in the probe
		p := sh.loadtest(line, "--header", "X-Api-Key: marker-in-header").exits(exit).says("you sent")
		p.expect(strayCredentials.Load() == 0, "no Databricks credentials at another URL")
		p.keeps("marker-in-header", "marker-in-query", server.ClientSecret, "\x1b")
	}
	sh.loadtest(steadyRun+"300ms").keeps(server.ClientSecret, "eyJ")
}

func selfSigned(t *testing.T, host string) tls.Certificate {
	public, private, _ := ed25519.GenerateKey(nil)
	self := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{host}}
	der, err := x509.CreateCertificate(rand.Reader, self, self, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

func TestProxyAndPrivateAuthorityServeEveryCall(t *testing.T) {
	sh := newShell(t)
	// Clients bypass a proxy for loopback names, so the target has a name that only the proxy knows.
	target := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		answer := map[string]string{
			"/oidc/.well-known/oauth-authorization-server": `{"token_endpoint":"https://workspace.test/oidc/v1/token"}`,
			"/oidc/v1/token": `{"access_token":"marker-token","token_type":"Bearer","expires_in":3600}`,
			"/api/2.0/serving-endpoints/e": `{"name":"e","id":"1","route_optimized":true,"state":{"ready":"READY"},
				"endpoint_url":"https://workspace.test/1/serving-endpoints/e/invocations","config":{"served_entities":[{"name":"m","entity_name":"c.s.m"}]}}`,
			"/1/serving-endpoints/e/invocations": `{"predictions":[1]}`,
		}[r.URL.Path]
		if w.Header().Set("Content-Type", "application/json"); answer == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, answer)
	}))
	target.TLS = &tls.Config{Certificates: []tls.Certificate{selfSigned(t, "workspace.test")}}
	target.Config.ErrorLog = log.New(io.Discard, "", 0)
	target.StartTLS()
	defer target.Close()
	proxy := sh.mock(func(_ int64, w http.ResponseWriter, r *http.Request) {
		far, err := net.Dial("tcp", target.Listener.Addr().String())
		if err != nil || r.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		_, _ = io.Copy(near, far)
	})
	sh.write("company.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: target.Certificate().Raw})))
	sh.env = append(sh.env, "DATABRICKS_HOST=https://workspace.test", "DATABRICKS_CLIENT_ID=id", "DATABRICKS_CLIENT_SECRET=marker-secret",
		"HTTPS_PROXY="+strings.Replace(proxy.URL, "//", "//user:marker-password@", 1))
	sh.loadtest(steadyRun + "200ms").exits(2).says("--ca-cert")
	p := sh.loadtest(steadyRun + "200ms --ca-cert company.pem").passes()
	p.expect(p.Figures != nil && p.Requests.OK == 10 && p.Client.Proxy, "a run through the proxy").keeps("marker-")
}

func TestRiskyLoadAsksFirst(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate("endpoints: [{name: shared, concurrency: 64}, {name: busy, route_optimized: true, other_qps: 30}]")
	const load = " --payload input.json --duration 200ms --warmup 0s"
	sh.loadtest("run --endpoint shared --rate 101"+load).exits(2).says("200 QPS", "--yes")
	sh.loadtest("size --endpoint shared --peak-qps 60 --payload input.json").exits(2).says("200 QPS", "--yes")
	sh.loadtest("run --endpoint busy --rate 5"+load).exits(2).says("last minute", "--yes")
	p := sh.loadtest("size --endpoint shared --peak-qps 10 --payload input.json --verify").exits(2).says("resize", "--yes")
	p.expect(server.Counts("shared").Received == 3 && server.Counts("busy").Received == 1, "probes alone")
	p = sh.loadtest("run --endpoint shared --rate 101 --yes" + load).passes()
	p.expect(p.Figures != nil && p.Requests.OK > 0, "load after --yes")
}
