package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestEveryFlagWithOneValueRefusesASecond(t *testing.T) {
	samples := map[string][2]string{"bool": {"true", "false"}, "duration": {"1s", "2s"}, "percent": {"1%", "2%"}}
	tried := 0
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			values, special := samples[f.Value.Type()]
			if !special {
				values = [2]string{"1", "2"}
			}
			args := []string{"--" + f.Name + "=" + values[0], "--" + f.Name + "=" + values[1]}
			_, repeatable := f.Value.(pflag.SliceValue)
			if err := refuseRepeats(cmd.Flags(), args); (err == nil) != repeatable {
				t.Errorf("%s %v gave %v", cmd.CommandPath(), args, err)
			}
			tried++
		})
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	if visit(new(app).rootCommand()); tried < 100 {
		t.Errorf("only %d flags were tried", tried)
	}
}

func TestFlagsReplaceOnlyTheItemsThatTheyName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plan.yaml")
	const plan = "set: ['usd_per_dbu=0.05,max_use=0.5']\nheader: ['A: 1', 'B: 2']\nslo: p99<1s\nindex: c.s.i\nseed: 7\n"
	if err := os.WriteFile(path, []byte(plan), 0o600); err != nil {
		t.Fatal(err)
	}
	j, cmd, stderr := &sizeJob{}, &cobra.Command{}, &bytes.Buffer{}
	j.addFlags(cmd.Flags())
	cmd.SetErr(stderr)
	if err := cmd.ParseFlags(strings.Fields("--set max_use=0.7 --header b:3 --slo p50<1s --endpoint e")); err != nil {
		t.Fatal(err)
	}
	if err := applyPlan(cmd, path); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintf("%q %q %q %q %d", j.overrides, j.headers, j.slo, j.target.Index, j.payload.Seed)
	if want := `["usd_per_dbu=0.05" "max_use=0.7"] ["A: 1" "b:3"] ["p50<1s"] "" 7`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if want := "Flags    replace the plan's slo, index\n"; stderr.String() != want {
		t.Errorf("it said %q, want %q", stderr, want)
	}
}

func TestRepeatedPlanKeys(t *testing.T) {
	for _, text := range []string{
		"rate: 1\nrate: 2", "rate: 1\n'rate': 1", "{rate: 1,\n rate: 2}", "{\"rate\": 1,\n\"rate\": 2}",
	} {
		_, err := parsePlan([]byte(text))
		if err == nil || !strings.Contains(err.Error(), "line 2: rate is in line 1 too") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

// FuzzPlan holds that an accepted plan has each key once and no blank value,
// and that its values come through the plan that a Job uploads unchanged.
func FuzzPlan(f *testing.F) {
	f.Add("rate: 5\nslo: [p99<1s, 'errors<1%']\nfilters: |\n  {\"a\": \"b\\\\c\"}\n  # d\n")
	f.Add("{rate: 1, 'rate': 2}")
	f.Add("endpoint: ' '")
	f.Add("filters: \"a\\tb \\u00e9 \\u2028 \\x7f\"\nrows: 1:80\nseed: 0x10\nyes: true")
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := parsePlan([]byte(text))
		if err != nil {
			return
		}
		seen := map[string]bool{}
		for _, e := range entries {
			if seen[e.key] || slices.ContainsFunc(e.values, func(v string) bool { return strings.TrimSpace(v) == "" }) {
				t.Fatalf("%q gave a repeated key or a blank value: %+v", text, entries)
			}
			seen[e.key] = true
			packed := "key: " + yamlValue(e.values) + "\n"
			if len(e.values) == 0 || len(packed) > maxPlanSize {
				continue
			}
			if back, err := parsePlan([]byte(packed)); err != nil || !slices.Equal(back[0].values, e.values) {
				t.Fatalf("%q was packed as %q and read back as %+v, %v", e.values, packed, back, err)
			}
		}
	})
}
