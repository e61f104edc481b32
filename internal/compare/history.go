package compare

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// trendRuns are read and shown, and up to baselineRuns of them are baselines.
	trendRuns    = 20
	baselineRuns = 10
	// driftRuns are averaged at each end of a history to find a drift.
	driftRuns = 5
	// searchDepth finds runs in downloaded artifacts and in folders by year and month.
	searchDepth = 4
)

// A Loader opens the run in a folder and judges it by its own objectives.
type Loader func(folder string) (Entry, error)

// History holds candidate against the earlier runs under dir, which may hold
// the candidate too. The baselines are the recent ones that are comparable,
// passed and did not regress themselves. The oldest ones show a slow drift.
// However many runs there are, it loads only a few at each end.
func History(candidate Entry, dir string, load Loader, margin float64) (*report.Comparison, []result.Finding) {
	c := begin(candidate, margin)
	if c.Verdict == result.Invalid {
		return &c.Comparison, c.findings
	}
	h := &history{candidate: candidate, load: load}
	h.self, _ = os.Stat(candidate.Folder) // The candidate need not have been saved.
	if err := h.search(dir, searchDepth); err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.invalid("no_baseline", "The history cannot be read: %v.", err)
		return &c.Comparison, c.findings
	}
	oldest, recent := h.read()
	good := sift(slices.Concat(oldest, recent), margin)
	if len(h.damaged) > 0 {
		c.add(result.Note, "baseline_skipped", "Runs in the history that cannot be opened were skipped (%d). The first: %v.", len(h.damaged), h.damaged[0])
	}
	run := profileOf(candidate)
	switch {
	case len(good) > 0:
		c.judge(run, last(good, baselineRuns))
		c.findDrift(append(good, run))
		if c.Verdict == result.Fail {
			c.add(result.Note, "accept_change", "The comparison will fail until this is mended. If the change is intended, move the runs from before it out of %s.", dir)
		}
	case len(recent)+len(h.damaged)+len(h.refused) > 0:
		c.invalid("not_comparable", "No run in %s can be a baseline: %s. Keep this run there, and the next is compared with it.", dir, h.whyNone(len(recent)))
	case h.holdsCandidate:
		c.add(result.Note, "first_run", "Nothing was compared: this is the first run in %s. The next is compared with it.", dir)
	case h.stranger != "":
		c.invalid("no_baseline", "%s holds no run, only other things such as %s. Name the folder of saved runs, or keep this run there to start one.", dir, h.stranger)
	default:
		c.add(result.Warning, "first_run", "Nothing was compared: %s is empty, and this run is saved elsewhere. Keep this run there, or no later one is compared either.", dir)
	}
	if c.Verdict != result.Pass {
		run.point.Verdict = c.Verdict
	}
	for _, p := range append(recent, run) {
		c.Trend = append(c.Trend, p.point)
	}
	return &c.Comparison, c.findings
}

// history is a folder of runs.
type history struct {
	candidate Entry
	self      fs.FileInfo
	load      Loader

	nights  []night
	damaged []error
	// refused says, for each run that is not comparable, why.
	refused []string
	// stranger is some file that belongs to no run.
	stranger       string
	holdsCandidate bool
}

type night struct {
	folder     string
	start      time.Time
	sameTarget bool
}

// search finds the comparable runs at or under path, without loading them.
func (h *history) search(path string, depth int) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if os.SameFile(info, h.self) {
		h.holdsCandidate = true
		return nil
	}
	if !info.IsDir() && depth < searchDepth {
		h.stranger = path
		return nil
	}
	if run, err := result.Peek(path); err == nil {
		h.consider(path, run)
		return nil
	} else if !errors.Is(err, result.ErrNoRun) {
		return err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || depth == 0 {
			continue
		}
		if err := h.search(filepath.Join(path, entry.Name()), depth-1); err != nil {
			h.damaged = append(h.damaged, err)
		}
	}
	return err
}

func (h *history) consider(folder string, run *result.Run) {
	now := h.candidate.Run
	sameTarget := run.Target.Kind == now.Target.Kind && run.Target.Name == now.Target.Name
	why := incomparable(run, now)
	switch {
	case sameTarget && run.Start.Equal(now.Start):
		h.holdsCandidate = true // a copy, or one of its shards
		return
	case len(run.MissingShards()) > 0:
		why = "it lacks some of its shards"
	case run.Start.After(now.Start):
		why = "it started after this run"
	}
	if why != "" {
		h.refused = append(h.refused, fmt.Sprintf("for %s, %s", folder, why))
		return
	}
	h.nights = append(h.nights, night{folder, run.Start, sameTarget})
}

// read loads the recent runs, and the oldest that passed. Both are in order of time.
func (h *history) read() (oldest, recent []*profile) {
	// Other targets stand in only for one with no past, such as a preview of a change.
	if slices.ContainsFunc(h.nights, func(n night) bool { return n.sameTarget }) {
		h.nights = slices.DeleteFunc(h.nights, func(n night) bool { return !n.sameTarget })
	}
	slices.SortStableFunc(h.nights, func(a, b night) int { return a.start.Compare(b.start) })
	nights := slices.CompactFunc(h.nights, func(a, b night) bool { return a.start.Equal(b.start) })
	for i, n := range nights {
		isRecent := i >= len(nights)-trendRuns
		if !isRecent && len(oldest) == driftRuns {
			continue
		}
		entry, err := h.load(n.folder)
		if err != nil {
			h.damaged = append(h.damaged, err)
		} else if p := profileOf(entry); isRecent {
			recent = append(recent, p)
		} else if p.point.Verdict == result.Pass {
			oldest = append(oldest, p)
		}
	}
	return oldest, recent
}

func (h *history) whyNone(failed int) string {
	var reasons []string
	if n := len(h.refused); n > 0 {
		reasons = append(reasons, fmt.Sprintf("%d not comparable (%s)", n, h.refused[n-1]))
	}
	if failed > 0 {
		reasons = append(reasons, fmt.Sprintf("%d failed, invalid or partial", failed))
	}
	if len(h.damaged) > 0 {
		reasons = append(reasons, fmt.Sprintf("%d damaged", len(h.damaged)))
	}
	return strings.Join(reasons, ", ")
}

// sift returns the runs fit to be baselines, and marks those that regressed as
// failed. Otherwise a regression would be its own baseline on its second night.
func sift(runs []*profile, margin float64) (good []*profile) {
	regressed := func(d report.Delta) bool { return d.Result == report.DeltaRegressed }
	for _, run := range runs {
		if run.point.Verdict != result.Pass {
			continue
		}
		if slices.ContainsFunc(deltas(run, last(good, baselineRuns), margin), regressed) {
			run.point.Verdict = result.Fail
		} else {
			good = append(good, run)
		}
	}
	return good
}

// findDrift takes the good runs and then the candidate.
func (c *comparison) findDrift(runs []*profile) {
	for i, d := range c.Deltas {
		if d.Result == report.DeltaRegressed || d.Metric == expectedCost { // that one drifts with the traffic
			continue
		}
		m, runs := metricNamed(d.Metric), runs
		if m.purchase {
			runs, _ = onLikeHardware(runs[len(runs)-1], runs)
		}
		if drift, drifted := m.drift(readingsOf(runs, m), c.Margin); drifted {
			c.Deltas[i] = drift
			c.fail("drift", "%s since %s, in steps too small to notice, and is past the %s that margin and noise allow.",
				moved(drift), runs[0].point.Start.Format(time.DateOnly), amount(drift.Threshold, drift.Unit))
		}
	}
}

func last(runs []*profile, n int) []*profile { return runs[max(0, len(runs)-n):] }
