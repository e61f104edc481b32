package cli

import (
	"github.com/spf13/cobra"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/result"
)

const previewedBodies = 3

func (a *app) checkCommand() *cobra.Command {
	o := &options{}
	cmd := &cobra.Command{
		Use:   "check TARGET [--payload FILE]",
		Short: "Sign in, find the route, send one probe and review the configuration; no load",
		Long: `Sign in, find the route, preview the request bodies, send one probe and review the
configuration for production. It sends no load. TARGET is --endpoint, --index or --url.

With no --payload it makes a request from the model's schema or the index's rows.
Where it cannot, it checks the rest and warns that no request was sent.`,
		Example: "  loadtest check --endpoint ranker --payload requests.jsonl --peak-qps 2000",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			plan, err := o.commonPlan()
			if err != nil {
				return err
			}
			s, err := a.open(cmd.Context(), o, result.CommandCheck, plan)
			if err != nil {
				return err
			}
			defer s.close()
			takeTrace(s.run)
			summary := study.Summarize(s.run)
			if s.bodies != nil {
				summary.Preview = s.bodies.Preview(previewedBodies, a.secrets.Scrub)
			}
			return a.show(o.json, summary, s.run)
		},
	}
	o.addTargetFlags(cmd.Flags())
	o.addGoalFlags(cmd.Flags())
	o.addPayloadFlags(cmd.Flags())
	addJSONFlag(cmd.Flags(), &o.json)
	return cmd
}
