package result

import (
	"bytes"
	"math/bits"
	"sort"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/loadtest/loadtest/pkg/attack"
)

const mostServers = 32

// Labels tell a Recorder how to group samples and what it must not keep.
type Labels struct {
	// File names the payload file of a body. Nil means that there is only one.
	File func(body int) string
	// BySize groups requests by the size of their bodies.
	BySize bool
	// Silences gives each step its Silences.
	Silences bool
	// Quote gives what may be saved of a server's words about a body. Senders never wait for it.
	Quote func(words []byte, body int) string
	// Scrub removes secrets from a server's words, and from the name that it gives itself.
	Scrub func(string) string
}

// Recorder is an attack.Sink that sorts samples into steps. Its memory grows
// with the seconds of a run and not with its requests.
type Recorder struct {
	labels Labels
	starts []time.Duration // of each step, from the start of the attack
	lanes  [attack.MaxLanes]lane

	mu    sync.Mutex
	steps []*Step
	// heard is, for each step, when in each of its seconds a success came back.
	heard map[int][]ticks
	// quoted has a checksum of each message that has been tried as an example.
	quoted map[causeOfStep][]uint32
}

// lane holds what its senders have recorded since the last call to Steps.
type lane struct {
	mu    sync.Mutex
	fresh []*freshStep
	_     [96]byte // keeps neighbouring locks off one cache line
}

type freshStep struct {
	Step
	messages []message
	seconds  map[int]*freshSecond
	// Nearly every sample is due, and ends, in the same second as the one before.
	due, done *freshSecond
}

type freshSecond struct {
	Second
	index   int
	heard   ticks
	latency *hdr.PackedHistogram
}

// NewRecorder records an attack that starts at start and offers one or more loads back to back.
func NewRecorder(start time.Time, labels Labels, loads ...Load) *Recorder {
	r := &Recorder{labels: labels, heard: map[int][]ticks{}, quoted: map[causeOfStep][]uint32{}}
	var offset time.Duration
	for _, load := range loads {
		r.starts = append(r.starts, offset)
		r.steps = append(r.steps, &Step{Load: load, Start: start.Add(offset).UTC()})
		offset += load.Duration
	}
	return r
}

// Record implements attack.Sink.
func (r *Recorder) Record(laneIndex int, s *attack.Sample) {
	l := &r.lanes[laneIndex]
	l.mu.Lock()
	defer l.mu.Unlock()
	step, start := r.stepAt(l, s.Due)
	step.record(s, &r.labels)
	step.recordSeconds(s, start)
}

// RecordWait is for attack.Load's Waited.
func (r *Recorder) RecordWait(at, wait time.Duration) {
	l := &r.lanes[len(r.lanes)-1] // the least used
	l.mu.Lock()
	defer l.mu.Unlock()
	step, _ := r.stepAt(l, at)
	step.ClientWait.Record(wait)
}

// stepAt is a locked lane's part of the step that holds an instant.
func (r *Recorder) stepAt(l *lane, at time.Duration) (step *freshStep, start time.Duration) {
	i := sort.Search(len(r.starts)-1, func(i int) bool { return r.starts[i+1] > at })
	if l.fresh == nil {
		l.fresh = make([]*freshStep, len(r.starts))
	}
	if l.fresh[i] == nil {
		l.fresh[i] = &freshStep{Step: Step{Load: r.steps[i].Load}, seconds: map[int]*freshSecond{}}
	}
	return l.fresh[i], r.starts[i]
}

// Steps returns a copy of what has been recorded, given that load has been
// offered for elapsed. It leaves out steps that had not begun by then, and may
// be called during the attack.
func (r *Recorder) Steps(elapsed time.Duration) []*Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.lanes {
		r.collect(&r.lanes[i])
	}
	var steps []*Step
	for i, step := range r.steps {
		if i > 0 && elapsed <= r.starts[i] && step.Counts.Scheduled == 0 {
			break
		}
		step.Elapsed = min(max(elapsed-r.starts[i], 0), step.Duration)
		step.second(int((step.Elapsed - 1) / time.Second))
		steps = append(steps, step.Clone())
		// Workers that began together take a few requests to drift apart.
		steps[i].Silences = silencesIn(r.heard[i], 3*step.Service.Mean(), step.Elapsed)
	}
	return steps
}

func (r *Recorder) collect(l *lane) {
	l.mu.Lock()
	fresh := l.fresh
	l.fresh = nil
	l.mu.Unlock()
	for i, f := range fresh {
		if f == nil {
			continue
		}
		r.steps[i].addTotals(&f.Step)
		r.addExamples(r.steps[i], f.messages)
		for index, second := range f.seconds {
			second.Latency = pack(second.latency)
			r.steps[i].second(index).Add(second.Second)
			if r.labels.Silences {
				r.heard[i] = append(r.heard[i], make([]ticks, max(0, index+1-len(r.heard[i])))...)
				r.heard[i][index].add(second.heard)
			}
		}
	}
}

var causeKinds = [...]CauseKind{
	attack.OK: KindOK, attack.Throttled: KindThrottled, attack.Failed: KindFailed, attack.Unsent: KindUnsent,
}

func (f *freshStep) record(s *attack.Sample, labels *Labels) {
	f.Group.record(s)
	if s.Cause != "" {
		cause := f.cause(causeKinds[s.Kind], s.Cause)
		if cause.Count++; cause.Count <= mostExamples && len(s.Detail) > 0 {
			f.messages = append(f.messages, message{cause.Kind, s.Cause, bytes.Clone(s.Detail), s.Body})
		}
	}
	if labels.File != nil {
		groupOf(&f.ByFile, labels.File(s.Body)).record(s)
	}
	if s.Kind == attack.Unsent {
		return
	}
	if s.Stall > 0 {
		f.Stalled.record(s)
	}
	if labels.BySize {
		groupOf(&f.BySize, 1<<bits.Len64(uint64(max(s.BytesOut, 1)-1))).record(s)
	}
	if len(s.Server) > 0 {
		f.recordServer(s, labels)
	}
	if f.Concurrency == 0 {
		f.SendLag.Record(s.SendLag())
	}
	f.BytesOut += s.BytesOut
	f.BytesIn += s.BytesIn
	if s.Kind != attack.OK {
		return
	}
	f.Tokens.Input += int64(s.InputTokens)
	f.Tokens.Output += int64(s.OutputTokens)
	if s.FirstToken > 0 {
		f.FirstToken.Record(s.FirstToken - s.Due)
		if s.OutputTokens > 1 {
			f.PerToken.Record((s.Done - s.FirstToken) / time.Duration(s.OutputTokens-1))
		}
	}
}

func (f *freshStep) recordServer(s *attack.Sample, labels *Labels) {
	if g := f.ByServer[string(s.Server)]; g != nil {
		g.record(s)
	} else if len(f.ByServer) < mostServers {
		groupOf(&f.ByServer, labels.excerpt(string(s.Server))).record(s)
	}
}

func (f *freshStep) recordSeconds(s *attack.Sample, start time.Duration) {
	due := f.at(&f.due, s.Due-start)
	due.Counts.record(s)
	if s.Kind == attack.Unsent {
		return
	}
	done := f.at(&f.done, s.Done-start)
	done.Finished++
	if s.Kind == attack.OK {
		done.Served++
		done.heard.mark(s.Done - start)
		if due.latency == nil {
			due.latency = newBuckets(2)
		}
		count(due.latency, s.Latency(), 1)
	}
}

func (f *freshStep) at(last **freshSecond, offset time.Duration) *freshSecond {
	index := max(0, int(offset/time.Second))
	if *last == nil || (*last).index != index {
		if f.seconds[index] == nil {
			f.seconds[index] = &freshSecond{index: index}
		}
		*last = f.seconds[index]
	}
	return *last
}

func (g *Group) record(s *attack.Sample) {
	g.Counts.record(s)
	if s.Kind == attack.OK {
		g.Latency.Record(s.Latency())
		g.Service.Record(s.Service())
	}
}

func (c *Counts) record(s *attack.Sample) {
	c.Scheduled++
	switch s.Kind {
	case attack.Unsent:
		c.Unsent++
		return
	case attack.OK:
		c.OK++
	case attack.Throttled:
		c.Throttled++
	case attack.Failed:
		c.Failed++
	}
	c.Sent++
	if s.Resent {
		c.Resent++
	}
}
