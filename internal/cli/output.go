package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	runsFolder  = "loadtest-runs"
	summaryFile = "summary.json"
)

// reportFiles are written into every run folder.
var reportFiles = map[string]report.Format{
	summaryFile: report.JSON, "report.html": report.HTML, "report.md": report.Markdown, "junit.xml": report.JUnit, "summary.jsonl": report.JSONL,
}

// output is where a result goes.
type output struct {
	json bool
	out  string
}

func (o *output) addFlags(f *pflag.FlagSet) {
	addJSONFlag(f, &o.json)
	f.StringVar(&o.out, "out", "", "save the run in this new `folder` (default one under "+runsFolder+"/)")
}

func addJSONFlag(f *pflag.FlagSet, to *bool) {
	f.BoolVar(to, "json", false, "print the summary as JSON, alone on stdout")
}

// claimFolder takes --out, or else a new folder named for the time and the command.
func (o *output) claimFolder(command string) (*result.Folder, error) {
	if o.out != "" {
		return result.Create(o.out)
	}
	if err := os.MkdirAll(runsFolder, 0o755); err != nil {
		return nil, fmt.Errorf("%w; give a folder that can be written with --out", err)
	}
	base := filepath.Join(runsFolder, time.Now().UTC().Format("20060102-150405")+"-"+command)
	for n, dir := 2, base; ; n, dir = n+1, fmt.Sprint(base, "-", n) {
		if err := os.Mkdir(dir, 0o755); !errors.Is(err, os.ErrExist) {
			return result.Create(dir)
		}
	}
}

// save writes a finished run and its reports. If it cannot, the summary says so and cannot pass.
func save(folder *result.Folder, run *result.Run, s *report.Summary) {
	s.Folder = folder.Dir()
	writeReports(folder, run, s, folder.Save(run))
}

// writeReports follows the saving of a run, which ended in err.
func writeReports(folder *result.Folder, run *result.Run, s *report.Summary, err error) {
	for name, format := range reportFiles {
		if err == nil {
			err = folder.WriteFile(name, func(w io.Writer) error { return report.Write(w, format, s, run) })
		}
	}
	if err == nil {
		return
	}
	for name := range reportFiles { // those that were written would disagree with the verdict
		_ = os.Remove(filepath.Join(folder.Dir(), name))
	}
	s.Findings = append(s.Findings, result.Error.Findingf("not_saved",
		"The run could not be saved whole, so keep this output: %v. Free some space, or give another --out.", err))
	study.SortFindings(s)
	if s.Verdict == result.Pass {
		s.Verdict = result.Invalid
	}
}

// show prints a conclusion, adds it to a GitHub step's summary, and makes its verdict the exit code.
func (a *app) show(asJSON bool, s *report.Summary, run *result.Run) error {
	if path := os.Getenv("GITHUB_STEP_SUMMARY"); path != "" {
		file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		if err == nil {
			kept := *s
			kept.Preview = nil // the payload is for the terminal alone
			err = errors.Join(report.Write(file, report.Markdown, &kept, run), file.Close())
		}
		if err != nil {
			a.say("The GitHub step summary could not be written: %v", err)
		}
	}
	if asJSON {
		return a.print(report.JSON, s, run)
	}
	return a.print(report.Text, s, run)
}

func (a *app) print(format report.Format, s *report.Summary, run *result.Run) error {
	a.exitCode = exitCodes[s.Verdict]
	out := bufio.NewWriter(a.stdout)
	err := cmp.Or(report.Write(out, format, s, run), out.Flush())
	if errors.Is(err, syscall.EPIPE) { // a reader that has had enough, such as head, does not change the verdict
		return nil
	}
	return err
}

func hostname() string {
	name, _ := os.Hostname() // only a label
	return name
}
