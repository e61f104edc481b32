package report

import (
	"math"
	"slices"
	"strconv"

	"github.com/loadtest/loadtest/pkg/result"
)

// charts are a page's charts, by the section that shows them.
type charts struct{ traffic, load, timeline, percentiles, trend []chart }

// chart is drawn by assets/report.js, which computes nothing but positions.
type chart struct {
	Title   string `json:"-"`
	Caption string `json:"-"`
	Wide    bool   `json:"-"`
	// X is "qps", "seconds", "nines" (2 is the 99th percentile), "run", or "time": seconds from Start, a Unix time.
	X      string   `json:"x"`
	Start  int64    `json:"start,omitempty"`
	Unit   string   `json:"unit"`
	Series []series `json:"series"`
	// Grid lists every x at which a line could have a point; it breaks where it has none.
	Grid []float64 `json:"grid,omitempty"`
	// Limits are lines across the chart, and Bands shaded stretches of its x axis.
	Limits []limit `json:"limits,omitempty"`
	Bands  []band  `json:"bands,omitempty"`
}

type series struct {
	Label string `json:"label"`
	// Color names a variable of the style sheet.
	Color string `json:"color"`
	// Style is "line", "area", "dashed" or "dots".
	Style  string       `json:"style"`
	Points [][2]float64 `json:"points"`
}

type limit struct {
	Label string  `json:"label"`
	Value float64 `json:"value"`
}

type band struct {
	Label string  `json:"label"`
	From  float64 `json:"from"`
	To    float64 `json:"to"`
	Color string  `json:"color"`
}

// plot adds a point to the named series, which it starts if need be.
func (c *chart) plot(label, color, style string, x, y float64) {
	i := slices.IndexFunc(c.Series, func(s series) bool { return s.Label == label })
	if i < 0 {
		i, c.Series = len(c.Series), append(c.Series, series{Label: label, Color: color, Style: style})
	}
	c.Series[i].Points = append(c.Series[i].Points, [2]float64{rounded(x), rounded(y)})
}

func drawable(all ...chart) []chart {
	return slices.DeleteFunc(all, func(c chart) bool { return len(c.Series) == 0 })
}

func (s *source) charts() charts {
	return charts{s.trafficCharts(), s.loadCharts(), s.timelineCharts(), s.percentileCharts(), s.trendCharts()}
}

func (s *source) limits(metrics ...result.Metric) []limit {
	var limits []limit
	for _, o := range s.objectives() {
		if slices.Contains(metrics, o.Metric) {
			limits = append(limits, limit{oneLine(o.String()), max(result.Millis(o.Limit), o.Share*100)})
		}
	}
	return limits
}

func (s *source) timelineCharts() []chart {
	t := timelineOf(s.run.Steps)
	if len(t.bins) < 2 {
		return nil
	}
	var stages []band
	for i, step := range s.run.Steps {
		name := oneLine(loadName(step.Load))
		if step.Purpose == result.Search && step.Rate > 0 {
			name = amount(step.Rate) + " QPS"
		}
		if from := t.offset(step); len(s.run.Steps) > 1 {
			stages = append(stages, band{name, rounded(from), rounded(from + step.Elapsed.Seconds()), when(i%2 == 0, "stage")})
		}
	}
	each := "each second"
	if t.width > 1 {
		each = "each " + seconds(t.width)
	}
	over := func(title, unit, caption string) chart {
		return chart{Title: title, Caption: caption, Wide: true, X: "seconds", Unit: unit, Bands: stages}
	}
	rates := over("Requests a second", "QPS", "The mean of "+each+". Served requests count when they end, and the others when they were due.")
	latency := over("Latency", "ms", "Of the successes that were due in "+each+", to within 1%.")
	latency.Limits = s.limits(result.MetricLatency)
	inFlight := over("In flight", "requests", "Requests awaiting a reply at the end of a second"+when(t.width > 1, ": the most in "+each)+".")
	failed := slices.ContainsFunc(t.bins, func(b bin) bool { return b.failed > 0 })
	unsent := slices.ContainsFunc(t.bins, func(b bin) bool { return b.unsent > 0 })
	for i, b := range t.bins {
		from, length := t.extent(i)
		x := from + length/2
		latency.Grid = append(latency.Grid, x)
		rates.plot("offered", "grey", "dashed", x, b.offered/length)
		rates.plot("served", "blue", "area", x, b.served/length)
		rates.plot("throttled", "orange", "line", x, b.throttled/length)
		if failed {
			rates.plot("failed", "red", "line", x, b.failed/length)
		}
		if unsent {
			rates.plot("unsent", "purple", "line", x, b.unsent/length)
		}
		if b.sampled || b.offered == 0 {
			inFlight.plot("in flight", "teal", "area", x, float64(b.inFlight))
		}
		if h := b.latency.Histogram(); !h.IsZero() {
			latency.plot("p50", "blue", "line", x, result.Millis(h.Percentile(50)))
			latency.plot("p99", "purple", "line", x, result.Millis(h.Percentile(99)))
			latency.plot("max", "grey", "line", x, result.Millis(h.Max()))
		}
	}
	return drawable(rates, latency, inFlight)
}

func (s *source) percentileCharts() []chart {
	n := s.total.Latency.Count()
	if n < 10 {
		return nil
	}
	c := chart{Title: "By percentile", Wide: true, X: "nines", Unit: "ms"}
	curve := func(label, color, style string, h result.Histogram) {
		const pointsPerNine, median = 20, 6.0
		// It ends at the slowest sample: there are too few to say more.
		for i := median; !h.IsZero(); i++ {
			rank := result.Rank(100*(1-math.Pow(10, -i/pointsPerNine)), h.Count())
			c.plot(label, color, style, i/pointsPerNine, result.Millis(h.AtRank(rank)))
			if rank >= h.Count() {
				return
			}
		}
	}
	curve("latency", "blue", "area", s.total.Latency)
	curve("service", "teal", "dashed", s.total.Service)
	curve("first token", "purple", "line", s.total.FirstToken)
	c.Limits = s.limits(result.MetricLatency, result.MetricFirstToken)
	return []chart{c}
}

func (s *source) trendCharts() []chart {
	if s.Comparison == nil || len(s.Comparison.Trend) < 3 {
		return nil
	}
	trend := s.Comparison.Trend
	c := chart{Title: "Latency by run", Wide: true, X: "run", Unit: "ms", Caption: "Oldest first; this run is number " + strconv.Itoa(len(trend)) + "."}
	for i, p := range trend {
		if p.P50 > 0 {
			c.plot("p50", "blue", "line", float64(i+1), p.P50)
			c.plot("p99", "purple", "line", float64(i+1), p.P99)
		}
	}
	return drawable(c)
}
