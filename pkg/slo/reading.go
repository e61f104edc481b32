package slo

import (
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// A Reading says what a step shows of its target. The verdict, the study and the sizing all go by it.
type Reading struct {
	// Served is the rate at which successes came back, which a backlog holds under the rate sent.
	Served float64
	// Backlog is set if requests were still piling up when the step ended.
	Backlog *Backlog
	// Late is set if the client did not offer the load, or its own delays would pass for the target's.
	Late bool

	sent    int64
	lost    float64
	service time.Duration
}

// Backlog is the growth of the mean latency over a stretch of a step.
type Backlog struct {
	From, To, Over time.Duration
}

// Read reads one step, or the stages that ran back to back in a run.
func Read(steps ...*result.Step) Reading {
	var whole *result.Step
	if len(steps) == 1 {
		whole = steps[0]
	} else {
		whole = result.Sum(steps)
	}
	r := Reading{
		Served: whole.PerSecond(whole.Counts.OK), sent: whole.Counts.Sent,
		lost: whole.Counts.ErrorShare(), service: whole.Service.Mean(),
		Late: len(ClientShortfalls(whole)) > 0 || whole.ClientWait.Mean() > max(mostLag/2, whole.Service.Mean()/10),
	}
	t := timelineOf(steps)
	if whole.Concurrency > 0 {
		// The replies that come after the end would flatter a short loop. Little's law does not count them.
		// The first second's requests would too, as they find the queue empty.
		if wait := max(r.service.Seconds(), t[min(1, len(t)):].latencies().mean); wait > 0 {
			r.Served = min(r.Served, float64(whole.Concurrency)/wait)
		}
		return r
	}
	r.Served = min(r.Served, t.replyRate())
	// Latency may follow a changing rate with no backlog at all, so a run of unlike stages is read stage by stage.
	if !slices.ContainsFunc(steps, func(s *result.Step) bool { return s.Rate != whole.Rate || s.EndRate != whole.EndRate }) {
		r.Backlog = t.growingBacklog(whole.Rate != whole.EndRate)
	}
	return r
}

// Saturated reports whether the target had more than it could take, given the mean time of a request that is alone.
// A tenth lost, or as long in a queue as in service, is more than random arrivals bring to a target with room to spare.
func (r Reading) Saturated(alone time.Duration) bool {
	return r.Backlog != nil || r.lost >= 0.1 || alone > 0 && r.service >= 2*alone
}

// KeepsUp holds a reading to the objective that every test has: no backlog that keeps growing.
// A backlog under a late client may be the client's own, and is not held against the target.
func (r Reading) KeepsUp() (result.Finding, bool) {
	b := r.Backlog
	if b == nil || r.Late {
		return result.Finding{}, true
	}
	return result.Error.Findingf("backlog",
		"The target did not keep up: it served %.4g requests a second, and the rest piled up, so the mean latency "+
			"grew from %v to %v in %v and was still growing. Lower the rate, or size the target for it.",
		r.Served, b.From.Round(time.Millisecond), b.To.Round(time.Millisecond), b.Over), false
}
