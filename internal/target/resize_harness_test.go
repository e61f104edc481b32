package target

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

const (
	restoreWait  = 15 * time.Minute
	plainSecret  = "marker-plain-key"
	stageHost    = "https://workspace.test"
	stageService = "e"
)

var variables = map[string]string{"API_KEY": plainSecret, "DB": "{{secrets/shop/db}}"}

// sizeKind is one way in which an endpoint is sized, and two larger sizes to give it.
type sizeKind struct {
	config        emulator.Config
	first, second sizing.Recommendation
}

func oneEndpoint(e emulator.Endpoint) emulator.Config {
	e.Name, e.Environment = stageService, variables
	return serving(e)
}

func pinnedAt(size int) sizing.Recommendation {
	return sizing.Recommendation{MinConcurrency: size, MaxConcurrency: size}
}

func splitAt(a, b int) (to sizing.Recommendation) {
	for name, size := range map[string]int{"a": a, "b": b} {
		to.Entities = append(to.Entities, sizing.EntitySize{Name: name, MinConcurrency: size, MaxConcurrency: size})
	}
	return to
}

func tokensAt(size int) sizing.Recommendation {
	return sizing.Recommendation{MinThroughput: size, MaxThroughput: size}
}

var sizeKinds = map[string]sizeKind{
	"concurrency": {oneEndpoint(emulator.Endpoint{Concurrency: 4, MaxConcurrency: 8}), pinnedAt(24), pinnedAt(48)},
	"workload size": {
		oneEndpoint(emulator.Endpoint{
			WorkloadSize: "Small", ScaleToZero: true, ExtraFields: map[string]string{"new": "x"},
		}),
		pinnedAt(24), pinnedAt(48),
	},
	"split": {
		oneEndpoint(emulator.Endpoint{Entities: []emulator.Entity{
			{Name: "a", Traffic: 80, Concurrency: 8}, {Name: "b", Traffic: 15}, {Name: "c", Traffic: 5},
		}}),
		splitAt(24, 12), splitAt(48, 12),
	},
	"throughput": {
		oneEndpoint(emulator.Endpoint{Kind: emulator.ProvisionedThroughput}), tokensAt(3000), tokensAt(5000),
	},
	"model units": {
		oneEndpoint(emulator.Endpoint{Kind: emulator.ModelUnits, Model: emulator.Model{NoBurstScaling: true}}),
		sizing.Recommendation{ModelUnits: 150}, sizing.Recommendation{ModelUnits: 250},
	},
	"target": {
		searching(bought, emulator.Index{}),
		sizing.Recommendation{TargetQPS: 900}, sizing.Recommendation{TargetQPS: 1200},
	},
	"first target": {
		searching(emulator.SearchEndpoint{}, emulator.Index{}),
		sizing.Recommendation{TargetQPS: 900}, sizing.Recommendation{TargetQPS: 1200},
	},
}

// stage is a workspace in memory and in virtual time, with a place to step between it and the client.
type stage struct {
	sizeKind
	t       *testing.T
	server  *emulator.Server
	folder  string
	search  bool
	secrets *auth.Secrets
	target  *Target
	// original is the configuration at the start, as deployed gives it.
	original string
	// between, if set, answers the client's calls. It may pass them on.
	between func(r *http.Request, pass func() answer) answer
	writes  int
}

// answer is an HTTP reply, or a broken connection if its status is zero.
type answer struct {
	status int
	body   string
}

func erring(status int) answer {
	return answer{status, `{"error_code":"INTERNAL_ERROR","message":"Please try again later"}`}
}

func onStage(t *testing.T, kind sizeKind, update time.Duration, test func(*stage)) {
	t.Helper()
	kind.config.Workspace.UpdateDelay = update
	folder := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := &stage{sizeKind: kind, t: t, folder: folder, search: len(kind.config.Indexes) > 0}
		s.secrets = new(auth.Secrets)
		s.server = must(emulator.InMemory(kind.config))
		s.server.DataPlaneHost = "https://data.test"
		s.target = must(Resolve(t.Context(), s.spec(), Network{Transport: s}, s.secrets))
		s.target.Close()
		s.original = s.deployed()
		test(s)
	})
}

func (s *stage) spec() Spec {
	spec := Spec{Endpoint: stageService}
	if s.search {
		spec = byName
	}
	spec.Principal = &auth.Principal{Host: stageHost, ClientID: s.server.ClientID, ClientSecret: s.server.ClientSecret}
	spec.Wait, spec.Logf = restoreWait, func(string, ...any) {}
	return spec
}

func (s *stage) RoundTrip(r *http.Request) (*http.Response, error) {
	body := must(io.ReadAll(cmp.Or(r.Body, io.ReadCloser(http.NoBody))))
	pass := func() answer { return s.serve(r.Method, r.URL.String(), r.Header, body) }
	var a answer
	if isWrite(r) {
		s.writes++
	}
	if s.between != nil && strings.HasPrefix(r.URL.Path, "/api/") {
		a = s.between(r, pass)
	} else {
		a = pass()
	}
	if a.status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{
		StatusCode: a.status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(a.body)), Request: r,
	}, nil
}

func isWrite(r *http.Request) bool { return r.Method == http.MethodPut || r.Method == http.MethodPatch }

func (s *stage) serve(method, url string, header http.Header, body []byte) answer {
	request, recorder := must(http.NewRequest(method, url, bytes.NewReader(body))), httptest.NewRecorder()
	request.Header = header
	s.server.ServeHTTP(recorder, request)
	return answer{recorder.Code, recorder.Body.String()}
}

// onWrites answers the client's writes alone, which are numbered from 1.
func (s *stage) onWrites(respond func(n int, pass func() answer) answer) {
	before := s.writes
	s.between = func(r *http.Request, pass func() answer) answer {
		if !isWrite(r) {
			return pass()
		}
		return respond(s.writes-before, pass)
	}
}

// direct makes a call as someone else would.
func (s *stage) direct(method, path string, body []byte) answer {
	return s.serve(method, stageHost+path, http.Header{"Authorization": {"Bearer " + s.server.PAT}}, body)
}

func (s *stage) describe() answer {
	if s.search {
		return s.direct(http.MethodGet, searchPath("search"), nil)
	}
	return s.direct(http.MethodGet, endpointPath(stageService), nil)
}

func (s *stage) busy() bool { return strings.Contains(s.describe().body, "IN_PROGRESS") }

// deployed is the configuration as it was written, with its keys in order.
func (s *stage) deployed() string {
	if s.search {
		return fmt.Sprintf(`{"target_qps":%d}`, gjson.Get(s.describe().body, "scaling_info.requested_target_qps").Int())
	}
	return edited(s.server.Deployed(stageService), func(object) {})
}

// wantDeployed first leaves time for anything that is still on its way.
func (s *stage) wantDeployed(want string) {
	s.t.Helper()
	time.Sleep(24 * time.Hour)
	equal(s.t, "deployed", s.deployed(), want)
}

func edited(config string, edit func(config object)) string {
	var o object
	if err := json.Unmarshal([]byte(config), &o); err != nil {
		panic(err)
	}
	edit(o)
	return string(must(json.Marshal(o)))
}

// colleague starts an update of the live configuration, and reports whether the workspace took it.
func (s *stage) colleague(edit func(config object)) bool {
	method, path, body := http.MethodPut, endpointPath(stageService)+"/config", edited(s.deployed(), edit)
	if s.search {
		method, path = http.MethodPatch, searchPath("search")
	} else if strings.Contains(body, "provisioned_model_units") {
		path, body = servingAPI+"pt/"+stageService+"/config", `{"config":`+body+`}`
	}
	a := s.direct(method, path, []byte(body))
	if a.status != http.StatusOK && a.status != http.StatusConflict {
		s.t.Fatalf("the colleague's update: %v", a)
	}
	return a.status == http.StatusOK
}

func firstEntity(config object) object { return config["served_entities"].([]any)[0].(object) }

func deployVersion(config object) {
	firstEntity(config)["entity_version"] = "2"
	firstEntity(config)["environment_vars"] = object{"THEIRS": "marker-their-key"}
}

func renameEntity(config object) {
	deployVersion(config)
	firstEntity(config)["name"] = "renamed"
	route := config["traffic_config"].(object)["routes"].([]any)[0].(object)
	route["served_entity_name"], route["served_model_name"] = "renamed", "renamed"
}

// setOwnSize gives the first entity a size that is neither the original nor one of a sizeKind's.
func setOwnSize(config object) {
	if config["target_qps"] != nil {
		config["target_qps"] = 700
		return
	}
	switch entity := firstEntity(config); {
	case entity["provisioned_model_units"] != nil:
		entity["provisioned_model_units"] = 200
	case entity["max_provisioned_throughput"] != nil:
		entity["min_provisioned_throughput"], entity["max_provisioned_throughput"] = 2000, 4000
	default:
		delete(entity, "workload_size")
		entity["min_provisioned_concurrency"], entity["max_provisioned_concurrency"] = 16, 32
		entity["scale_to_zero_enabled"] = false
	}
}

func (s *stage) plan() *Resize {
	s.t.Helper()
	r, err := s.target.PlanResize(s.t.Context(), restoreWait)
	check(s.t, err)
	r.RecordIn(s.folder)
	return r
}

// resized has the first size applied.
func (s *stage) resized() *Resize {
	s.t.Helper()
	r := s.plan()
	check(s.t, r.Apply(s.t.Context(), &s.first))
	return r
}

// resume signs in anew and knows only what is in the folder, as the restore command does.
func (s *stage) resume() *Resize {
	s.t.Helper()
	record, err := result.OpenResize(s.folder)
	check(s.t, err)
	r, err := ResumeResize(s.t.Context(), s.folder, record, s.spec(), Network{Transport: s}, s.secrets)
	check(s.t, err)
	return r
}

func (s *stage) wantRestore(r *Resize, state result.ResizeState) {
	s.t.Helper()
	check(s.t, r.Restore(s.t.Context()))
	equal(s.t, "saved state", must(result.OpenResize(s.folder)).State, state)
}
