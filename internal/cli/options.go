package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// defaultWait allows for a large model to load, or a classic warehouse to start.
const defaultWait = 15 * time.Minute

// options are the flags that check, run and size share.
type options struct {
	flags *pflag.FlagSet

	target  target.Spec
	caCert  string
	headers []string
	wait    time.Duration

	payload   payload.Options
	stream    bool
	warehouse string

	timeout     time.Duration
	maxInFlight int
	http2       bool

	slo       []string
	arrivals  string
	goal      result.Goal
	overrides []string

	shard, startAt string
	launched, yes  bool

	output
	raw, metricsAddr string
	// remarks are findings to put in the run.
	remarks []result.Finding
	baselines
}

func (o *options) given(name string) bool { return o.flags.Changed(name) }

// typed reports whether a flag was given on the command line, and not by a plan.
func (o *options) typed(name string) bool {
	return o.given(name) && o.flags.Lookup(name).Annotations[setByPlan] == nil
}

// refuse fails if any of the named flags was given.
func (o *options) refuse(why string, names ...string) error {
	for _, name := range names {
		if o.given(name) {
			return fmt.Errorf("--%s does not apply %s; leave it out", name, why)
		}
	}
	return nil
}

// refuseBeside fails if a flag that choice rules out was given, unless choice was typed over a plan that has it.
func (o *options) refuseBeside(choice, why string, names ...string) error {
	return o.refuse(why, slices.DeleteFunc(names, func(name string) bool { return o.typed(choice) && !o.typed(name) })...)
}

// checkIndexFlags refuses the flags that the target, now that it is known, has no use for.
func (o *options) checkIndexFlags(t result.Target) error {
	if t.Kind == result.PlainURL && o.typed("profile") && o.warehouse == "" {
		return o.refuse("to a URL that gets no Databricks credentials", "profile")
	}
	if t.Index != nil {
		return nil
	}
	return o.refuse("to a target that is not an index", "current-target-qps")
}

func (o *options) addTargetFlags(f *pflag.FlagSet) {
	o.flags = f
	f.String("plan", "", "read flags from a YAML `file` whose keys are their names; flags win")
	f.StringVar(&o.target.Endpoint, "endpoint", "", "serving endpoint `name`")
	f.StringVar(&o.target.Index, "index", "", "AI Search index, as `catalog.schema.name`")
	f.StringVar(&o.target.URL, "url", "", "the `URL` of an endpoint or index; any other URL works too, and gets no Databricks credentials")
	f.StringVar(&o.target.Profile, "profile", "", "`name` of a profile in ~/.databrickscfg")
	f.StringVar(&o.caCert, "ca-cert", "", "also trust the certificates in this PEM `file`")
	f.StringArrayVar(&o.headers, "header", nil, "add a request header, as `'Name: value'` (repeatable)")
	f.DurationVar(&o.wait, "wait", defaultWait, "how long to wait for an endpoint to wake or finish an update, or for a warehouse")
	f.DurationVar(&o.timeout, "timeout", 0, "give up on a request after this long (default 60s; 10m for token endpoints)")
	f.BoolVar(&o.http2, "http2", false, "use HTTP/2")
	f.StringSliceVar(&o.overrides, "set", nil, "override a platform limit or price, as `NAME=VALUE`: "+
		strings.Join(platform.OverrideNames(), ", "))
}

func (o *options) addPayloadFlags(f *pflag.FlagSet) {
	p := &o.payload
	f.StringArrayVar(&p.Files, "payload", nil, "`file` of requests or rows, FILE:WEIGHT, a folder of parts, "+
		"an MLflow model's folder, or - for stdin (repeatable)")
	f.StringVar(&p.Format, "payload-format", "", "read payloads in this `format`, whatever they look like: "+
		"json, raw, csv, tsv, parquet, text, vegeta, pandas-columns or pandas-index")
	f.StringSliceVar(&p.Columns, "columns", nil, "table `columns` to keep")
	f.StringSliceVar(&p.DropColumns, "drop-columns", nil, "table `columns` to leave out")
	f.StringSliceVar(&p.ColumnTypes, "column-type", nil, "set a column's type, as `NAME=TYPE` (repeatable)")
	f.StringVar(&p.Rows, "rows", "", "table `rows` per request: 8, or a mix such as 1:80,32:20")
	f.StringVar(&p.QueryColumn, "query-column", "", "table `column` that holds the query text, vector or prompt")
	f.StringSliceVar(&p.ResultColumns, "result-columns", nil, "index: `columns` to return (default the primary key)")
	f.IntVar(&p.NumResults, "num-results", 0, "index: results per query (default 10)")
	f.StringVar(&p.Filters, "filters", "", "index: a JSON object or SQL `condition`")
	f.StringVar(&p.QueryType, "query-type", "", "index: the `type` of search: ann, hybrid or full-text")
	f.StringSliceVar(&p.Rerank, "rerank", nil, "index: rerank the results on these `columns`")
	f.IntVar(&p.MaxTokens, "max-tokens", 0, "token endpoint: limit on each reply")
	f.BoolVar(&o.stream, "stream", true, "token endpoint: stream replies, which times the first token")
	f.StringVar(&p.Replay, "replay", "", "take bodies and traffic from this exported inference `table`")
	f.StringVar(&o.warehouse, "warehouse", "", "`id` of a SQL warehouse, so that --payload, --replay and --traffic can name "+
		"a table, as CATALOG.SCHEMA.TABLE")
	f.Float64Var(&p.Speed, "speed", 1, "replay this many times faster")
	f.Uint64Var(&p.Seed, "seed", 1, "seed of the arrivals and the order of payloads")
}

func (o *options) addGoalFlags(f *pflag.FlagSet) {
	f.Float64Var(&o.goal.PeakQPS, "peak-qps", 0, "the highest `rate` that the target must serve")
	f.Float64Var(&o.goal.BaselineQPS, "baseline-qps", 0, "the usual `rate`, routine bursts included, which sets the minimum size")
	f.IntVar(&o.target.CurrentTargetQPS, "current-target-qps", 0, "index: its endpoint's target_qps, if you may not read that")
}

func (o *options) addLoadFlags(f *pflag.FlagSet) {
	addSLOFlag(f, &o.slo)
	f.StringVar(&o.arrivals, "arrivals", string(result.Poisson), "the `kind` of spacing between requests: poisson or even")
	f.Float64Var(&o.goal.MaxRate, "max-rate", 0, "never offer more than this `rate` (for size, twice the peak by default)")
	f.IntVar(&o.maxInFlight, "max-in-flight", attack.DefaultMaxInFlight, "most requests in flight, if descriptors allow")
	f.Int64Var(&o.goal.TokenBudget, "token-budget", 0, fmt.Sprintf("stop after this many tokens (default %d; %d for provisioned throughput)",
		sizing.DefaultTokenBudget(result.PayPerToken), sizing.DefaultTokenBudget(result.Provisioned)))
	f.StringVar(&o.shard, "shard", "", "send part `I/N` of the load, with I from 0")
	f.StringVar(&o.startAt, "start-at", "", "start the load at this `time`, in RFC 3339")
	f.BoolVar(&o.launched, "launched", false, "agree with the other shards through a launcher on stdin and stdout")
	f.Lookup("launched").Hidden = true
	f.BoolVar(&o.yes, "yes", false, "answer yes to safety questions")
	o.baselines.addFlags(f)
	o.output.addFlags(f)
	f.StringVar(&o.raw, "raw", "", "also write every request to this `file`, for vegeta report and vegeta plot")
	f.StringVar(&o.metricsAddr, "metrics-addr", "", "serve Prometheus metrics during the run at this loopback `address`")
}

func addSLOFlag(f *pflag.FlagSet, to *[]string) {
	f.StringArrayVar(to, "slo", nil, "an `objective`: 'p99<150ms', 'mean<40ms', 'errors<1%', 'throttled<0.1%', 'ttft.p95<500ms' "+
		"(repeatable; errors<0.1% applies unless you give another)")
}
