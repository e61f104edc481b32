package study_test

import (
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

// played is a run of even stages, in which outcome says how the request due at each time went.
func played(outcome func(due time.Duration) attack.Kind, loads ...result.Load) *result.Run {
	recorder := result.NewRecorder(time.Time{}, result.Labels{}, loads...)
	var stages []attack.Stage
	for _, load := range loads {
		stages = append(stages, load.Stage())
	}
	for _, due := range attack.Even(stages...) {
		recorder.Record(0, &attack.Sample{Outcome: attack.Outcome{Kind: outcome(due)}, Due: due, Sent: due, Done: due + 20*time.Millisecond})
	}
	return &result.Run{
		Command: result.CommandRun, Steps: recorder.Steps(24 * time.Hour),
		Plan: result.Plan{Objectives: []result.Objective{{Metric: result.MetricErrors, Share: 0.01}}},
	}
}

func wantSummary(t *testing.T, run *result.Run, verdict result.Verdict, code string) {
	t.Helper()
	s := study.Summarize(run)
	if s.Verdict != verdict || !slices.ContainsFunc(s.Findings, func(f result.Finding) bool { return f.Code == code }) {
		t.Errorf("%s with %v; want %s with %s", s.Verdict, s.Findings, verdict, code)
	}
}

func TestLongQuietStageCannotHideAShortBrokenOne(t *testing.T) {
	spike := result.Steady(result.Measure, 100, 2*time.Second)
	spike.Name = study.SpikeName
	run := played(func(due time.Duration) attack.Kind {
		if due >= time.Hour && due < time.Hour+5*time.Second {
			return attack.Throttled
		}
		return attack.OK
	}, result.Steady(result.Measure, 10, time.Hour), spike, result.Steady(result.Measure, 10, time.Hour))
	wantSummary(t, run, result.Fail, "stage_failed")
	if s := study.Summarize(run); s.Objectives[0].Verdict != result.Pass || s.Spikes[0].RecoverySeconds != 3 || s.Spikes[0].Throttled != 230 {
		t.Errorf("objectives %v, spikes %+v", s.Objectives, s.Spikes)
	}
}

func TestShardsThatDidNotRunTogetherAreInvalid(t *testing.T) {
	run := played(func(time.Duration) attack.Kind { return attack.OK }, result.Steady(result.Measure, 10, time.Second))
	for _, off := range []result.Shard{{Index: 1, Of: 2, Late: time.Second}, {Index: 1, Of: 2, Skew: -time.Second}} {
		run.Shards = []result.Shard{{Of: 2}, off}
		wantSummary(t, run, result.Invalid, "late_shard")
	}
	run.Shards = run.Shards[:1]
	wantSummary(t, run, result.Invalid, "missing_shard")
}

func TestSizingAndReviewMakeEachPointOnce(t *testing.T) {
	shared, slow := indexRun(300, 1000), indexRun(300, 1000)
	shared.Target.Index.Indexes, slow.Target.Index.SlowRoute = 2, "a personal access token"
	for code, run := range map[string]*result.Run{"shared_endpoint": shared, "slow_route": slow} {
		run.Command = result.CommandSize
		sizePool(t, run, plainIndex.at(300))
		if same := slices.DeleteFunc(study.Summarize(run).Findings, func(f result.Finding) bool { return f.Code != code }); len(same) != 1 {
			t.Errorf("%s: %v", code, same)
		}
	}
}

func TestBacklogFailsARunUnlessItWasASpikeThatDrained(t *testing.T) {
	// 8 workers of 100 ms serve 80 QPS.
	queued := func(loads ...result.Load) *result.Run {
		recorder := result.NewRecorder(time.Time{}, result.Labels{}, loads...)
		queue := &simulated.Queue{Slots: 8, Depth: 1 << 30, Hold: simulated.Constant(100 * ms)}
		var stages []attack.Stage
		for _, load := range loads {
			stages = append(stages, load.Stage())
		}
		for _, due := range attack.Even(stages...) {
			recorder.Record(0, &attack.Sample{Due: due, Sent: due, Done: due + queue.Serve(due, result.Load{}).Took})
		}
		return &result.Run{Command: result.CommandRun, Steps: recorder.Steps(time.Hour)}
	}
	calm, over := result.Steady(result.Measure, 20, 30*time.Second), result.Steady(result.Measure, 120, 10*time.Second)
	wantSummary(t, queued(calm, over, calm), result.Fail, "backlog")
	if s := study.Summarize(queued(over, over)); s.Verdict != result.Fail || s.ServedQPS < 79 || s.ServedQPS > 81 {
		t.Errorf("%s, and served %v QPS", s.Verdict, s.ServedQPS)
	}
	over.Name = study.SpikeName
	if s := study.Summarize(queued(calm, over, calm)); s.Verdict != result.Pass {
		t.Errorf("a spike that drained is %s: %v", s.Verdict, s.Findings)
	}
	calm.Rate, calm.EndRate = 75, 75
	wantSummary(t, queued(calm, over, calm), result.Fail, "backlog")
}
