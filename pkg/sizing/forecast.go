package sizing

import (
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// forecastJudge makes forecasts into steps, and holds them to the objectives as real ones are.
type forecastJudge struct {
	objectives []result.Objective
	tails      []tail
	faultShare float64
	burstiness float64
	maxUse     float64
	requests   int
	passed     map[question]bool
}

// A forecast runs until the strictest objective would allow 200 misses, which counts them to about a tenth.
const (
	missesToCount                     = 200
	shortestForecast, longestForecast = 50_000, 2_000_000
)

func (e *evidence) newJudge(tails []tail, faultShare float64) *forecastJudge {
	return &forecastJudge{
		objectives: e.objectives, tails: tails, faultShare: faultShare, burstiness: e.goal.Burstiness, maxUse: e.limits.MaxUse,
		passed:   map[question]bool{},
		requests: int(min(max(missesToCount/e.allowedRefusals(), shortestForecast), longestForecast)),
	}
}

// forecast is a simulated step, with the faults that the target has at any size.
func (j *forecastJudge) forecast(m queueing.Model, scale, qps float64, requests int) *result.Step {
	return j.stepOf(m.Forecast(scale, qps, j.burstiness, requests))
}

func (j *forecastJudge) stepOf(o *queueing.Outcome) *result.Step {
	s := &result.Step{FirstToken: o.FirstToken.Histogram(), PerToken: o.PerToken.Histogram()}
	s.Latency = o.Latency.Histogram()
	s.Service = s.Latency
	s.Counts = result.Counts{
		OK: int64(o.Requests - o.Refused), Throttled: int64(o.Refused), Failed: int64(j.faultShare * float64(o.Requests)),
	}
	s.Counts.Sent = s.Counts.OK + s.Counts.Throttled + s.Counts.Failed
	s.Counts.Scheduled = s.Counts.Sent
	return s
}

// question is whether scale times a model's servers meet the objectives at a rate.
type question struct {
	model      queueing.Model
	scale, qps float64
}

// passes answers a question from a short forecast where that is far from the line, and otherwise from a full one.
func (j *forecastJudge) passes(m queueing.Model, scale, qps float64) bool {
	// A fifth of a forecast allows 40 misses, so a third of that or three times as many is beyond chance.
	const part, far = 5, 3.0
	q := question{m, scale, qps}
	passed, known := j.passed[q]
	if !known {
		short := j.forecast(m, scale, qps, j.requests/part)
		passed = j.meets(short, 1/far) || j.meets(short, far) && j.meets(j.forecast(m, scale, qps, j.requests), 1)
		j.passed[q] = passed
	}
	return passed
}

func (j *forecastJudge) meets(forecast *result.Step, slack float64) bool {
	return slo.Try(forecast, j.tightened(slack)) == result.Pass
}

// tightened is the objectives with each one's share of misses multiplied by a slack,
// less the slow requests that the test may have been too short to see.
func (j *forecastJudge) tightened(slack float64) []result.Objective {
	objectives := slices.Clone(j.objectives)
	for i, o := range objectives {
		allowed := slo.Allowed(o)
		if at := slices.IndexFunc(j.tails, func(t tail) bool { return t.Objective == o }); at >= 0 {
			allowed -= j.tails[at].unseen
		}
		switch allowed = min(allowed*slack, 0.99); {
		case o.IsShare():
			objectives[i].Share = allowed
		case o.Percentile > 0:
			objectives[i].Percentile = 100 * (1 - allowed)
		default:
			objectives[i].Limit = seconds(o.Limit.Seconds() * math.Pow(slack, 0.1)) // a mean is far steadier than a tail
		}
	}
	return objectives
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }
