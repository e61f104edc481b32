package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

func (a *app) reportCommand() *cobra.Command {
	var formatName string
	var asJSON bool
	var objectives []string
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Show a saved run, or a vegeta results file, in any format",
		Long:  "Show a saved run, or a vegeta results file, in any format.\nThe exit code is that of the run's verdict.",
		Example: `  loadtest report loadtest-runs/20270102-020000-run
  loadtest report loadtest-runs/20270102-020000-run --format html > report.html
  loadtest report results.bin --slo 'p99<150ms'`,
		Args: oneRun,
		RunE: func(_ *cobra.Command, args []string) error {
			format, err := report.ParseFormat(formatName)
			if err != nil {
				return err
			}
			if asJSON {
				format = report.JSON
			}
			if s := savedChoice(args[0]); s != nil && len(objectives) > 0 {
				return errors.New("this folder holds a choice; give --slo to `loadtest choose`, with its runs")
			} else if s != nil {
				return a.print(format, s, nil)
			}
			run, s, err := openRun(args[0], objectives)
			if err != nil {
				return err
			}
			return a.print(format, s, run)
		},
	}
	cmd.Flags().StringVar(&formatName, "format", string(report.Text), "the `format`: text, json, md, html, junit, jsonl or hlog")
	addJSONFlag(cmd.Flags(), &asJSON)
	addSLOFlag(cmd.Flags(), &objectives)
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	return cmd
}

// runFolderOf takes one of a run's own files to stand for its folder.
func runFolderOf(path string) string {
	if _, isReport := reportFiles[filepath.Base(path)]; isReport || filepath.Base(path) == "run.json" {
		return filepath.Dir(path)
	}
	return path
}

// openMeasurements opens a saved run, with new objectives if any are given.
func openMeasurements(path string, objectives []string) (run *result.Run, err error) {
	if run, err = result.Open(runFolderOf(path)); err != nil {
		return nil, err
	}
	run.Findings = withResizeState(run.Findings, runFolderOf(path), run)
	if len(objectives) > 0 || len(run.Plan.Objectives) == 0 {
		run.Plan.Objectives, err = slo.Parse(objectives)
	}
	streamed := func(step *result.Step) bool { return !step.FirstToken.IsZero() }
	if err == nil && len(objectives) > 0 && !slices.ContainsFunc(run.Steps, streamed) {
		err = refuseStreamObjectives(run.Plan.Objectives)
	}
	return run, err
}

// openRun gives a saved run with the conclusion that was saved beside it, so
// that a later release never changes an old answer. It concludes afresh for new
// objectives, and for a run that was killed or has been damaged since.
func openRun(path string, objectives []string) (*result.Run, *report.Summary, error) {
	path = runFolderOf(path)
	run, err := openMeasurements(path, objectives)
	if err != nil {
		return nil, nil, err
	}
	s := savedSummary(path, run)
	if s == nil || len(objectives) > 0 {
		s = study.Summarize(run)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		s.Folder = path
	}
	return run, s, nil
}

func savedSummary(dir string, run *result.Run) *report.Summary {
	var s report.Summary
	data, err := os.ReadFile(filepath.Join(dir, summaryFile))
	if err != nil || json.Unmarshal(data, &s) != nil {
		return nil
	}
	if _, known := exitCodes[s.Verdict]; !known || !s.Start.Equal(run.Start) || s.Partial != run.Partial || len(s.Steps) != len(run.Steps) {
		return nil
	}
	// Opening it may have found damage, or that its endpoint has been put back since.
	s.Findings = withResizeState(append(s.Findings, run.Findings...), dir, run)
	if s.Verdict == result.Pass && slices.ContainsFunc(run.Findings, isError) {
		s.Verdict = result.Invalid
	}
	study.SortFindings(&s)
	return &s
}

func isError(f result.Finding) bool { return f.Severity == result.Error }
