package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/compare"
	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// baselines are the flags that hold a run against earlier ones.
type baselines struct {
	folders       []string
	marginPercent percent
}

func (b *baselines) addFlags(f *pflag.FlagSet) {
	b.marginPercent = compare.DefaultMargin * 100
	f.StringArrayVar(&b.folders, "baseline", nil, "an earlier `run` to compare with (repeatable), or a folder of nightly runs")
	f.Var(&b.marginPercent, "margin", "the change that a regression must exceed")
}

// loadEntry opens a run with its own verdict, free of any earlier comparison and of a lone shard's.
func loadEntry(path string) (compare.Entry, error) {
	run, s, err := openRun(path, nil)
	if err == nil && (s.Comparison != nil || len(run.Shards) > 0) {
		folder := s.Folder
		s = study.Summarize(run)
		s.Folder = folder
	}
	return compare.Entry{Folder: path, Run: run, Summary: s}, err
}

// openGate opens the baselines of a run that is about to be made.
func (o *options) openGate() (func(compare.Entry), error) {
	if o.typed("margin") && len(o.folders) == 0 {
		return nil, o.refuse("without --baseline", "margin")
	}
	if o.out == "" {
		return o.open(runsFolder)
	}
	return o.open(filepath.Dir(filepath.Clean(o.out)))
}

// open reads the baselines of a run that is kept in the folder home, so that a
// wrong path shows before any load. The gate adds the comparison to the run's summary.
func (b *baselines) open(home string) (gate func(compare.Entry), err error) {
	margin := float64(b.marginPercent) / 100
	if len(b.folders) == 0 {
		return func(compare.Entry) {}, nil
	}
	if len(b.folders) == 1 && isHistory(b.folders[0]) {
		// A history that neither exists nor gets this run would be on its first night for ever.
		if _, err := os.Stat(b.folders[0]); err != nil && !contains(b.folders[0], home) {
			return nil, fmt.Errorf("--baseline %s does not exist; check the name, or start a history by saving the run inside that folder with --out", b.folders[0])
		}
		return func(candidate compare.Entry) {
			comparison, findings := compare.History(candidate, b.folders[0], loadEntry, margin)
			addComparison(candidate.Summary, comparison, findings)
		}, nil
	}
	entries := make([]compare.Entry, len(b.folders))
	for i, folder := range b.folders {
		if entries[i], err = loadEntry(folder); err != nil {
			return nil, fmt.Errorf("--baseline: %w", err)
		}
	}
	return func(candidate compare.Entry) {
		comparison, findings := compare.Runs(candidate, entries, margin)
		addComparison(candidate.Summary, comparison, findings)
	}, nil
}

// isHistory reports whether path is a folder of runs, or may become one, and not itself a run.
func isHistory(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return errors.Is(err, os.ErrNotExist)
	}
	_, err := result.Peek(path)
	return errors.Is(err, result.ErrNoRun)
}

// contains reports whether inner is the folder outer, or lies under it.
func contains(outer, inner string) bool {
	outer, outerErr := filepath.Abs(outer)
	inner, innerErr := filepath.Abs(inner)
	path, err := filepath.Rel(outer, inner)
	return errors.Join(outerErr, innerErr, err) == nil && filepath.IsLocal(path)
}

func addComparison(s *report.Summary, comparison *report.Comparison, findings []result.Finding) {
	s.Comparison, s.Findings = comparison, append(s.Findings, findings...)
	s.Verdict = slo.Worst(s.Verdict, comparison.Verdict)
	study.SortFindings(s)
}
