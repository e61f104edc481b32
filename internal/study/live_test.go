package study_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

// These tests give the race detector the live driver with all that runs beside an attack.

// liveServer counts the requests that it answers.
type liveServer struct {
	url      string
	received atomic.Int64
}

func newLiveServer(t *testing.T) *liveServer {
	t.Parallel()
	s := &liveServer{}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		s.received.Add(1)
		time.Sleep(2 * time.Millisecond)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

const tokensInAReply = 10

type billingJudge struct{}

func (billingJudge) Judge(*attack.Reply) attack.Outcome {
	return attack.Outcome{InputTokens: tokensInAReply / 2, OutputTokens: tokensInAReply / 2}
}

func (s *liveServer) driver(t *testing.T) *study.Live {
	attacker, err := attack.New(t.Context(), attack.Config{URL: s.url, Judge: billingJudge{}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(attacker.Close)
	return &study.Live{
		Attacker: attacker,
		Payload:  &payload.Set{Bodies: [][]byte{[]byte("{}")}, Order: []int32{0}},
		Run: &result.Run{
			Command: result.CommandSize, Plan: result.Plan{Arrivals: result.Even},
			Probe: result.Probe{Tokens: result.Tokens{Input: tokensInAReply / 2, Output: tokensInAReply / 2}},
		},
	}
}

func liveTrial(rate float64, d time.Duration) study.Trial {
	return study.Trial{Load: result.Steady(result.Search, rate, d)}
}

func TestLiveStepIsObservedExportedAndEndedEarly(t *testing.T) {
	server := newLiveServer(t)
	live := server.driver(t)
	var raw bytes.Buffer
	live.Raw = result.NewRawExport(&raw)
	// The metrics endpoint reads each snapshot from a goroutine of its own, while the attack goes on.
	var readers sync.WaitGroup
	var sent []int64
	var settled []bool
	live.Observe = func(own *result.Run, isSettled bool) {
		sent, settled = append(sent, result.Sum(own.Steps).Counts.Sent), append(settled, isSettled)
		before := sent[len(sent)-1]
		readers.Go(func() {
			time.Sleep(50 * time.Millisecond)
			if after := result.Sum(own.Steps).Counts.Sent; after != before {
				t.Errorf("a snapshot went from %d requests to %d", before, after)
			}
		})
	}
	trial := liveTrial(300, time.Minute)
	trial.Enough = func(step *result.Step) bool { return step.Counts.OK >= 200 }
	step, err := live.Offer(t.Context(), trial)
	readers.Wait()
	if err := errors.Join(err, live.Raw.Close()); err != nil {
		t.Fatal(err)
	}
	if step.Counts.OK < 200 || step.Counts.OK != server.received.Load() || step.Elapsed == time.Minute {
		t.Errorf("%+v in %v, and the server had %d", step.Counts, step.Elapsed, server.received.Load())
	}
	if last := len(sent) - 1; last < 1 || settled[0] || !settled[last] || sent[last] != step.Counts.Sent {
		t.Errorf("observed %v, settled %v", sent, settled)
	}
	var exported int64
	for decode := vegeta.NewDecoder(&raw); decode(new(vegeta.Result)) == nil; {
		exported++
	}
	if exported != step.Counts.Scheduled {
		t.Errorf("%d of %d were exported", exported, step.Counts.Scheduled)
	}
}

func TestLiveTokenBudgetHoldsAcrossClients(t *testing.T) {
	server := newLiveServer(t)
	live := server.driver(t)
	live.Run.Plan.Goal.TokenBudget = 101 * tokensInAReply
	live.Run.Probe.Requests = 1
	step, err := live.Offer(t.Context(), study.Trial{Load: result.Load{Concurrency: 16, Duration: time.Minute}})
	if got := server.received.Load(); !errors.Is(err, study.ErrTokenBudget) || got != 100 || step.Counts.OK != got {
		t.Errorf("%v after %d requests, with %+v", err, got, step.Counts)
	}
}

func TestLiveInterruptKeepsTheStep(t *testing.T) {
	server := newLiveServer(t)
	live := server.driver(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	live.Observe = func(own *result.Run, _ bool) {
		if own.Steps[0].Counts.OK > 0 {
			interrupt()
		}
	}
	step, err := live.Offer(ctx, liveTrial(100, time.Minute))
	if !errors.Is(err, context.Canceled) || len(live.Run.Steps) != 1 || step.Counts.OK == 0 || step.Elapsed == time.Minute {
		t.Errorf("%v, with %+v in %v", err, step.Counts, step.Elapsed)
	}
}

// pairedPeer is one of two shards that hand each other their messages.
type pairedPeer struct {
	index int
	inbox [2]chan []byte
}

func (p pairedPeer) Gather(ctx context.Context, mine []byte) ([][]byte, error) {
	all := make([][]byte, 2)
	all[p.index] = mine
	p.inbox[1-p.index] <- mine
	select {
	case all[1-p.index] = <-p.inbox[p.index]:
		return all, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p pairedPeer) AgreeStart(ctx context.Context) (time.Time, time.Duration, error) {
	all, err := p.Gather(ctx, fmt.Append(nil, time.Now().Add(50*time.Millisecond).UnixNano()))
	if err != nil {
		return time.Time{}, 0, err
	}
	var start int64
	_, err = fmt.Sscan(string(all[0]), &start)
	return time.Unix(0, start), 0, err
}

func TestLiveShardsSeeTheSameWholeStep(t *testing.T) {
	server := newLiveServer(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	inbox := [2]chan []byte{make(chan []byte, 2), make(chan []byte, 2)}
	var shards sync.WaitGroup
	for i := range 2 {
		live := server.driver(t)
		live.Shard, live.Peers = &result.Shard{Index: i, Of: 2}, pairedPeer{i, inbox}
		live.Run.Target.Name = fmt.Sprint("as shard ", i, " saw it")
		shards.Go(func() {
			if err := live.AdoptConditions(ctx); err != nil || live.Run.Target.Name != "as shard 0 saw it" {
				t.Errorf("shard %d: %v, with the target %q", i, err, live.Run.Target.Name)
			}
			for range 2 {
				step, err := live.Offer(ctx, liveTrial(202, 500*time.Millisecond))
				if err != nil || step.Counts.OK != 101 {
					t.Errorf("shard %d: %v, with the step %+v", i, err, step)
				}
			}
			if own := result.Sum(live.Own().Steps).Counts.OK; own != int64(2*(51-i)) {
				t.Errorf("shard %d sent %d", i, own)
			}
		})
	}
	if shards.Wait(); server.received.Load() != 202 {
		t.Errorf("the server had %d", server.received.Load())
	}
}
