package cli

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// askToVerify fails unless the user agrees to the resize.
func (j *sizeJob) askToVerify(ctx context.Context, s *session) error {
	return s.ask(ctx, j.yes, fmt.Sprintf(
		"--verify will then resize %s, which is billed and can take tens of minutes, and hold %s QPS on it.",
		s.run.Target.Name, rate(s.run.Plan.Goal.PeakQPS)))
}

// prove resizes the target to the recommendation and holds the peak on it.
// However that ends, it puts the target back, unless --keep has a proved size to keep.
func (j *sizeJob) prove(ctx context.Context, m *measurement) error {
	var resize *target.Resize
	var resizeErr error
	apply := func(ctx context.Context, to *sizing.Recommendation) error {
		if resize == nil {
			if resize, resizeErr = m.beginResize(ctx); resizeErr != nil {
				return resizeErr
			}
		}
		m.say("Resizing %s.", m.run.Target.Name)
		resizeErr = resize.Apply(ctx, to)
		return resizeErr
	}
	err := study.Verify(ctx, &m.live, m.run, apply)
	if err == nil && resize != nil && j.keep {
		if proved := m.provedSize(); proved != nil {
			// The proof pinned the minimum to the maximum.
			if err = apply(ctx, proved); err == nil {
				m.note(result.Note.Findingf("kept", "%s has been left at the recommended size. To undo that: %s", m.run.Target.Name, resize.RestoreCommand()))
				return nil
			}
		}
	}
	if resize != nil {
		m.restore(ctx, resize)
	}
	if resizeErr != nil && ctx.Err() == nil {
		// The sizing itself is whole, and stands as it was before the proof.
		m.note(result.Error.Findingf("not_verified", "The size could not be verified: %v", resizeErr))
		return nil
	}
	return err
}

func (m *measurement) beginResize(ctx context.Context) (*target.Resize, error) {
	resize, err := m.target.BeginResize(ctx, m.folder.Dir())
	if err != nil {
		return nil, err
	}
	m.note(resize.Notes()...)
	for _, note := range resize.Notes() {
		m.say("%s", note.Message)
	}
	if err := m.saveSizing(); err != nil {
		return nil, err
	}
	m.say("If this process is killed, put the target back with:\n  %s", resize.RestoreCommand())
	return resize, nil
}

// soFar is the run as if it ended now.
func (m *measurement) soFar() (*result.Run, *report.Summary) {
	finished := *m.run
	finished.Partial = false
	return &finished, study.Summarize(&finished)
}

// saveSizing keeps the unproved answer as a run of its own, since a proof that is cut short leaves the whole run partial.
func (m *measurement) saveSizing() error {
	folder, err := result.Create(filepath.Join(m.folder.Dir(), "before-verify"))
	if err != nil {
		return err
	}
	run, s := m.soFar()
	save(folder, run, s)
	m.say("The sizing so far is saved in %s.", folder.Dir())
	return nil
}

func (m *measurement) provedSize() *sizing.Recommendation {
	_, s := m.soFar()
	if s.Verdict != result.Pass || s.Recommendation == nil || s.Recommendation.Basis != sizing.BasisVerified {
		return nil
	}
	return s.Recommendation
}

func (m *measurement) restore(ctx context.Context, resize *target.Resize) {
	m.say("Putting %s back as it was.", m.run.Target.Name)
	if err := resize.Restore(ctx); err != nil {
		m.note(result.Error.Findingf("not_restored", "%s was not put back: %v. To do that by hand: %s", m.run.Target.Name, err, resize.RestoreCommand()))
	}
}
