package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// sizeJob is the size command's own flags.
type sizeJob struct {
	options
	from         string
	latency      time.Duration
	verify, keep bool
	traffic      trafficInput
	workers      int
	batches      batchFlags
}

func (a *app) sizeCommand() *cobra.Command {
	j := &sizeJob{}
	cmd := &cobra.Command{
		Use:   "size TARGET --payload FILE (--peak-qps QPS | --traffic FILE)",
		Short: "Find a target's capacity, and recommend the size for a goal",
		Long: `Find a target's capacity, and recommend the size for a goal: min and max
concurrency, an index's target_qps, or provisioned throughput. It overloads the
target briefly, so use a staging copy. TARGET is --endpoint, --index or --url.`,
		Example: `  loadtest size --endpoint ranker --payload requests.jsonl --peak-qps 2000 --slo 'p99<150ms'
  loadtest size --endpoint ranker --payload requests.jsonl --traffic week.csv --slo 'p99<150ms'
  loadtest size --index shop.ml.products --payload queries.jsonl --peak-qps 1000 --slo 'p99<100ms'
  loadtest size --from loadtest-runs/20270102-020000-size --peak-qps 5000
  loadtest size --latency 200ms --peak-qps 100`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return j.run(cmd.Context(), a) },
	}
	j.addFlags(cmd.Flags())
	return cmd
}

func (j *sizeJob) addFlags(f *pflag.FlagSet) {
	j.addTargetFlags(f)
	j.addGoalFlags(f)
	j.addTrafficFlags(f)
	j.batches.addFlags(f)
	f.DurationVar(&j.goal.Budget, "budget", 0, "most time to test for; it stops sooner once the answer is settled (default 10m)")
	f.IntVar(&j.workers, "current-concurrency", 0, "plain URL: the `workers` behind it")
	f.BoolVar(&j.verify, "verify", false, "resize the target, prove the answer at the peak, and put it back")
	f.BoolVar(&j.keep, "keep", false, "leave a size that --verify has proved in place")
	f.StringVar(&j.from, "from", "", "size from this saved `run` or vegeta results file, with no load")
	f.DurationVar(&j.latency, "latency", 0, "apply the formula alone to this model time, with no load")
	j.addPayloadFlags(f)
	j.addLoadFlags(f)
}

func (j *sizeJob) run(ctx context.Context, a *app) error {
	plan, err := j.commonPlan()
	if err == nil && j.triesRows() {
		return j.tryRows(ctx, a, plan)
	}
	if err == nil {
		err = j.readTraffic(ctx, a)
	}
	switch {
	case err != nil:
		return err
	case j.from != "" && (j.typed("from") || !j.typed("latency")):
		return j.fromSaved(a, plan)
	case j.payload.Replay == "" && j.traffic.read == nil:
		if err := checkGoal(plan.Goal); err != nil {
			return err
		}
	}
	switch {
	case j.latency > 0:
		return j.fromLatency(a, plan)
	case j.keep && !j.verify:
		return errors.New("--keep needs --verify")
	case j.shard != "" && !j.launched:
		return errors.New("the shards of a sizing must agree on each step, which `loadtest job` arranges; or shard `loadtest run`, merge, and use size --from")
	case j.shard != "" && j.verify:
		return j.refuse("to a sharded sizing; resize to its answer, and prove that with `loadtest run`", "verify")
	}
	return a.measure(ctx, &j.options, result.CommandSize, plan, j)
}

func checkGoal(goal result.Goal) error {
	if goal.PeakQPS == 0 {
		return errors.New("give the rate to size for, such as --peak-qps 2000, or real traffic with --traffic FILE")
	}
	if goal.BaselineQPS > goal.PeakQPS {
		return fmt.Errorf("--baseline-qps %s is above the peak of %s; it is the usual rate, and --peak-qps the highest", rate(goal.BaselineQPS), rate(goal.PeakQPS))
	}
	return nil
}

// takeTrace fills the goal of a run that has only a summary of its replay, and not the times.
func takeTrace(run *result.Run) {
	goal, trace := &run.Plan.Goal, run.Payload.Trace
	if trace == nil || run.Traffic != nil {
		return
	}
	goal.Burstiness = trace.Burstiness
	if goal.PeakQPS == 0 {
		goal.PeakQPS, goal.BaselineQPS = trace.PeakQPS, cmp.Or(goal.BaselineQPS, trace.BaselineQPS)
	}
}

// onlyGoal refuses the flags that would need a target, but for those named.
// A plan may keep them, so that it serves both a test and later questions about it.
func (j *sizeJob) onlyGoal(why string, also ...string) (err error) {
	allowed := append([]string{"peak-qps", "baseline-qps", "slo", "set", "json", "yes", "plan"}, also...)
	j.flags.Visit(func(f *pflag.Flag) {
		if err == nil && j.typed(f.Name) && !slices.Contains(allowed, f.Name) {
			err = j.refuse(why, f.Name)
		}
	})
	return err
}

func (j *sizeJob) fromLatency(a *app, plan result.Plan) error {
	if err := j.onlyGoal("to --latency, which measures nothing", "latency"); err != nil {
		return err
	}
	if j.given("slo") {
		return errors.New("the formula alone cannot tell whether --slo is met; leave that out, or test the endpoint in place of giving --latency")
	}
	advice := sizing.FromLatency(j.latency, plan.Goal)
	return a.show(j.json, &report.Summary{
		Format: result.Format, Command: string(result.CommandSize), Verdict: advice.Verdict,
		Findings: advice.Findings, Recommendation: advice.Recommendation,
	}, nil)
}

func (j *sizeJob) fromSaved(a *app, plan result.Plan) error {
	if err := j.onlyGoal("to --from, which sends no load", append(j.trafficFlags(), "from", "out", "current-target-qps", "current-concurrency")...); err != nil {
		return err
	}
	run, err := openMeasurements(j.from, j.slo)
	if err != nil {
		return err
	}
	if err := j.takeGoal(run, plan); err != nil {
		return err
	}
	if err := j.checkIndexFlags(run.Target); err != nil {
		return err
	}
	if err := j.takeWorkers(&run.Target); err != nil {
		return err
	}
	if index := run.Target.Index; index != nil && !index.EndpointRead {
		index.TargetQPS = cmp.Or(j.target.CurrentTargetQPS, index.TargetQPS)
	}
	s := study.Summarize(run)
	if j.typed("out") || j.out != "" && !j.typed("from") { // a plan's own out is where its test was saved
		folder, err := result.Create(j.out)
		if err != nil {
			return err
		}
		save(folder, run, s)
	}
	return a.show(j.json, s, run)
}

// takeGoal makes a saved run a sizing for what the flags give, and for its own goal where they give nothing.
func (j *sizeJob) takeGoal(run *result.Run, plan result.Plan) error {
	run.Command = result.CommandSize
	goal := &run.Plan.Goal
	if plan.Goal.PeakQPS > 0 {
		goal.PeakQPS, goal.BaselineQPS = plan.Goal.PeakQPS, 0
	}
	goal.BaselineQPS = cmp.Or(plan.Goal.BaselineQPS, goal.BaselineQPS)
	if goal.Overrides == nil {
		goal.Overrides = plan.Goal.Overrides
	}
	maps.Copy(goal.Overrides, plan.Goal.Overrides)
	if err := j.loadTraffic(run); err != nil {
		return err
	}
	takeTrace(run)
	return checkGoal(*goal)
}

// takeWorkers gives a plain URL the concurrency that any other target states itself.
func (j *sizeJob) takeWorkers(t *result.Target) error {
	if t.Endpoint != nil || t.Index != nil {
		return j.refuse("to a target that states its own size", "current-concurrency")
	}
	t.Concurrency = cmp.Or(j.workers, t.Concurrency)
	return nil
}

func (j *sizeJob) plan(ctx context.Context, s *session) error {
	if err := j.loadLiveTraffic(s); err != nil {
		return err
	}
	if err := j.takeWorkers(&s.run.Target); err != nil {
		return err
	}
	goal := &s.run.Plan.Goal
	if err := checkGoal(*goal); err != nil {
		return err
	}
	goal.MaxRate = cmp.Or(goal.MaxRate, 2*goal.PeakQPS)
	most, length, overloads := study.Bounds(s.run)
	if j.verify && (s.target.Workspace == nil || !overloads) {
		return j.refuse("to this kind of target, which has no size to change", "verify")
	}
	requests := most * length.Seconds()
	text := fmt.Sprintf("size for %s QPS: at most %v of load, up to %s QPS and %.0f requests", rate(goal.PeakQPS), length, rate(most), requests)
	if overloads {
		text += ". It briefly overloads the target, and stops as soon as the answer is settled"
	}
	if err := s.clearWithUser(ctx, text, most, requests); err != nil || !j.verify {
		return err
	}
	return j.askToVerify(ctx, s)
}

func (j *sizeJob) offer(ctx context.Context, m *measurement) error {
	m.live.Patient = j.verify
	if err := study.Size(ctx, &m.live, m.run); err != nil {
		return err
	}
	var err error
	if m.run.TargetChanged, err = m.target.Changed(ctx); err != nil {
		m.note(result.Warning.Findingf("not_read_again", "The target could not be read again, so an update during the test would have gone unseen: %v", err))
	}
	if after := m.serverMetrics(ctx); after != nil && m.live.Shard == nil {
		m.run.Metrics = after
	}
	if j.verify {
		return j.prove(ctx, m)
	}
	return nil
}
