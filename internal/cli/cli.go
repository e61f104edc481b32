// Package cli is the command line: flags, plans, safety questions, progress and
// exit codes. Results go to stdout, and all else to stderr.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

// The exit codes.
const (
	exitPass        = 0
	exitFail        = 1
	exitUsage       = 2
	exitInvalid     = 3
	exitInterrupted = 130
)

var exitCodes = map[result.Verdict]int{result.Pass: exitPass, result.Fail: exitFail, result.Invalid: exitInvalid}

// releaseVersion is set by the release build.
var releaseVersion string

func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "dev"
}

// app is one invocation.
type app struct {
	args  []string
	stdin io.Reader
	// stdout is for reports, whose text was scrubbed as it was recorded; stderr scrubs what passes.
	stdout, stderr io.Writer
	secrets        *auth.Secrets
	// terminal is stderr, if a person is watching it.
	terminal *os.File
	// exitCode is that of the verdict which the command showed.
	exitCode int
}

// Main runs a command line and returns its exit code. Ending ctx interrupts it.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	secrets := new(auth.Secrets)
	scrubbed := secrets.Writer(stderr)
	defer scrubbed.Flush()
	a := &app{args: args, stdin: stdin, stdout: stdout, stderr: scrubbed, secrets: secrets}
	if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		a.terminal = file
	}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(a.stderr)
	err := root.ExecuteContext(ctx)
	switch {
	case errors.Is(err, errServed):
		return exitPass
	case errors.Is(err, context.Canceled):
		a.say("loadtest: interrupted")
	case err != nil:
		a.say("loadtest: %v", secrets.ScrubError(err))
	}
	switch {
	case ctx.Err() != nil:
		return exitInterrupted
	case err != nil:
		return exitUsage
	}
	return a.exitCode
}

func (a *app) rootCommand() *cobra.Command {
	configureCobra()
	root := &cobra.Command{
		Use:   "loadtest",
		Short: "Load-test and size Databricks Model Serving endpoints and AI Search indexes",
		Long: `Load-test and size Databricks Model Serving endpoints and AI Search indexes.

It signs in as Databricks' own tools do: DATABRICKS_HOST, DATABRICKS_CLIENT_ID
and DATABRICKS_CLIENT_SECRET, or a profile.

Exit codes: 0 pass; 1 an objective failed, a regression, or no size meets the
goal; 2 usage or set-up; 3 the run is invalid or inconclusive; 130 interrupted.`,
		Example: `  loadtest demo
  loadtest size --endpoint ranker --payload requests.jsonl --peak-qps 2000 --slo 'p99<150ms'`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmp.Or(requireValues(cmd.Flags()), refuseRepeats(cmd.Flags(), a.args)); err != nil {
				return err
			}
			if plan := cmd.Flags().Lookup("plan"); plan != nil && plan.Changed {
				return applyPlan(cmd, plan.Value.String())
			}
			return nil
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", explainFlag(err), cmd.CommandPath())
	})
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages", "{{flagSections .LocalFlags", 1))
	root.AddCommand(a.demoCommand(), a.checkCommand(), a.runCommand(), a.sizeCommand(), a.restoreCommand(),
		a.chooseCommand(), a.compareCommand(), a.reportCommand(), a.mergeCommand(), a.jobCommand(), a.emulateCommand())
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	return root
}

// say writes a line to stderr. It may hold a server's words, which must not steer the terminal.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, withoutControls(fmt.Sprintf(format, args...)))
}

func withoutControls(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return ' '
		}
		return r
	}, text)
}

// targetNamers are the flags that can say what to test.
var targetNamers = []string{"endpoint", "index", "url", "plan", "from", "latency"}

// noArguments does not repeat the stray word, which may be half of an unquoted header.
func noArguments(cmd *cobra.Command, args []string) error {
	if target := cmd.Flags().Lookup("endpoint"); target != nil && len(args) > 0 && !slices.ContainsFunc(targetNamers, cmd.Flags().Changed) {
		return fmt.Errorf("name the target with a flag, as in `%s --endpoint NAME`, or with --index or --url", cmd.CommandPath())
	}
	if len(args) > 0 {
		return fmt.Errorf("`%[1]s` takes only flags; put quotes round a value that has spaces, and see `%[1]s --help`", cmd.CommandPath())
	}
	return nil
}

// oneRun accepts the single RUN argument.
func oneRun(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("`%[1]s` takes one run folder; see `%[1]s --help`", cmd.CommandPath())
	}
	return nil
}
