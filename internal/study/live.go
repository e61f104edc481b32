package study

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

const observeEvery = 500 * time.Millisecond

// Live is the Driver that sends real requests.
type Live struct {
	Attacker *attack.Attacker
	Payload  *payload.Set
	// Run gains a step for each load: that of all shards together, where Peers is set.
	Run *result.Run
	// Quote gives what may be saved of a server's answer to the body sent.
	Quote func(answer, sent []byte) string

	// The rest is optional.

	// Vectors gives the payload's queries with ready vectors.
	Vectors func(context.Context) (*payload.Set, error)
	// Observe is shown this process's own part of the run twice a second and after each attack.
	Observe func(own *result.Run, settled bool)
	// Raw is given every request.
	Raw *result.RawExport
	// Shard is this process's part of the load, and StartAt when the first attack begins.
	Shard   *result.Shard
	StartAt time.Time
	Peers   Peers
	// Patient waits for replies past a trial's Within. Giving them up closes the attacker, which a proof will need.
	Patient bool

	own []*result.Step
}

// Offer implements Driver.
func (l *Live) Offer(ctx context.Context, trial Trial) (*result.Step, error) {
	set := l.Payload
	if trial.Purpose == result.Vectors {
		var err error
		if set, err = l.vectorPayload(ctx); err != nil {
			return nil, err
		}
	}
	steps, err := l.offer(ctx, set, trial, trial.Load)
	if len(steps) == 0 {
		return nil, err
	}
	return steps[0], err
}

// OfferPlan runs the plan's loads back to back, with no pause between them.
func (l *Live) OfferPlan(ctx context.Context) error {
	_, err := l.offer(ctx, l.Payload, Trial{}, l.Run.Plan.Loads...)
	return err
}

// Own is the run as this process alone measured it.
func (l *Live) Own() *result.Run { return l.ownWith(nil) }

func (l *Live) ownWith(current []*result.Step) *result.Run {
	own := *l.Run
	own.Steps = slices.Concat(l.own, current)
	if l.Shard != nil {
		shard := *l.Shard
		shard.SendLagP99 = result.Sum(own.Steps).SendLag.Percentile(99)
		own.Shards = []result.Shard{shard}
	}
	return &own
}

func (l *Live) vectorPayload(ctx context.Context) (*payload.Set, error) {
	var set *payload.Set
	err := ErrNoVectors
	if l.Vectors != nil {
		set, err = l.Vectors(ctx)
	}
	if ready, peersErr := l.allAgree(ctx, err == nil); peersErr != nil {
		return nil, peersErr
	} else if !ready {
		return nil, errors.Join(ErrNoVectors, err)
	}
	return set, nil
}

func (l *Live) offer(ctx context.Context, set *payload.Set, trial Trial, loads ...result.Load) ([]*result.Step, error) {
	load := l.attackLoad(set, loads)
	// A target that has stopped accepting connections is a result, which the attack will record.
	_ = l.Attacker.Warm(ctx, l.connectionsFor(loads))
	var err error
	if load.Start, err = l.start(ctx); err != nil {
		return nil, err
	}

	recorder := result.NewRecorder(load.Start, l.labels(set), loads...)
	sinks := sinks{recorder}
	if l.Raw != nil {
		sinks = append(sinks, l.Raw.Attack(load.Start, loads[0], *cmp.Or(l.Shard, &result.Shard{})))
	}
	budget := newTokenBudget(l.Run, l.shards())
	if budget != nil {
		sinks, load.Admit = append(sinks, budget), budget.admit
	}
	if trial.Requests > 0 {
		// Each shard's part follows its share of the clients.
		load.Admit = admitOnly(trial.Requests*max(load.Concurrency, 1)/max(trial.Concurrency, 1), load.Admit)
	}
	attackCtx := ctx
	if trial.Within > 0 && !l.Patient {
		var cancel context.CancelFunc
		attackCtx, cancel = context.WithDeadline(ctx, load.Start.Add(trial.Within))
		defer cancel()
	}
	stop := make(chan struct{})
	load.Stop, load.Waited = stop, recorder.RecordWait
	enough := sync.OnceFunc(func() { close(stop) })
	cpuBefore := processCPU()
	done := make(chan attack.Stats)
	go func() { done <- l.Attacker.Attack(attackCtx, load, sinks) }()

	tick := time.NewTicker(observeEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			steps := recorder.Steps(time.Since(load.Start))
			// Shards would not agree on when enough is enough.
			if trial.Enough != nil && l.Shard == nil && trial.Enough(steps[0]) {
				enough()
			}
			l.observe(steps, false)
		case stats := <-done:
			steps := recorder.Steps(stats.Elapsed)
			steps[0].Size = trial.Size
			shareEffort(steps, stats, processCPU()-cpuBefore)
			steps[len(steps)-1].Effort.Drain = max(time.Since(load.Start)-stats.Elapsed, 0)
			return l.finish(ctx, steps, budget == nil || !budget.spent.Load())
		}
	}
}

func (l *Live) finish(ctx context.Context, steps []*result.Step, withinBudget bool) ([]*result.Step, error) {
	l.own = append(l.own, steps...)
	l.observe(nil, true)
	var err error
	if ctx.Err() == nil {
		if steps, err = l.gatherSteps(ctx, steps); err == nil {
			withinBudget, err = l.allAgree(ctx, withinBudget)
		}
	}
	l.Run.Steps = append(l.Run.Steps, steps...)
	switch {
	case ctx.Err() != nil:
		return steps, context.Cause(ctx)
	case err == nil && !withinBudget:
		return steps, ErrTokenBudget
	}
	return steps, err
}

func (l *Live) observe(current []*result.Step, settled bool) {
	if l.Observe != nil {
		l.Observe(l.ownWith(current), settled)
	}
}

func (l *Live) attackLoad(set *payload.Set, loads []result.Load) attack.Load {
	plan := l.Run.Plan
	// Each step takes up the payload where the last left off, so as not to replay it into a warm cache.
	load := attack.Load{Bodies: set.Bodies, Order: set.Order, First: result.Sum(l.Run.Steps).Counts.Scheduled}
	var stages []attack.Stage
	for _, part := range loads {
		load.Duration += part.Duration
		stages = append(stages, part.Stage())
	}
	index, of := 0, l.shards()
	if l.Shard != nil {
		index = l.Shard.Index
	}
	switch clients := loads[0].Concurrency; {
	case clients > 0:
		load.Concurrency = (clients + of - 1 - index) / of
		load.MaxRate = cmp.Or(loads[0].MaxRate, plan.Goal.MaxRate) * float64(load.Concurrency) / float64(clients)
		load.First += int64(index * len(set.Order) / of)
		return load
	case plan.Arrivals == result.Replay:
		due, _ := slices.BinarySearch(set.Times, load.Duration)
		load.Schedule = attack.At(set.Times[:due])
	case plan.Arrivals == result.Even || loads[0].Even:
		load.Schedule = attack.Even(stages...)
	default:
		load.Schedule = attack.Poisson(plan.Seed+uint64(len(l.Run.Steps))<<32, stages...)
	}
	if of > 1 {
		load.Schedule = load.Schedule.Shard(index, of)
	}
	return load
}

// connectionsFor is Little's law with room for random arrivals and some queueing.
func (l *Live) connectionsFor(loads []result.Load) int {
	if clients := loads[0].Concurrency; clients > 0 {
		return (clients + l.shards() - 1) / l.shards()
	}
	var rate, requests float64
	for _, load := range loads {
		rate, requests = max(rate, load.Rate, load.EndRate), requests+load.Stage().Requests()
	}
	if trace := l.Run.Payload.Trace; trace != nil && l.Run.Plan.Arrivals == result.Replay {
		rate = max(rate, trace.PeakQPS)
	}
	latency := l.Run.Probe.Latency
	for _, step := range l.own {
		latency = max(latency, step.Service.Percentile(90))
	}
	busy := min(rate*latency.Seconds(), requests) / float64(l.shards())
	return int(1.3*busy+4*math.Sqrt(busy)) + 16
}

func (l *Live) labels(set *payload.Set) result.Labels {
	labels := result.Labels{BySize: set.Info.MaxBytes > set.Info.MinBytes*3/2}
	// A shard hears only its own replies.
	labels.Silences = l.Run.Command == result.CommandSize && l.Shard == nil
	if l.Quote != nil {
		labels.Quote = func(words []byte, body int) string { return l.Quote(words, set.Bodies[body]) }
	}
	if len(set.Info.Files) > 1 {
		labels.File = set.File
	}
	return labels
}

// shareEffort divides an attack's cost among its steps by their requests.
func shareEffort(steps []*result.Step, stats attack.Stats, cpu time.Duration) {
	sent := float64(max(result.Sum(steps).Counts.Sent, 1))
	for _, step := range steps {
		share := float64(step.Counts.Sent) / sent
		step.Effort = result.Effort{
			CPU:         time.Duration(share * float64(cpu)),
			Connections: stats.Connections,
			Dials:       int64(math.Round(share * float64(stats.Dials))),
		}
	}
}

type sinks []attack.Sink

func (all sinks) Record(lane int, s *attack.Sample) {
	for _, sink := range all {
		sink.Record(lane, s)
	}
}
