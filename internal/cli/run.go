package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/pkg/result"
)

// runJob is the run command's own flags.
type runJob struct {
	options
	rate             float64
	concurrency      int
	shape            string
	duration, warmup time.Duration
}

func (a *app) runCommand() *cobra.Command {
	j := &runJob{}
	cmd := &cobra.Command{
		Use:   "run TARGET --payload FILE --rate QPS",
		Short: "Offer a given load, and judge it against objectives",
		Long: `Offer a given load, and judge it against objectives. TARGET is --endpoint, --index
or --url. The load is one of --rate, --concurrency, --shape and --replay.`,
		Example: `  loadtest run --endpoint ranker --payload requests.jsonl --rate 500 --duration 60s --slo 'p99<150ms'
  loadtest run --endpoint ranker --payload rows.csv --rows 32 --shape 0-500:1m,500:2m,2000:10s,500:1m
  loadtest run --endpoint ranker --replay ranker_payload.parquet --speed 2
  loadtest run --plan nightly.yaml --baseline loadtest-runs`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			plan, err := j.readPlan()
			if err != nil {
				return err
			}
			return a.measure(cmd.Context(), &j.options, result.CommandRun, plan, j)
		},
	}
	j.addFlags(cmd.Flags())
	return cmd
}

func (j *runJob) addFlags(f *pflag.FlagSet) {
	j.addTargetFlags(f)
	f.Float64Var(&j.rate, "rate", 0, "open loop: requests a second, whatever the replies do")
	f.IntVar(&j.concurrency, "concurrency", 0, "closed loop: clients that each wait for their reply")
	f.StringVar(&j.shape, "shape", "", "`stages` such as 0-500:1m,500:5m; or ramp, steps, spike or soak, up to --rate over --duration")
	f.DurationVar(&j.duration, "duration", time.Minute, "how long to measure")
	f.DurationVar(&j.warmup, "warmup", 5*time.Second, "load before --duration, outside its counts; 0s for none")
	j.addPayloadFlags(f)
	j.addLoadFlags(f)
}

// readPlan settles all but a replay's load, which waits for its file.
func (j *runJob) readPlan() (result.Plan, error) {
	plan, err := j.commonPlan()
	if err != nil {
		return plan, err
	}
	switch {
	case j.payload.Replay != "":
		plan.Arrivals = result.Replay
		ruledOut := []string{"rate", "concurrency", "shape", "arrivals"}
		if j.warmup > 0 {
			ruledOut = append(ruledOut, "warmup")
		}
		return plan, j.refuseBeside("replay", "to --replay, which has its own arrivals", ruledOut...)
	case j.concurrency > 0:
		plan.Arrivals, plan.Loads = result.ClosedLoop, []result.Load{{Purpose: result.Measure, Concurrency: j.concurrency, Duration: j.duration}}
		err = j.refuseBeside("concurrency", "to the closed loop of --concurrency", "rate", "shape", "arrivals")
	case j.shape != "":
		plan.Loads, err = j.readShape()
	case j.rate > 0:
		plan.Loads = []result.Load{result.Steady(result.Measure, j.rate, j.duration)}
	default:
		err = errors.New("say how much load to offer, with --rate 500, --concurrency 8, --shape or --replay")
	}
	if err != nil {
		return plan, err
	}
	if warmup := plan.Loads[0]; j.warmup > 0 && (warmup.Rate > 0 || warmup.Concurrency > 0) {
		warmup.Purpose, warmup.Name, warmup.EndRate, warmup.Duration = result.Warmup, "", warmup.Rate, j.warmup
		plan.Loads = slices.Insert(plan.Loads, 0, warmup)
	} else if err := j.refuseBeside("shape", "to a shape that starts from 0", "warmup"); err != nil && j.warmup > 0 {
		return plan, err
	}
	return plan, j.checkRate(peakRate(plan.Loads))
}

func (j *runJob) readShape() ([]result.Load, error) {
	if stages := namedShape(strings.ToLower(j.shape), j.rate, j.duration); stages != nil {
		if j.rate == 0 {
			return nil, fmt.Errorf("--shape %s needs --rate, its highest rate", j.shape)
		}
		return stages, nil
	}
	stages, err := parseStages(j.shape)
	if err != nil {
		return nil, err
	}
	return stages, j.refuseBeside("shape", "to a --shape that lists its own stages", "rate", "duration")
}

func (j *runJob) checkRate(peak float64) error {
	if j.goal.MaxRate > 0 && peak > j.goal.MaxRate {
		return fmt.Errorf("the load reaches %s QPS, which is over --max-rate %s; lower the one or raise the other", rate(peak), rate(j.goal.MaxRate))
	}
	if peak > highestRate {
		return fmt.Errorf("the load reaches %s QPS, and the limit is %d", rate(peak), highestRate)
	}
	return nil
}

func (j *runJob) plan(ctx context.Context, s *session) error {
	plan := &s.run.Plan
	if plan.Arrivals == result.ClosedLoop {
		return j.planClosedLoop(ctx, s)
	}
	peak := peakRate(plan.Loads)
	if plan.Arrivals == result.Replay {
		length := s.bodies.Times[len(s.bodies.Times)-1].Truncate(time.Second) + time.Second
		if j.given("duration") {
			length = min(length, j.duration)
		}
		requests, _ := slices.BinarySearch(s.bodies.Times, length)
		mean := float64(requests) / length.Seconds()
		plan.Loads, peak = []result.Load{stage("replay", mean, mean, length)}, s.run.Payload.Trace.PeakQPS
		if err := j.checkRate(peak); err != nil {
			return err
		}
	}
	var requests float64
	for _, load := range plan.Loads {
		requests += load.Stage().Requests()
	}
	text := fmt.Sprintf("%s; %s arrivals; about %.0f requests", describeLoads(plan.Loads), plan.Arrivals, math.Ceil(requests))
	return s.clearWithUser(ctx, text, peak, requests)
}

func (j *runJob) planClosedLoop(ctx context.Context, s *session) error {
	plan := &s.run.Plan
	most := s.run.Client.MaxInFlight
	if shard, _, _ := j.parseShard(); shard != nil {
		most *= shard.Of
	}
	if j.concurrency > most {
		return fmt.Errorf("--concurrency %d is over the %d requests that may be in flight; raise --max-in-flight, or the limit on descriptors (ulimit -n)", j.concurrency, most)
	}
	// Only the probe's latency says how fast a closed loop will go, so one that was not asked about is held to the polite rate.
	expected := float64(j.concurrency) / max(s.run.Probe.Latency, 100*time.Microsecond).Seconds()
	if s.target.SharesWorkspaceLimit() && plan.Goal.MaxRate == 0 && expected <= politeRate && !j.yes {
		plan.Goal.MaxRate = politeRate
	}
	text := describeLoads(plan.Loads) + "; closed loop"
	if plan.Goal.MaxRate > 0 {
		expected = min(expected, plan.Goal.MaxRate)
		text += " of at most " + rate(plan.Goal.MaxRate) + " QPS"
	}
	requests := expected * (j.duration + j.warmup).Seconds()
	return s.clearWithUser(ctx, fmt.Sprintf("%s; about %.0f requests at the probe's latency", text, requests), expected, requests)
}

func describeLoads(loads []result.Load) string {
	parts := make([]string, len(loads))
	for i, load := range loads {
		if parts[i] = fmt.Sprint(offered(load), " for ", load.Duration); load.Purpose == result.Warmup {
			parts[i] += " to warm up"
		}
	}
	return strings.Join(parts, ", then ")
}

func (j *runJob) offer(ctx context.Context, m *measurement) error { return m.live.OfferPlan(ctx) }
