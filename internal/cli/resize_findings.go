package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/loadtest/loadtest/pkg/result"
)

// resizeFinding says how a run has left its endpoint.
func resizeFinding(dir string, r *result.Resize) result.Finding {
	switch r.State {
	case result.Restored:
		return result.Note.Findingf("restored",
			"Nothing of the resize remains: %s was left at %v.", r.Endpoint, r.Seen.Sizes)
	case result.Kept:
		return result.Note.Findingf("kept", "%s has been left at %v. To put it back to %v, run: %s",
			r.Endpoint, r.Seen.Sizes, r.Original.Sizes, restoreLine(dir, r))
	case result.Superseded:
		return result.Error.Findingf("resized_by_others",
			"%s is not back as it was: someone else has resized or replaced it, or copied its trial size, and their "+
				"change is left as it is. It had %v, --verify set %v, and it was last seen at %v. "+
				"Check that this is meant.",
			r.Endpoint, r.Original.Sizes, r.Tried()[0], r.Seen.Sizes)
	}
	return result.Error.Findingf("not_restored",
		"%s in %s may still be resized, and billed, at %v. To put it back to %v, run: %s",
		r.Endpoint, r.Workspace, r.Tried()[0], r.Original.Sizes, restoreLine(dir, r))
}

func restoreFailed(err error) result.Finding {
	return result.Error.Findingf("restore_failed", "The size could not be put back: %v.", err)
}

// describesResize reports whether a finding says how an endpoint was left, which a later restore can outdate.
func describesResize(f result.Finding) bool {
	return slices.Contains([]string{"restored", "kept", "resized_by_others", "not_restored"}, f.Code)
}

// restoreLine is the command that puts a run's endpoint back.
func restoreLine(dir string, r *result.Resize) string {
	if strings.HasPrefix(dir, "-") {
		dir = "./" + dir
	}
	words := []string{"loadtest", "restore", dir}
	if r.Profile != "" {
		words = append(words, "--profile", r.Profile)
	}
	return shellescape.QuoteCommand(words)
}

// resizeFolderOf gives the folder that holds a run's record of its resize.
func resizeFolderOf(dir string) string {
	if dir = filepath.Clean(dir); filepath.Base(dir) == unprovedFolder {
		return filepath.Dir(dir)
	}
	return dir
}

// withResizeState brings a saved run's findings up to date with the record of its resize, which outlives the run.
func withResizeState(findings []result.Finding, dir string, run *result.Run) []result.Finding {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return findings
	}
	folder := resizeFolderOf(dir)
	record, err := result.OpenResize(folder)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && hasOldBackup(dir) && run.Partial && run.Stopped == "":
		return append(findings, result.Error.Findingf("resize_unknown",
			"The run was killed: %s.", unrecordedResize(dir, run)))
	case missing:
		return findings
	case err != nil:
		return append(findings, result.Error.Findingf("resize_unknown",
			"%s may still be resized: %v.", run.Target.Name, err))
	}
	state := resizeFinding(folder, record)
	if folder != filepath.Clean(dir) {
		// The sizing before the proof stands, whatever came after it.
		if record.State != result.Outstanding {
			return findings
		}
		state.Severity = result.Warning
	}
	findings = slices.DeleteFunc(findings, func(f result.Finding) bool {
		return describesResize(f) || f.Code == "restore_failed" && record.State != result.Outstanding
	})
	return slices.Concat(findings, []result.Finding{state}, record.Risks)
}

// hasOldBackup reports whether a release that kept no record of its writes set out to resize in this run.
func hasOldBackup(dir string) bool {
	backups, _ := fs.Glob(os.DirFS(dir), "original-config*.json") // the pattern is valid
	return len(backups) > 0
}

// unrecordedResize says what can be known of a resize that has no record.
func unrecordedResize(dir string, run *result.Run) string {
	name, original := run.Target.Name, result.Sizes{}
	if x := run.Target.Index; x != nil {
		name, original = x.Endpoint, result.Sizes{{Size: result.Size{TargetQPS: x.TargetQPS}}}
	} else if e := run.Target.Endpoint; e != nil {
		for _, n := range e.Entities {
			original = append(original, n.Size())
		}
	}
	return fmt.Sprintf("%s has no resize.json, as when an earlier release made it, so the size that --verify set "+
		"cannot be told from someone else's. Before the run %s had %v; if it still has the trial size, "+
		"set it back by hand", dir, name, original)
}
