package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// incomparable says why two runs did not ask the same question, if they did not.
func incomparable(before, now *result.Run) string {
	a, b := before.Plan, now.Plan
	switch {
	case before.Command != now.Command:
		return fmt.Sprintf("one is from %s and the other from %s", before.Command, now.Command)
	case before.Payload.Digest != now.Payload.Digest:
		return "the payload differs"
	case a.Arrivals != b.Arrivals:
		return fmt.Sprintf("arrivals went from %s to %s", a.Arrivals, b.Arrivals)
	case now.Command != result.CommandSize:
		return loadDifference(measuredLoads(a), measuredLoads(b))
	case a.Goal.PeakQPS != b.Goal.PeakQPS && !sameTraffic(before, now),
		max(a.Goal.Burstiness, 1) != max(b.Goal.Burstiness, 1):
		return "the traffic to size for differs"
	case objectives(a) != objectives(b):
		return fmt.Sprintf("the objectives, which decide capacity, went from %s to %s", objectives(a), objectives(b))
	}
	return ""
}

// sameTraffic covers runs whose peaks differ only because a slower model's is taken over a longer stretch.
// It goes by the traffic's description, as a run that is only peeked at has no counts.
func sameTraffic(before, now *result.Run) bool {
	a, b := before.Traffic, now.Traffic
	return a != nil && b != nil && a.Source == b.Source && a.Start.Equal(b.Start) && a.Interval == b.Interval &&
		before.Plan.Goal.Growth == now.Plan.Goal.Growth
}

func measuredLoads(plan result.Plan) []result.Load {
	return slices.DeleteFunc(slices.Clone(plan.Loads), func(l result.Load) bool { return l.Purpose != result.Measure })
}

func loadDifference(before, now []result.Load) string {
	if len(before) != len(now) {
		return fmt.Sprintf("the load went from %d stages to %d", len(before), len(now))
	}
	// The rate of an imported run is measured, and so never quite the same twice.
	near := func(a, b float64) bool { return math.Abs(a-b) <= 0.01*max(a, b) }
	for i, a := range before {
		b := now[i]
		// A steady load is the same for any length of time, but a shape is not.
		steady := len(now) == 1 && b.Rate == b.EndRate
		if !near(a.Rate, b.Rate) || !near(a.EndRate, b.EndRate) || a.Concurrency != b.Concurrency || !steady && a.Duration != b.Duration {
			return fmt.Sprintf("the load went from %s to %s", describeLoad(a), describeLoad(b))
		}
	}
	return ""
}

func describeLoad(l result.Load) string {
	switch {
	case l.Concurrency > 0:
		return fmt.Sprintf("%d clients for %s", l.Concurrency, l.Duration)
	case l.Rate != l.EndRate:
		return fmt.Sprintf("%g-%g QPS over %s", l.Rate, l.EndRate, l.Duration)
	}
	return fmt.Sprintf("%g QPS for %s", l.Rate, l.Duration)
}

func objectives(plan result.Plan) string {
	return list(plan.Objectives, result.Objective.String)
}

// list spells items in an order that does not depend on theirs.
func list[T any](items []T, spell func(T) string) string {
	var words []string
	for _, item := range items {
		words = append(words, spell(item))
	}
	slices.Sort(words)
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ", ")
}

// condition is something that may differ between comparable runs, and may explain a change.
type condition struct{ name, value string }

func conditionsOf(run *result.Run) []condition {
	endpoint, index := cmp.Or(run.Target.Endpoint, &result.Endpoint{}), cmp.Or(run.Target.Index, &result.Index{})
	lengths := map[result.Purpose]time.Duration{}
	for _, load := range run.Plan.Loads {
		lengths[load.Purpose] += load.Duration
	}
	return []condition{
		{"target", cmp.Or(run.Target.Name, run.Target.URL)},
		{"model", list(endpoint.Entities, describeModel)},
		{"size", list(endpoint.Entities, describeSize)},
		{"scale to zero", onOff(slices.ContainsFunc(endpoint.Entities, func(e result.Entity) bool { return e.ScaleToZero }))},
		{"configuration version", number(endpoint.ConfigVersion)},
		{"inference tables", onOff(endpoint.InferenceTables)},
		{"gateway limits", list(endpoint.RateLimits, func(l result.RateLimit) string {
			return fmt.Sprintf("%s %d calls and %d tokens a minute", l.Key, l.Calls, l.Tokens)
		})},
		{"target_qps", number(index.TargetQPS)},
		{"index rows", number(index.Rows)},
		{"embedding endpoint", index.Embedder},
		{"route", string(run.Target.Route)},
		{"payload files", list(run.Payload.Files, func(f result.PayloadFile) string { return f.Name })},
		{"objectives", objectives(run.Plan)},
		{"--set", list(slices.Collect(maps.Keys(run.Plan.Goal.Overrides)), func(name string) string {
			return fmt.Sprint(name, "=", run.Plan.Goal.Overrides[name])
		})},
		{"duration", lengths[result.Measure].Round(time.Second).String()},
		{"warm-up", lengths[result.Warmup].String()},
		{"seed", strconv.FormatUint(run.Plan.Seed, 10)},
		{"client host", run.Client.Host},
		{"client cores", number(run.Client.Cores)},
		{"shards", number(len(run.Shards))},
		{"protocol", run.Client.Protocol},
		{"proxy", onOff(run.Client.Proxy)},
		{"timeout", run.Client.Timeout.String()},
		{"loadtest version", run.Version},
	}
}

func changes(before, now []condition) []string {
	var all []string
	for i, c := range now {
		if was := before[i].value; was != c.value {
			all = append(all, fmt.Sprintf("%s went from %s to %s", c.name, cmp.Or(was, "none"), cmp.Or(c.value, "none")))
		}
	}
	return all
}

func entities(run *result.Run) []result.Entity {
	return cmp.Or(run.Target.Endpoint, &result.Endpoint{}).Entities
}

func describeModel(e result.Entity) string {
	text := cmp.Or(e.Model, e.Name)
	if e.Version != "" {
		text += " version " + e.Version
	}
	if e.TrafficPercent != 100 {
		text += fmt.Sprintf(" (%d%%)", e.TrafficPercent)
	}
	return text
}

func describeSize(e result.Entity) string {
	text := e.WorkloadSize
	switch {
	case e.ModelUnits > 0:
		text = fmt.Sprintf("%d model units", e.ModelUnits)
	case e.MaxThroughput > 0:
		text = fmt.Sprintf("%d-%d tokens/s", e.MinThroughput, e.MaxThroughput)
	case e.MaxConcurrency > 0:
		text = fmt.Sprintf("concurrency %d-%d", e.MinConcurrency, e.MaxConcurrency)
	}
	return strings.TrimSpace(e.WorkloadType + " " + text)
}

func number[T int | int64](n T) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}
