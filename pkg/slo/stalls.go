package slo

import (
	"fmt"
	"time"

	"gonum.org/v1/gonum/mathext"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// mostStalled is the share of a step that brief stalls may take. A closed loop loses as much of its rate.
	mostStalled = 0.2
	// stallTurns is how many stalls one reply can meet: it can take more than one turn to read.
	stallTurns = 2
)

// pauseOf says for how long the client stood still, if that voids the step. A pause is
// let through only where it is as small a share of the step as unsent requests may be.
func pauseOf(step *result.Step) (words string, paused bool) {
	longest := step.ClientWait.Max()
	if longest >= attack.ShortestPause && longest.Seconds() > mostUnsent*step.Elapsed.Seconds() {
		return fmt.Sprintf("for %.1f s", longest.Seconds()), true
	}
	// Waits are sampled evenly, so the share of them that are long is the share of the time spent in stalls.
	long := countFrom(step.ClientWait, max(mostLag, step.Service.Percentile(50)/10))
	share := float64(long) / float64(max(step.ClientWait.Count(), 1))
	if share > mostStalled && time.Duration(long)*attack.WaitEvery >= attack.ShortestPause {
		return fmt.Sprintf("for %.0f%% of the time", 100*share), true
	}
	return "", false
}

func countFrom(h result.Histogram, least time.Duration) int64 { return h.Count() - h.CountBelow(least) }

// stallsExplain reports whether a broken objective might have been met, had the client never stalled.
func stallsExplain(step *result.Step, o result.Objective) bool {
	stalled, t := &step.Stalled, tally(step, o)
	if stalled.Longest == 0 {
		return false
	}
	failures := t.requests - t.fromSend.Count()
	if o.IsShare() {
		failures = t.misses
	}
	failures = max(failures-stalledFailures(step, o), 0)
	if o.IsShare() {
		return failures == 0 || float64(failures) < o.Share*float64(t.requests)
	}
	// In a queue, arrivals that are at most d late leave at most d later.
	limit, added := o.Limit+t.lag, stallTurns*stalled.Longest
	slow, stalledSlow := countFrom(t.fromSend, limit), stalledSlow(step, o)
	if !feltElsewhere(step) && clearlySlow(slow-stalledSlow, step.Counts.OK-stalled.Counts.OK, o) {
		return false
	}
	if o.Percentile == 0 {
		touched := min(float64(stalled.Counts.OK)/float64(max(step.Counts.OK, 1)), 1)
		return step.Counts.OK == 0 && failures == 0 ||
			step.Counts.OK > 0 && t.fromSend.Mean()-time.Duration(touched*float64(added)) < limit
	}
	ownSlow := max(slow-stalledSlow, countFrom(t.fromSend, limit+added))
	return failures+ownSlow <= t.requests-result.Rank(o.Percentile, t.requests)
}

// feltElsewhere reports whether the burst after one shard's pause may have harmed the requests of the others.
func feltElsewhere(step *result.Step) bool {
	return step.Stalled.Shared && step.Stalled.Longest >= attack.ShortestPause
}

// stalledFailures is the most failures, of those that the objective counts, that stalls can have caused.
func stalledFailures(step *result.Step, o result.Objective) int64 {
	counts := step.Stalled.Counts
	failures, timeouts := counts.Sent-counts.OK, step.Count(attack.CauseTimeout)
	if o.Metric == result.MetricThrottled {
		failures, timeouts = counts.Throttled, 0
	}
	if feltElsewhere(step) { // each late request can crowd out one, and timeouts are the slowest of slow replies
		failures += countFrom(step.SendLag, mostLag) + min(timeouts, counts.Sent)
	}
	return failures
}

// stalledSlow is the most successes over the objective's limit that stalls can have made so.
func stalledSlow(step *result.Step, o result.Objective) int64 {
	switch {
	case feltElsewhere(step): // a shard's burst is smaller, and so is felt for a shorter time by more requests
		return step.Stalled.Counts.Sent
	case o.Metric == result.MetricFirstToken || o.Metric == result.MetricPerToken:
		return countFrom(step.Stalled.Latency, o.Limit) // neither is longer than the whole reply
	}
	return countFrom(step.Stalled.Service, o.Limit)
}

// clearlySlow reports whether so many of n requests are slow that the objective would allow it by a chance
// of under 1%. It asks for most of them, as a slow stretch is not the whole step.
func clearlySlow(slow, n int64, o result.Objective) bool {
	allowed := 0.5
	if o.Percentile > 0 {
		allowed = max(allowed, 1-o.Percentile/100)
	}
	return slow > 0 && slow <= n && mathext.RegIncBeta(float64(slow), float64(n-slow+1), allowed) < 0.01
}

func stallCode(step *result.Step) string {
	if step.Stalled.Longest >= attack.ShortestPause {
		return "client_paused"
	}
	return "client_lag"
}

func stallReason(step *result.Step) string {
	return fmt.Sprintf("the client stood still for up to %v, which may have caused the misses; "+
		"run it again where it is not stopped, suspended or short of CPU", step.Stalled.Longest.Round(time.Millisecond))
}
