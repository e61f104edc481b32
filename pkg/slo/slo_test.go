package slo_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

const ms = time.Millisecond

// some is n requests that went the same way.
type some struct {
	n            int
	kind         attack.Kind
	cause        string
	lag, service time.Duration
	firstToken   time.Duration
}

func stepOf(parts ...some) *result.Step {
	recorder := result.NewRecorder(time.Time{}, result.Labels{}, result.Steady(result.Measure, 100, 10*time.Second))
	for _, p := range parts {
		for range p.n {
			recorder.Record(0, &attack.Sample{
				Outcome: attack.Outcome{Kind: p.kind, Cause: p.cause}, Sent: p.lag, FirstToken: p.firstToken, Done: p.lag + p.service,
			})
		}
	}
	return recorder.Steps(10 * time.Second)[0]
}

// starved has the client wait that long for CPU all through the step.
func starved(wait time.Duration, step *result.Step) *result.Step {
	step.ClientWait.Record(wait)
	return step
}

func objectives(t *testing.T, texts string) []result.Objective {
	t.Helper()
	parsed, err := slo.Parse(strings.Fields(texts))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestVerdicts(t *testing.T) {
	quick := func(n int) some { return some{n: n, service: 20 * ms} }
	failed := func(n int) some { return some{n: n, kind: attack.Failed, cause: attack.CauseTimeout} }
	unsent := func(n int, cause string) some { return some{n: n, kind: attack.Unsent, cause: cause} }
	for name, c := range map[string]struct {
		slo     string
		step    *result.Step
		verdict result.Verdict
		code    string
	}{
		"healthy":                   {"p99<150ms", stepOf(quick(299)), result.Pass, ""},
		"too few for p99":           {"p99<150ms", stepOf(quick(298)), result.Invalid, "too_few_requests"},
		"few but broken":            {"p99<10ms", stepOf(quick(5)), result.Fail, ""},
		"at the limit":              {"p50<20ms", stepOf(quick(100)), result.Fail, ""},
		"failures are too slow":     {"p99<150ms errors<10%", stepOf(quick(950), failed(50)), result.Fail, ""},
		"failures beyond p99":       {"p99<150ms errors<10%", stepOf(quick(990), failed(10)), result.Pass, ""},
		"default errors":            {"", stepOf(quick(999), failed(1)), result.Fail, ""},
		"no errors allowed":         {"errors<0%", stepOf(quick(10)), result.Pass, ""},
		"nothing works":             {"errors<100%", stepOf(failed(10)), result.Fail, ""},
		"429 is an error":           {"throttled<50%", stepOf(quick(90), some{n: 10, kind: attack.Throttled}), result.Fail, ""},
		"nothing sent":              {"", stepOf(), result.Invalid, "not_measured"},
		"lag decides":               {"p99<25ms", stepOf(some{n: 500, lag: 8 * ms, service: 20 * ms}), result.Invalid, "client_lag"},
		"long lag":                  {"p99<5s", stepOf(some{n: 500, lag: time.Second, service: 200 * ms}), result.Invalid, "client_lag"},
		"lag small beside 2 s":      {"p99<5s", stepOf(some{n: 500, lag: 50 * ms, service: 2 * time.Second}), result.Pass, ""},
		"broken despite lag":        {"p99<100ms", stepOf(some{n: 500, lag: time.Second, service: 200 * ms}), result.Fail, "client_lag"},
		"slowed by the client":      {"p99<100ms", starved(180*ms, stepOf(some{n: 500, service: 200 * ms})), result.Invalid, "client_lag"},
		"slow beyond the client":    {"p99<100ms", starved(30*ms, stepOf(some{n: 500, service: 200 * ms})), result.Fail, ""},
		"a short wait is no excuse": {"p99<20ms", starved(5*ms, stepOf(quick(500))), result.Fail, ""},
		"first token sent late": {"ttft.p99.9<1s", stepOf(some{n: 9950, firstToken: 300 * ms, service: 3 * time.Second},
			some{n: 50, lag: time.Second, firstToken: 1300 * ms, service: 3 * time.Second}), result.Invalid, "client_lag"},
		"a few unsent":         {"p99<150ms", stepOf(quick(999), unsent(1, attack.CauseBehind)), result.Pass, ""},
		"unsent":               {"", stepOf(quick(998), unsent(2, attack.CauseInFlight)), result.Invalid, "client_in_flight"},
		"fell behind":          {"", stepOf(quick(998), unsent(2, attack.CauseBehind)), result.Invalid, "client_unsent"},
		"one descriptor short": {"", stepOf(quick(9999), unsent(1, attack.CauseDescriptors)), result.Invalid, "client_descriptors"},
		"one port short":       {"", stepOf(quick(9999), unsent(1, attack.CausePorts)), result.Invalid, "client_ports"},
		"no hits":              {"", stepOf(some{n: 50, cause: result.CauseEmptyResult}), result.Fail, "empty_results"},
		"no stream":            {"ttft.p50<1s", stepOf(quick(50)), result.Invalid, "not_measured"},
		"slow first token":     {"ttft.p50<1s", stepOf(some{n: 50, firstToken: 2 * time.Second, service: 3 * time.Second}), result.Fail, ""},
		"quick first token":    {"ttft.p50<1s", stepOf(some{n: 50, firstToken: 300 * ms, service: 3 * time.Second}), result.Pass, ""},
	} {
		got := slo.Judge(c.step, objectives(t, c.slo))
		hasCode := slices.ContainsFunc(got.Findings, func(f result.Finding) bool { return f.Code == c.code })
		if got.Verdict != c.verdict || c.code != "" && !hasCode {
			t.Errorf("%s: %s with %v; want %s with %q", name, got.Verdict, got.Findings, c.verdict, c.code)
		}
	}
}

func TestOneSlowRequestDoesNotClearlyBreakAShortStage(t *testing.T) {
	p99, slow := objectives(t, "p99<150ms"), some{n: 1, service: time.Second}
	if broken := slo.ClearlyBroken(stepOf(some{n: 49, service: ms}, slow), p99); len(broken) != 0 {
		t.Errorf("1 slow in 50 broke %v", broken)
	}
	slow.n = 10
	if broken := slo.ClearlyBroken(stepOf(some{n: 40, service: ms}, slow), p99); len(broken) != 1 {
		t.Errorf("10 slow in 50 broke %v", broken)
	}
}

func TestClientThatFallsShortIsToldTheCores(t *testing.T) {
	// 2,000 a second at 3 ms of CPU each is 6 cores flat out, and 10 at 60%.
	step := stepOf(some{n: 5000, service: ms}, some{n: 15_000, kind: attack.Unsent, cause: attack.CauseBehind})
	step.Effort.CPU = 15 * time.Second
	got := slo.ClientHealth(step, result.Client{Cores: 2}, 1)
	if len(got) != 1 || !strings.Contains(got[0].Message, "10 cores") || !strings.Contains(got[0].Message, "5 nodes") {
		t.Fatal(got)
	}
}

func TestLagIsPutDownToCPUOnlyIfTheClientWaitedForIt(t *testing.T) {
	for wait, want := range map[time.Duration]string{100 * time.Microsecond: "free connection", 50 * ms: "short of CPU"} {
		got := slo.ClientShortfalls(starved(wait, stepOf(some{n: 500, lag: time.Second, service: 20 * ms})))
		if len(got) != 1 || !strings.Contains(got[0].Message, want) {
			t.Errorf("a wait of %v: %v", wait, got)
		}
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"P99 < 150 ms": "p99<150ms", "p999<1s": "p99.9<1s", "mean<0.04s": "mean<40ms", "throttled<.1%": "throttled<0.1%", "ttft.p95<500ms": "ttft.p95<500ms",
	} {
		if got, err := slo.Parse([]string{text}); err != nil || got[0].String() != want || got[1].String() != "errors<0.1%" {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "p99", "p99<150", "p99>150ms", "p100<1s", "p0<1s", "errors<1", "errors<101%", "eror<1%", "p99<-1s", "ttft<1s"} {
		if got, err := slo.Parse([]string{text}); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"p99<150ms", "errors<1%", "tpot.mean<1.5ms"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := slo.Parse([]string{text})
		if err != nil {
			return
		}
		if again, err := slo.Parse([]string{first[0].String()}); err != nil || again[0].String() != first[0].String() {
			t.Fatalf("%q is spelt %v, which reads as %v, %v", text, first[0], again, err)
		}
	})
}
