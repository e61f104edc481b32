package study

import (
	"context"
	"errors"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// ErrNoVectors is a Driver's answer to a Vectors trial when the queries' texts
// could not be embedded. Unlike other errors, it does not end the run.
var ErrNoVectors = errors.New("the queries could not be embedded")

// embedderShare of the first round goes to each of the three steps that examine an index's embedding endpoint.
const embedderShare = 0.09

// examineEmbedder tells the embedder's limit from the index's, where queries are text.
func (s *sizer) examineEmbedder(ctx context.Context, overload *result.Step) error {
	if !s.run.Payload.TextQueries || !slo.Read(overload).Saturated(s.latency) {
		return nil
	}
	// The embedder's 429s may look just like the index's, so the steps that had some are repeated with ready vectors.
	repeats := []result.Load{overload.Load}
	if last := s.run.Steps[len(s.run.Steps)-1]; len(slo.ClearlyBroken(last, s.run.Plan.Objectives)) > 0 && last.Counts.ErrorShare() > 0 {
		repeats = append(repeats, last.Load)
	}
	for _, load := range repeats {
		load.Purpose, load.Duration = result.Vectors, min(load.Duration, s.share(embedderShare))
		if _, err := s.measured(ctx, Trial{Load: load, Enough: s.backedUp}); errors.Is(err, ErrNoVectors) {
			break
		} else if err != nil {
			return err
		}
	}
	// The embedder sees every query first, so it can be taken towards the peak though the index refuses them.
	const mostTimes = 5
	rate := min(s.run.Plan.Goal.PeakQPS, s.maxRate, mostTimes*overload.Rate)
	if rate <= overload.Rate {
		return nil
	}
	_, err := s.measured(ctx, s.steady(result.Overload, rate, embedderShare))
	return err
}
