package cli

import (
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const helpWidth = 100

// helpSections sort the flags in --help. The last also takes any that none names.
var helpSections = []struct{ title, flags string }{
	{"Job", "volume secret-scope client-id-key client-secret-key nodes node-type spark-version policy-id binary bundle"},
	{"Target", "endpoint index url profile ca-cert header wait"},
	{"Load", "rate concurrency shape duration warmup arrivals seed"},
	{"Goal", "peak-qps try-rows peak-rows baseline-qps traffic traffic-unit growth slo budget verify keep from latency current-target-qps current-concurrency set"},
	{"Payload", "payload payload-format columns drop-columns column-type rows query-column replay speed warehouse"},
	{"Index queries", "result-columns num-results filters query-type rerank"},
	{"Foundation models", "max-tokens stream token-budget"},
	{"Client", "timeout http2 max-rate max-in-flight shard start-at"},
	{"Comparison", "baseline margin"},
	{"Flags", ""},
}

// configureCobra sets what cobra keeps in globals.
var configureCobra = sync.OnceFunc(func() {
	cobra.EnableCommandSorting = false
	cobra.AddTemplateFunc("flagSections", flagSections)
})

// flagSections lists a command's flags, under headings if they are many.
func flagSections(flags *pflag.FlagSet) string {
	sets := make([]pflag.FlagSet, len(helpSections))
	flags.VisitAll(func(f *pflag.Flag) {
		at := len(sets) - 1
		for i, section := range helpSections {
			if flags.Lookup("plan") != nil && slices.Contains(strings.Fields(section.flags), f.Name) {
				at = i
			}
		}
		sets[at].AddFlag(f)
	})
	var sections []string
	for i := range sets {
		if sets[i].HasAvailableFlags() {
			sections = append(sections, helpSections[i].title+":\n"+sets[i].FlagUsagesWrapped(helpWidth))
		}
	}
	return strings.Join(sections, "\n")
}
