package result

import (
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
)

// Stalled holds the requests whose Sample has a Stall.
type Stalled struct {
	Group
	// Longest is the longest of their stalls, which may have come in another step.
	Longest time.Duration `json:"longest_ns"`
	// Shared says that other shards loaded the target too. They cannot tell which of their requests met the backlog.
	Shared bool `json:"shared,omitempty"`
}

func (s *Stalled) record(sample *attack.Sample) {
	s.Group.record(sample)
	s.Longest = max(s.Longest, sample.Stall)
}

func (s *Stalled) add(other *Stalled) {
	s.Add(&other.Group)
	s.Longest, s.Shared = max(s.Longest, other.Longest), s.Shared || other.Shared
}
