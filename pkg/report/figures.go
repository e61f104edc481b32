package report

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Figures are a step's measurements as plain numbers.
type Figures struct {
	Seconds    float64        `json:"seconds"`
	Requests   result.Counts  `json:"requests"`
	OfferedQPS float64        `json:"offered_qps"`
	ServedQPS  float64        `json:"served_qps"`
	Latency    *Percentiles   `json:"latency_ms,omitempty"`
	Service    *Percentiles   `json:"service_ms,omitempty"`
	SendLag    *Percentiles   `json:"send_lag_ms,omitempty"`
	FirstToken *Percentiles   `json:"first_token_ms,omitempty"`
	PerToken   *Percentiles   `json:"per_token_ms,omitempty"`
	Tokens     result.Tokens  `json:"tokens,omitzero"`
	BytesOut   int64          `json:"bytes_out"`
	BytesIn    int64          `json:"bytes_in"`
	Causes     []result.Cause `json:"causes,omitempty"`

	// CPUCores is how many cores the client kept busy.
	CPUCores       float64 `json:"cpu_cores"`
	Connections    int64   `json:"connections"`
	DialsPerSecond float64 `json:"new_connections_per_s"`

	ByFile   []GroupFigures `json:"by_file,omitempty"`
	BySize   []GroupFigures `json:"by_size,omitempty"`
	ByServer []GroupFigures `json:"by_served_entity,omitempty"`
}

// Percentiles are in milliseconds.
type Percentiles struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

// GroupFigures are those of the requests that share a Name, or bodies of up to MaxBytes.
type GroupFigures struct {
	Name     string        `json:"name,omitempty"`
	MaxBytes int           `json:"max_bytes,omitempty"`
	Requests result.Counts `json:"requests"`
	Latency  *Percentiles  `json:"latency_ms,omitempty"`
}

// FiguresOf reads the figures off a step, or off stages that ran back to back.
func FiguresOf(steps ...*result.Step) Figures {
	s := result.Sum(steps)
	named := func(name string) GroupFigures { return GroupFigures{Name: name} }
	return Figures{
		Seconds:    rounded(s.Elapsed.Seconds()),
		Requests:   s.Counts,
		OfferedQPS: rounded(s.PerSecond(s.Counts.Scheduled)),
		ServedQPS:  rounded(slo.Read(steps...).Served),
		Latency:    percentilesOf(s.Latency),
		Service:    percentilesOf(s.Service),
		SendLag:    percentilesOf(s.SendLag),
		FirstToken: percentilesOf(s.FirstToken),
		PerToken:   percentilesOf(s.PerToken),
		Tokens:     s.Tokens,
		BytesOut:   s.BytesOut,
		BytesIn:    s.BytesIn,
		Causes: slices.SortedFunc(slices.Values(s.Causes), func(a, b result.Cause) int {
			return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name))
		}),
		CPUCores:       rounded(s.BusyCores()),
		Connections:    s.Effort.Connections,
		DialsPerSecond: rounded(s.PerSecond(s.Effort.Dials)),
		ByFile:         groupFigures(s.ByFile, named),
		BySize:         groupFigures(s.BySize, func(size int) GroupFigures { return GroupFigures{MaxBytes: size} }),
		ByServer:       groupFigures(s.ByServer, named),
	}
}

func groupFigures[K cmp.Ordered](groups map[K]*result.Group, label func(K) GroupFigures) []GroupFigures {
	if len(groups) < 2 {
		return nil
	}
	var all []GroupFigures
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		figures := label(key)
		figures.Requests, figures.Latency = groups[key].Counts, percentilesOf(groups[key].Latency)
		all = append(all, figures)
	}
	return all
}

func percentilesOf(h result.Histogram) *Percentiles {
	if h.IsZero() {
		return nil
	}
	at := func(p float64) float64 { return result.Millis(h.Percentile(p)) }
	return &Percentiles{result.Millis(h.Mean()), at(50), at(90), at(95), at(99), at(99.9), result.Millis(h.Max())}
}

func rounded(x float64) float64 { return math.Round(x*1000) / 1000 }
