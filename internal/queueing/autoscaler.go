package queueing

import "math"

// The autoscaler samples the active requests each second and decides every DecisionSeconds.
// It goes up on the mean of the last 20 s, and down only to the most that it wanted in the last five minutes.
const (
	DecisionSeconds = 5
	decisionsUp     = 20 / DecisionSeconds
	decisionsDown   = 300 / DecisionSeconds
)

// Autoscaler sets a size to the active requests over a threshold, rounded up to whole replicas.
type Autoscaler struct {
	// Least and Most bound the size, and Step is the size of a replica.
	Least, Most, Step int
	// Threshold is the active requests that it aims at for each unit of size.
	Threshold float64
	// Delay is the seconds from asking for a replica until it serves.
	Delay float64
}

// Scaling is an autoscaler at work.
type Scaling struct {
	Autoscaler
	// Serving is the size that takes requests.
	Serving int

	decisions int
	active    [decisionsUp]float64
	// wanted holds the sizes of the last five minutes that no later one has reached, so the first is the greatest.
	wanted   []timedSize
	starting []timedSize
}

// timedSize is a size that lapses, or starts to serve, at a decision.
type timedSize struct{ size, decision int }

// Settled is the autoscaler after a long time with so many requests active.
func (a Autoscaler) Settled(active float64) *Scaling {
	s := &Scaling{Autoscaler: a, Serving: a.Wants(active)}
	for i := range s.active {
		s.active[i] = active
	}
	s.wanted = []timedSize{{s.Serving, decisionsDown}}
	return s
}

// Wants is the size for so many active requests.
func (a Autoscaler) Wants(active float64) int {
	replicas := math.Ceil(min(active/a.Threshold, float64(a.Most))/float64(a.Step) - 1e-9)
	return min(max(int(replicas)*a.Step, a.Least), a.Most)
}

// Decide takes the mean of the samples since the last decision.
func (s *Scaling) Decide(active float64) {
	s.decisions++
	s.active[s.decisions%decisionsUp] = active
	var sum float64
	for _, sample := range s.active {
		sum += sample
	}
	want := s.Wants(sum / decisionsUp)
	for len(s.wanted) > 0 && s.wanted[len(s.wanted)-1].size <= want {
		s.wanted = s.wanted[:len(s.wanted)-1]
	}
	if s.wanted = append(s.wanted, timedSize{want, s.decisions + decisionsDown}); s.wanted[0].decision <= s.decisions {
		s.wanted = s.wanted[1:]
	}

	held, asked := s.wanted[0].size, s.Serving
	if n := len(s.starting); n > 0 {
		asked = s.starting[n-1].size
	}
	if held > asked {
		s.starting = append(s.starting, timedSize{held, s.decisions + int(math.Ceil(s.Delay/DecisionSeconds))})
	}
	// Replicas that are no longer wanted are called off, whether or not they serve yet.
	for i := len(s.starting) - 1; i >= 0 && s.starting[i].size > held; i-- {
		s.starting[i].size = held
	}
	for len(s.starting) > 0 && s.starting[0].decision <= s.decisions {
		s.Serving, s.starting = max(s.Serving, s.starting[0].size), s.starting[1:]
	}
	s.Serving = min(s.Serving, held)
}
