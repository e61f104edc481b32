package slo

import (
	"fmt"
	"math"
	"time"

	"gonum.org/v1/gonum/mathext"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

// Judgement is a verdict with its reasons.
type Judgement struct {
	Verdict  result.Verdict
	Checks   []result.Check
	Findings []result.Finding
}

// Judge holds a step to the objectives. It is Fail if the target broke one on
// service time and errors alone, by more than a starved client can have added,
// and otherwise Invalid if the client did not offer the load or too few
// requests support a percentile.
func Judge(step *result.Step, objectives []result.Objective) Judgement {
	return judge(step, objectives, true)
}

// JudgeTrial is Judge for one step of a search, which need not support its percentiles.
func JudgeTrial(step *result.Step, objectives []result.Objective) Judgement {
	return judge(step, objectives, false)
}

// Try is the verdict of JudgeTrial.
func Try(step *result.Step, objectives []result.Objective) result.Verdict {
	return JudgeTrial(step, objectives).Verdict
}

// Worst is Fail if either is, then Invalid if either is.
func Worst(a, b result.Verdict) result.Verdict {
	if a == result.Fail || b == result.Pass {
		return a
	}
	return b
}

func judge(step *result.Step, objectives []result.Objective, needSupport bool) Judgement {
	j := Judgement{Verdict: result.Pass}
	for _, o := range objectives {
		check, code := hold(step, o, needSupport)
		if check.Verdict == result.Fail && stallsExplain(step, o) {
			check.Verdict, check.Reason, code = result.Invalid, stallReason(step), stallCode(step)
		}
		j.Checks = append(j.Checks, check)
		j.Verdict = Worst(j.Verdict, check.Verdict)
		if code != "" {
			j.Findings = append(j.Findings, result.Error.Findingf(code, "%s cannot be judged: %s.", o, check.Reason))
		}
	}
	if shortfalls := ClientShortfalls(step); len(shortfalls) > 0 {
		j.Verdict = Worst(j.Verdict, result.Invalid)
		j.Findings = append(j.Findings, shortfalls...)
	}
	if finding, ok := Read(step).KeepsUp(); !ok {
		j.Verdict, j.Findings = result.Fail, append(j.Findings, finding)
	}
	if finding, empty := mostlyEmpty(step, !needSupport); empty {
		j.Verdict, j.Findings = result.Fail, append(j.Findings, finding)
	}
	return j
}

// hold gives the check and, where it is Invalid, the code of the finding to make.
func hold(step *result.Step, o result.Objective, needSupport bool) (check result.Check, code string) {
	check = result.Check{Objective: o.String(), Unit: "ms", Verdict: result.Pass}
	if o.IsShare() {
		check.Unit = "%"
	}
	invalid := func(code, format string, args ...any) (result.Check, string) {
		check.Verdict, check.Reason = result.Invalid, fmt.Sprintf(format, args...)
		return check, code
	}
	t := tally(step, o)
	if t.requests == 0 {
		if step.Counts.OK > 0 {
			return invalid("not_measured", "no reply was a stream of tokens; test a chat or completions endpoint with streaming on")
		}
		return invalid("not_measured", "no request was answered; raise the rate or the duration")
	}
	if o.IsShare() {
		share := float64(t.misses) / float64(t.requests)
		check.Observed = new(math.Round(share*1e8) / 1e6)
		if t.misses > 0 && share >= o.Share {
			check.Verdict = result.Fail
		}
		return check, ""
	}

	observed, ok := t.at(o, t.fromDue, 0)
	if !ok {
		check.Verdict = result.Fail
		check.Reason = fmt.Sprintf("%d of %d requests did not succeed, and each counts as too slow", t.requests-t.fromDue.Count(), t.requests)
		return check, ""
	}
	check.Observed = new(result.Millis(observed))
	if own, _ := t.at(o, t.fromSend, 0); own-t.lag-starvation(step, o.Percentile) >= o.Limit {
		check.Verdict = result.Fail
		return check, ""
	} else if own-t.lag >= o.Limit {
		return invalid("client_lag", "it was missed by less than the client's own wait for CPU; stop other work on the client, or give it more cores")
	}
	if withUnsent, ok := t.at(o, t.fromDue, step.Counts.Unsent); !ok || withUnsent >= o.Limit {
		return invalid("client_lag", "the target's own time met it, but not once the client's late and unsent requests are counted; "+
			"give the client more cores or a higher --max-in-flight")
	}
	if needed := Support(o); needSupport && t.requests < needed {
		return invalid("too_few_requests", "it takes %d requests to support that percentile and there were %d; raise the duration or the rate", needed, t.requests)
	}
	return check, ""
}

// counted is a step as one objective sees it.
type counted struct {
	requests int64
	misses   int64 // of a share, or the requests over a time limit

	fromDue, fromSend result.Histogram
	lag               time.Duration // still to be taken off fromSend
}

func tally(step *result.Step, o result.Objective) counted {
	// Requests that the user's interrupt cut off say nothing about the target.
	answered := step.Counts.Sent - step.Count(attack.CauseInterrupted)
	failures := answered - step.Counts.OK
	var t counted
	switch o.Metric {
	case result.MetricErrors:
		return counted{requests: answered, misses: failures}
	case result.MetricThrottled:
		return counted{requests: answered, misses: step.Counts.Throttled}
	case result.MetricFirstToken:
		t = counted{fromDue: step.FirstToken, fromSend: step.FirstToken, lag: step.SendLag.Percentile(max(99, o.Percentile))}
	case result.MetricPerToken:
		t = counted{fromDue: step.PerToken, fromSend: step.PerToken}
	default:
		t = counted{fromDue: step.Latency, fromSend: step.Service}
	}
	if t.fromDue.IsZero() && step.Counts.OK > 0 {
		return counted{}
	}
	t.requests = t.fromDue.Count() + failures
	t.misses = t.requests - t.fromSend.CountBelow(o.Limit+t.lag)
	return t
}

// at reads the objective's figure from h, with failures and extra more requests
// slower than any success. It is not ok where those reach the percentile.
func (t counted) at(o result.Objective, h result.Histogram, extra int64) (d time.Duration, ok bool) {
	if o.Percentile == 0 {
		return h.Mean(), h.Count() > 0
	}
	rank := result.Rank(o.Percentile, t.requests+extra)
	return h.AtRank(rank), rank <= h.Count()
}

// ClearlyBroken lists the objectives that a step broke by more than chance
// would. It keeps a long quiet stage from hiding a short one that failed,
// without letting one slow request in a short stage fail the run.
func ClearlyBroken(step *result.Step, objectives []result.Objective) []result.Objective {
	var broken []result.Objective
	for _, o := range objectives {
		if check, _ := hold(step, o, false); check.Verdict != result.Fail || stallsExplain(step, o) {
			continue
		}
		t, allowed := tally(step, o), o.Share
		if !o.IsShare() {
			allowed = 1 - o.Percentile/100
		}
		isMean := !o.IsShare() && o.Percentile == 0
		if isMean || mathext.RegIncBeta(float64(max(t.misses, 1)), float64(t.requests-t.misses+1), allowed) < 0.01 {
			broken = append(broken, o)
		}
	}
	return broken
}
