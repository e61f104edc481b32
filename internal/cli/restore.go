package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
)

// restoreJob is the restore command's flags.
type restoreJob struct {
	spec   target.Spec
	caCert string
	json   bool
}

func (a *app) restoreCommand() *cobra.Command {
	j := &restoreJob{}
	cmd := &cobra.Command{
		Use:   "restore RUN",
		Short: "Put back the size that a run's --verify changed",
		Long: `Put back the size that a run's --verify changed, after a kill, a failed restore
or --keep. Everything else stays as it is now, and so does a size that someone
else has set since. It is safe to repeat.

Exit codes: 0 it is back, or was never changed; 2 usage or set-up; 3 it is not back.`,
		Example: "  loadtest restore loadtest-runs/20270102-020000-size",
		Args:    oneRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			if j.spec.Wait < 0 {
				return errors.New("--wait cannot be negative; give a time such as 15m")
			}
			dir := resizeFolderOf(runFolderOf(args[0]))
			findings, err := j.run(cmd.Context(), a, dir)
			if err != nil {
				return err
			}
			return j.show(a, dir, findings)
		},
	}
	f := cmd.Flags()
	f.StringVar(&j.spec.Profile, "profile", "", "`name` of a profile in ~/.databrickscfg")
	f.StringVar(&j.caCert, "ca-cert", "", "also trust the certificates in this PEM `file`")
	f.DurationVar(&j.spec.Wait, "wait", 15*time.Minute, "how long to go on trying if calls or updates fail")
	addJSONFlag(f, &j.json)
	return cmd
}

func (j *restoreJob) run(ctx context.Context, a *app, dir string) (findings []result.Finding, err error) {
	record, err := result.OpenResize(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nothingRecorded(dir)
	} else if err != nil {
		return nil, err
	}
	if record.State == result.Outstanding || record.State == result.Kept {
		network, err := target.NewNetwork(j.caCert, a.secrets)
		if err != nil {
			return nil, err
		}
		j.spec.Logf = a.say
		resize, err := target.ResumeResize(ctx, dir, record, j.spec, network, a.secrets)
		if err != nil {
			return nil, err
		}
		a.say("Putting %s back to %v.", record.Endpoint, record.Original.Sizes)
		if err := resize.Restore(ctx); err != nil {
			findings = append(findings, restoreFailed(err))
		}
	}
	return slices.Concat(findings, []result.Finding{resizeFinding(dir, record)}, record.Risks), nil
}

// nothingRecorded answers for a folder with no record of a resize.
func nothingRecorded(dir string) ([]result.Finding, error) {
	run, err := result.Peek(dir)
	if err != nil {
		return nil, err
	}
	if hasOldBackup(dir) || slices.ContainsFunc(run.Findings, describesResize) {
		return nil, errors.New(unrecordedResize(dir, run))
	}
	return []result.Finding{result.Note.Findingf("nothing_to_restore",
		"The run in %s resized nothing, so there is nothing to put back.", dir)}, nil
}

func (j *restoreJob) show(a *app, dir string, findings []result.Finding) error {
	s := &report.Summary{Format: result.Format, Command: "restore", Verdict: result.Pass, Folder: dir}
	for _, f := range findings {
		f.Message = asSentences.Replace(a.secrets.Scrub(f.Message))
		if s.Findings = append(s.Findings, f); isError(f) {
			s.Verdict = result.Invalid
		}
	}
	if j.json {
		return a.print(report.JSON, s, nil)
	}
	a.exitCode = exitCodes[s.Verdict]
	for _, f := range s.Findings {
		fmt.Fprintln(a.stdout, withoutControls(f.Message))
	}
	return nil
}
