package main

import (
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

// A request of n rows holds a slot for 40 + 5n ms, so 400 rows a second keep 16/n + 2 slots busy: 18 for one row, which
// takes 24 at 80% use, and 4 for eight, which takes 8. Requests of 100 rows would take 4, but are too slow.
const (
	batchEndpoint = `endpoints: [{name: e, route_optimized: true,
		service: {mean: 40ms, per_row: 5ms}, queue: {depth: 16}}]`
	tryRowsLine = "size --endpoint e --payload candidates.csv --peak-rows 400 --try-rows "
)

func TestTryRowsFindsTheCheapestBatchThatIsQuickEnough(t *testing.T) {
	sh := newShell(t)
	sh.emulate(batchEndpoint)
	p := sh.untilValid(func() *process {
		p := sh.loadtest(tryRowsLine + "8,100,1 --slo p90<400ms --slo errors<2% --budget 45s --yes --out batches")
		for _, c := range p.Choices { // a late client shows in the runs, and not in their table
			p.Findings = append(p.Findings, sh.loadtest("report "+c.Folder).Findings...)
		}
		return p
	}).exits(0)
	p.expect(len(p.Choices) == 3 && strings.Count(p.stderr.String(), "Plan  ") == 1, "three options from one plan")
	one, eight, hundred := p.Choices[0], p.Choices[1], p.Choices[2]
	p.expect(one.Rows == 1 && !one.Cheapest && one.Recommendation.MaxConcurrency >= 24, "24 or more for single rows")
	p.expect(eight.Rows == 8 && eight.Cheapest && eight.Recommendation.MaxConcurrency == 8, "8 slots for 8 rows")
	p.expect(hundred.Verdict == result.Fail && hundred.Reason != "", "100 rows to be too slow")
	const dollars, millionRows = 8 * 730 * 0.07, 400 * 730 * 3600 / 1e6
	p.expect(math.Abs(eight.PerMillionRows-dollars/millionRows) < 1e-9 && eight.FillMillis == 17.5, "its cost and wait")

	page, _ := os.ReadFile(sh.path("batches/report.html"))
	p.expect(strings.Contains(string(page), "The cheapest that meets the goal is 8 rows"), "the page")
	sh.loadtest("report batches").exits(0).says(`"cheapest": true`)
	again := sh.loadtest("choose batches --peak-rows 800 --set usd_per_dbu=1").exits(0)
	again.expect(again.Choices[1].Cheapest && again.Choices[1].PeakQPS == 100, "the same winner at another goal")
	sh.loadtest("choose batches --slo p90<20ms").exits(1)
	sh.loadtest("choose batches --peak-qps 100").exits(2).says("--peak-rows")
	sh.loadtest("choose batches batches/rows-8").exits(2).says("twice")
}

func TestARefusedBatchSizeLosesNoOther(t *testing.T) {
	sh := newShell(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 1000 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		answerAfter(ms, w)
	}))
	sh.Cleanup(server.Close)
	p := sh.loadtest("size --url " + server.URL + " --payload candidates.csv --try-rows 1,64,2000 --peak-rows 50 " +
		"--budget 3s --set payload_bytes=20000")
	p.expect(len(p.Choices) == 3, "every size in the table")
	p.expect(p.Choices[1].Verdict == result.Fail && strings.Contains(p.Choices[1].Reason, "413"),
		"the server's refusal")
	p.expect(p.Choices[2].Verdict == result.Fail && strings.Contains(p.Choices[2].Reason, "payload_bytes"), "the limit")
	first := sh.loadtest("report " + p.Choices[0].Folder)
	first.expect(!first.Partial && len(first.Steps) > 0, "the size that was served to be measured and saved")
}

func TestTryRowsRefusesWhatItCannotUse(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate("")
	const line = "size --payload candidates.csv --try-rows 1,8 --peak-rows 100 "
	for _, flag := range []string{
		"--rows 4", "--peak-qps 10", "--baseline-qps 5", "--verify", "--from run", "--latency 1s", "--shard 0/2",
		"--traffic trace.csv", "--baseline runs", "--raw raw.bin",
	} {
		sh.loadtest(line + "--endpoint ranker " + flag).exits(2).says(strings.Fields(flag)[0] + " does not apply")
	}
	for _, target := range []string{"--index shop.ml.products", "--endpoint embeddings"} {
		sh.loadtest(line + target).exits(2).says("--try-rows does not apply")
	}
	for flags, words := range map[string]string{
		"--try-rows 1,8": "--peak-rows", "--peak-rows 10": "--try-rows", "--try-rows 8,8 --peak-rows 10": "twice",
		"--try-rows 0 --peak-rows 10": "no number of rows", "--try-rows 2 --peak-rows 10": "whole request bodies",
	} {
		sh.loadtest("size --endpoint ranker --payload requests.jsonl " + flags).exits(2).says(words)
	}
	if left, _ := os.ReadDir(sh.path("loadtest-runs")); len(left) > 0 || server.Counts("ranker").Received > 0 {
		t.Errorf("a refusal sent a request, or left %v behind", left)
	}
}
