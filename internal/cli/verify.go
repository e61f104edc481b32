package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// unprovedFolder, within a run's own, holds the sizing as it was before the proof.
const unprovedFolder = "before-verify"

// askToVerify fails unless the target can be resized, and the user agrees to all that may not be undone.
func (j *sizeJob) askToVerify(ctx context.Context, s *session) (err error) {
	if s.resize, err = s.target.PlanResize(ctx, j.wait); err != nil {
		return err
	}
	record := s.resize.Record()
	afterwards := fmt.Sprintf("Afterwards it is put back to %v.", record.Original.Sizes)
	if j.keep {
		afterwards = fmt.Sprintf("As --keep says, a proved size then stays and is billed, in place of %v.",
			record.Original.Sizes)
	}
	lines := []string{
		fmt.Sprintf("--verify will then resize %s, which is billed and can take tens of minutes, "+
			"and hold %s QPS on it.", record.Endpoint, rate(s.run.Plan.Goal.PeakQPS)),
		afterwards + " If this process is killed, the new size stays until you run `loadtest restore`.",
	}
	for _, risk := range record.Risks {
		lines = append(lines, risk.Message)
	}
	return s.ask(ctx, j.yes, strings.Join(lines, "\n"))
}

// prove resizes the target to the recommendation and holds the peak on it.
// However that ends, it puts the target back, unless --keep has a proved size to keep.
func (j *sizeJob) prove(ctx context.Context, m *measurement) error {
	var begun bool
	var resizeErr error
	apply := func(ctx context.Context, to *sizing.Recommendation) error {
		if !begun {
			if resizeErr = m.beginResize(); resizeErr != nil {
				return resizeErr
			}
			begun = true
		}
		m.say("Resizing %s.", m.resize.Record().Endpoint)
		resizeErr = m.resize.Apply(ctx, to)
		return resizeErr
	}
	err := study.Verify(ctx, &m.live, m.run, apply)
	if err == nil && begun {
		// A proof holds only for the configuration that it began on.
		resizeErr = m.resize.Unchanged(ctx)
		if proved := m.provedSize(); resizeErr == nil && j.keep && proved != nil {
			resizeErr = m.keep(ctx, proved)
		}
		err = resizeErr
	}
	m.endResize(ctx)
	if resizeErr != nil && ctx.Err() == nil {
		// The sizing itself is whole, and stands as it was before the proof.
		m.note(result.Error.Findingf("not_verified", "The size could not be verified: %v.", resizeErr))
		return nil
	}
	return err
}

func (m *measurement) beginResize() error {
	if err := m.saveSizing(); err != nil {
		return err
	}
	m.resize.RecordIn(m.folder.Dir())
	m.say("If this process is killed, put the size back with:\n  %s", restoreLine(m.folder.Dir(), m.resize.Record()))
	return nil
}

// keep sets the proved size's own minimum, which the proof had pinned to the maximum.
func (m *measurement) keep(ctx context.Context, proved *sizing.Recommendation) error {
	if err := m.resize.Apply(ctx, proved); err != nil || m.resize.Record().State != result.Outstanding {
		return err
	}
	return m.resize.Keep()
}

// endResize puts back whatever is outstanding, and notes how the target was left.
func (m *measurement) endResize(ctx context.Context) {
	record := m.resize.Record()
	if record.State == result.Outstanding {
		m.say("Putting %s back to %v.", record.Endpoint, record.Original.Sizes)
		// An interrupt must not leave the target resized.
		if err := m.resize.Restore(context.WithoutCancel(ctx)); err != nil {
			m.note(restoreFailed(err))
		}
	}
	if len(record.Writes) > 0 {
		m.note(resizeFinding(m.folder.Dir(), record))
		m.note(record.Risks...)
	}
}

// soFar is the run as if it ended now.
func (m *measurement) soFar() (*result.Run, *report.Summary) {
	finished := *m.run
	finished.Partial = false
	return &finished, study.Summarize(&finished)
}

// saveSizing keeps the unproved answer as a run of its own, since a proof that is cut short leaves the run partial.
func (m *measurement) saveSizing() error {
	folder, err := result.Create(filepath.Join(m.folder.Dir(), unprovedFolder))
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
