package target

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

var (
	ranker = emulator.Endpoint{Name: "ranker", RouteOptimized: true, Concurrency: 8, MaxConcurrency: 16}
	plain  = emulator.Endpoint{Name: "plain", WorkloadSize: "Medium"}
)

func TestOptimizedRouteIsDiscoveredAndUsed(t *testing.T) {
	t.Parallel()
	for _, wire := range []emulator.Workspace{{}, {SchemelessURLs: true, NoDataPlaneInfo: true}} {
		config := serving(ranker)
		config.Workspace, config.Tokens.ExpiresAsText = wire, wire.SchemelessURLs
		w := start(t, config)
		target := w.resolve(Spec{Endpoint: "ranker"})
		wantSuccess(t, target, rows)
		equal(t, "route", target.Description.Route, result.Optimized)
		equal(t, "sign-in", target.Description.SignIn, "oauth-m2m")
		equal(t, "counts", w.Counts("ranker"), emulator.Counts{Received: 1, OK: 1, DataPlane: 1})
	}
}

func TestKindsAndSizes(t *testing.T) {
	t.Parallel()
	w := start(t, serving(ranker, plain,
		emulator.Endpoint{Name: "features", Kind: emulator.FeatureServing},
		emulator.Endpoint{Name: "bands", Kind: emulator.ProvisionedThroughput, Model: emulator.Model{Chunk: 950, Provisioned: 950, MaxProvisioned: 1900}},
		emulator.Endpoint{Name: "units", Kind: emulator.ModelUnits, Model: emulator.Model{Chunk: 25, Provisioned: 50}},
		emulator.Endpoint{Name: "hidden", Kind: emulator.ModelUnits, Model: emulator.Model{HideChunk: true}},
		emulator.Endpoint{Name: "shared", Kind: emulator.PayPerToken, Task: emulator.Embeddings},
		emulator.Endpoint{Name: "outside", Kind: emulator.ExternalModel, Task: emulator.Completions}))
	const chat = `{"messages":[{"role":"user","content":"hi"}],"max_tokens":2}`
	for name, want := range map[string]struct {
		kind   result.TargetKind
		task   result.Task
		entity result.Entity
		body   string
	}{
		"ranker":   {result.CustomModel, "", result.Entity{MinConcurrency: 8, MaxConcurrency: 16}, rows},
		"plain":    {result.CustomModel, "", result.Entity{WorkloadSize: "Medium", MinConcurrency: 8, MaxConcurrency: 16}, rows},
		"features": {result.Features, "", result.Entity{MinConcurrency: 4, MaxConcurrency: 4}, rows},
		"bands":    {result.Provisioned, result.Chat, result.Entity{MinThroughput: 950, MaxThroughput: 1900, Chunk: 950}, chat},
		"units":    {result.Provisioned, result.Chat, result.Entity{ModelUnits: 50, Chunk: 25}, chat},
		"hidden":   {result.Provisioned, result.Chat, result.Entity{ModelUnits: 50}, chat},
		"shared":   {result.PayPerToken, result.Embeddings, result.Entity{}, `{"input":["a few words"]}`},
		"outside":  {result.External, result.Completions, result.Entity{}, `{"prompt":"hi","max_tokens":2}`},
	} {
		target := w.resolve(Spec{Endpoint: name})
		d := target.Description
		got := d.Endpoint.Entities[0]
		equal(t, name+" traffic", got.TrafficPercent, 100)
		got.Name, got.Model, got.Version, got.WorkloadType, got.TrafficPercent = "", "", "", "", 0
		equal(t, name+" kind", d.Kind, want.kind)
		equal(t, name+" task", d.Endpoint.Task, want.task)
		equal(t, name+" size", got, want.entity)
		outcome, err := send(t, target, want.body)
		check(t, err)
		equal(t, name+" counts tokens", outcome.InputTokens > 0, want.kind.UsesTokens())
	}
}

func TestPersonalAccessToken(t *testing.T) {
	w := start(t, serving(ranker, plain))
	w.useToken()
	_, err := w.try(Spec{Endpoint: "ranker"})
	wantIs(t, err, auth.ErrNeedsOAuth)
	equal(t, "queries on any route", w.Counts("ranker").Received, 0)

	target := w.resolve(Spec{Endpoint: "plain"})
	wantSuccess(t, target, rows)
	equal(t, "route", target.Description.Route, result.Workspace)
	equal(t, "workspace id", target.Header.Get(auth.WorkspaceHeader), emulator.WorkspaceID)
}

func TestFederatedTokenIsExchanged(t *testing.T) {
	w := start(t, serving(ranker, plain))
	profiles := filepath.Join(t.TempDir(), "profiles")
	idToken := filepath.Join(t.TempDir(), "id-token")
	check(t, os.WriteFile(idToken, []byte("federated-id-token"), 0o600))
	// The emulator has no federation, so a mock OAuth server trades the CI's token for the user's.
	var oauth *httptest.Server
	oauth = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(rw, `{"token_endpoint":%q,"access_token":%q,"token_type":"Bearer","expires_in":3600}`, oauth.URL, w.UserJWT)
	}))
	defer oauth.Close()
	check(t, os.WriteFile(profiles, fmt.Appendf(nil, "[ci]\nhost=%s\nauth_type=file-oidc\ndatabricks_id_token_filepath=%s\ndiscovery_url=%s\n",
		w.Host, idToken, oauth.URL), 0o600))
	t.Setenv("DATABRICKS_CONFIG_FILE", profiles)
	for _, name := range []string{"ranker", "plain"} {
		target := must(Resolve(t.Context(), Spec{Endpoint: name, Profile: "ci"}, w.network, w.secrets))
		defer target.Close()
		wantSuccess(t, target, rows)
		equal(t, "sign-in", target.Description.SignIn, "file-oidc")
	}
	equal(t, "scoped mints", w.TokenCounts().Scoped, 1)
}

func TestSetUpErrorsNameTheNextStep(t *testing.T) {
	t.Parallel()
	config := serving(ranker, emulator.Endpoint{Name: "off", Stopped: true},
		emulator.Endpoint{Name: "unseen", Deny: []emulator.Grant{emulator.CanView}},
		emulator.Endpoint{Name: "locked", RouteOptimized: true, Deny: []emulator.Grant{emulator.CanQuery}})
	config.Tokens.CheckAtMint = true
	w := start(t, config)
	for want, spec := range map[string]Spec{
		"Check the name":                       {Endpoint: "rankr"},
		"start it":                             {Endpoint: "off", Wait: time.Hour},
		"Can Query on serving endpoint unseen": {Endpoint: "unseen"},
		"Can Query on serving endpoint locked": {Endpoint: "locked"},
		"name one target":                      {},
		"--endpoint, --index or --url":         {Endpoint: "ranker", Index: products},
		"CATALOG.SCHEMA.NAME":                  {Index: "products"},
		"give a URL with --url":                {Endpoint: w.Host},
		"leave out the Authorization":          {Endpoint: "ranker", Header: http.Header{"Authorization": {"Bearer my-own-token"}}},
		"http:// or https://":                  {URL: "ftp://127.0.0.1/x"},
		"cannot hold a password":               {URL: "http://me:opensesame@127.0.0.1/x"},
	} {
		_, err := w.try(spec)
		wantError(t, err, want)
	}
}

func TestRefusedProbesAreExplained(t *testing.T) {
	t.Parallel()
	w := start(t, serving(emulator.Endpoint{Name: "strict", Columns: []string{"price"}},
		emulator.Endpoint{Name: "chat", Kind: emulator.PayPerToken},
		emulator.Endpoint{Name: "locked", RouteOptimized: true, Deny: []emulator.Grant{emulator.CanQuery}}))
	_, err := send(t, w.resolve(Spec{Endpoint: "strict"}), rows)
	wantError(t, err, "strict answered 400", "price", "payload")
	_, err = send(t, w.resolve(Spec{Endpoint: "locked"}), rows)
	wantError(t, err, "403", "needs Can Query on serving endpoint locked")
	large := Refusal{Status: 400, Answer: []byte(`{"message":"Request size cannot exceed 4194304 bytes"}`)}
	wantError(t, w.resolve(Spec{Endpoint: "chat"}).Explain(large), "4194304", "too large")
}

func TestExplanationsHoldNoSecretOrEscape(t *testing.T) {
	t.Parallel()
	w := start(t, serving(ranker))
	target := w.resolve(Spec{Endpoint: "ranker", Header: http.Header{"X-Tenant": {"marker-header-value"}}})
	echo := fmt.Sprintf("\x1b[2J %s marker-header-value %s", w.ClientSecret, target.Authorization())
	message := target.Explain(Refusal{Status: 400, Answer: []byte(echo), Shown: true}).Error()
	for _, secret := range []string{"\x1b", w.ClientSecret, "marker-header-value", "eyJ"} {
		equal(t, "shows "+secret, strings.Contains(message, secret), false)
	}
}

func TestWaking(t *testing.T) {
	t.Parallel()
	w := start(t, serving(plain, emulator.Endpoint{Name: "sleepy", ScaleToZero: true}))
	warm, sleepy := w.resolve(Spec{Endpoint: "plain"}), w.resolve(Spec{Endpoint: "sleepy"})
	equal(t, "504 from zero", sleepy.Waking(504, nil), true)
	equal(t, "504 when warm", warm.Waking(504, nil), false)
	equal(t, "not ready", warm.Waking(404, []byte("The endpoint is not ready")), true)
	equal(t, "stopped", sleepy.Waking(400, []byte("The given endpoint is stopped")), false)
	equal(t, "a model's own words", sleepy.Waking(400, []byte("error while evaluating the model: cache not ready")), false)
	equal(t, "gateway", sleepy.Waking(429, []byte("User defined rate limit(s) exceeded")), false)
}

func TestUpdateIsWaitedOut(t *testing.T) {
	t.Parallel()
	w := start(t, serving(emulator.Endpoint{Name: "brief", Updating: time.Second}, emulator.Endpoint{Name: "long", Updating: time.Hour}))
	told := false
	brief := w.resolve(Spec{Endpoint: "brief", Wait: time.Minute, Logf: func(string, ...any) { told = true }})
	equal(t, "version", brief.Description.Endpoint.ConfigVersion, 2)
	equal(t, "wait reported", brief.UpdateWait > 0, told)

	long := w.resolve(Spec{Endpoint: "long", Wait: 100 * time.Millisecond})
	equal(t, "still updating", long.Description.Endpoint.Updating, true)
	equal(t, "waited its time", long.UpdateWait >= 100*time.Millisecond, true)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	spec := long.spec
	spec.Wait, spec.Logf = time.Hour, func(string, ...any) { interrupt() }
	_, err := Resolve(ctx, spec, w.network, w.secrets)
	wantIs(t, err, context.Canceled)
}

func TestOddDescriptions(t *testing.T) {
	w := mockWorkspace(t, map[string]string{
		servingAPI + "page": "<html>Sign in</html>",
		servingAPI + "new": `{"state":{"ready":"NOT_READY","config_update":"UPDATE_FAILED"},
			"pending_config":{"served_entities":[{"state":{"deployment_state_message":"Out of memory."}}]}}`,
		servingAPI + "nameless": `{"route_optimized":true}`,
		servingAPI + "agent": `{"task":"agent/v1/responses","telemetry_config":{"inference_table_config":{"name":"t"}},"config":{
			"served_models":[{"name":"a","model_name":"m","model_version":"1","workload_size":"Small"},{"name":"b","model_version":"2"}],
			"traffic_config":{"routes":[{"served_model_name":"a","traffic_percentage":100},{"served_model_name":"b"}]}}}`,
	})
	for name, want := range map[string]string{"page": "login page", "new": "failed to deploy (Out of memory)", "nameless": "names no URL"} {
		_, err := w.try(Spec{Endpoint: name, Wait: time.Hour})
		wantError(t, err, want)
	}
	e := w.resolve(Spec{Endpoint: "agent"}).Description.Endpoint
	equal(t, "agent that logs", e.Agent && e.InferenceTables, true)
	equal(t, "first", e.Entities[0], result.Entity{
		Name: "a", Model: "m", Version: "1", TrafficPercent: 100, WorkloadSize: "Small", MinConcurrency: 4, MaxConcurrency: 4,
	})
	equal(t, "second's traffic", e.Entities[1].TrafficPercent, 0)
}

func TestPastedURLs(t *testing.T) {
	t.Parallel()
	split := emulator.Endpoint{Name: "split", Entities: []emulator.Entity{{Name: "a", Traffic: 90}, {Name: "b", Traffic: 10}}}
	w := start(t, serving(ranker, split))
	own := w.resolve(Spec{Endpoint: "ranker"}).URL
	for _, pasted := range []string{own, own + "/", strings.TrimPrefix(own, "https://")} {
		target := w.resolve(Spec{URL: pasted})
		equal(t, "URL", target.URL, own)
		wantSuccess(t, target, rows)
	}

	_, err := send(t, w.resolve(Spec{URL: w.Host + "/serving-endpoints/ranker/invocations"}), rows)
	wantError(t, err, "route-optimized", "--endpoint ranker")

	one := w.resolve(Spec{URL: w.Host + "/serving-endpoints/split/served-models/b/invocations"})
	wantSuccess(t, one, rows)
	equal(t, "traffic to b", one.Description.Endpoint.Entities[1].TrafficPercent, 100)

	_, err = w.try(Spec{URL: w.Host + "/serving-endpoints/missing/invocations"})
	wantError(t, err, "Check the name")
}

func TestOtherURLsGetNoCredentials(t *testing.T) {
	t.Parallel()
	w := start(t, serving(ranker))
	var calls atomic.Int64
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer other.Close()
	for _, path := range []string{"/invocations", "/serving-endpoints/ranker/invocations", indexAPI + products + "/query", "/score?api_key=marker-key"} {
		target := w.resolve(Spec{URL: other.URL + path, Header: http.Header{"x-team": {"1"}}})
		equal(t, "kind", target.Description.Kind, result.PlainURL)
		equal(t, "URL", target.URL, other.URL+path)
		equal(t, "credentials", target.Authorization != nil || target.Workspace != nil || len(target.Header) != 2, false)
		equal(t, "header", target.Header.Get("X-Team"), "1")
		equal(t, "key is saved", strings.Contains(target.Description.URL, "marker-key"), false)
	}
	equal(t, "calls to the other server", calls.Load(), 0)
	equal(t, "scoped mints", w.TokenCounts().Scoped, 0)

	unconfigured := must(Resolve(t.Context(), Spec{URL: other.URL + "/serving-endpoints/x/invocations"}, w.network, w.secrets))
	equal(t, "kind with no settings", unconfigured.Description.Kind, result.PlainURL)
}

func TestRevokedTokenIsReplacedOnce(t *testing.T) {
	t.Parallel()
	config := serving(ranker)
	config.Tokens.ExpiredStatus = http.StatusForbidden
	w := start(t, config)
	target := w.resolve(Spec{Endpoint: "ranker"})
	w.RevokeTokens()
	for _, err := send(t, target, rows); err != nil; _, err = send(t, target, rows) {
		check(t, target.tokens.Err())
	}
	equal(t, "scoped mints", w.TokenCounts().Scoped, 2)
	must(target.Metrics(t.Context())) // the token for management calls was revoked too
}

func TestLastingRefusalNamesTheGrant(t *testing.T) {
	t.Parallel()
	w := start(t, serving(ranker))
	target := w.resolve(Spec{Endpoint: "ranker"})
	ctx, stop := target.Watch(t.Context())
	defer stop()
	w.Deny(emulator.CanQuery, "ranker")
	w.RevokeTokens()
	for sleep(ctx, 20*time.Millisecond) == nil {
		outcome, _ := send(t, target, rows)
		equal(t, "cause", outcome.Cause, result.CauseUnauthorized)
	}
	wantError(t, context.Cause(ctx), "Can Query on serving endpoint ranker")
}

func TestPrivateAuthority(t *testing.T) {
	w := start(t, serving(ranker))
	w.network = must(NewNetwork("", w.secrets))
	_, err := w.try(Spec{Endpoint: "ranker"})
	wantError(t, err, "certificate", "--ca-cert")

	t.Setenv("SSL_CERT_FILE", w.caFile)
	w.network = must(NewNetwork("", w.secrets))
	wantSuccess(t, w.resolve(Spec{Endpoint: "ranker"}), rows)

	_, err = NewNetwork(os.DevNull, w.secrets)
	wantError(t, err, "--ca-cert", "no PEM certificate")
}

func TestProxyVariables(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "me:p%40ss-marker@127.0.0.1:3128")
	t.Setenv("NO_PROXY", ".internal.test")
	secrets := new(auth.Secrets)
	network := must(NewNetwork("", secrets))
	equal(t, "proxy", must(network.Proxy(&url.URL{Scheme: "https", Host: "a.test"})).Host, "127.0.0.1:3128")
	equal(t, "exempt", must(network.Proxy(&url.URL{Scheme: "https", Host: "a.internal.test"})), nil)
	equal(t, "scrubbed", secrets.Scrub("p@ss-marker p%40ss-marker"), "[redacted] [redacted]")
}

func TestEveryCallTakesTheProxy(t *testing.T) {
	t.Parallel()
	w := start(t, serving(ranker))
	var tunnels atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if to := "https://" + r.Host; to != w.Host && to != w.DataPlaneHost {
			t.Errorf("a tunnel was asked for to %s", to)
			return
		}
		tunnels.Add(1)
		server := must(net.Dial("tcp", r.Host))
		defer server.Close()
		client, _, _ := http.NewResponseController(rw).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	defer proxy.Close()
	// The variables never apply to loopback, so the proxy is set by hand, with a connection for each call.
	transport := w.network.Transport.(*http.Transport)
	transport.Proxy, transport.DisableKeepAlives = http.ProxyURL(must(url.Parse(proxy.URL))), true
	wantSuccess(t, w.resolve(Spec{Endpoint: "ranker"}), rows)
	equal(t, "tunnels: host, two mints, endpoint, query", tunnels.Load(), 5)
}
