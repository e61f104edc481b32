package main

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/sizing"
)

// 100 QPS hold 20 slots for 200 ms each, so 28 is the least that stays at or under 80% use.
const (
	sizedEndpoint = `{workspace: {update_delay: 200ms}, endpoints: [{name: e, route_optimized: true, concurrency: 4,
		service: {mean: 200ms}, queue: {depth: 16}, overhead: 100ms, extra_fields: {owner: search}}]}`
	sizeLine = "size --endpoint e --payload requests.jsonl --peak-qps 100 --slo p95<1s --slo errors<2% --budget 12s"
)

func TestFormulaAlone(t *testing.T) {
	sh := newShell(t)
	for line, want := range map[string]int{"100 --latency 200ms": 20, "100 --latency 400ms": 40, "60 --latency 350ms": 24, "400 --latency 70ms": 28} {
		p := sh.loadtest("size --peak-qps " + line).exits(0)
		p.expect(p.Recommendation.FormulaConcurrency == want && p.Recommendation.Basis == sizing.BasisFormula, "QPS x seconds, up to a multiple of 4")
	}
}

func TestSizeLeavesOutTimeThatHoldsNoSlot(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate(sizedEndpoint)
	original := server.Deployed("e")
	p := sh.valid(strings.Replace(sizeLine, "12s", "25s", 1) + " --yes --out sized").exits(0)
	r := p.Recommendation
	p.expect(r.MaxConcurrency >= 28 && r.MaxConcurrency <= 36 && r.Bottleneck == sizing.LimitConcurrency, "about 28, and not the 40 of the client's latency")
	p.expect(server.Deployed("e") == original, "no change to the endpoint")

	sent := server.Counts("e").Received
	p = sh.loadtest("size --from sized --peak-qps 1000 --baseline-qps 100").exits(0)
	p.expect(p.Recommendation.MaxConcurrency >= 252 && p.Recommendation.MinConcurrency == r.MaxConcurrency && server.Counts("e").Received == sent, "another goal, with no load")
	p = sh.loadtest("size --from sized --slo p95<150ms").exits(1)
	p.expect(p.Recommendation.MaxConcurrency == 0, "no size for a model that is too slow")
}

// One worker behind an endless queue, as mlflow models serve is.
func TestSizeOfAURLKeepsToItsBudgetAndDoesNotFloodIt(t *testing.T) {
	sh := newShell(t)
	worker := make(chan struct{}, 1)
	var waiting, most atomic.Int64
	m := sh.mock(func(_ int64, w http.ResponseWriter, _ *http.Request) {
		most.Store(max(most.Load(), waiting.Add(1)))
		worker <- struct{}{}
		answerAfter(20*ms, w)
		waiting.Add(-1)
		<-worker
	})
	line := "size --url " + m.URL + " --payload input.json --peak-qps 500 --budget 15s --current-concurrency 1"
	p := sh.valid(line).exits(0)
	var took float64
	for _, step := range p.Steps {
		took += step.Seconds
	}
	// 10 erlangs take 16 workers at 80% use.
	p.expect(p.Recommendation.MaxConcurrency >= 16 && p.Recommendation.MaxConcurrency <= 28 && !p.has("slots_unknown"), "about 16")
	p.expect(most.Load() <= 40 && took < 15, "a short queue, within the budget")

	sh.emulate("")
	sh.loadtest("size --endpoint ranker --payload requests.jsonl --peak-qps 10 --current-concurrency 4").exits(2).says("--current-concurrency")
}

func TestEndpointThatIsUpdatedMidwayIsNotSized(t *testing.T) {
	sh := newShell(t)
	sh.emulate("endpoints: [{name: e, route_optimized: true, concurrency: 4, updating: 1m}]")
	p := sh.loadtest("size --endpoint e --payload requests.jsonl --peak-qps 20 --budget 2s --wait 0s --yes").exits(3).finds("target_changed")
	p.expect(p.Recommendation.MaxConcurrency == 0, "no size")
}

func TestCheckReviewsWithoutLoad(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate("")
	p := sh.loadtest("check --endpoint classifier --payload candidates.csv --rows 2 --peak-qps 2000").finds("scale_to_zero")
	p.expect(server.Counts("classifier").Received == 1 && len(p.Preview) > 0 && p.exit == 1, "one probe, a preview, and a goal over the route's limit")
	for _, target := range []string{"--endpoint ranker", "--index shop.ml.products", "--index shop.ml.images", "--endpoint chat --payload prompts.txt"} {
		sh.loadtest("check " + target).exits(0)
	}
}

func TestNightlyRunWakesItsEndpointAndWaitsOutAnUpdate(t *testing.T) {
	sh := newShell(t)
	sh.emulate(`endpoints: [{name: e, route_optimized: true, concurrency: 64, scale_to_zero: true, cold_start: 2s},
		{name: changing, route_optimized: true, concurrency: 64, updating: 6s}]`)
	p := sh.loadtest(strings.Replace(steadyRun, "--endpoint e", "--endpoint changing", 1) + "1s")
	p.expect(p.Probe.UpdateWait > 0 && p.Target.Endpoint.ConfigVersion == 2, "a test of the new configuration")
	p = sh.loadtest(steadyRun + "1s").passes()
	p.expect(p.Probe.ColdStart >= 2*time.Second && p.Latency.Max < 2000, "the cold start reported apart")
}

func TestTokenBudgetStopsTheLoad(t *testing.T) {
	sh := newShell(t)
	sh.emulate("")
	p := sh.loadtest("run --endpoint chat --payload prompts.txt --max-tokens 16 --rate 10 --duration 100s --warmup 0s --token-budget 1500").exits(3).says("--token-budget")
	p.expect(p.Partial && p.Tokens.Output > 0 && p.Tokens.Input+p.Tokens.Output <= 1500 && p.FirstToken.P50 < p.Latency.P50, "a stop within the budget")
}

func TestBrokenStreamsFailDespiteTheir200(t *testing.T) {
	sh := newShell(t)
	sh.emulate("endpoints: [{name: cut, kind: pay_per_token, model: {stream_fault: early_end}}, {name: broken, kind: pay_per_token, model: {stream_fault: error}}]")
	for _, name := range []string{"cut", "broken"} {
		sh.loadtest("run --payload prompts.txt --rate 5 --duration 1s --endpoint " + name).exits(2).says("stream")
	}
}

func TestModelThatRefusesStreamOptionsIsStillMeasured(t *testing.T) {
	sh := newShell(t)
	sh.emulate("endpoints: [{name: e, kind: pay_per_token, model: {no_stream_options: true}}]")
	p := sh.loadtest("run --endpoint e --payload prompts.txt --rate 5 --duration 1s --warmup 0s --arrivals even").passes().finds("no_stream_options")
	p.expect(p.Requests.OK == 5 && p.Tokens.Output > 0, "five replies with their tokens")
}

func TestDemo(t *testing.T) {
	sh := newShell(t)
	// The demo must not look at the environment's workspace.
	sh.env = append(sh.env, "DATABRICKS_HOST=https://127.0.0.1:1", "DATABRICKS_AUTH_TYPE=pat", "DATABRICKS_TOKEN=unused")
	p := sh.valid("demo").exits(0).finds("emulator")
	r := p.Recommendation
	p.expect(r.MaxConcurrency >= 52 && r.MinConcurrency >= 16 && r.MinConcurrency < r.MaxConcurrency && p.Latency.P50 > 10, "room for 2,000 QPS of 20 ms")
	// A mean of 1,041 QPS keeps 21 slots busy.
	mean := r.Cost.ExpectedPerMonth / 730
	p.expect(mean > 21/0.8 && mean < 0.9*float64(r.MaxConcurrency) && !p.has("short_traffic"), "a bill for the week")
}
