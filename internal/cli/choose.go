package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/choice"
	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// chooseFlags are the flags of size that choose shares, with other words for those that need them.
var chooseFlags = []struct{ name, usage string }{
	{name: "peak-qps"}, {"peak-rows", "the most `rows` a second to serve, for runs whose requests differ in size"},
	{name: "baseline-qps"}, {name: "slo"}, {name: "set"}, {name: "traffic"}, {name: "traffic-unit"}, {name: "growth"},
	{"warehouse", "`id` of a SQL warehouse, so that --traffic can name a table"}, {name: "profile"}, {name: "ca-cert"},
	{"wait", "how long to wait for the warehouse"},
	{name: "json"}, {"out", "also save the table, in every format, in this new `folder`"},
}

func (a *app) chooseCommand() *cobra.Command {
	j := &sizeJob{}
	var formatName string
	cmd := &cobra.Command{
		Use:   "choose RUN...",
		Short: "Name the cheapest of several sizings that meets one goal",
		Long: `Set saved sizings side by side at one goal, and name the cheapest that meets it:
CPU or GPU, one version or the next. The goal is the runs' own, unless flags give
another. RUN may also be a folder of runs. It sends no load.

It exits 1 if none meets the goal, and 3 if one that is in doubt or has no known
price might be the cheapest.`,
		Example: `  loadtest choose runs/cpu runs/gpu
  loadtest choose runs/v12 runs/v13 --peak-qps 5000 --slo 'p99<150ms'
  loadtest choose runs/cpu runs/gpu --traffic week.csv --format html > choice.html`,
		RunE: func(cmd *cobra.Command, args []string) error {
			format, err := report.ParseFormat(formatName)
			if err != nil {
				return err
			}
			s, err := j.choose(cmd.Context(), a, args)
			switch {
			case err != nil:
				return err
			case format == report.Text:
				return a.show(j.json, s, nil)
			}
			return a.print(format, s, nil)
		},
	}
	ofSize := pflag.NewFlagSet("size", pflag.ContinueOnError)
	j.addFlags(ofSize)
	j.flags = cmd.Flags()
	for _, shared := range chooseFlags {
		flag := ofSize.Lookup(shared.name)
		flag.Usage = cmp.Or(shared.usage, flag.Usage)
		j.flags.AddFlag(flag)
	}
	j.flags.StringVar(&formatName, "format", string(report.Text), "the `format`: text, json, md, html or junit")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cmd.MarkFlagsMutuallyExclusive("peak-qps", "peak-rows")
	return cmd
}

func (j *sizeJob) choose(ctx context.Context, a *app, paths []string) (*report.Summary, error) {
	plan, err := j.commonPlan()
	if err != nil {
		return nil, err
	}
	if !isTable(j.traffic.name) {
		if err := j.refuse("unless --traffic names a table", warehouseFlags...); err != nil {
			return nil, err
		}
	}
	options, err := openOptions(paths, j.slo)
	if err != nil {
		return nil, err
	}
	byRows := choice.RowsDiffer(options) || j.given("peak-rows")
	if byRows {
		const why = "to a goal in rows, which --peak-rows gives and requests of different sizes need"
		if err := j.refuse(why, append(j.trafficFlags(), "peak-qps", "baseline-qps")...); err != nil {
			return nil, err
		}
	}
	j.from = options[0].Folder
	if err := j.readTraffic(ctx, a); err != nil {
		return nil, err
	}
	if err := j.giveOneGoal(options, plan); err != nil {
		return nil, err
	}
	for i, o := range options {
		if options[i].Summary = study.Summarize(o.Run); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	s := choice.Among(options, byRows)
	s.Command = "choose"
	if j.out != "" {
		folder, err := result.Create(j.out)
		if err != nil {
			return nil, err
		}
		defer folder.Release()
		saveChoice(folder, s)
	}
	return s, nil
}

// giveOneGoal applies the flags to every run, and fails if their goals still differ.
func (j *sizeJob) giveOneGoal(options []choice.Option, plan result.Plan) error {
	growth := math.Inf(1)
	for _, o := range options {
		if rows := choice.Rows(options[0].Run); j.batches.peakRows > 0 {
			if choice.RowsDiffer(options) {
				rows = choice.Rows(o.Run)
			}
			plan.Goal.PeakQPS, j.goal.PeakQPS = j.batches.peakRows/rows, j.batches.peakRows/rows
		}
		if err := j.takeGoal(o.Run, plan); err != nil {
			return fmt.Errorf("%s: %w", o.Folder, err)
		}
		if o.Run.Traffic != nil {
			growth = min(growth, o.Run.Plan.Goal.Growth)
		}
	}
	// A slower model's peak is taken over a longer stretch, so scaling each to one peak would give it more traffic.
	for _, o := range options {
		if goal := &o.Run.Plan.Goal; o.Run.Traffic != nil && plan.Goal.PeakQPS > 0 {
			goal.Growth = growth
			goal.PeakQPS = sizing.PeakOf(o.Run)
		}
	}
	return choice.SameGoal(options)
}

// openOptions opens runs, and those under any folder that is not itself a run.
func openOptions(paths, objectives []string) (options []choice.Option, err error) {
	var folders []string
	for _, path := range paths {
		found := runsUnder(runFolderOf(path))
		if len(found) == 0 {
			found = []string{path} // opening it says what is wrong
		}
		folders = append(folders, found...)
	}
	if len(folders) == 0 {
		return nil, errors.New("name the sizings to choose from, as in `loadtest choose runs/cpu runs/gpu`")
	}
	for i, folder := range folders {
		same := func(other string) bool { return contains(folder, other) && contains(other, folder) }
		if slices.ContainsFunc(folders[:i], same) {
			return nil, fmt.Errorf("%s is given twice; name each sizing once", folder)
		}
		run, err := openMeasurements(folder, objectives)
		if err != nil {
			return nil, err
		}
		options = append(options, choice.Option{Name: shortName(folder, folders), Folder: folder, Run: run})
	}
	slices.SortStableFunc(options, func(a, b choice.Option) int {
		return cmp.Compare(int(choice.Rows(a.Run)), int(choice.Rows(b.Run)))
	})
	return options, nil
}

// runsUnder is path itself, unless that is a folder with no run of its own.
func runsUnder(path string) (folders []string) {
	entries, err := os.ReadDir(path)
	if err != nil || !isHistory(path) {
		return []string{path}
	}
	for _, entry := range entries {
		inner := filepath.Join(path, entry.Name())
		// A link is followed only to a run, so that it cannot lead in a circle.
		if _, err := result.Peek(inner); entry.IsDir() || err == nil {
			folders = append(folders, runsUnder(inner)...)
		}
	}
	return folders
}

// shortName is a folder's own name, unless another has it too.
func shortName(folder string, all []string) string {
	name := filepath.Base(folder)
	if slices.ContainsFunc(all, func(other string) bool { return other != folder && filepath.Base(other) == name }) {
		return folder
	}
	return name
}

// saveChoice writes a choice's reports, with no run beside them. If it cannot, the summary says so and cannot pass.
func saveChoice(folder *result.Folder, s *report.Summary) {
	s.Folder = folder.Dir()
	writeReports(folder, nil, s, nil)
}

// savedChoice is the table that choose or size --try-rows saved in a folder, or nil.
func savedChoice(path string) *report.Summary {
	var s report.Summary
	data, err := os.ReadFile(filepath.Join(runFolderOf(path), summaryFile))
	if err != nil || json.Unmarshal(data, &s) != nil || len(s.Choices) == 0 {
		return nil
	}
	if _, known := exitCodes[s.Verdict]; !known {
		return nil
	}
	s.Folder = runFolderOf(path)
	return &s
}
