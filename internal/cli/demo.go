package cli

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/payloads"
	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

// demos are flags of the size command.
var demos = map[string]string{
	"endpoint": "--endpoint ranker --payload requests.jsonl --traffic week.csv --slo 'p99<150ms' --budget 20s",
	"index":    "--index shop.ml.products --payload queries.jsonl --peak-qps 1000 --slo 'p99<200ms' --budget 25s",
	"chat":     "--endpoint chat --payload prompts.txt --max-tokens 32 --peak-qps 50 --slo 'ttft.p95<500ms' --budget 30s",
}

func (a *app) demoCommand() *cobra.Command {
	var to output
	cmd := &cobra.Command{
		Use:   "demo [endpoint|index|chat]",
		Short: "Size an emulated target, with no account, in under a minute",
		Long: `Size a target on the built-in emulator, with no account, in under a minute. The
figures are the emulator's, and say nothing about Databricks.`,
		Example:   "  loadtest demo\n  loadtest demo index",
		ValidArgs: []string{"endpoint", "index", "chat"},
		RunE: func(cmd *cobra.Command, args []string) error {
			demo := demos[cmp.Or(strings.Join(args, " "), "endpoint")]
			if demo == "" {
				return fmt.Errorf("the demos are %s", strings.Join(cmd.ValidArgs, ", "))
			}
			server, caFile, stop, err := startEmulator(emulator.Default())
			if err != nil {
				return err
			}
			defer stop()
			a.say("Against the built-in emulator, not Databricks:\n  loadtest size %s\n", demo)

			j, flags := &sizeJob{}, pflag.NewFlagSet("size", pflag.ContinueOnError)
			j.addFlags(flags)
			if err := flags.Parse(strings.Fields(strings.ReplaceAll(demo, "'", ""))); err != nil {
				return fmt.Errorf("the demo's own flags: %w", err)
			}
			// A principal given outright keeps the SDK away from the environment and any profile.
			j.target.Principal = &auth.Principal{Host: server.Host, ClientID: server.ClientID, ClientSecret: server.ClientSecret}
			j.caCert, j.payload.FS, j.output = caFile, payloads.FS, to
			if j.traffic.name != "" {
				j.traffic.read = madeUpWeek(j.traffic.name)
			}
			j.remarks = []result.Finding{result.Note.Findingf("emulator", "These figures are the built-in emulator's, and say nothing about Databricks.")}
			return j.run(cmd.Context(), a)
		},
	}
	to.addFlags(cmd.Flags())
	return cmd
}

// madeUpWeek is a shop's traffic by the minute: a daily curve, a quieter weekend, and a mailing on Wednesday morning.
func madeUpWeek(name string) *result.Traffic {
	const (
		day                              = 24 * 60
		nightQPS, weekdayQPS, weekendQPS = 250, 2000, 1400
		mailedAt, mailingQPS, fadesIn    = 2*day + 6*60, 450, 20
	)
	week := &result.Traffic{
		Source: name, Start: time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC), Interval: time.Minute,
		Counts: make([]float32, 7*day), ReadAs: "a week that the demo made up",
	}
	for minute := range week.Counts {
		busiest := float64(weekdayQPS)
		if minute >= 5*day+3*60 {
			busiest = weekendQPS
		}
		// The day is quietest at three in the morning.
		qps := nightQPS + (busiest-nightQPS)*math.Pow(math.Sin(math.Pi*float64(minute-3*60)/day), 2)
		if minute >= mailedAt {
			qps += mailingQPS * math.Exp(-float64(minute-mailedAt)/fadesIn)
		}
		week.Counts[minute] = float32(math.Round(60 * qps))
	}
	return week
}
