package main

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// Injected delays are floors. The ceilings here are loose, as the machine may be busy.

func TestClientBacklogIsNeverAPass(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(200 * ms))
	p := sh.loadtest(m.run("--rate 100 --duration 2s --max-in-flight 5 --slo p50<1s --out backlog")).exits(3).finds("client_in_flight")
	p.expect(p.Requests.Scheduled == 200 && p.Requests.Unsent > 0 && p.Requests.Sent == m.received.Load()-1, "every request accounted for")
	p.expect(p.Service.P50 >= 200 && p.Service.P50 < 500 && p.Latency.P50 > 1000 && p.SendLag.P50 > 700, "service time and lag told apart")
	p = sh.loadtest("size --from backlog --peak-qps 100").exits(3)
	p.expect(p.Recommendation == nil, "no size from an invalid run")
}

func TestQuickRefusalsDoNotFlatterLatency(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
		if n%5 >= 2 {
			http.Error(w, "Too many concurrent requests. Consider increasing the provisioned concurrency of the served entity.", http.StatusTooManyRequests)
			return
		}
		answerAfter(100*ms, w)
	})
	p := sh.loadtest(m.run("--rate 100 --duration 1s")).exits(1)
	p.expect(p.Requests.Throttled == 60 && p.ServedQPS == 40 && p.Latency.P50 >= 100, "60% throttled, and the successes' own latency")
	p.expect(m.received.Load() == 101 && p.Causes[0].Name == result.CauseConcurrency, "no retries, and the kind of 429")
}

func TestUnansweredRequestsCountAsTooSlow(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, r *http.Request) {
		if n%20 == 19 {
			<-r.Context().Done()
		}
		answerAfter(20*ms, w)
	})
	p := sh.loadtest(m.run("--rate 200 --duration 2s --timeout 2s --slo p99<1500ms --slo errors<10%")).exits(1)
	p.expect(p.Requests.Failed == 20 && p.Objectives[0].Verdict == result.Fail && p.Objectives[1].Verdict == result.Pass, "p99 broken by the timeouts")
}

func TestShortfallAfterASlowdownCannotPass(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
		answerAfter(map[bool]time.Duration{false: 10 * ms, true: 2 * time.Second}[n > 100], w)
	})
	p := sh.loadtest(m.run("--rate 100 --duration 2s --max-in-flight 20")).exits(3)
	p.expect(p.Requests.Scheduled == 200 && p.Requests.Unsent > 0 && p.Requests.Sent == m.received.Load()-1, "the shortfall counted")
}

// Four slots of 500 ms with no queue refuse 9.5% of 4 random arrivals a second (Erlang B), and no even ones.
// They are slow so that no stall of the emulator can bunch the even ones. The seed's 26 arrivals lose 6.
func TestPacingMakesNoBurstsOfItsOwn(t *testing.T) {
	t.Parallel()
	for arrivals, exit := range map[result.Arrivals]int{result.Even: 0, result.Poisson: 1} {
		t.Run(string(arrivals), func(t *testing.T) {
			sh := newShell(t)
			sh.emulate("endpoints: [{name: e, route_optimized: true, concurrency: 4, service: {mean: 500ms}}]")
			const line = "run --endpoint e --payload input.json --rate 4 --seed 4 --duration 6s --warmup 0s --yes"
			p := sh.valid(line + " --arrivals " + string(arrivals)).exits(exit)
			p.expect(p.Plan.Arrivals == arrivals && p.Requests.Failed == 0, "429s from random arrivals alone")
		})
	}
}

func TestColdStartAndWarmUpStayOutOfTheResult(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
		switch {
		case n == 0:
			answerAfter(4*time.Second, w)
		case n < 10:
			answerAfter(time.Second, w)
		default:
			answerAfter(20*ms, w)
		}
	})
	p := sh.loadtest(m.run("--rate 50 --duration 1s --warmup 2s")).passes()
	p.expect(p.Probe.ColdStart >= 4*time.Second && p.Requests.OK == 50 && p.Latency.Max < 1000, "a steady result")
	p.expect(p.Steps[0].Purpose == result.Warmup && p.Steps[0].Latency.Max >= 1000, "the warm-up kept apart")
}

func TestDrainingDoesNotDiluteTheRate(t *testing.T) {
	sh := newShell(t)
	sh.emulate("endpoints: [{name: e, route_optimized: true, concurrency: 64, service: {mean: 900ms}}]")
	for protocol, flag := range map[string]string{"HTTP/1.1": "", "HTTP/2": "--http2"} {
		p := sh.valid("run --endpoint e --payload input.json --rate 25 --duration 1s --warmup 0s --arrivals even --yes " + flag).exits(0)
		p.expect(p.Requests.OK == 25 && p.OfferedQPS == 25 && p.Client.Protocol == protocol && p.Service.P50 >= 900, "all 25 answered")
	}
}

func TestNothingWorkingIsNeverGreen(t *testing.T) {
	sh := newShell(t)
	for complaint, reply := range map[string]func(http.ResponseWriter){
		"no such column": func(w http.ResponseWriter) { http.Error(w, `{"message":"no such column"}`, http.StatusBadRequest) },
		"login page":     func(w http.ResponseWriter) { _, _ = io.WriteString(w, "<!DOCTYPE html><html>Sign in</html>") },
	} {
		always := sh.mock(func(_ int64, w http.ResponseWriter, _ *http.Request) { reply(w) })
		p := sh.loadtest(always.run("--rate 50 --duration 1s")).exits(2).says(complaint)
		p.expect(always.received.Load() == 1, "one probe and no load")

		afterTheProbe := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
			if n > 0 {
				reply(w)
			}
		})
		p = sh.loadtest(afterTheProbe.run("--rate 50 --duration 200ms")).exits(1)
		p.expect(p.Requests.Failed == 10 && p.Latency == nil, "ten failures and no latency")
	}
	m := sh.mock(taking(0))
	sh.write("empty.jsonl", "\n")
	sh.loadtest("run --rate 1 --payload empty.jsonl --url " + m.URL).exits(2).says("empty.jsonl")
	p := sh.loadtest(m.run("--rate 1 --slo p99<150")).exits(2).says("p99<150ms")
	p.expect(m.received.Load() == 0, "nothing sent")
	sh.loadtest(m.run("--rate 50 --duration 1s --slo p99<10s")).exits(3).finds("too_few_requests")

	sh.emulate("{search_endpoints: [{name: s}], indexes: [{name: a.b.c, endpoint: s, empty_results: true}]}")
	sh.loadtest("run --index a.b.c --rate 10 --duration 500ms --warmup 0s --arrivals even").exits(1).finds("empty_results")
}

func TestUniqueErrorsAreGroupedByClass(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(n int64, w http.ResponseWriter, _ *http.Request) {
		if n%5 == 4 {
			http.Error(w, "failure"+strings.Repeat(" again", int(n%50)), http.StatusInternalServerError)
		}
	})
	p := sh.loadtest(m.run("--rate 500 --duration 1s")).exits(1)
	p.expect(len(p.Causes) == 1 && p.Causes[0].Count == 100 && len(p.Causes[0].Examples) == 3, "one class with a few examples")
}

func TestServerThatClosesEachConnectionShowsItsDials(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(func(_ int64, w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") })
	p := sh.loadtest(m.run("--rate 100 --duration 1s --max-in-flight 16")).passes()
	p.expect(p.Requests.OK == 100 && p.DialsPerSecond >= 80, "a new connection for each request").finds("reconnects")
}

func TestSpikeIsReportedByStageWithItsRecovery(t *testing.T) {
	sh := newShell(t)
	// It serves 80 a second, so the spike leaves a full queue of 120 that takes 2 s to clear beside the 20 a second.
	sh.emulate("endpoints: [{name: e, route_optimized: true, concurrency: 16, service: {mean: 200ms}, queue: {depth: 120}}]")
	const shape = "--shape 20:2s,300:1s,20:6s"
	p := sh.valid("run --endpoint e --payload input.json --warmup 0s --arrivals even --yes " + shape).exits(1)
	p.expect(len(p.Steps) == 3 && p.Steps[1].Requests.Scheduled == 300 && len(p.Spikes) == 1, "three stages and a spike")
	spike := p.Spikes[0]
	// A stall of the emulator looks like a late recovery, so the exact time is tested in internal/study.
	p.expect(spike.RecoverySeconds >= 1, "a recovery that waits for the queue")
	p.expect(spike.Throttled == p.Requests.Throttled && spike.Throttled > 40, "the 429s put down to the spike")
}

func TestShardsAddUpToTheSchedule(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(150 * ms))
	line := m.run("--rate 101 --duration 1s --start-at " + time.Now().Add(4*time.Second).Format(time.RFC3339Nano))
	first, second := sh.start(line+" --shard 0/2 --out a"), sh.start(line+" --shard 1/2 --out b")
	first.wait().passes().expect(first.Requests.Scheduled == 51, "the odd one out")
	second.wait().passes().finds("one_shard")
	p := sh.loadtest("merge a b --out whole").passes()
	p.expect(p.Requests.Scheduled == 101 && p.OfferedQPS == 101 && p.Requests.Sent == m.received.Load()-2, "the whole schedule")
	sh.loadtest("merge a a").exits(2)
	sh.loadtest("merge a").exits(3).finds("missing_shard")
	sh.loadtest("size --from a --peak-qps 10").exits(3).finds("missing_shard")
	sh.loadtest(m.run("--rate 10 --duration 1s --shard 0/1 --start-at " + time.Now().Add(-time.Second).Format(time.RFC3339Nano))).exits(3).finds("late_shard")
}
