package main

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/sizing"
)

const (
	verifyLine   = sizeLine + " --verify --yes --out v"
	modelsSecret = "marker-of-the-model"
)

func concurrencyOf(server *emulator.Server) int {
	return int(gjson.Get(server.Deployed("e"), "served_entities.0.max_provisioned_concurrency").Int())
}

// gateway is a workspace whose writes a test can count and answer.
type gateway struct {
	*emulator.Server
	url    string
	writes atomic.Int64
}

// A writeHandler answers the nth write, from 1. Calling take has the workspace act on it, and gives its status.
type writeHandler func(g *gateway, n int64, take func() int) (status int)

func passOn(_ *gateway, _ int64, take func() int) int { return take() }

// behindGateway signs the shell in to a workspace with the endpoint that sizeLine names.
func (sh *shell) behindGateway(handle writeHandler) *gateway {
	withSecret := strings.Replace(sizedEndpoint, "extra_fields:",
		"environment: {KEY: "+modelsSecret+"}, extra_fields:", 1)
	g := &gateway{Server: sh.emulate(withSecret)}
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut {
			g.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(handle(g, g.writes.Add(1), func() int {
			answer := httptest.NewRecorder()
			g.ServeHTTP(answer, r)
			return answer.Code
		}))
	}))
	sh.Cleanup(front.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	sh.write("ca.pem", string(g.CAPEM)+string(certificate))
	g.url = front.URL
	sh.env = append(sh.env, "DATABRICKS_HOST="+g.url)
	return g
}

// deployVersion2 is a colleague's deploy. It follows any update in progress, and keeps the size that it finds.
func (g *gateway) deployVersion2() {
	for status := http.StatusConflict; status == http.StatusConflict; time.Sleep(10 * ms) {
		config := strings.Replace(g.Deployed("e"), `"entity_version":"1"`, `"entity_version":"2"`, 1)
		status = callAsColleague(g.Server, http.MethodPut, "/api/2.0/serving-endpoints/e/config", config).Code
	}
}

func callAsColleague(server *emulator.Server, method, path, body string) *httptest.ResponseRecorder {
	r, answer := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+server.PAT)
	server.ServeHTTP(answer, r)
	return answer
}

func (g *gateway) resized() bool { return concurrencyOf(g.Server) != 4 }

func TestVerifyPutsTheSizeBackThroughFailedWrites(t *testing.T) {
	sh := newShell(t)
	var undos atomic.Int64
	g := sh.behindGateway(func(g *gateway, n int64, take func() int) int {
		switch {
		case n == 1:
			take()
			return http.StatusGatewayTimeout
		case g.resized() && undos.Add(1) == 1:
			return http.StatusInternalServerError
		}
		return take()
	})
	p := sh.valid(verifyLine).exits(0).finds("restored")
	p.expect(p.Recommendation.Basis == sizing.BasisVerified && !g.resized() && undos.Load() > 1, "a proof, undone")
	p.expect(gjson.Get(g.Deployed("e"), "served_entities.0.owner").Str == "search", "unknown fields kept")
	p.keeps(modelsSecret)
	sh.loadtest("report v").exits(0)
}

func TestKeptSizeStaysUntilItIsRestored(t *testing.T) {
	sh := newShell(t)
	g := sh.behindGateway(passOn)
	p := sh.valid(verifyLine+" --keep").exits(0).finds("kept").says("stays and is billed", "loadtest restore v")
	r := p.Recommendation
	p.expect(r.Basis == sizing.BasisVerified && concurrencyOf(g.Server) == r.MaxConcurrency, "the proved size")
	sh.loadtest("restore v").exits(0).finds("restored").expect(!g.resized(), "the original size")
	p = sh.loadtest("report v").exits(0).finds("restored")
	p.expect(!p.has("kept"), "a report that knows of the restore")
}

func TestDeployDuringTheProofSurvivesAndVoidsIt(t *testing.T) {
	sh := newShell(t)
	g := sh.behindGateway(passOn)
	p := sh.start(verifyLine + " --keep")
	p.until("the resize", g.resized)
	sent := g.Counts("e").Received
	p.until("the proof", func() bool { return g.Counts("e").Received > sent })
	g.deployVersion2()
	p.wait().exits(3).finds("not_verified").finds("restored").says("someone else")
	version := gjson.Get(g.Deployed("e"), "served_entities.0.entity_version").Str
	p.expect(version == "2" && !g.resized(), "their version at the original size")
}

func TestRunThatIsNotPutBackCannotPass(t *testing.T) {
	sh := newShell(t)
	var mended atomic.Bool
	g := sh.behindGateway(func(g *gateway, _ int64, take func() int) int {
		if g.resized() && !mended.Load() {
			return http.StatusInternalServerError
		}
		return take()
	})
	sh.loadtest(verifyLine + " --wait 1s").exits(3).finds("not_restored").finds("restore_failed").
		says("loadtest restore v")
	sh.loadtest("report v").exits(3).finds("not_restored")
	sh.loadtest("restore v --wait 1s").exits(3).finds("restore_failed").expect(g.resized(), "the trial size still")
	mended.Store(true)
	sh.loadtest("restore v").exits(0).expect(!g.resized(), "the original size")
	p := sh.loadtest("report v").finds("restored")
	p.expect(!p.has("not_restored") && !p.has("restore_failed"), "nothing outstanding")
}

func TestInterruptedVerifyPutsTheEndpointBack(t *testing.T) {
	sh := newShell(t)
	g := sh.behindGateway(passOn)
	p := sh.start(verifyLine).until("the resize", g.resized)
	_ = p.cmd.Process.Signal(syscall.SIGINT)
	p.wait().exits(130).finds("restored").expect(p.Partial && !g.resized(), "the original size")
	p = sh.loadtest("report v/before-verify")
	p.expect(!p.Partial && p.Recommendation.MaxConcurrency > 4, "the sizing kept")
}

func TestKilledVerifyIsFinishedByRestore(t *testing.T) {
	sh := newShell(t)
	killed := make(chan struct{})
	g := sh.behindGateway(func(_ *gateway, _ int64, take func() int) int {
		status := take()
		select { // it dies without hearing that its write was taken
		case <-killed:
		case <-sh.Context().Done():
		}
		return status
	})
	p := sh.start(verifyLine).until("the resize", g.resized)
	_ = p.cmd.Process.Kill()
	p.wait().says("loadtest restore v")
	close(killed)

	sh.loadtest("report v").exits(3).finds("not_restored").
		says("may still be resized", "min 4, max 4", "loadtest restore v")
	sh.loadtest("report v/before-verify").finds("not_restored")
	sh.env = append(sh.env, "DATABRICKS_HOST="+g.Host)
	sh.loadtest("restore v").exits(2).says(g.url, g.Host).expect(g.resized(), "no write to another workspace")
	sh.env = append(sh.env, "DATABRICKS_HOST="+g.url)
	for range 2 {
		p = sh.loadtest("restore v").exits(0).finds("restored")
		p.expect(!g.resized() && g.writes.Load() == 2, "one write to put it back").keeps(modelsSecret)
	}
	p = sh.loadtest("report v").exits(3).finds("restored")
	p.expect(!p.has("not_restored"), "nothing outstanding")
}

func TestQuestionNamesWhatMayNotBeUndone(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(`{search_endpoints: [{name: finder}], indexes: [{name: a.b.c, endpoint: finder, dimension: 4},
		{name: a.b.d, endpoint: finder, dimension: 4}],
		endpoints: [{name: theirs, route_optimized: true, deny: [can_manage]},
			{name: chat, kind: provisioned_throughput}]}`)
	sh.write("vectors.jsonl", `{"query_vector":[1,2,3,4]}`)
	const goal = " --peak-qps 10 --verify"
	sh.loadtest("size --index a.b.c --payload vectors.jsonl"+goal).exits(2).
		says("resize finder", "no target_qps to go back to", "stays and is billed", "all 2 indexes", "--yes")
	sh.loadtest("size --endpoint chat --payload prompts.txt --max-tokens 4"+goal).exits(2).
		says("burst_scaling_enabled", "--yes")
	p := sh.loadtest("size --endpoint theirs --payload input.json --yes" + goal).exits(2).says("Can Manage")
	p.expect(server.Counts("theirs").Received == 1, "a refusal before any load")
}

// killedSizing is the least of a run that was killed while it sized an endpoint of 4.
const killedSizing = `{"format":1,"command":"size","partial":true,"steps":[],"timelines":[],
	"target":{"kind":"custom_model","name":"e","endpoint":{"served_entities":[
		{"name":"e-1","min_provisioned_concurrency":4,"max_provisioned_concurrency":4}]}}}`

func (sh *shell) writeKilledSizing() {
	if err := os.Mkdir(sh.path("v"), 0o755); err != nil {
		sh.Fatal(err)
	}
	sh.write("v/run.json", killedSizing)
}

func TestRestoreLeavesSomeoneElsesSize(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(`{search_endpoints: [{name: finder, target_qps: 700}],
		indexes: [{name: a.b.c, endpoint: finder, dimension: 4}]}`)
	sh.writeKilledSizing()
	described := callAsColleague(server, http.MethodGet, "/api/2.0/vector-search/endpoints/finder", "")
	id := gjson.Get(described.Body.String(), "id").Raw
	before := `{"id":` + id + `,"sizes":[{"target_qps":500}]}`
	sh.write("v/resize.json", `{"format":1,"state":"outstanding","workspace":"`+server.Host+`","endpoint":"finder",
		"search":true,"original":`+before+`,"seen":`+before+`,
		"writes":[{"sizes":[{"target_qps":900}],"outcome":"accepted"}]}`)
	for _, command := range []string{"restore v", "restore v", "report v"} {
		sh.loadtest(command).exits(3).finds("resized_by_others").says("had target_qps 500", "seen at target_qps 700")
	}
	sh.startCommand("loadtest", "restore", "v").wait().exits(3).says("finder is not back")
}

func TestRestoreWithoutAUsableRecord(t *testing.T) {
	sh := newShell(t)
	sh.writeKilledSizing()
	sh.loadtest("restore nowhere").exits(2).says("nowhere", "no saved run")
	sh.loadtest("restore v").exits(0).finds("nothing_to_restore")

	sh.write("v/original-config.json", "{}")
	sh.loadtest("restore v").exits(2).says("earlier release", "e had min 4, max 4")
	sh.loadtest("report v").exits(3).finds("resize_unknown").says("e had min 4, max 4")

	for record, complaint := range map[string]string{
		`{"format":1,`: "damaged", `{"format":1}`: "damaged", `{"format":99}`: "upgrade",
	} {
		sh.write("v/resize.json", record)
		sh.loadtest("restore v").exits(2).says(complaint)
		sh.loadtest("report v").exits(3).finds("resize_unknown").says(complaint)
	}
}
