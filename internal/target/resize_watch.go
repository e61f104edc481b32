package target

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/databricks/databricks-sdk-go/apierr"

	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// longestUpdate is the 6 hours that Databricks allows an update, and time to report its end.
	longestUpdate = 6*time.Hour + 10*time.Minute
	// longestLag is how far reads are taken to trail writes, at worst. An update normally shows at once.
	longestLag = 45 * time.Second
	// longestSilence is how long a write that was acknowledged may take to show. It is far more likely to than not.
	longestSilence = 5 * time.Minute
	// agreeingReads in a row make a reading believed, so that a stale answer or two decide nothing.
	agreeingReads = 3
	// Reads slow down as a wait grows, and so do retries. A workspace allows 50 updates in 5 minutes.
	shortestPause, longestPause = 200 * time.Millisecond, 15 * time.Second
	// confirmingPause is the most between agreeing reads, since a trial size is billed meanwhile.
	confirmingPause = 2 * time.Second
	// leastTries are made however short --wait is, and even of a call that was refused.
	leastTries = 3
)

// watch reads the endpoint until no update is in progress or still to be expected, and notes what came of our writes.
// Unless patient, it does not wait for an unconfirmed write to show: the caller is about to repeat that write.
func (r *Resize) watch(ctx context.Context, patient bool) (reading, error) {
	var (
		start      = time.Now()
		tries      = retries{wait: r.wait}
		last       reading
		newest     int64
		agreeing   int
		quietSince time.Time
		turnBegan  = start
		sawUpdate  bool
		told       string
	)
	for {
		now, err := r.endpoint.read(ctx)
		if err != nil {
			if err := tries.again(ctx, err); err != nil {
				return now, err
			}
			continue
		}
		tries = retries{wait: r.wait}
		if agreeing++; agreeing == 1 || now.busy || last.busy || !now.Equal(last.Snapshot) {
			agreeing, quietSince = 1, time.Now()
		}
		if now.Version > newest {
			newest, turnBegan = now.Version, time.Now() // each update has its own time
		}
		last, sawUpdate = now, sawUpdate || now.busy

		waitingFor := ""
		switch {
		case now.busy:
			waitingFor = "the update of " + r.record.Endpoint + " to finish"
		case r.mayBeStale(now, sawUpdate, patient) && time.Since(quietSince) < longestLag,
			r.awaitsWrite(now, start, sawUpdate, patient):
			waitingFor = r.record.Endpoint + " to show what came of the last change"
		case agreeing >= agreeingReads:
			r.account(now, patient)
			return now, nil
		}
		if time.Since(turnBegan) > longestUpdate && agreeing == 1 {
			return now, fmt.Errorf("its update has not finished after %v", longestUpdate)
		}
		if waitingFor != "" && waitingFor != told {
			told = waitingFor
			r.target.spec.Logf("Waiting for %s.", waitingFor)
		}
		pause := min(max(time.Since(start)/5, shortestPause), longestPause)
		if waitingFor == "" {
			pause = min(pause, confirmingPause)
		}
		if err := sleep(ctx, pause); err != nil {
			return now, err
		}
	}
}

// shows reports whether a reading has the sizes of a write that is still open.
func shows(now reading, w result.Write) bool { return w.Open() && now.Sizes.Equal(w.Sizes) }

// mayBeStale reports whether a reading looks like the endpoint's past.
func (r *Resize) mayBeStale(now reading, sawUpdate, patient bool) bool {
	seen := r.record.Seen
	if now.Equal(seen) {
		// An update leaves a trace, unless it fails just as the one before did. Repeating a write then does no harm.
		return sawUpdate && (patient || now.FailedUpdate == "")
	}
	if !r.record.Search {
		return now.Version < seen.Version
	}
	// With no version to go by, the original size is suspect until we have asked for it.
	asked := false
	for _, w := range r.record.Writes {
		asked = asked || shows(now, w)
	}
	return !asked && now.Equal(r.record.Original)
}

// awaitsWrite reports whether a write of ours may still turn up.
func (r *Resize) awaitsWrite(now reading, start time.Time, sawUpdate, patient bool) bool {
	awaits := false
	for _, w := range r.record.Writes {
		// The record may come from a machine whose clock is ahead.
		age := max(time.Since(w.Time), time.Since(start))
		switch {
		case shows(now, w):
			return false
		case w.Outcome == result.WriteAccepted:
			// Updates take turns, so any that has been seen since is this one or a later one.
			awaits = !sawUpdate && now.Equal(r.record.Seen) && age < longestSilence
		case w.Outcome == result.WriteUnconfirmed:
			awaits = patient && age < longestLag
		}
	}
	return awaits
}

// account closes the writes that a believed reading decides.
func (r *Resize) account(now reading, patient bool) {
	for i, w := range r.record.Writes {
		if shows(now, w) {
			r.record.Writes[i].Outcome = result.WriteApplied
		} else if w.Outcome == result.WriteAccepted || w.Open() && patient {
			r.record.Writes[i].Outcome = result.WriteNotSeen
		}
	}
	r.record.Seen = now.Snapshot
	r.saveProgress()
}

// unsent is why a write was not even tried.
type unsent struct{ error }

func (e unsent) Unwrap() error { return e.error }

// refused reports whether a call certainly had no effect, for a reason that time will not cure.
// A conflict does not count: the SDK repeats calls, and so can conflict with itself.
func refused(err error) bool {
	status := statusOf(err)
	passing := status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || isConflict(err)
	return status/100 == 4 && !passing || errors.As(err, new(unsent))
}

func isConflict(err error) bool {
	return statusOf(err) == http.StatusConflict || errors.Is(err, apierr.ErrResourceConflict)
}

// retries spaces out the tries of something that fails, for as long as wait from the first failure.
type retries struct {
	wait     time.Duration
	failures int
	first    time.Time
}

// again pauses before another try, or returns the error to give up with.
func (t *retries) again(ctx context.Context, failure error) error {
	if t.failures++; t.failures == 1 {
		t.first = time.Now()
	}
	failing := time.Since(t.first)
	if t.failures >= leastTries && (refused(failure) || failing >= t.wait) {
		return failure
	}
	return sleep(ctx, min(max(failing/2, time.Second), longestPause))
}
