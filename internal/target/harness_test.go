package target

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	rows      = `{"dataframe_records":[{"a":1}]}`
	textQuery = `{"columns":["id"],"query_text":"red shoes","debug_level":1}`
	products  = "shop.ml.products"
)

var foreign = regexp.MustCompile(`(?i)^(DATABRICKS|ARM|GOOGLE|ACTIONS|SSL)_|_PROXY$`)

// TestMain keeps the machine's own workspace, identity and proxy out of the tests.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); foreign.MatchString(name) {
			os.Unsetenv(name)
		}
	}
	os.Setenv("DATABRICKS_CONFIG_FILE", os.DevNull)
	os.Setenv("DATABRICKS_AUTH_TYPE", "pat")
	m.Run()
}

// workspace is an emulator and a way to reach it.
type workspace struct {
	*emulator.Server
	t       *testing.T
	caFile  string
	network Network
	secrets *auth.Secrets
}

func start(t *testing.T, config emulator.Config) *workspace {
	t.Helper()
	if config.Workspace.UpdateDelay == 0 {
		config.Workspace.UpdateDelay = 80 * time.Millisecond
	}
	server := must(emulator.Start(config))
	t.Cleanup(server.Close)
	w := &workspace{Server: server, t: t, caFile: filepath.Join(t.TempDir(), "ca.pem"), secrets: new(auth.Secrets)}
	check(t, os.WriteFile(w.caFile, server.CAPEM, 0o600))
	w.network = must(NewNetwork(w.caFile, w.secrets))
	return w
}

func serving(endpoints ...emulator.Endpoint) emulator.Config {
	return emulator.Config{Endpoints: endpoints}
}

// searching has one index, of four dimensions unless the embedder makes its vectors.
func searching(host emulator.SearchEndpoint, x emulator.Index, embedders ...emulator.Endpoint) emulator.Config {
	host.Name, host.Service.Mean, x.Name, x.Endpoint = "search", time.Millisecond, products, "search"
	if len(embedders) == 0 {
		x.Dimension = 4
	}
	for i := range embedders {
		embedders[i].Task, embedders[i].Model.Dimension = emulator.Embeddings, 4
	}
	return emulator.Config{Endpoints: embedders, SearchEndpoints: []emulator.SearchEndpoint{host}, Indexes: []emulator.Index{x}}
}

// try resolves as the service principal, unless useToken has been called.
func (w *workspace) try(spec Spec) (*Target, error) {
	if os.Getenv("DATABRICKS_TOKEN") == "" {
		spec.Principal = &auth.Principal{Host: w.Host, ClientID: w.ClientID, ClientSecret: w.ClientSecret}
	}
	target, err := Resolve(w.t.Context(), spec, w.network, w.secrets)
	if err == nil {
		w.t.Cleanup(target.Close)
	}
	return target, err
}

func (w *workspace) resolve(spec Spec) *Target {
	w.t.Helper()
	target, err := w.try(spec)
	check(w.t, err)
	return target
}

func (w *workspace) useToken() {
	w.t.Setenv("DATABRICKS_HOST", w.Host)
	w.t.Setenv("DATABRICKS_TOKEN", w.PAT)
}

// send makes one query as the engine would, and returns its outcome, and its explanation if it failed.
func send(t *testing.T, target *Target, body string) (attack.Outcome, error) {
	t.Helper()
	authorization := target.Authorization()
	status, answer, err := target.post(t.Context(), []byte(body))
	check(t, err)
	outcome := target.Judge.Judge(&attack.Reply{Status: status, Head: answer, Authorization: authorization})
	if outcome.Kind == attack.OK {
		return outcome, nil
	}
	refusal := Refusal{Status: status, Cause: outcome.Cause, Sent: []byte(body), Answer: answer, Shown: true}
	return outcome, target.Explain(refusal)
}

func wantSuccess(t *testing.T, target *Target, body string) {
	t.Helper()
	_, err := send(t, target, body)
	check(t, err)
}

// mockWorkspace answers management calls with fixed bodies, by path, and is signed in to with a token.
func mockWorkspace(t *testing.T, answers map[string]string) *workspace {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, ok := answers[r.URL.Path]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(answer))
	}))
	t.Cleanup(server.Close)
	w := &workspace{Server: &emulator.Server{Host: server.URL, PAT: "dapi-mock-token"}, t: t, secrets: new(auth.Secrets)}
	w.network = must(NewNetwork("", w.secrets))
	w.useToken()
	return w
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("error lacks %q: %v", phrase, err)
		}
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// codes lists the codes of findings.
func codes(findings []result.Finding) string {
	var all []string
	for _, f := range findings {
		all = append(all, f.Code)
	}
	return strings.Join(all, " ")
}
