package sizing

import (
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/pkg/result"
)

// embedderEvidence is what a run shows of the endpoint that embeds text queries.
type embedderEvidence struct {
	// limits is set if text fared worse than the same queries as vectors did, under the same load.
	limits        bool
	text, vectors step
	// took is the highest rate that it was seen to take.
	took float64
}

// embedderRefusals counts the failures that are plainly the embedder's. An index's own 429s name no
// limit, so those that do were passed on from it, as were failures whose examples all speak of it.
func embedderRefusals(s *result.Step) (n int64) {
	other := func(example string) bool { return !strings.Contains(strings.ToLower(example), "embedding endpoint") }
	for _, c := range s.Causes {
		named := c.Kind == result.KindThrottled && c.Name != result.CauseUnknown429
		if named || c.Kind != result.KindOK && len(c.Examples) > 0 && !slices.ContainsFunc(c.Examples, other) {
			n += c.Count
		}
	}
	return n
}

// examineEmbedder compares text with vectors, since the embedder's 429s may look just like the index's.
func (d *Decision) examineEmbedder() (e embedderEvidence) {
	if !d.run.Payload.TextQueries {
		return embedderEvidence{took: math.Inf(1)}
	}
	for _, text := range d.loaded {
		e.took = max(e.took, text.Served)
		for _, vectors := range d.vectors {
			if !e.limits && vectors.Rate == text.Rate && vectors.Concurrency == text.Concurrency && faredWorse(text, vectors) {
				e.limits, e.text, e.vectors = true, text, vectors
			}
		}
	}
	return e
}

// faredWorse reports whether text lost more requests or was served more slowly than vectors, by more than chance.
func faredWorse(text, vectors step) bool {
	// Refusals come in runs, so three requests count as one. Two steps of one load differ by a few percent anyway.
	const clustering, leastGain = 3, 1.1
	lost := func(s step) (k, n int64) {
		return (s.Counts.Sent - s.Counts.OK) / clustering, s.Counts.Sent / clustering
	}
	if text.Concurrency > 0 {
		noise := 1 / math.Sqrt(float64(max(min(text.Counts.OK, vectors.Counts.OK), 1)))
		return vectors.Served > text.Served*(leastGain+noise)
	}
	textLost, textSent := lost(text)
	vectorsLost, vectorsSent := lost(vectors)
	least, most := shareAtLeast(textLost, textSent, sure), shareAtMost(vectorsLost, vectorsSent, sure)
	return least > 2*most || 1-most > (1-least)*leastGain
}

// slowEmbedderProblem is for queries that are too slow alone, and would not be without their embedding.
func (d *Decision) slowEmbedderProblem() *problem {
	timings := d.run.Probe.Index
	slow := d.run.Payload.TextQueries && timings != nil && timings.Embedding > timings.Response/2
	if vectors := d.vectors.sum(); vectors.Counts.OK > 0 {
		slow = !d.tooSlow(vectors)
	}
	if !slow {
		return nil
	}
	return fails(slowEmbedder, LimitEmbedder)
}

// doubtRefusals covers text queries that were refused near the peak or below it, where vectors have not shown the index to do the same.
func (d *Decision) doubtRefusals() {
	if !d.run.Payload.TextQueries {
		return
	}
	// No model describes the embedder, so the steps themselves must be enough to show it refusing ten times the budget.
	const near, timesTheBudget, expected = 1.25, 10, 5
	partLoads := d.loaded.where(func(s step) bool { return s.Purpose == result.Search && s.Concurrency == 0 })
	if float64(partLoads.sum().Counts.Sent)*timesTheBudget*d.allowedRefusals() < expected && len(partLoads) > 0 {
		d.doubt(cannotTell(maskedRefusals, LimitUnknown).in(partLoads[len(partLoads)-1]))
	}
	refused := func(s *result.Step) bool {
		return shareAtLeast(s.Counts.Sent-s.Counts.OK, s.Counts.Sent, sure) > d.allowedRefusals()
	}
	for _, text := range partLoads {
		if text.Rate > near*d.goal.PeakQPS || !refused(text.Step) {
			continue
		}
		if !slices.ContainsFunc(d.vectors, func(vectors step) bool {
			return vectors.Concurrency == 0 && vectors.Rate <= 1.6*text.Rate && vectors.Rate < d.embedder.took && refused(vectors.Step)
		}) {
			d.doubt(cannotTell(maskedRefusals, LimitUnknown).in(text))
		}
	}
}
