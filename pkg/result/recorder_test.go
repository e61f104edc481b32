package result

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/loadtest/loadtest/pkg/attack"
)

func TestQuickRejectionsDoNotImproveLatency(t *testing.T) {
	var samples []attack.Sample
	for i := range 1000 {
		s := success(time.Duration(i)*10*ms, 100*ms)
		if i%5 < 3 {
			s.Outcome, s.Done = outcomes[0].Outcome, s.Due+2*ms
		}
		samples = append(samples, s)
	}
	step := record(Steady(Measure, 100, 10*time.Second), samples)
	equal(t, "p50", step.Latency.Percentile(50), 100*ms)
	equal(t, "429 share", step.Counts.ThrottledShare(), 0.6)
	equal(t, "error share", step.Counts.ErrorShare(), 0.6)
	equal(t, "goodput", step.PerSecond(step.Counts.OK), 40)
	equal(t, "cause", step.Count(CauseConcurrency), 600)
}

func TestEachClockOfAStream(t *testing.T) {
	step := record(Steady(Measure, 1, time.Second), []attack.Sample{{
		Outcome: attack.Outcome{InputTokens: 5, OutputTokens: 11},
		Due:     900 * ms, Sent: 930 * ms, FirstToken: 1200 * ms, Done: 2200 * ms, BytesOut: 1024, BytesIn: 7, Resent: true,
	}})
	equal(t, "latency", step.Latency.Max(), 1300*ms)
	equal(t, "service", step.Service.Max(), 1270*ms)
	equal(t, "send lag", step.SendLag.Max(), 30*ms)
	equal(t, "first token", step.FirstToken.Max(), 300*ms)
	equal(t, "per token", step.PerToken.Max(), 100*ms)
	equal(t, "tokens", step.Tokens, Tokens{5, 11})
	equal(t, "counts of 1 KB", step.BySize[1024].Counts, Counts{Scheduled: 1, Sent: 1, OK: 1, Resent: 1})
	equal(t, "due in second 0", step.Timeline[0].Counts.OK, 1)
	equal(t, "served in second 2", step.Timeline[2].Served, 1)
	equal(t, "elapsed, which draining must not lengthen", step.Elapsed, time.Second)
}

func TestClosedLoopHasNoSendLag(t *testing.T) {
	step := record(Load{Purpose: Measure, Concurrency: 2, Duration: time.Second}, []attack.Sample{success(0, ms)})
	equal(t, "no send lag", step.SendLag.IsZero(), true)
}

func TestRequestsBelongToTheStepInWhichTheyWereDue(t *testing.T) {
	recorder := NewRecorder(noon, Labels{},
		Steady(Warmup, 1, 2*time.Second), Steady(Measure, 1, 4*time.Second), Steady(Measure, 1, 4*time.Second))
	for _, s := range []attack.Sample{success(2*time.Second-1, 5*time.Second), success(2*time.Second, ms)} {
		recorder.Record(0, &s)
	}
	steps := recorder.Steps(5 * time.Second)
	equal(t, "steps begun", len(steps), 2)
	equal(t, "warm-up", steps[0].Latency.Max(), 5*time.Second)
	equal(t, "measured", steps[1].Latency.Max(), ms)
	equal(t, "start", steps[1].Start, noon.Add(2*time.Second))
	equal(t, "elapsed", steps[1].Elapsed, 3*time.Second)
	equal(t, "seconds", len(steps[1].Timeline), 3)
	sum := Sum(steps)
	equal(t, "elapsed in all", sum.Elapsed, 5*time.Second)
	equal(t, "duration in all", sum.Duration, 6*time.Second)
	equal(t, "mean", sum.Latency.Mean(), (5*time.Second+ms)/2)
}

func TestLookingDuringAnAttackChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		load := Steady(Measure, float64(rapid.IntRange(1, 60).Draw(t, "rate")), 5*time.Second)
		samples, every := traffic(rapid.Uint64().Draw(t, "seed"), load), rapid.IntRange(5, 50).Draw(t, "every")
		recorder := NewRecorder(noon, Labels{BySize: true}, load)
		var looks []*Step
		for i := range samples {
			if recorder.Record(i%attack.MaxLanes, &samples[i]); i%every == 0 {
				looks = append(looks, recorder.Steps(samples[i].Due)[0])
			}
		}
		sameStep(t, recorder.Steps(load.Duration)[0], record(load, samples))
		for i, look := range looks {
			equal(t, "requests in an earlier copy", look.Counts.Scheduled, int64(i*every+1))
			check(t, look.check())
		}
	})
}

func TestConcurrentSendersAreAllCounted(t *testing.T) {
	load := Steady(Measure, 500, 4*time.Second)
	samples := traffic(1, load)
	recorder := NewRecorder(noon, Labels{}, load)
	var senders sync.WaitGroup
	for sender := range 8 {
		senders.Go(func() {
			for i := range samples {
				if recorder.Record(sender%3, &samples[i]); i%500 == 0 {
					recorder.Steps(time.Second)
				}
			}
		})
	}
	senders.Wait()
	step := recorder.Steps(load.Duration)[0]
	equal(t, "scheduled", step.Counts.Scheduled, 16_000)
	check(t, step.check())
}

func TestAServersWordsAreScrubbedAndBounded(t *testing.T) {
	scrub := func(text string) string { return strings.ReplaceAll(text, "SECRET-TOKEN", "***") }
	recorder := NewRecorder(noon, Labels{Scrub: scrub}, Steady(Measure, 1, time.Second))
	for i := range 2000 {
		// The secret, and then a letter of two bytes, lie across the cut.
		detail := fmt.Appendf(nil, "%04d%sSECRET-TOKEN%s", i, strings.Repeat("x", mostExampleSize-14), strings.Repeat("é", 50))
		recorder.Record(0, &attack.Sample{Outcome: attack.Outcome{
			Kind: attack.Failed, Cause: "http_500", Detail: detail, Server: fmt.Appendf(nil, "%d SECRET-TOKEN", i),
		}})
		if clear(detail); i%20 == 0 {
			recorder.Steps(0)
		}
	}
	step := recorder.Steps(time.Second)[0]
	equal(t, "count", step.Count("http_500"), 2000)
	equal(t, "examples", len(step.Causes[0].Examples), mostExamples)
	equal(t, "servers", len(step.ByServer), mostServers)
	example := step.Causes[0].Examples[0]
	equal(t, "example is short text", utf8.ValidString(example) && strings.HasPrefix(example, "0000x") && len(example) < mostExampleSize+4, true)
	equal(t, "secret saved", strings.Contains(string(must(step.MarshalBinary())), "SECRET"), false)
}

func TestObjectivesAreSpeltAsTyped(t *testing.T) {
	for want, o := range map[string]Objective{
		"p99.9<150ms":    {Metric: MetricLatency, Percentile: 99.9, Limit: 150 * ms},
		"ttft.mean<1.5s": {Metric: MetricFirstToken, Limit: 1500 * ms},
		"errors<0.07%":   {Metric: MetricErrors, Share: 0.0007},
	} {
		equal(t, "objective", o.String(), want)
	}
}

func TestWaitsBelongToTheirStep(t *testing.T) {
	recorder := NewRecorder(noon, Labels{}, Steady(Warmup, 1, time.Second), Steady(Measure, 1, time.Second))
	recorder.RecordWait(999*time.Millisecond, time.Minute)
	recorder.RecordWait(time.Second, time.Millisecond)
	steps := recorder.Steps(2 * time.Second)
	if first, second := steps[0].ClientWait.Max(), steps[1].ClientWait.Max(); first != time.Minute || second != time.Millisecond {
		t.Fatalf("waits of %v and %v", first, second)
	}
}

func BenchmarkRecord(b *testing.B) {
	load := Steady(Measure, 30_000, 2*time.Second)
	samples := traffic(1, load)
	recorder := NewRecorder(noon, Labels{}, load)
	for i := 0; b.Loop(); i++ {
		if recorder.Record(0, &samples[i%len(samples)]); i%len(samples) == 0 {
			recorder.Steps(load.Duration)
		}
	}
}

func TestSilencesAreGapsBetweenSuccessesOnAnyLane(t *testing.T) {
	recorder := NewRecorder(noon, Labels{Silences: true}, Steady(Measure, 1000, 3*time.Second))
	for i := range 3000 {
		s := success(time.Duration(i)*ms, 5*ms)
		if i >= 950 && i < 1050 { // across a second's end
			s.Outcome = outcomes[0].Outcome
		}
		recorder.Record(i%3, &s)
	}
	silences := recorder.Steps(3 * time.Second)[0].Silences
	if silences.Count() != 1 || (silences.Max()-101*ms).Abs() > 2*ms {
		t.Errorf("got %d silences of up to %v, want one of 101 ms", silences.Count(), silences.Max())
	}
}
