package study_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// verified sizes the ranker for 1,000 QPS, verifies it against resized endpoints, and lists the sizes tried.
func verified(t *testing.T, resized func(slots int) simulated.Endpoint) (run *result.Run, tried []int) {
	t.Helper()
	run = quickRun(16, 1000, 150*ms)
	run.Plan.Goal.BaselineQPS, run.Probe.Latency = 500, 30*ms
	driver := &simulated.Driver{Run: run, Endpoint: ranker(16)}
	if err := study.Size(t.Context(), driver, run); err != nil {
		t.Fatal(err)
	}
	err := study.Verify(t.Context(), driver, run, func(_ context.Context, r *sizing.Recommendation) error {
		if r.MinConcurrency != r.MaxConcurrency || r.Entities[0].MinConcurrency != r.MaxConcurrency {
			t.Errorf("the minimum is not pinned: %+v", r)
		}
		driver.Endpoint, tried = resized(r.MaxConcurrency), append(tried, r.MaxConcurrency)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return run, tried
}

func TestVerifyProvesASizeThatHolds(t *testing.T) {
	t.Parallel()
	run, tried := verified(t, func(slots int) simulated.Endpoint { return ranker(slots) })
	r := expect(t, adviceOn(run), result.Pass, sizing.LimitConcurrency)
	if len(tried) != 1 || r.MaxConcurrency != tried[0] || r.Basis != sizing.BasisVerified || r.MinConcurrency >= tried[0] {
		t.Errorf("tried %v and got %s", tried, r.Headline)
	}
	says(t, r, fmt.Sprintf("Verified: a maximum of %d held 1,000 QPS for 15s.", tried[0]))
	run.Plan.Goal.Burstiness = 1.0001 // too little to need another size
	expect(t, adviceOn(run), result.Pass, sizing.LimitConcurrency, "verified_smoother")
	run.Plan.Goal.PeakQPS++
	if basis := sizing.Decide(run).Basis; basis != sizing.BasisModelled {
		t.Errorf("a higher peak is %s", basis)
	}
}

func TestVerifyAdjustsASizeThatFails(t *testing.T) {
	t.Parallel()
	run, tried := verified(t, func(slots int) simulated.Endpoint { return ranker(slots * 6 / 10) })
	r := expect(t, adviceOn(run), result.Pass, sizing.LimitConcurrency)
	if len(tried) < 2 || r.MaxConcurrency != tried[len(tried)-1] || r.Basis != sizing.BasisVerified {
		t.Errorf("tried %v and got %+v", tried, r)
	}
	wantSize(t, r.MaxConcurrency, 60, 80)
}

func TestVerifyGivesUp(t *testing.T) {
	t.Parallel()
	run, tried := verified(t, func(slots int) simulated.Endpoint { return ranker(16 + slots/4) })
	if r := expect(t, adviceOn(run), result.Invalid, sizing.LimitConcurrency, "not_verified"); len(tried) != 3 || r.Basis == sizing.BasisVerified {
		t.Errorf("tried %v and got %+v", tried, r)
	}

	run, tried = verified(t, func(slots int) simulated.Endpoint {
		return simulated.Limited(ranker(slots), 900, result.CauseWorkspaceQPS)
	})
	if expect(t, adviceOn(run), result.Fail, sizing.LimitWorkspaceQPS); len(tried) != 1 {
		t.Errorf("tried %v against a limit that no size lifts", tried)
	}
}

// A database caps the endpoint at 600 QPS whatever its size, and the rest queue. No objective bounds the latency.
func TestProofThatFallsBehindIsNoProof(t *testing.T) {
	t.Parallel()
	at := func(slots int) simulated.Endpoint {
		return &simulated.Queue{Slots: min(slots, 12), Depth: 1 << 30, Hold: simulated.Lognormal(1, 20*ms, 0.1)}
	}
	run := quickRun(4, 1000, 0)
	run.Plan.Objectives, run.Probe.Latency = run.Plan.Objectives[1:], 20*ms
	advice, _ := verifyPool(t, run, at(4), at)
	expect(t, advice, result.Fail, sizing.LimitUnknown, "resize_did_not_help")
}

func TestVerifyResizesOnlyWhereItCanProveSomething(t *testing.T) {
	t.Parallel()
	errRefused := errors.New("refused")
	for name, c := range map[string]struct {
		p99     time.Duration
		maxRate float64
		want    error
	}{"sized": {150 * ms, 0, errRefused}, "too slow": {20 * ms, 0, nil}, "peak not allowed": {150 * ms, 700, nil}} {
		run := newRun(8, 1000, c.p99)
		run.Plan.Goal.Budget, run.Plan.Goal.MaxRate = 20*time.Second, c.maxRate
		sizeUp(t, run, ranker(8))
		err := study.Verify(t.Context(), nil, run, func(context.Context, *sizing.Recommendation) error { return errRefused })
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
