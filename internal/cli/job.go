package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/cluster"
	"github.com/loadtest/loadtest/internal/compare"
	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

// jobMargin is the time that a Job gets, beyond its load and --wait, to start a cluster, drain and merge.
const jobMargin = time.Hour

// notInJobs are the flags of run and size that mean nothing on a cluster, or are the launcher's to give.
var notInJobs = []string{"shard", "start-at", "launched", "raw", "metrics-addr", "from", "latency", "verify", "keep",
	"try-rows", "peak-rows"}

// remoteJob is a run or size that a Databricks Job carries out.
type remoteJob struct {
	*options
	spec   cluster.Spec
	bundle string
	// own are the flags that say where to run, and so stay out of the uploaded plan.
	own *pflag.FlagSet
	// describeLoad checks the test's flags, and gives its load in words and its length, or zero if that is unknown.
	describeLoad func() (string, time.Duration, error)
}

func (a *app) jobCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "job",
		Short: "Run or size from a Databricks Job, on one node or many",
		Long: `Run or size from a Databricks Job, on one node or many. It uploads a Linux binary,
the plan and the payloads to a Volume, starts a cluster, and reports the merged
run. Ctrl-C cancels the Job. With --bundle it writes a nightly Job instead.

It needs classic compute with dedicated access (not serverless), and a service
principal's client id and secret in a secret scope. On macOS or Windows, give
a Linux build with --binary.`,
		Example: `  loadtest job run --plan peak.yaml --nodes 4 --volume /Volumes/ml/tests/load --secret-scope loadtest
  loadtest job size --plan size.yaml --volume /Volumes/ml/tests/load --secret-scope loadtest --bundle nightly`,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say which test: `loadtest job run` or `loadtest job size`; see `loadtest job --help`")
		},
	}
	run, size := &runJob{}, &sizeJob{}
	cmd.AddCommand(
		a.remoteCommand(result.CommandRun, &remoteJob{options: &run.options, describeLoad: run.describeForJob}, run.addFlags),
		a.remoteCommand(result.CommandSize, &remoteJob{options: &size.options, describeLoad: size.describeForJob}, size.addFlags),
	)
	return cmd
}

func (a *app) remoteCommand(command result.Command, j *remoteJob, addTestFlags func(*pflag.FlagSet)) *cobra.Command {
	j.spec.Command = command
	cmd := &cobra.Command{
		Use:     string(command) + " TARGET --volume FOLDER --secret-scope NAME",
		Short:   fmt.Sprintf("Carry out `loadtest %s` as a Databricks Job", command),
		Example: fmt.Sprintf("  loadtest job %[1]s --plan %[1]s.yaml --nodes 4 --volume /Volumes/ml/tests/load --secret-scope loadtest", command),
		Args:    noArguments,
		RunE:    func(cmd *cobra.Command, _ []string) error { return j.run(cmd.Context(), a) },
	}
	f := pflag.NewFlagSet("job", pflag.ContinueOnError)
	j.own, f.SortFlags, cmd.Flags().SortFlags = f, false, false
	f.StringVar(&j.spec.Volume, "volume", "", "`folder` in a Volume for the Job's files and results: /Volumes/CATALOG/SCHEMA/VOLUME")
	f.StringVar(&j.spec.SecretScope, "secret-scope", "", "`name` of the secret scope with the service principal that sends the load")
	f.StringVar(&j.spec.ClientIDKey, "client-id-key", "client-id", "`key` of its client id in that scope")
	f.StringVar(&j.spec.ClientSecretKey, "client-secret-key", "client-secret", "`key` of its OAuth secret in that scope")
	f.IntVar(&j.spec.Nodes, "nodes", 1, "machines that share the load")
	f.StringVar(&j.spec.NodeType, "node-type", "", "`type` of machine (default a compute-optimized one of 8 cores)")
	f.StringVar(&j.spec.SparkVersion, "spark-version", "17.3.x-scala2.13", "Databricks Runtime `version`")
	f.StringVar(&j.spec.PolicyID, "policy-id", "", "`id` of the compute policy to create the cluster under")
	f.StringVar(&j.spec.Binary, "binary", "", "`file` of a Linux build of loadtest (default this program)")
	f.StringVar(&j.bundle, "bundle", "", "submit nothing, and write an Asset Bundle with a nightly schedule in this new `folder`")
	cmd.Flags().AddFlagSet(f)
	addTestFlags(cmd.Flags())
	// They are hidden only from the help, so that a plan which has one is told why it cannot.
	cmd.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			f.Hidden = f.Name == "header" || f.Name == "warehouse" ||
				slices.Contains(notInJobs, f.Name)
		})
		cmd.Root().HelpFunc()(cmd, args)
	})
	return cmd
}

func (j *runJob) describeForJob() (text string, length time.Duration, err error) {
	plan, err := j.readPlan()
	if plan.Arrivals == result.Replay {
		return fmt.Sprintf("the traffic of %s at %g times its speed", j.payload.Replay, j.payload.Speed), 0, err
	}
	for _, load := range plan.Loads {
		length += load.Duration
	}
	return describeLoads(plan.Loads), length, err
}

func (j *sizeJob) describeForJob() (string, time.Duration, error) {
	plan, err := j.commonPlan()
	if err == nil && j.payload.Replay == "" && j.traffic.name == "" {
		err = checkGoal(plan.Goal)
	}
	most := "twice the traffic's peak"
	if limit := cmp.Or(j.goal.MaxRate, 2*j.goal.PeakQPS); limit > 0 {
		most = rate(limit) + " QPS"
	}
	budget := cmp.Or(j.goal.Budget, study.DefaultBudget)
	return fmt.Sprintf("at most %v of load, up to %s, which briefly overloads the target", budget, most), budget, err
}

func (j *remoteJob) run(ctx context.Context, a *app) error {
	load, err := j.completeSpec()
	if err != nil {
		return err
	}
	network, err := target.NewNetwork(j.caCert, a.secrets)
	if err != nil {
		return err
	}
	workspace, err := target.SignIn(ctx, auth.Options{Profile: j.target.Profile}, network, a.secrets)
	if err != nil {
		return err
	}
	job, err := cluster.Prepare(ctx, workspace.Client, j.spec)
	if err != nil {
		return err
	}
	a.say("Plan     %s: %s\nCompute  %d x %s, of %d cores each, in %s", job.Name, load, job.Nodes, job.NodeType, job.Cores, workspace.Host())
	const risk = "starts a cluster, which is billed, and sends this load with no further question: even if others are using the target, " +
		"or its route shares the workspace's limit of 200 QPS. `loadtest check` shows the route."
	if j.bundle == "" {
		return j.submit(ctx, a, job, "The Job "+risk)
	}
	if err := job.WriteBundle(j.bundle); err != nil {
		return err
	}
	a.say("Wrote %s; run `databricks bundle deploy` there. Every night at 02:00 UTC it then %s", j.bundle, risk)
	return nil
}

// completeSpec checks all that needs no workspace.
func (j *remoteJob) completeSpec() (load string, err error) {
	err = cmp.Or(j.refuse("to a Job", notInJobs...), j.refuse("to a Job, whose plan is stored in the workspace and must hold no secret", "header"))
	if err == nil && j.warehouse != "" {
		err = errors.New("a Job reads no table, which could change between one node's reading and the next; export it " +
			"to a Volume and give that path, or afterwards give it to `loadtest size --from RUN --traffic TABLE --warehouse ID`")
	}
	if err == nil && j.bundle != "" {
		err = j.refuse("to --bundle, which runs nothing now", "out", "json", "baseline", "margin")
	}
	if err != nil {
		return "", err
	}
	load, length, err := j.describeLoad()
	if err != nil {
		return "", err
	}
	if length > 0 {
		j.spec.Timeout = length + j.wait + jobMargin
	}
	if j.spec.Nodes > mostShards {
		return "", fmt.Errorf("--nodes is at most %d", mostShards)
	}
	name := cmp.Or(j.target.Endpoint, j.target.Index, j.target.URL)
	if name == "" || name != j.target.Endpoint+j.target.Index+j.target.URL {
		return "", errors.New("name one target, with --endpoint, --index or --url")
	}
	if j.target.URL != "" {
		if name, err = publicHost(j.target.URL); err != nil {
			return "", err
		}
	}
	j.spec.Name = fmt.Sprint("loadtest ", j.spec.Command, " ", name)
	if j.spec.Binary == "" {
		if j.spec.Binary, err = os.Executable(); err != nil {
			return "", fmt.Errorf("%w; give a Linux build with --binary", err)
		}
	}
	j.spec.Plan, j.spec.Files, err = j.packPlan()
	return load, err
}

func (j *remoteJob) submit(ctx context.Context, a *app, job *cluster.Job, risk string) error {
	gate, err := j.openGate()
	if err != nil {
		return err
	}
	if err := a.ask(ctx, j.yes, risk); err != nil {
		return err
	}
	folder, err := j.claimFolder(string(job.Command))
	if err != nil {
		return err
	}
	defer folder.Release()
	run, err := job.Run(ctx, a.say)
	if err != nil {
		return err
	}
	summary := study.Summarize(run)
	gate(compare.Entry{Folder: folder.Dir(), Run: run, Summary: summary})
	save(folder, run, summary)
	return a.show(j.json, summary, run)
}
