package result

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// mostShift bounds how far apart two shards can have begun one step.
const mostShift = 24 * time.Hour

// Merge adds up shards of one test, or runs that were merged from them, and
// changes none of them. It refuses a shard that comes twice or belongs to
// another test. Shards may be missing or late: see MissingShards and Run.Shards.
func Merge(runs ...*Run) (*Run, error) {
	var merged Run
	for _, run := range runs {
		if err := merged.absorb(run); err != nil {
			return nil, fmt.Errorf("cannot merge: %w", err)
		}
	}
	if len(runs) == 0 {
		return nil, errors.New("there are no runs to merge")
	}
	return &merged, nil
}

// OpenMerged is Merge of saved runs. It holds one in memory at a time, and its errors name the folder.
func OpenMerged(paths ...string) (*Run, error) {
	var merged Run
	for _, path := range paths {
		run, err := Open(path)
		if err != nil {
			return nil, err
		}
		if err := merged.absorb(run); err != nil {
			return nil, fmt.Errorf("cannot merge %s: %w", path, err)
		}
	}
	return Merge(&merged)
}

// MissingShards lists the indexes of the shards that a split run lacks.
func (r *Run) MissingShards() []int {
	if len(r.Shards) == 0 {
		return nil
	}
	held := map[int]bool{}
	for _, shard := range r.Shards {
		held[shard.Index] = true
	}
	var missing []int
	for i := range r.Shards[0].Of {
		if !held[i] {
			missing = append(missing, i)
		}
	}
	return missing
}

func (r *Run) absorb(part *Run) error {
	if len(part.Shards) == 0 {
		return errors.New("the run is not a shard: only the parts of one test, run with --shard and --start-at, add up")
	}
	name := fmt.Sprintf("shard %d/%d", part.Shards[0].Index, part.Shards[0].Of)
	if len(r.Shards) == 0 {
		*r = *part
		r.Stopped, r.Client.Cores, r.Probe.Requests, r.Shards, r.Findings, r.Steps = "", 0, 0, nil, nil, nil
	} else if what := r.mismatch(part); what != "" {
		return fmt.Errorf("%s differs from the shards before it in its %s: give every shard the same plan, payload and --start-at", name, what)
	}
	for _, shard := range part.Shards {
		at, twice := slices.BinarySearchFunc(r.Shards, shard, func(a, b Shard) int { return cmp.Compare(a.Index, b.Index) })
		if twice {
			return fmt.Errorf("shard %d/%d is given twice: name each shard once", shard.Index, shard.Of)
		}
		r.Shards = slices.Insert(r.Shards, at, shard)
	}
	r.absorbConditions(part, name)
	r.TargetChanged = r.TargetChanged || part.TargetChanged
	for i, step := range part.Steps {
		if i == len(r.Steps) {
			r.Steps = append(r.Steps, step.Clone())
		} else {
			r.Steps[i].overlay(step)
		}
	}
	return nil
}

// mismatch names the first thing that shows part to belong to another test.
func (r *Run) mismatch(part *Run) string {
	switch a, b := r.Plan, part.Plan; {
	case r.Shards[0].Of != part.Shards[0].Of:
		return fmt.Sprintf("number of shards (%d, not %d)", part.Shards[0].Of, r.Shards[0].Of)
	case !r.Start.Equal(part.Start):
		return fmt.Sprintf("start (%s, not %s)", part.Start.UTC().Format(time.RFC3339Nano), r.Start.UTC().Format(time.RFC3339Nano))
	case a.Seed != b.Seed:
		return fmt.Sprintf("seed (%d, not %d)", b.Seed, a.Seed)
	case r.Command != part.Command || a.Arrivals != b.Arrivals || !slices.Equal(a.Loads, b.Loads) || !a.Goal.equal(b.Goal):
		return "plan"
	case !slices.Equal(a.Objectives, b.Objectives):
		return "objectives"
	case r.Target.Kind != part.Target.Kind || r.Target.Name != part.Target.Name || r.Target.URL != part.Target.URL:
		return fmt.Sprintf("target (%q, not %q)", part.Target.URL, r.Target.URL)
	case r.Payload.Digest != part.Payload.Digest:
		return "payload"
	case !r.Traffic.same(part.Traffic):
		return "traffic"
	case len(part.Steps) < len(r.Steps) && !part.Partial, len(r.Steps) < len(part.Steps) && !r.Partial:
		return "number of steps"
	}
	for i := range min(len(r.Steps), len(part.Steps)) {
		if a, b := r.Steps[i], part.Steps[i]; a.Load != b.Load || a.Start.Sub(b.Start).Abs() > mostShift {
			return fmt.Sprintf("step %d", i+1)
		}
	}
	return ""
}

func (g Goal) equal(other Goal) bool {
	// Saving turns an empty map into a nil one, which DeepEqual would tell apart.
	sameOverrides := maps.Equal(g.Overrides, other.Overrides)
	g.Overrides, other.Overrides = nil, nil
	return sameOverrides && reflect.DeepEqual(g, other)
}

func (r *Run) absorbConditions(part *Run, name string) {
	findings := slices.Clone(part.Findings)
	if r.Version != part.Version || r.Client.Protocol != part.Client.Protocol {
		findings = append(findings, Warning.Findingf("shards_differ",
			"The shards did not all use the same version of loadtest and the same protocol. Start them all with one binary and one plan."))
	}
	for _, finding := range findings {
		if !slices.Contains(r.Findings, finding) {
			r.Findings = append(r.Findings, finding)
		}
	}
	r.Partial = r.Partial || part.Partial
	if r.Stopped == "" && part.Stopped != "" {
		if r.Stopped = part.Stopped; !strings.HasPrefix(r.Stopped, "shard ") && len(part.Shards) == 1 {
			r.Stopped = name + ": " + r.Stopped
		}
	}
	// The lowest shard speaks for the rest, whatever the order of merging.
	client, probe := r.Client, r.Probe
	if part.Shards[0].Index == r.Shards[0].Index {
		r.Target, r.Client, r.Probe, r.Metrics = part.Target, part.Client, part.Probe, cmp.Or(part.Metrics, r.Metrics)
	}
	r.Metrics = cmp.Or(r.Metrics, part.Metrics)
	r.Client.Cores = client.Cores + part.Client.Cores
	r.Client.Proxy = client.Proxy || part.Client.Proxy
	r.Probe.Requests = probe.Requests + part.Probe.Requests
	r.Probe.ColdStart = max(probe.ColdStart, part.Probe.ColdStart)
	r.Probe.UpdateWait = max(probe.UpdateWait, part.Probe.UpdateWait)
}

// overlay adds another shard's part of the step. If the two began seconds
// apart, rates add only where their times overlap.
func (s *Step) overlay(other *Step) {
	whole := s.hasWholeTimeline() && other.hasWholeTimeline()
	part := *other
	if shift := part.Start.Sub(s.Start).Round(time.Second); shift > 0 {
		part.delay(shift)
	} else if shift < 0 {
		s.delay(-shift)
	}
	if part.Start.Before(s.Start) {
		s.Start = part.Start
	}
	s.Size = max(s.Size, part.Size)
	s.Add(&part)
	// The timeline of only some of the shards would understate every rate.
	if !whole {
		s.Timeline = nil
	}
}

func (s *Step) delay(d time.Duration) {
	s.Elapsed += d
	s.Timeline = append(make([]Second, d/time.Second), s.Timeline...)
}
