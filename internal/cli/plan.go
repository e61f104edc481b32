package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/loadtest/loadtest/pkg/slo"
)

const (
	maxPlanSize = 32 << 10
	// setByPlan annotates a flag whose value came from the plan.
	setByPlan = "set-by-plan"
)

// pathFlags name files, which a plan gives from its own folder.
var pathFlags = []string{"payload", "replay", "traffic", "ca-cert", "baseline", "out", "raw", "from", "binary", "bundle"}

// rivalFlags are ways to say one thing. One on the command line beats all its rivals in a plan.
var rivalFlags = [][]string{{"endpoint", "index", "url"}, {"rate", "concurrency", "replay"}, {"shape", "concurrency", "replay"}, {"payload", "replay"},
	{"rows", "try-rows"}, {"peak-qps", "peak-rows"}}

// namedLists are flags whose items each set one thing, with the mark that ends its name.
// The command line replaces only the items of a plan that it names again.
var namedLists = map[string]string{"set": "=", "column-type": "=", "header": ":"}

// planEntry is one key of a plan, with its values as they were written.
type planEntry struct {
	key    string
	values []string
	line   int
}

// applyPlan sets the flags that the command line left alone from a YAML file.
func applyPlan(cmd *cobra.Command, path string) error {
	entries, err := readPlan(path)
	if err != nil {
		return fmt.Errorf("--plan %s: %w", path, err)
	}
	given := map[string]bool{}
	cmd.Flags().Visit(func(f *pflag.Flag) { given[f.Name] = true })
	var replaced []string
	for _, e := range entries {
		if err := e.apply(cmd, given, filepath.Dir(path)); err != nil {
			return fmt.Errorf("--plan %s, line %d: %w", path, e.line, err)
		}
		if e.beaten(given) {
			replaced = append(replaced, e.key)
		}
	}
	if len(replaced) > 0 {
		cmd.PrintErrf("Flags    replace the plan's %s\n", strings.Join(replaced, ", "))
	}
	return nil
}

// beaten reports whether the command line replaces the whole entry.
func (e planEntry) beaten(given map[string]bool) bool {
	typed := func(name string) bool { return given[name] }
	return given[e.key] && namedLists[e.key] == "" || slices.ContainsFunc(rivalFlags, func(rivals []string) bool {
		return slices.Contains(rivals, e.key) && slices.ContainsFunc(rivals, typed)
	})
}

// addBelow adds the entry's items to those typed for a named list, but for any that were named again.
func (e planEntry) addBelow(flag *pflag.Flag) error {
	list, _ := flag.Value.(pflag.SliceValue)
	typed := slices.Clone(list.GetSlice())
	for _, value := range e.values {
		if err := flag.Value.Set(value); err != nil {
			return fmt.Errorf("%s takes %s", e.key, wanted[flag.Value.Type()])
		}
	}
	name := func(item string) string {
		name, _, _ := strings.Cut(item, namedLists[e.key])
		return strings.ToLower(strings.TrimSpace(name))
	}
	planned := slices.DeleteFunc(slices.Clone(list.GetSlice()[len(typed):]), func(item string) bool {
		return slices.ContainsFunc(typed, func(other string) bool { return name(other) == name(item) })
	})
	return list.Replace(append(planned, typed...))
}

func (e planEntry) apply(cmd *cobra.Command, given map[string]bool, dir string) error {
	flag := cmd.Flags().Lookup(e.key)
	if flag == nil || !inPlans(flag) {
		owner := commandWithFlag(cmd.Root(), e.key)
		switch {
		case owner == nil && commandWithFlag(cmd.Root(), flagSpelling(e.key)) != nil:
			return fmt.Errorf("unknown key %q; write it as %s", e.key, flagSpelling(e.key))
		case owner == nil:
			return fmt.Errorf("unknown key %q; a plan's keys are the flags' names, which `%s --help` lists", e.key, cmd.CommandPath())
		case cmd.Name() == "check": // it takes any plan, and has the key's own command try the value
			return e.apply(owner, given, dir)
		}
		return fmt.Errorf("%q belongs to `%s`, not to `%s`", e.key, owner.CommandPath(), cmd.CommandPath())
	}
	if _, repeats := flag.Value.(pflag.SliceValue); !repeats && len(e.values) != 1 {
		return fmt.Errorf("%s takes one value, not a list", e.key)
	}
	if e.beaten(given) {
		return nil
	}
	if given[e.key] {
		return e.addBelow(flag)
	}
	if e.key == "slo" {
		if _, err := slo.Parse(e.values); err != nil {
			return err
		}
	}
	for _, value := range e.values {
		isTable := slices.Contains(tableFlags, e.key) && namesTable(value, pathFrom(dir, value))
		if slices.Contains(pathFlags, e.key) && !isTable {
			value = pathFrom(dir, value)
		}
		if err := cmd.Flags().Set(e.key, value); err != nil {
			return explainFlag(err)
		}
	}
	return cmd.Flags().SetAnnotation(e.key, setByPlan, []string{})
}

func flagSpelling(key string) string {
	return strings.ToLower(strings.TrimLeft(strings.NewReplacer("_", "-", " ", "-").Replace(key), "-"))
}

// pathFrom finds a plan's path as a shell in the plan's folder would.
func pathFrom(dir, path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[len("~/"):])
	}
	if path == "-" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func inPlans(f *pflag.Flag) bool { return !f.Hidden && f.Name != "plan" && f.Name != "help" }

// testCommands are those whose flags a plan may hold.
func testCommands(parent *cobra.Command) (commands []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.Name() == "run" || cmd.Name() == "size" {
			commands = append(commands, cmd)
		}
		commands = append(commands, testCommands(cmd)...)
	}
	return commands
}

func commandWithFlag(root *cobra.Command, name string) *cobra.Command {
	for _, cmd := range testCommands(root) {
		if f := cmd.Flags().Lookup(name); f != nil && inPlans(f) {
			return cmd
		}
	}
	return nil
}

// readText reads up to most bytes of a file that may start with a byte order mark.
func readText(path string, most int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), most))
}

func readPlan(path string) ([]planEntry, error) {
	text, err := readText(path, maxPlanSize+1)
	if err != nil {
		return nil, err
	}
	return parsePlan(text)
}

func parsePlan(text []byte) ([]planEntry, error) {
	if len(text) > maxPlanSize {
		return nil, fmt.Errorf("a plan is at most %d KB; payloads go in their own files", maxPlanSize>>10)
	}
	file, err := parser.ParseBytes(text, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		// The rest of the message quotes the file, which may hold a header's value.
		position, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("it is not YAML: %s", position)
	}
	file.Docs = slices.DeleteFunc(file.Docs, func(d *ast.DocumentNode) bool { return d.Body == nil })
	var mapping *ast.MappingNode
	if len(file.Docs) == 1 {
		mapping, _ = file.Docs[0].Body.(*ast.MappingNode)
	}
	if mapping == nil {
		return nil, errors.New("a plan is one YAML mapping, with lines such as `rate: 500`")
	}
	var entries []planEntry
	for _, pair := range mapping.Values {
		key := pair.Key.GetToken()
		e := planEntry{key: key.Value, line: key.Position.Line}
		if i := slices.IndexFunc(entries, func(other planEntry) bool { return other.key == e.key }); i >= 0 {
			return nil, fmt.Errorf("line %d: %s is in line %d too; give a key once, with a list for several values",
				e.line, e.key, entries[i].line)
		}
		nodes := []ast.Node{pair.Value}
		if list, ok := pair.Value.(*ast.SequenceNode); ok {
			nodes = list.Values
		}
		for _, node := range nodes {
			value, ok := scalarText(node)
			if !ok || strings.TrimSpace(value) == "" {
				return nil, fmt.Errorf("line %d: %s needs a value, or a list of them, written as on the command line; put it in quotes if it holds ': ' or braces", e.line, e.key)
			}
			e.values = append(e.values, value)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func scalarText(node ast.Node) (text string, ok bool) {
	switch n := node.(type) {
	case *ast.LiteralNode:
		return strings.TrimSpace(n.Value.Value), true
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		return n.GetToken().Value, true
	}
	return "", false
}
