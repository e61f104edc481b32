package compare

import (
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

const (
	// fewestInTail requests must lie above a percentile for it to be compared.
	fewestInTail = 10
	// strayFailures more than a baseline had can be chance, whatever the share.
	strayFailures = 3
)

var metrics = []metric{
	timing(medianLatency, 50, latency), timing("latency p95", 95, latency),
	timing("latency p99", 99, latency), timing("latency p99.9", 99.9, latency),
	timing("first token p50", 50, firstToken), timing("first token p95", 95, firstToken), timing("first token p99", 99, firstToken),
	timing("per token p50", 50, perToken),
	share("errors", result.Counts.ErrorShare),
	share("throttled", result.Counts.ThrottledShare),
	{name: emptyShare, unit: percent, least: 1, read: emptyResults},
	{name: "capacity", unit: "QPS", higherIsBetter: true, read: capacity},
	{name: "saturated throughput", unit: "QPS", higherIsBetter: true, read: saturation},
	// One step of a size can be rounding.
	size("recommended concurrency", "slots", 4, func(r *sizing.Recommendation) int { return r.MaxConcurrency }),
	size("recommended target_qps", "QPS", 0, func(r *sizing.Recommendation) int { return r.TargetQPS }),
	size("recommended throughput", "tokens/s", 0, func(r *sizing.Recommendation) int { return r.MaxThroughput }),
	size("recommended model units", "units", 0, func(r *sizing.Recommendation) int { return r.ModelUnits }),
	{name: peakCost, unit: dbuPerMonth, purchase: true, read: costAtPeak},
	{name: expectedCost, unit: dbuPerMonth, purchase: true, read: costOfTraffic},
}

func metricNamed(name string) metric {
	return metrics[slices.IndexFunc(metrics, func(m metric) bool { return m.name == name })]
}

// profile is all that a comparison needs of a run, so that a history does not keep its timelines.
type profile struct {
	point      report.TrendPoint
	conditions []condition
	readings   map[string]reading
	// unsizable is set if size found that no size meets the goal.
	unsizable bool
	hardware  string
	// traffic is the mean rate that an expected bill is for.
	traffic float64
}

// measured is what readings are taken from.
type measured struct {
	total  *result.Step
	blocks blocks
	advice sizing.Recommendation
	// chunk is the step in which the target's tokens per second or model units are sold.
	chunk int
}

func profileOf(e Entry) *profile {
	// The loaded steps of a sizing differ from run to run, and the unloaded ones do not.
	steps := e.Run.StepsFor(result.Measure)
	if e.Run.Command == result.CommandSize {
		steps = e.Run.StepsFor(result.Unloaded)
	}
	m := &measured{total: result.Sum(steps), blocks: blocksOf(steps)}
	if e.Summary.Recommendation != nil {
		m.advice = *e.Summary.Recommendation
	}
	for _, entity := range entities(e.Run) {
		m.chunk = max(m.chunk, entity.Chunk)
	}
	p := &profile{
		point: report.TrendPoint{
			Folder: e.Folder, Start: e.Run.Start, Verdict: e.Summary.Verdict,
			P50: result.Millis(m.total.Latency.Percentile(50)), P99: result.Millis(m.total.Latency.Percentile(99)),
			Errors: m.total.Counts.ErrorShare(),
		},
		conditions: conditionsOf(e.Run),
		readings:   map[string]reading{},
		unsizable:  e.Run.Command == result.CommandSize && e.Summary.Verdict == result.Fail,
		hardware:   hardwareOf(e.Run),
	}
	if t := m.advice.Traffic; t != nil {
		p.traffic = t.MeanQPS
	}
	if e.unsound() != "" {
		p.point.Verdict = result.Invalid
	}
	for _, metric := range metrics {
		if r, ok := metric.read(m); ok {
			p.readings[metric.name] = r
		}
	}
	return p
}

// readingsOf leaves out a capacity of zero, which has no ratio.
func readingsOf(profiles []*profile, m metric) []reading {
	var all []reading
	for _, p := range profiles {
		if r, ok := p.readings[m.name]; ok && (r.value > 0 || m.isShare()) {
			all = append(all, r)
		}
	}
	return all
}

func latency(s *result.Step) result.Histogram    { return s.Latency }
func firstToken(s *result.Step) result.Histogram { return s.FirstToken }
func perToken(s *result.Step) result.Histogram   { return s.PerToken }

func logOf(d time.Duration) float64 { return math.Log(float64(max(d, time.Microsecond))) }

// timing reads a percentile. Only latency has a timeline, so the times of a
// stream are taken to be as unsteady as its latency is.
func timing(name string, p float64, of func(*result.Step) result.Histogram) metric {
	return metric{name: name, unit: millis, least: 1, read: func(m *measured) (reading, bool) {
		h := of(m.total)
		rank := result.Rank(p, h.Count())
		if h.Count()-rank < fewestInTail {
			return reading{}, false
		}
		// Independent requests would be this noisy. Real ones are never less so.
		ranks := int64(math.Ceil(math.Sqrt(float64(h.Count()) * p / 100 * (1 - p/100))))
		floor := (logOf(h.AtRank(rank+ranks)) - logOf(h.AtRank(rank-ranks))) / 2
		noise := m.blocks.noise(func(g *result.Group) float64 { return logOf(g.Latency.Percentile(p)) })
		return reading{value: result.Millis(max(h.AtRank(rank), time.Microsecond)), noise: max(noise, floor)}, true
	}}
}

func share(name string, of func(result.Counts) float64) metric {
	return metric{name: name, unit: percent, least: 0.1, read: func(m *measured) (reading, bool) {
		value, sent := of(m.total.Counts), float64(m.total.Counts.Sent)
		if sent == 0 {
			return reading{}, false
		}
		floor := math.Sqrt(value * (1 - value) / sent)
		noise := m.blocks.noise(func(g *result.Group) float64 { return of(g.Counts) })
		return reading{value: 100 * value, noise: 100 * max(noise, floor), blur: 100 * strayFailures / sent}, true
	}}
}

// emptyResults is the share of successes that found nothing. They are quick, so a rise would pass for a gain in speed.
// A timeline does not count them, but they go with the query and not with the moment, so their noise is binomial.
func emptyResults(m *measured) (reading, bool) {
	empty, ok := float64(m.total.Count(result.CauseEmptyResult)), float64(m.total.Counts.OK)
	if ok == 0 {
		return reading{}, false
	}
	share := empty / ok
	return reading{value: 100 * share, noise: 100 * math.Sqrt(share*(1-share)/ok), blur: 100 * strayFailures / ok}, true
}

// capacity has fallen only if the rate that failed is lower too.
func capacity(m *measured) (reading, bool) {
	switch c := m.advice.Capacity; {
	case c == nil || c.PassQPS == 0 && c.FailQPS == 0:
		return reading{}, false
	case c.PassQPS == 0:
		return reading{}, true
	case c.FailQPS == 0:
		return reading{value: c.PassQPS, blur: math.Inf(1)}, true
	default:
		return reading{value: c.PassQPS, blur: max(0, math.Log(c.FailQPS/c.PassQPS))}, true
	}
}

func saturation(m *measured) (reading, bool) {
	if c := m.advice.Capacity; c != nil && c.SaturatedQPS > 0 {
		return reading{value: c.SaturatedQPS}, true
	}
	return reading{}, false
}

func size(name, unit string, step float64, of func(*sizing.Recommendation) int) metric {
	return metric{name: name, unit: unit, least: step, purchase: true, read: func(m *measured) (reading, bool) {
		value := float64(of(&m.advice))
		if chunk := float64(m.chunk); value > chunk {
			return reading{value: value, blur: math.Log(value / (value - chunk))}, true
		}
		return reading{value: value}, value > 0
	}}
}
