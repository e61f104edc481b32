package study

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// slowProbe is the time past which a first reply may have been a cold start.
	slowProbe = time.Second
	// unluckyTries is how often a probe may meet a fault that the next one need not.
	unluckyTries = 5
)

// Prober sends the first requests to a target.
type Prober struct {
	Attacker *attack.Attacker
	Target   *target.Target
	Body     []byte
	// Timeout is for each request, and Wait bounds the tries on a target that is waking.
	Timeout, Wait time.Duration
	// ThrottledIsFine lets a target that gives only 429s through, to have them counted.
	ThrottledIsFine bool
	// Shown is set if a refusal is for the terminal alone, and so may quote the payload.
	Shown bool
	Logf  func(format string, args ...any)
}

// Probe sends one request, and more only if that one was slow or unlucky. It
// fails with the server's own complaint if the target refuses the payload.
func (p Prober) Probe(ctx context.Context) (result.Probe, error) {
	probe := result.Probe{UpdateWait: p.Target.UpdateWait}
	began := time.Now()
	first, woke, err := p.untilAnswered(ctx, &probe)
	if err != nil {
		return probe, err
	}
	answered := time.Since(began)
	probe.Latency = first.Service()
	if woke || probe.Latency > slowProbe && !p.Target.Description.Kind.UsesTokens() {
		second, _, err := p.untilAnswered(ctx, &probe)
		if err != nil {
			return probe, err
		}
		if woke || probe.Latency > 2*second.Service() {
			probe.ColdStart = answered
		}
		probe.Latency = second.Service()
	}
	return probe, nil
}

func (p Prober) untilAnswered(ctx context.Context, probe *result.Probe) (s attack.Sample, woke bool, err error) {
	began := time.Now()
	for unlucky := 1; ; unlucky++ {
		notice := time.AfterFunc(5*time.Second, func() { p.Logf("Waiting for the first reply; an endpoint at zero can take minutes to wake.") })
		var body []byte
		s, body, err = p.Attacker.Probe(ctx, p.Body, p.Timeout)
		notice.Stop()
		if err != nil {
			return s, woke, err
		}
		probe.Requests++
		if s.Kind == attack.OK {
			probe.Tokens = result.Tokens{Input: int64(s.InputTokens), Output: int64(s.OutputTokens)}
			return s, woke, nil
		}
		pause := time.Duration(unlucky) * 100 * time.Millisecond
		switch {
		case p.Target.Waking(s.Status, body) && time.Since(began) < p.Wait:
			if !woke {
				p.Logf("Waiting up to %v for %s to wake.", p.Wait, p.Target.Description.Name)
			}
			woke, unlucky, pause = true, 0, time.Second
		case unlucky == unluckyTries && s.Kind == attack.Throttled && p.ThrottledIsFine && !woke:
			p.Logf("Every probe was throttled, so the payload is untried.")
			return s, false, nil
		case woke || unlucky == unluckyTries || !mayPass(s):
			return s, woke, p.explain(s, body)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return s, woke, context.Cause(ctx)
		}
	}
}

// mayPass reports whether the same request could succeed a moment later.
func mayPass(s attack.Sample) bool {
	switch s.Cause {
	case attack.CauseConnection, result.CauseStreamCut, result.CauseStreamError, result.CauseRerankFailed,
		result.CauseErrorInReply, result.CauseNoOutput:
		return true
	}
	return s.Kind == attack.Throttled || s.Status/100 == 5
}

func (p Prober) explain(s attack.Sample, body []byte) error {
	if s.Status/100 == 2 && (body != nil || judgedAsStream(s)) {
		body = s.Detail
	} else if body == nil && s.Status/100 <= 2 {
		return fmt.Errorf("the first request to %s failed (%s): %s\n"+
			"Check the URL, the size of the payload and the target's logs",
			p.Target.Description.Name, s.Cause, p.Target.Quote(s.Detail, p.Body))
	}
	err := p.Target.Explain(target.Refusal{Status: s.Status, Cause: s.Cause, Sent: p.Body, Answer: body, Shown: p.Shown})
	switch s.Status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return RefusedBodyError{err}
	}
	return err
}

// RefusedBodyError is a probe that the target turned down for what it held.
type RefusedBodyError struct{ error }

func (e RefusedBodyError) Unwrap() error { return e.error }

func judgedAsStream(s attack.Sample) bool {
	return s.Cause == result.CauseStreamCut || s.Cause == result.CauseStreamError || s.Cause == result.CauseNoOutput
}
