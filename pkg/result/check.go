package result

import (
	"errors"
	"fmt"
)

const (
	// mostRequests is above any real count, and keeps sums far from overflow.
	mostRequests = 1 << 44
	mostShards   = 1 << 16
)

// check finds what no Recorder could have produced, so that a damaged run is never judged.
func (r *Run) check() error {
	for _, shard := range r.Shards {
		if shard.Index < 0 || shard.Index >= shard.Of || shard.Of > mostShards || shard.Of != r.Shards[0].Of {
			return fmt.Errorf("it cannot hold shard %d/%d", shard.Index, shard.Of)
		}
	}
	for i, step := range r.Steps {
		if step == nil {
			return fmt.Errorf("step %d is missing", i+1)
		}
		if err := step.check(); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	if r.Traffic != nil {
		return r.Traffic.check()
	}
	return nil
}

func (s *Step) check() error {
	if s.Elapsed < 0 || s.Duration < 0 || s.Rate < 0 || s.EndRate < 0 || s.Concurrency < 0 {
		return errors.New("its load is negative")
	}
	if !s.addsUp() || !s.Stalled.addsUp() || !groupsAddUp(s.ByFile) || !groupsAddUp(s.BySize) || !groupsAddUp(s.ByServer) {
		return errors.New("its counts do not add up")
	}
	if s.SendLag.Count() > s.Counts.Sent || max(s.FirstToken.Count(), s.PerToken.Count()) > s.Counts.OK {
		return errors.New("it has more timings than requests")
	}
	for _, cause := range s.Causes {
		if cause.Count < 0 || cause.Count > s.Counts.Scheduled {
			return errors.New("its causes do not match its counts")
		}
	}
	if len(s.Timeline) > 0 && !s.hasWholeTimeline() {
		return errors.New("its timeline does not match its counts")
	}
	return nil
}

func (s *Step) hasWholeTimeline() bool {
	var sum Counts
	for i := range s.Timeline {
		sum.Add(s.Timeline[i].Counts)
	}
	return sum == s.Counts
}

func groupsAddUp[K comparable](groups map[K]*Group) bool {
	for _, g := range groups {
		if g == nil || !g.addsUp() {
			return false
		}
	}
	return true
}

func (g *Group) addsUp() bool {
	return g.Counts.addUp() && g.Latency.Count() == g.Counts.OK && g.Service.Count() == g.Counts.OK
}

func (c Counts) addUp() bool {
	return min(c.Unsent, c.OK, c.Throttled, c.Failed, c.Resent) >= 0 &&
		max(c.Unsent, c.OK, c.Throttled, c.Failed) <= mostRequests &&
		c.Scheduled == c.Sent+c.Unsent && c.Sent == c.OK+c.Throttled+c.Failed && c.Resent <= c.Sent
}
