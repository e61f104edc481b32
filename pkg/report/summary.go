package report

import (
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// Summary is the conclusion on a run, and the JSON that --json prints. Every
// format takes its numbers from here. Keys that do not apply are left out.
type Summary struct {
	Format   int              `json:"format"`
	Command  string           `json:"command"`
	Verdict  result.Verdict   `json:"verdict"`
	Partial  bool             `json:"partial"`
	Findings []result.Finding `json:"findings"`
	// Folder is where the run is saved.
	Folder string    `json:"folder,omitempty"`
	Start  time.Time `json:"start,omitzero"`

	// Figures are those of the measured stages of a run. For size they are
	// those of the step that FiguresOf names.
	*Figures
	FiguresOf  string         `json:"figures_of,omitempty"`
	Objectives []result.Check `json:"objectives,omitempty"`
	// Steps are the stages of a shape, or the steps of a sizing, warm-up included.
	Steps []StepFigures `json:"steps,omitempty"`
	// Spikes says how the target came through each spike of a shape.
	Spikes []Spike `json:"spikes,omitempty"`

	Recommendation *sizing.Recommendation `json:"recommendation,omitempty"`
	Comparison     *Comparison            `json:"comparison,omitempty"`
	// Choices are the options of choose, or the batch sizes of size --try-rows.
	Choices []Choice `json:"choices,omitempty"`

	Plan    *result.Plan    `json:"plan,omitempty"`
	Target  *result.Target  `json:"target,omitempty"`
	Payload *result.Payload `json:"payload,omitempty"`
	Client  *result.Client  `json:"client,omitempty"`
	Probe   *result.Probe   `json:"probe,omitempty"`
	Shards  []result.Shard  `json:"shards,omitempty"`
	// Preview holds the start of a few bodies. Only check fills it, and it is never saved.
	Preview []string `json:"preview,omitempty"`
}

// StepFigures are one step's figures.
type StepFigures struct {
	result.Load
	Size int `json:"size,omitempty"`
	// Verdict is left out for steps that are not held to the objectives.
	Verdict result.Verdict `json:"verdict,omitempty"`
	Figures
}

// Spike is how a target came through a burst.
type Spike struct {
	Step int `json:"step"` // the place in Steps
	// Recovered reports whether latency and errors came back to their level
	// before the spike, and RecoverySeconds how long after its end.
	Recovered       bool    `json:"recovered"`
	RecoverySeconds float64 `json:"recovery_s"`
	// Throttled counts 429s from the start of the spike until the recovery.
	Throttled int64 `json:"throttled"`
}
