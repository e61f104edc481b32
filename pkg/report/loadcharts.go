package report

import (
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// loadCharts set latency and 429s against the offered rate, where more than one rate was offered.
func (s *source) loadCharts() []chart {
	latency := chart{Title: "Latency", X: "qps", Unit: "ms", Limits: s.limits(result.MetricLatency, result.MetricFirstToken)}
	refused := chart{Title: "Throttled (429)", X: "qps", Unit: "%", Limits: s.limits(result.MetricErrors, result.MetricThrottled)}
	rates := map[float64]bool{}
	for _, step := range s.run.Steps {
		// A closed loop offers no rate, and neither a verified size nor even arrivals are what the curve describes.
		if step.Concurrency > 0 || step.Even || step.Purpose == result.Warmup || step.Purpose == result.Verify || step.Purpose == result.Vectors {
			continue
		}
		rates[step.Rate], rates[step.EndRate] = true, true
		for _, part := range partsOf(step) {
			if part.Counts.Sent == 0 {
				continue
			}
			x := part.PerSecond(part.Counts.Scheduled)
			if p := percentilesOf(part.Latency); p != nil {
				latency.plot("p50", "blue", "dots", x, p.P50)
				latency.plot("p99", "purple", "dots", x, p.P99)
			}
			if p := percentilesOf(part.FirstToken); p != nil {
				latency.plot("first token p99", "teal", "dots", x, p.P99)
			}
			refused.plot("429s", "orange", "dots", x, 100*part.Counts.ThrottledShare())
			if part.Counts.Failed > 0 {
				refused.plot("failed", "red", "dots", x, 100*float64(part.Counts.Failed)/float64(part.Counts.Sent))
			}
		}
	}
	r := s.Recommendation
	if r == nil {
		r = &sizing.Recommendation{}
	}
	if len(rates) < 2 && len(r.Curve) == 0 {
		return nil
	}
	for _, e := range r.Curve {
		if e.P50Millis > 0 {
			latency.plot("model p50", "blue", "dashed", e.QPS, e.P50Millis)
		}
		if e.P99Millis > 0 {
			latency.plot("model p99", "purple", "dashed", e.QPS, e.P99Millis)
		}
		refused.plot("model", "orange", "dashed", e.QPS, 100*e.Throttled)
	}
	latency.Caption = "Dots are measured, from successes" + when(len(r.Curve) > 0, "; the dashed lines are the model of the size that was tested") + "."
	if c := r.Capacity; c != nil && c.PassQPS > 0 {
		latency.Bands = []band{{"capacity", c.PassQPS, max(c.PassQPS, c.FailQPS), "capacity"}}
		refused.Bands = latency.Bands
		refused.Caption = "The band is where the size that was tested stops meeting the objectives."
		if c.FailQPS == 0 {
			refused.Caption = "No rate failed, so capacity is at least the rate marked."
		}
	}
	return drawable(latency, refused)
}

// partsOf cuts a ramp into stretches of about one rate. A steady step is its own only part.
func partsOf(step *result.Step) []*result.Step {
	const mostParts = 20
	loaded := min(int(step.Elapsed/time.Second), len(step.Timeline))
	if step.Rate == step.EndRate || loaded < 2 {
		return []*result.Step{step}
	}
	parts := make([]*result.Step, min(loaded, mostParts))
	for i := range parts {
		stretch := step.Timeline[i*loaded/len(parts) : (i+1)*loaded/len(parts)]
		var sum result.Second
		for _, second := range stretch {
			sum.Add(second)
		}
		parts[i] = &result.Step{
			Elapsed: time.Duration(len(stretch)) * time.Second,
			Group:   result.Group{Counts: sum.Counts, Latency: sum.Latency.Histogram()},
		}
	}
	return parts
}
