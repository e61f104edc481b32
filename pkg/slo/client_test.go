package slo_test

import (
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// stalledStep is 10 s in which the client stood still so many times, each for as long as stall.
// Of its requests, those in touched are the ones that the stalls may have harmed.
func stalledStep(times int, stall time.Duration, others []some, touched ...some) *result.Step {
	recorder := result.NewRecorder(time.Time{}, result.Labels{}, result.Steady(result.Measure, 100, 10*time.Second))
	for i, p := range slices.Concat(others, touched) {
		sample := attack.Sample{Sent: p.lag, Done: p.lag + p.service}
		sample.Kind, sample.Cause = p.kind, p.cause
		if i >= len(others) {
			sample.Stall = stall
		}
		for range p.n {
			recorder.Record(0, &sample)
		}
	}
	step := recorder.Steps(10 * time.Second)[0]
	for wait := stall; wait > 0; wait -= attack.WaitEvery {
		step.ClientWait.RecordN(wait, int64(times))
	}
	step.ClientWait.RecordN(0, 1000-step.ClientWait.Count())
	return step
}

func codes(findings []result.Finding) (all []string) {
	for _, f := range findings {
		all = append(all, f.Code)
	}
	return all
}

func taking(n int, service time.Duration) []some { return []some{{n: n, service: service}} }

func TestStallsAreNeverTheTargets(t *testing.T) {
	const pause, hiccup = 700 * ms, 60 * ms
	quick := taking(900, 20*ms)
	refused := func(n int) some { return some{n: n, kind: attack.Throttled} }
	late := func(n int, lag time.Duration) some { return some{n: n, lag: lag, service: 20 * ms} }
	slow := func(n int, service time.Duration) some { return some{n: n, service: service} }
	merged := func(shards ...*result.Step) *result.Step {
		whole := &result.Step{}
		for _, shard := range shards {
			whole.Add(shard)
		}
		return whole
	}
	for name, c := range map[string]struct {
		slo     string
		step    *result.Step
		verdict result.Verdict
		code    string
	}{
		"a pause with no other trace": {"", stalledStep(1, pause, quick), result.Invalid, "client_paused"},
		"many short pauses":           {"", stalledStep(30, 100*ms, quick), result.Invalid, "client_paused"},
		"429s from a pause":           {"", stalledStep(1, pause, quick, refused(50)), result.Invalid, "client_paused"},
		"429s as too slow": {"p99<100ms errors<50%", stalledStep(1, pause, quick, refused(50)),
			result.Invalid, "client_paused"},
		"timeouts from a pause": {"",
			stalledStep(1, pause, quick, some{n: 9, kind: attack.Failed, cause: attack.CauseTimeout}),
			result.Invalid, "client_paused"},
		"a queue from a pause": {"p50<100ms mean<100ms", stalledStep(1, pause, taking(200, 20*ms), slow(800, 500*ms)),
			result.Invalid, "client_paused"},
		"a pause in the warm-up": {"", stalledStep(0, pause, quick, refused(5)), result.Invalid, "client_paused"},
		"429s in another shard": {"", merged(stalledStep(1, pause, quick, late(70, pause)),
			stalledStep(0, 0, append(taking(900, 20*ms), refused(40)))), result.Invalid, "client_paused"},
		"a queue in another shard": {"p99<100ms", merged(stalledStep(1, pause, quick, slow(100, 300*ms)),
			stalledStep(0, 0, append(taking(900, 20*ms), slow(5, 300*ms)))), result.Invalid, "client_paused"},

		"429s beyond the pause": {"",
			stalledStep(1, pause, append(taking(700, 20*ms), refused(200)), refused(50)), result.Fail, ""},
		"slow before the pause": {"p50<100ms mean<100ms",
			stalledStep(1, pause, taking(100, 200*ms), slow(900, 200*ms)), result.Fail, ""},
		"slower than the pause": {"p99<100ms",
			stalledStep(1, pause, nil, slow(1000, 3*time.Second)), result.Fail, ""},
		"a slow tail of its own": {"p99<100ms",
			stalledStep(1, pause, append(taking(900, 20*ms), slow(50, 200*ms)), late(50, pause)), result.Fail, ""},
		"429s beyond a shard's": {"",
			merged(stalledStep(1, pause, quick, late(70, pause)), stalledStep(0, 0, []some{refused(400)})), result.Fail, ""},
		"a harmless hiccup":        {"p99<150ms", stalledStep(3, hiccup, quick, late(15, 40*ms)), result.Pass, ""},
		"429s from a hiccup":       {"", stalledStep(1, hiccup, quick, refused(3)), result.Invalid, "client_lag"},
		"a hiccup within the 429s": {"errors<1%", stalledStep(1, hiccup, quick, refused(3)), result.Pass, ""},
		"lag beyond the hiccups": {"p99<5s",
			stalledStep(1, 20*ms, append(taking(900, 20*ms), late(50, 200*ms))), result.Invalid, "client_lag"},
	} {
		want := objectives(t, c.slo)
		got := slo.Judge(c.step, want)
		if got.Verdict != c.verdict || c.code != "" && !slices.Contains(codes(got.Findings), c.code) {
			t.Errorf("%s: %s with %v; want %s with %q", name, got.Verdict, got.Findings, c.verdict, c.code)
		}
		if broken := slo.ClearlyBroken(c.step, want); len(broken) > 0 != (c.verdict == result.Fail) {
			t.Errorf("%s: as a stage it broke %v", name, broken)
		}
	}
}

func TestPauseThatIsATinyShareOfASoakIsLetThrough(t *testing.T) {
	step := stalledStep(1, 700*ms, taking(900, 20*ms))
	if step.Elapsed = time.Hour; len(slo.ClientShortfalls(step)) > 0 {
		t.Error(slo.ClientShortfalls(step))
	}
}

func TestHiccupsVoidAStepToWhichASizeIsFitted(t *testing.T) {
	step := stalledStep(3, 60*ms, taking(900, 20*ms), some{n: 15, lag: 40 * ms, service: 20 * ms})
	step.Purpose = result.Search
	if got := codes(slo.ClientShortfalls(step)); !slices.Equal(got, []string{"client_lag"}) {
		t.Error(got)
	}
}

func TestClientHealthRemarks(t *testing.T) {
	for want, change := range map[string]func(*result.Step){
		"":               func(s *result.Step) { s.Effort.CPU = 16 * time.Second },
		"client_cpu":     func(s *result.Step) { s.Effort.CPU = 18 * time.Second },
		"client_starved": func(s *result.Step) { s.ClientWait.Record(30 * ms) },
		"reconnects":     func(s *result.Step) { s.Effort.Dials, s.Effort.Connections = 600, 16 },
		"resent":         func(s *result.Step) { s.Counts.Resent = 1 },
		"client_cores": func(s *result.Step) {
			s.Effort.CPU = 18 * time.Second
			s.SendLag.RecordN(time.Second, 500)
		},
	} {
		step := stepOf(taking(1000, 20*ms)...)
		change(step)
		got := append(codes(slo.ClientHealth(step, result.Client{Cores: 2}, 1)), "")
		if got[0] != want || len(got) > 2 {
			t.Errorf("%q, want %q", got, want)
		}
	}
}
