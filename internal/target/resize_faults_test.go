package target

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// trial is one verification, with a fault at one of its calls.
type trial struct {
	*stage
	random *rand.Rand
	// past has the endpoint's description at each call so far.
	past []answer
	// theirs is the change that a colleague has made, if any.
	theirs func(config object)
}

// An injection stands in for one call, which it may pass on.
type injection func(t *trial, pass func() answer) answer

type fault struct {
	suits  func(search, write bool) bool
	inject injection
}

func anyCall(_, _ bool) bool               { return true }
func anyWrite(_, write bool) bool          { return write }
func servingCall(search, _ bool) bool      { return !search }
func servingWrite(search, write bool) bool { return write && !search }

var faults = map[string]fault{
	"error before": {anyCall, func(t *trial, _ func() answer) answer { return t.anyFailure(400, 403, 404, 409, 429) }},
	"error after": {anyWrite, func(t *trial, pass func() answer) answer {
		pass()
		return t.anyFailure()
	}},
	"error and late arrival": {anyWrite, func(t *trial, pass func() answer) answer {
		time.AfterFunc(t.upTo(longestLag>>t.random.IntN(6)), func() { pass() })
		return erring([]int{0, 500, 504}[t.random.IntN(3)])
	}},
	"stale read": {func(_, write bool) bool { return !write }, func(t *trial, _ func() answer) answer {
		return t.past[t.random.IntN(len(t.past))]
	}},
	"kill before": {anyCall, func(*trial, func() answer) answer { return kill() }},
	"kill after": {anyWrite, func(_ *trial, pass func() answer) answer {
		pass()
		return kill()
	}},
	"colleague's deploy": {servingCall, colleagueUpdates(deployVersion)},
	"colleague's rename": {servingCall, colleagueUpdates(renameEntity)},
	"colleague's size":   {anyCall, colleagueUpdates(setOwnSize)},
	"failed update": {servingWrite, func(t *trial, pass func() answer) answer {
		t.server.FailNextUpdate(stageService)
		return pass()
	}},
}

// kill ends the verification where it stands, leaving only what it has saved.
func kill() answer {
	runtime.Goexit()
	return answer{}
}

// colleagueUpdates starts an update at a call, or straight after the update that is then in progress.
func colleagueUpdates(edit func(object)) injection {
	return func(t *trial, pass func() answer) answer {
		for t.theirs = edit; !t.colleague(edit); {
			time.Sleep(100 * time.Millisecond)
		}
		return pass()
	}
}

func (t *trial) anyFailure(more ...int) answer {
	statuses := append([]int{0, 500, 502, 503, 504}, more...)
	return erring(statuses[t.random.IntN(len(statuses))])
}

func (t *trial) upTo(d time.Duration) time.Duration { return time.Duration(t.random.Int64N(int64(d))) }

// verify makes the calls of a --verify whose first size is too small. It reports whether it lived to its end.
func (t *trial) verify() (ended bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx := t.t.Context()
		if r, err := t.target.PlanResize(ctx, restoreWait); err == nil {
			r.RecordIn(t.folder)
			if r.Apply(ctx, &t.first) == nil && r.Apply(ctx, &t.second) == nil {
				_ = r.Unchanged(ctx)
			}
			if err := r.Restore(ctx); err != nil {
				t.t.Error(err)
			}
		}
		ended = true
	}()
	<-done
	return ended
}

// run injects a fault at one call, counted from zero, checks how things end, and returns the calls up to it.
func (t *trial) run(inject injection, at int) (calls []*http.Request) {
	t.between = func(r *http.Request, pass func() answer) answer {
		if len(calls) > at {
			return pass()
		}
		if calls, t.past = append(calls, r), append(t.past, t.describe()); len(calls) > at {
			return inject(t, pass)
		}
		return pass()
	}
	ended := t.verify()
	record, err := result.OpenResize(t.folder)
	if errors.Is(err, fs.ErrNotExist) {
		equal(t.t, "writes with no record", t.writes, 0)
	} else if check(t.t, err); !ended {
		equal(t.t, "state after a kill", record.State, result.Outstanding)
		time.Sleep(t.upTo(2 * time.Second))
		check(t.t, t.resume().Restore(t.t.Context()))
	}
	want := t.original
	if t.theirs != nil {
		want = edited(want, t.theirs)
	}
	t.wantDeployed(want)
	if record, err := result.OpenResize(t.folder); err == nil {
		closed := record.State == result.Restored || t.theirs != nil && record.State == result.Superseded
		equal(t.t, "closed, in state "+string(record.State), closed, true)
	}
	return calls
}

var faultSeed = flag.Uint64("fault-seed", 1, "seed of TestFaultAtEveryCall")

// Every fault meets every call, on both products. The seed picks the kind of size and the details of the fault.
func TestFaultAtEveryCall(t *testing.T) {
	t.Parallel()
	// Long enough to be seen in progress twice. A longer update would only repeat those reads.
	const update = 300 * time.Millisecond
	for product, kinds := range map[string][]string{
		"serving": {"concurrency", "workload size", "split", "throughput", "model units"},
		"search":  {"target", "first target"},
	} {
		t.Run(product, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*faultSeed, 0))
			var calls []*http.Request
			onStage(t, sizeKinds[kinds[0]], update, func(s *stage) {
				calls = (&trial{stage: s}).run(nil, math.MaxInt)
				equal(s.t, "writes with no fault", s.writes, 3)
			})
			for at, call := range calls {
				for _, name := range slices.Sorted(maps.Keys(faults)) {
					if fault := faults[name]; fault.suits(product == "search", isWrite(call)) {
						kind := kinds[random.IntN(len(kinds))]
						t.Run(fmt.Sprintf("%s at %s %d of %s", name, call.Method, at, kind), func(t *testing.T) {
							onStage(t, sizeKinds[kind], update, func(s *stage) {
								(&trial{stage: s, random: random}).run(fault.inject, at)
							})
						})
					}
				}
			}
		})
	}
}
