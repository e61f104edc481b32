package result

import (
	"maps"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
)

// Purpose says why a step was run.
type Purpose string

// The purposes of steps. A run's verdict rests on its Measure steps.
const (
	Warmup   Purpose = "warmup"
	Measure  Purpose = "measure"
	Unloaded Purpose = "unloaded" // one client alone
	Overload Purpose = "overload" // past saturation, on purpose
	Search   Purpose = "search"   // one rate, to see how the target queues
	Vectors  Purpose = "vectors"  // an index's text queries, sent as ready vectors
	Verify   Purpose = "verify"   // the peak, on a resized target
)

// Load is what a step offers: a rate, or a closed loop of Concurrency clients.
type Load struct {
	Purpose Purpose `json:"purpose"`
	// Name tells a stage of a shape from the others: "ramp", "spike".
	Name string `json:"name,omitempty"`
	// The rate goes in a straight line from Rate to EndRate. They are equal in a steady step.
	Rate        float64 `json:"rate,omitempty"`
	EndRate     float64 `json:"end_rate,omitempty"`
	Concurrency int     `json:"concurrency,omitempty"`
	// Even spaces a sizing's step evenly, whatever the plan's arrivals.
	Even bool `json:"even,omitempty"`
	// MaxRate, if set, holds a closed loop to that many requests a second.
	MaxRate  float64       `json:"max_rate,omitempty"`
	Duration time.Duration `json:"duration_ns"`
}

// Steady is an open loop at a constant rate.
func Steady(purpose Purpose, rate float64, d time.Duration) Load {
	return Load{Purpose: purpose, Rate: rate, EndRate: rate, Duration: d}
}

// Stage is the load's part of a schedule.
func (l Load) Stage() attack.Stage {
	return attack.Stage{From: l.Rate, To: l.EndRate, Duration: l.Duration}
}

// Counts account for every request: Scheduled = Sent + Unsent, and Sent = OK + Throttled + Failed.
type Counts struct {
	Scheduled int64 `json:"scheduled"`
	Sent      int64 `json:"sent"`
	Unsent    int64 `json:"unsent"`
	OK        int64 `json:"ok"`
	Throttled int64 `json:"throttled"`
	Failed    int64 `json:"failed"`
	// Resent of the sent went a second time, as the server was known not to have read them.
	Resent int64 `json:"resent,omitempty"`
}

// Add adds other.
func (c *Counts) Add(other Counts) {
	c.Scheduled += other.Scheduled
	c.Sent += other.Sent
	c.Unsent += other.Unsent
	c.OK += other.OK
	c.Throttled += other.Throttled
	c.Failed += other.Failed
	c.Resent += other.Resent
}

// ErrorShare is the share of sent requests, from 0 to 1, that did not succeed, 429s included.
func (c Counts) ErrorShare() float64 { return float64(c.Sent-c.OK) / float64(max(c.Sent, 1)) }

// ThrottledShare is the share of sent requests, from 0 to 1, that got a 429.
func (c Counts) ThrottledShare() float64 { return float64(c.Throttled) / float64(max(c.Sent, 1)) }

// Tokens are counted from the usage that replies state.
type Tokens struct {
	Input  int64 `json:"input"`
	Output int64 `json:"output"`
}

// Group is the part of a step that shares a payload file, a payload size or a served entity.
type Group struct {
	Counts  Counts    `json:"requests"`
	Latency Histogram `json:"latency,omitzero"`
	Service Histogram `json:"service,omitzero"`
}

// Add adds other.
func (g *Group) Add(other *Group) {
	g.Counts.Add(other.Counts)
	g.Latency.Add(other.Latency)
	g.Service.Add(other.Service)
}

// Step is all that was measured under one Load. Requests belong to the step in
// which they were due. Histograms hold successes only, but for SendLag, which
// holds every request sent in an open loop.
type Step struct {
	Load
	Start time.Time `json:"start"`
	// Elapsed is how long load was offered: Duration, unless the step was cut
	// short. The wait for the last replies is not part of it.
	Elapsed time.Duration `json:"elapsed_ns"`
	// Size is the concurrency, target_qps, tokens per second or model units
	// that the target was known to have during the step, or zero.
	Size int `json:"size,omitempty"`

	Group
	SendLag Histogram `json:"send_lag,omitzero"`
	// ClientWait is how long the client took to notice an event, sampled evenly in time.
	ClientWait Histogram `json:"client_wait,omitzero"`
	// Stalled is the part of the step that a stall of the client may have slowed or made fail.
	Stalled Stalled `json:"stalled,omitzero"`
	// Silences are the stretches of 10 ms or more in which no success came back. Only a sizing by one process has them.
	Silences Histogram `json:"silences,omitzero"`
	// FirstToken runs from due to the first text of a stream, and PerToken is
	// each stream's mean time for an output token after that.
	FirstToken Histogram `json:"first_token,omitzero"`
	PerToken   Histogram `json:"per_token,omitzero"`
	Tokens     Tokens    `json:"tokens,omitzero"`
	BytesOut   int64     `json:"bytes_out"`
	BytesIn    int64     `json:"bytes_in"`

	Causes []Cause `json:"causes,omitempty"`
	// ByFile is keyed by payload file, BySize by the power of two that a body's
	// bytes do not exceed, and ByServer by the served entity that answered.
	// The first two are left out where there would be one group.
	ByFile   map[string]*Group `json:"by_file,omitempty"`
	BySize   map[int]*Group    `json:"by_size,omitempty"`
	ByServer map[string]*Group `json:"by_server,omitempty"`

	Effort Effort `json:"client,omitzero"`
	// Timeline has an entry for each second from Start until the last reply.
	Timeline []Second `json:"-"`
}

// Effort is what a step cost the client.
type Effort struct {
	CPU time.Duration `json:"cpu_ns"`
	// Drain is the wait for the last replies, whose CPU time is included.
	Drain time.Duration `json:"drain_ns,omitempty"`
	// Connections is the most that were open at once, and Dials how many were opened on the clock.
	Connections int64 `json:"connections"`
	Dials       int64 `json:"dials"`
}

// Second is one second of a timeline.
type Second struct {
	// Counts and Latency are of the requests that were due in this second.
	// Latency has two significant digits, rounded down.
	Counts  Counts
	Latency Sketch
	// Finished requests ended in this second, and Served of them were successes.
	Finished, Served int64
}

// Add adds other.
func (s *Second) Add(other Second) {
	s.Counts.Add(other.Counts)
	s.Latency = s.Latency.Plus(other.Latency)
	s.Finished += other.Finished
	s.Served += other.Served
}

// PerSecond turns a count into a rate over the time that load was offered.
func (s *Step) PerSecond(n int64) float64 {
	if s.Elapsed <= 0 {
		return 0
	}
	return float64(n) / s.Elapsed.Seconds()
}

// BusyCores is how many cores the client kept busy.
func (s *Step) BusyCores() float64 {
	return float64(s.Effort.CPU) / float64(max(s.Elapsed+s.Effort.Drain, 1))
}

// Count is the number of requests with the named cause.
func (s *Step) Count(cause string) int64 {
	var n int64
	for _, c := range s.Causes {
		if c.Name == cause {
			n += c.Count
		}
	}
	return n
}

// Add adds the measurements of a step that ran at the same time, as another
// shard's does. It keeps nothing that other may later change.
func (s *Step) Add(other *Step) {
	s.addTotals(other)
	s.Stalled.Shared = s.Stalled.Longest > 0
	s.Elapsed = max(s.Elapsed, other.Elapsed)
	s.Effort.Connections += other.Effort.Connections
	s.Effort.Drain = max(s.Effort.Drain, other.Effort.Drain)
	for i, second := range other.Timeline {
		s.second(i).Add(second)
	}
}

// Sum adds up steps that ran one after another. It has the first one's Load
// and Start, their Duration and Elapsed in all, and no timeline.
func Sum(steps []*Step) *Step {
	sum := &Step{}
	for i, step := range steps {
		if i == 0 {
			sum.Load, sum.Start = step.Load, step.Start
			sum.Duration = 0
		}
		sum.addTotals(step)
		sum.Duration += step.Duration
		sum.Elapsed += step.Elapsed
		sum.Effort.Drain += step.Effort.Drain
		sum.Effort.Connections = max(sum.Effort.Connections, step.Effort.Connections)
	}
	return sum
}

// Clone is a copy that shares nothing changeable with s.
func (s *Step) Clone() *Step {
	c := &Step{Load: s.Load, Start: s.Start, Elapsed: s.Elapsed, Size: s.Size, Timeline: slices.Clone(s.Timeline)}
	c.addTotals(s)
	c.Effort = s.Effort
	return c
}

func (s *Step) addTotals(other *Step) {
	s.Group.Add(&other.Group)
	s.SendLag.Add(other.SendLag)
	s.ClientWait.Add(other.ClientWait)
	s.Stalled.add(&other.Stalled)
	s.Silences.Add(other.Silences)
	s.FirstToken.Add(other.FirstToken)
	s.PerToken.Add(other.PerToken)
	s.Tokens.Input += other.Tokens.Input
	s.Tokens.Output += other.Tokens.Output
	s.BytesOut += other.BytesOut
	s.BytesIn += other.BytesIn
	s.Effort.CPU += other.Effort.CPU
	s.Effort.Dials += other.Effort.Dials
	for _, cause := range other.Causes {
		s.cause(cause.Kind, cause.Name).add(cause)
	}
	addGroups(&s.ByFile, other.ByFile)
	addGroups(&s.BySize, other.BySize)
	// Servers name themselves, so their number needs a bound.
	for _, name := range slices.Sorted(maps.Keys(other.ByServer)) {
		if s.ByServer[name] != nil || len(s.ByServer) < mostServers {
			groupOf(&s.ByServer, name).Add(other.ByServer[name])
		}
	}
}

func (s *Step) second(i int) *Second {
	if missing := i + 1 - len(s.Timeline); missing > 0 {
		s.Timeline = append(s.Timeline, make([]Second, missing)...)
	}
	return &s.Timeline[i]
}

func addGroups[K comparable](to *map[K]*Group, from map[K]*Group) {
	for key, g := range from {
		groupOf(to, key).Add(g)
	}
}

func groupOf[K comparable](groups *map[K]*Group, key K) *Group {
	g := (*groups)[key]
	if g == nil {
		if *groups == nil {
			*groups = map[K]*Group{}
		}
		g = &Group{}
		(*groups)[key] = g
	}
	return g
}
