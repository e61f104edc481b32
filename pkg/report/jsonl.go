package report

import (
	"io"
	"strings"

	"github.com/loadtest/loadtest/pkg/result"
)

// flatRow is a line of the jsonl format. Every line has every column, null
// where it does not apply. Columns may be added, but never renamed or retyped.
type flatRow struct {
	Format  int            `json:"format"`
	Scope   string         `json:"scope"` // "run" or "step"
	Start   *string        `json:"start"`
	Folder  *string        `json:"folder"`
	Command string         `json:"command"`
	Target  *string        `json:"target"`
	Kind    *string        `json:"target_kind"`
	Route   *string        `json:"route"`
	Config  *int64         `json:"config_version"`
	Digest  *string        `json:"payload_digest"`
	Verdict result.Verdict `json:"verdict"`
	Partial bool           `json:"partial"`

	Step        *int    `json:"step"`
	Purpose     *string `json:"step_purpose"`
	Name        *string `json:"step_name"`
	Size        *int    `json:"step_size"`
	StepVerdict *string `json:"step_verdict"`

	Seconds      *double `json:"seconds"`
	Scheduled    *int64  `json:"scheduled"`
	Sent         *int64  `json:"sent"`
	Unsent       *int64  `json:"unsent"`
	OK           *int64  `json:"ok"`
	Throttled    *int64  `json:"throttled"`
	Failed       *int64  `json:"failed"`
	OfferedQPS   *double `json:"offered_qps"`
	ServedQPS    *double `json:"served_qps"`
	Mean         *double `json:"latency_mean_ms"`
	P50          *double `json:"latency_p50_ms"`
	P90          *double `json:"latency_p90_ms"`
	P95          *double `json:"latency_p95_ms"`
	P99          *double `json:"latency_p99_ms"`
	P999         *double `json:"latency_p999_ms"`
	Max          *double `json:"latency_max_ms"`
	ServiceP50   *double `json:"service_p50_ms"`
	ServiceP99   *double `json:"service_p99_ms"`
	SendLagP50   *double `json:"send_lag_p50_ms"`
	SendLagP99   *double `json:"send_lag_p99_ms"`
	FirstP50     *double `json:"first_token_p50_ms"`
	FirstP99     *double `json:"first_token_p99_ms"`
	PerTokenP50  *double `json:"per_token_p50_ms"`
	PerTokenP99  *double `json:"per_token_p99_ms"`
	InputTokens  *int64  `json:"input_tokens"`
	OutputTokens *int64  `json:"output_tokens"`

	ColdStart      *double `json:"cold_start_ms"`
	Basis          *string `json:"basis"`
	Bottleneck     *string `json:"bottleneck"`
	Capacity       *double `json:"capacity_qps"`
	Formula        *int    `json:"formula_concurrency"`
	MinConcurrency *int    `json:"min_provisioned_concurrency"`
	MaxConcurrency *int    `json:"max_provisioned_concurrency"`
	TargetQPS      *int    `json:"target_qps"`
	MinThroughput  *int    `json:"min_provisioned_throughput"`
	MaxThroughput  *int    `json:"max_provisioned_throughput"`
	ModelUnits     *int    `json:"provisioned_model_units"`
	Comparison     *string `json:"comparison_verdict"`
	Findings       *string `json:"finding_codes"`
}

// double always has a decimal point, or Spark would infer an integer column from a round figure.
type double float64

// MarshalJSON implements json.Marshaler.
func (d double) MarshalJSON() ([]byte, error) {
	text := exact(float64(d))
	return []byte(text + when(!strings.Contains(text, "."), ".0")), nil
}

// orNull is null for a zero value.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func writeJSONL(w io.Writer, s *source) error {
	if err := writeJSON(w, s.runRow(), ""); err != nil {
		return err
	}
	for i, step := range s.Steps {
		r := s.identity("step")
		r.Step, r.Purpose, r.Name = new(i+1), orNull(string(step.Purpose)), orNull(step.Name)
		r.Size, r.StepVerdict = orNull(step.Size), orNull(string(step.Verdict))
		r.setFigures(&step.Figures)
		if err := writeJSON(w, r, ""); err != nil {
			return err
		}
	}
	return nil
}

// identity fills the columns that all lines of a run share.
func (s *source) identity(scope string) flatRow {
	r := flatRow{
		Format: s.Format, Scope: scope, Folder: orNull(s.Folder), Command: s.Command,
		Target: orNull(s.targetName()), Verdict: s.Verdict, Partial: s.Partial,
	}
	if !s.Start.IsZero() {
		r.Start = new(s.Start.UTC().Format("2006-01-02T15:04:05.000Z"))
	}
	if t := s.Target; t != nil {
		r.Kind, r.Route = orNull(string(t.Kind)), orNull(string(t.Route))
		if t.Endpoint != nil {
			r.Config = &t.Endpoint.ConfigVersion
		}
	}
	if s.Payload != nil {
		r.Digest = orNull(s.Payload.Digest)
	}
	return r
}

func (s *source) runRow() flatRow {
	r := s.identity("run")
	if s.Figures != nil {
		r.setFigures(s.Figures)
	}
	if s.Probe != nil {
		r.ColdStart = orNull(double(result.Millis(s.Probe.ColdStart)))
	}
	if a := s.Recommendation; a != nil {
		r.Basis, r.Bottleneck, r.Formula = orNull(string(a.Basis)), orNull(string(a.Bottleneck)), orNull(a.FormulaConcurrency)
		if a.MaxConcurrency > 0 {
			r.MinConcurrency, r.MaxConcurrency = &a.MinConcurrency, &a.MaxConcurrency
		}
		if a.MaxThroughput > 0 {
			r.MinThroughput, r.MaxThroughput = &a.MinThroughput, &a.MaxThroughput
		}
		r.TargetQPS, r.ModelUnits = orNull(a.TargetQPS), orNull(a.ModelUnits)
		if a.Capacity != nil {
			r.Capacity = orNull(double(a.Capacity.PassQPS))
		}
	}
	if s.Comparison != nil {
		r.Comparison = orNull(string(s.Comparison.Verdict))
	}
	codes := make([]string, len(s.Findings))
	for i, finding := range s.Findings {
		codes[i] = finding.Code
	}
	r.Findings = orNull(strings.Join(codes, ","))
	return r
}

func (r *flatRow) setFigures(f *Figures) {
	c := f.Requests
	r.Scheduled, r.Sent, r.Unsent, r.OK, r.Throttled, r.Failed = &c.Scheduled, &c.Sent, &c.Unsent, &c.OK, &c.Throttled, &c.Failed
	r.Seconds, r.OfferedQPS, r.ServedQPS = new(double(f.Seconds)), new(double(f.OfferedQPS)), new(double(f.ServedQPS))
	if p := f.Latency; p != nil {
		r.Mean, r.P90, r.P95, r.P999, r.Max = new(double(p.Mean)), new(double(p.P90)), new(double(p.P95)), new(double(p.P999)), new(double(p.Max))
	}
	pair := func(p *Percentiles) (p50, p99 *double) {
		if p == nil {
			return nil, nil
		}
		return new(double(p.P50)), new(double(p.P99))
	}
	r.P50, r.P99 = pair(f.Latency)
	r.ServiceP50, r.ServiceP99 = pair(f.Service)
	r.SendLagP50, r.SendLagP99 = pair(f.SendLag)
	r.FirstP50, r.FirstP99 = pair(f.FirstToken)
	r.PerTokenP50, r.PerTokenP99 = pair(f.PerToken)
	if f.Tokens != (result.Tokens{}) {
		r.InputTokens, r.OutputTokens = &f.Tokens.Input, &f.Tokens.Output
	}
}
