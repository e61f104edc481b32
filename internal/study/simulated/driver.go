// Package simulated runs studies in virtual time, against endpoints whose
// settings the study cannot see. It shares no code with the sizer's own model,
// so it can be the truth against which that model is scored.
package simulated

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

const lookEvery = 500 * time.Millisecond

// Reply is the answer to one request. Its times count from the request's arrival.
type Reply struct {
	attack.Outcome
	Took, FirstToken time.Duration
}

// An Endpoint answers requests, which come in order of their arrival since the start of the run.
type Endpoint interface {
	Serve(at time.Duration, load result.Load) Reply
}

// EndpointFunc makes a function an Endpoint.
type EndpointFunc func(at time.Duration, load result.Load) Reply

// Serve implements Endpoint.
func (f EndpointFunc) Serve(at time.Duration, load result.Load) Reply { return f(at, load) }

// A BodyEndpoint is an Endpoint whose answer depends on which body a request carries.
// Its Serve takes the body to be a new one. Other wrappers hide ServeBody, so it goes outermost.
type BodyEndpoint interface {
	Endpoint
	ServeBody(at time.Duration, load result.Load, body int) Reply
}

// Driver is a study.Driver whose client is never late. Endpoint may be replaced between steps.
// Requests cycle through Run.Payload.Distinct bodies from step to step; if that is zero, every body is new.
type Driver struct {
	Run      *result.Run
	Endpoint Endpoint
	now      time.Duration
}

// Now is the virtual time that all steps so far have taken, their drains included.
func (d *Driver) Now() time.Duration { return d.now }

// Offer implements study.Driver.
func (d *Driver) Offer(ctx context.Context, trial study.Trial) (*result.Step, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p := &play{
		Trial: trial, driver: d, elapsed: trial.Duration, look: 1, unseen: map[int][]attack.Sample{},
		recorder: result.NewRecorder(d.Run.Start.Add(d.now), result.Labels{Silences: d.Run.Command != result.CommandRun}, trial.Load),
	}
	for _, step := range d.Run.Steps {
		p.first += step.Counts.Scheduled
	}
	if trial.Concurrency > 0 {
		p.closedLoop()
	} else {
		p.openLoop()
	}
	for _, look := range slices.Sorted(maps.Keys(p.unseen)) {
		p.record(look)
	}
	step := p.recorder.Steps(p.elapsed)[0]
	step.Size, step.Effort.Drain = trial.Size, max(p.lastReply-p.elapsed, 0)
	d.now += p.elapsed + step.Effort.Drain
	d.Run.Steps = append(d.Run.Steps, step)
	return step, nil
}

// play is one trial under way.
type play struct {
	study.Trial
	driver   *Driver
	recorder *result.Recorder
	// first counts the requests of earlier steps, and sent those of this one.
	first, sent int64
	// look numbers Enough's next look. A reply that comes after it waits in unseen, under the look that will see it.
	look   int
	unseen map[int][]attack.Sample
	sample attack.Sample // kept here so that recording it allocates nothing

	elapsed, lastReply time.Duration
}

func (p *play) openLoop() {
	plan := p.driver.Run.Plan
	schedule := attack.Poisson(plan.Seed+uint64(len(p.driver.Run.Steps)), p.Stage())
	if plan.Arrivals == result.Even || p.Even {
		schedule = attack.Even(p.Stage())
	}
	for _, due := range schedule {
		if p.endsBefore(due) {
			return
		}
		p.send(due)
	}
}

func (p *play) closedLoop() {
	ready := make(instants, p.Concurrency)
	interval := time.Millisecond // so that a reply which takes no time cannot stop the clock
	if most := cmp.Or(p.MaxRate, p.driver.Run.Plan.Goal.MaxRate); most > 0 {
		interval = time.Duration(float64(p.Concurrency) / most * float64(time.Second))
		for i := range ready {
			ready[i] = interval * time.Duration(i) / time.Duration(len(ready))
		}
	}
	for ready[0] < p.Duration && !p.endsBefore(ready[0]) {
		due := ready.pop()
		ready.push(max(p.send(due), due+interval))
	}
}

// endsBefore shows Enough the replies that have come back at each look up to due.
func (p *play) endsBefore(due time.Duration) bool {
	if p.Requests > 0 && p.sent == int64(p.Requests) {
		p.elapsed = max(due, time.Microsecond)
		return true
	}
	for ; p.Enough != nil && time.Duration(p.look)*lookEvery <= due; p.look++ {
		p.record(p.look)
		if now := time.Duration(p.look) * lookEvery; p.Enough(p.recorder.Steps(now)[0]) {
			p.elapsed = now
			return true
		}
	}
	return false
}

func (p *play) send(due time.Duration) (done time.Duration) {
	body := int(p.first + p.sent)
	if distinct := p.driver.Run.Payload.Distinct; distinct > 0 {
		body %= distinct
	}
	var reply Reply
	if endpoint, ok := p.driver.Endpoint.(BodyEndpoint); ok {
		reply = endpoint.ServeBody(p.driver.now+due, p.Load, body)
	} else {
		reply = p.driver.Endpoint.Serve(p.driver.now+due, p.Load)
	}
	done = due + reply.Took
	p.sample = attack.Sample{Outcome: reply.Outcome, Index: p.sent, Body: body, Due: due, Sent: due, Done: done}
	if reply.FirstToken > 0 {
		p.sample.FirstToken = due + reply.FirstToken
	}
	if look := int((done + lookEvery - 1) / lookEvery); p.Enough != nil && look > p.look {
		p.unseen[look] = append(p.unseen[look], p.sample)
	} else {
		p.recorder.Record(0, &p.sample)
	}
	p.sent++
	p.lastReply = max(p.lastReply, done)
	return done
}

func (p *play) record(look int) {
	samples := p.unseen[look]
	for i := range samples {
		p.recorder.Record(0, &samples[i])
	}
	delete(p.unseen, look)
}
