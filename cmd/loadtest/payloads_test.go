package main

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestFilesAreSentInTheirShares(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(100 * ms))
	p := sh.valid("run --url " + m.URL + " --payload candidates.csv:3 --payload requests.jsonl " +
		"--drop-columns clicked --rows 1:1,24:2 --rate 100 --duration 1s --warmup 0s --arrivals even").exits(0)
	sent := map[string]int64{}
	for _, file := range p.ByFile {
		sent[file.Name] = file.Requests.OK
	}
	p.expect(sent["candidates.csv"] == 75 && sent["requests.jsonl"] == 25, "75 and 25 requests from the two files")
	p.expect(m.received.Load() > 100 && len(p.BySize) > 1, "every request at the server, and figures by size")
}

func TestTraceGivesARunItsArrivals(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(100 * ms))
	trace := "timestamp_ms,request\n"
	for _, at := range []string{"0001", "0113", "0250", "0257", "0804", "9000"} {
		trace += "177243840" + at + ",{}\n"
	}
	sh.write("short.csv", trace)
	p := sh.valid("run --url " + m.URL + " --replay short.csv --duration 1s").exits(0)
	p.expect(p.Requests.Scheduled == 5 && p.Requests.OK == 5, "the five requests of the trace's first second")
}

func TestRaisedLimitLetsALargeRequestThrough(t *testing.T) {
	sh := newShell(t)
	var size atomic.Int64
	m := sh.mock(func(_ int64, w http.ResponseWriter, r *http.Request) {
		size.Store(r.ContentLength)
		answerAfter(0, w)
	})
	body := `{"inputs":["` + strings.Repeat("x", 17<<20) + `"]}`
	sh.write("large.json", body)
	check := "check --url " + m.URL + " --payload large.json"
	p := sh.loadtest(check).exits(2).says("limit of 16 MB", "--set payload_bytes")
	p.expect(m.received.Load() == 0, "nothing sent")
	sh.loadtest(check+" --set payload_bytes=2e7").exits(0).expect(size.Load() == int64(len(body)), "the whole body")
}
