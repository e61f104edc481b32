package attack

import (
	"cmp"
	"context"
	"math"
	"math/big"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// interruptGrace is how long requests in flight may still finish after an interrupt.
const interruptGrace = 1500 * time.Millisecond

// Load is one attack: an open loop on Schedule or, if that is nil, a closed
// loop of Concurrency clients that each send as soon as they have a reply.
type Load struct {
	Schedule    Schedule
	Concurrency int
	// MaxRate, if set, holds a closed loop to that many requests a second.
	MaxRate float64
	// Duration is the length of the loop. An open one waits it out after its last request.
	Duration time.Duration
	// Start is the instant from which due times count; zero means now.
	Start time.Time

	// Request i sends Bodies[Order[(First+i) % len(Order)]], or the bodies in
	// turn if Order is nil. They are shared and never changed.
	Bodies [][]byte
	Order  []int32
	First  int64

	// Stop, when closed, ends the load early. Requests in flight still finish,
	// and those that are overdue and find no free connection count as unsent.
	Stop <-chan struct{}
	// Admit, if set, is asked from many goroutines before each request. The load ends at its first no.
	Admit func() bool
	// Waited, if set, is told for every WaitEvery of the attack how long a reply that arrived
	// then would have waited for this process to get to it. A suspend counts as one such wait.
	Waited func(at, wait time.Duration)
}

// cycle is the number of requests after which the bodies repeat.
func (l *Load) cycle() int64 { return int64(cmp.Or(len(l.Order), len(l.Bodies))) }

func (l *Load) body(index int64) int {
	place := (l.First + index) % l.cycle()
	if len(l.Order) == 0 {
		return int(place)
	}
	return int(l.Order[place])
}

// stride is the step between a client's requests in a closed loop. It takes each client
// through all the bodies, or those with quick ones would send more than their share.
func (l *Load) stride(clients int) int64 {
	for stride := int64(clients); ; stride++ {
		if new(big.Int).GCD(nil, nil, big.NewInt(stride), big.NewInt(l.cycle())).Int64() == 1 {
			return stride
		}
	}
}

// Stats describe a finished attack.
type Stats struct {
	// Elapsed is how long load was offered, without the wait for the last replies.
	Elapsed time.Duration
	// Connections is the most that were open at once, and Dials how many were opened during the attack.
	Connections, Dials int64
}

// attack is the state of one call to Attack.
type attack struct {
	*Attacker
	load Load
	sink Sink
	// offering is done once the load has been cut short, and cutAt then says when.
	offering context.Context
	stop     context.CancelFunc
	cutAt    atomic.Int64
	running  sync.WaitGroup
	stalls   stalls
}

const never = math.MaxInt64

// Attack offers the load, which needs at least one body, and returns when the
// last request has ended. If ctx ends first, requests still in flight after a
// short grace fail as interrupted, and the Attacker is closed.
func (a *Attacker) Attack(ctx context.Context, load Load, sink Sink) Stats {
	if load.Start.IsZero() {
		load.Start = time.Now()
	}
	// A start from another machine has no monotonic reading, and would follow steps of the wall clock.
	now := time.Now()
	load.Start = now.Add(load.Start.Sub(now))
	if len(load.Bodies) == 0 {
		load.Bodies, load.Order = [][]byte{nil}, nil
	}
	dialsBefore := a.dialer.dials.Load()
	a.dialer.mostOpen.Store(a.dialer.open.Load())

	offering, stop := context.WithCancel(context.Background())
	defer stop()
	t := &attack{Attacker: a, load: load, sink: sink, offering: offering, stop: stop}
	t.cutAt.Store(never)
	defer context.AfterFunc(ctx, func() {
		t.cutShort()
		time.AfterFunc(interruptGrace, a.end)
	})()
	go func() {
		select {
		case <-load.Stop:
			t.cutShort()
		case <-offering.Done():
		}
	}()
	if load.Waited != nil {
		defer t.watchWaits()()
	}

	var lanes []*lane
	if load.Schedule == nil {
		t.startClosedLoop()
	} else {
		lanes = t.startOpenLoop()
	}
	timerAlarm{offering.Done()}.sleep(load.Duration - t.now())
	t.running.Wait()
	elapsed := min(max(time.Duration(t.cutAt.Load()), 0), load.Duration)
	for _, l := range lanes {
		a.senders = append(a.senders, l.senders...)
	}
	return Stats{Elapsed: elapsed, Connections: a.dialer.mostOpen.Load(), Dials: a.dialer.dials.Load() - dialsBefore}
}

func (t *attack) cutShort() {
	t.cutAt.CompareAndSwap(never, int64(t.now()))
	t.stop()
}

func (t *attack) stopped() bool { return t.cutAt.Load() != never }

func (t *attack) admit() bool {
	if t.load.Admit != nil && !t.load.Admit() {
		t.cutShort()
		return false
	}
	return true
}

func (t *attack) now() time.Duration { return time.Since(t.load.Start) }

// enlist points a sender at this attack, and returns the function that takes its samples.
func (t *attack) enlist(s *sender, lane int) func(*Sample) {
	s.call = call{epoch: t.load.Start, timeout: t.config.Timeout, judge: t.config.Judge, closedLoop: t.load.Schedule == nil}
	return func(sample *Sample) {
		if t.load.Waited != nil {
			sample.Stall = t.stalls.behind(sample)
		}
		t.sink.Record(lane, sample)
	}
}

func (t *attack) send(s *sender, index int64, due time.Duration, record func(*Sample)) {
	s.call.sample = Sample{Index: index, Body: t.load.body(index), Due: due}
	s.send(t.load.Bodies[s.call.sample.Body], record)
}

func cores() int { return min(runtime.GOMAXPROCS(0), MaxLanes) }

func (t *attack) startClosedLoop() {
	clients := min(t.load.Concurrency, t.config.MaxInFlight)
	for len(t.senders) < clients {
		t.senders = append(t.senders, t.newSender())
	}
	// A closed loop may use only a part of the pool, and neighbouring seats are spread over the addresses.
	slices.SortFunc(t.senders, func(a, b *sender) int { return a.seat - b.seat })
	// Goroutines move between cores, so more lanes than cores keep two from meeting at one lock.
	lanes := min(4*cores()-3, MaxLanes)
	var interval time.Duration // the least between one client's requests
	if t.load.MaxRate > 0 {
		interval = time.Duration(float64(clients) / t.load.MaxRate * float64(time.Second))
	}
	stride := t.load.stride(clients)
	for i, s := range t.senders[:clients] {
		record := t.enlist(s, i%lanes)
		t.running.Go(func() {
			phase := interval * time.Duration(i) / time.Duration(clients)
			next, now := phase, t.now()
			for index := int64(i); max(next, now) < t.load.Duration; index += stride {
				if next > now {
					timerAlarm{t.offering.Done()}.sleep(next - now)
				}
				// Paced clients that all woke together would send together for ever after.
				if interval > 0 && t.stalls.pausedOver(next, t.now()) {
					if t.now()+phase >= t.load.Duration {
						return
					}
					timerAlarm{t.offering.Done()}.sleep(phase)
				}
				if t.stopped() || !t.admit() {
					return
				}
				t.send(s, index, 0, record)
				next, now = s.call.sample.Sent+interval, s.call.sample.Done
			}
		})
	}
}
