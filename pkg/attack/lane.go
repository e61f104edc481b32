package attack

import (
	"sync/atomic"
	"time"
)

const (
	// giveUpAfter is how late a request may be before it is counted as unsent.
	giveUpAfter = 2 * time.Second
	// wakeEvery is the least time between wake-ups. A wake-up costs about as much
	// as a request, so at high rates each one sends several.
	wakeEvery = 80 * time.Microsecond
	// sendersPerLane keeps a small pool in one lane, where any request can use any connection.
	sendersPerLane = 128
	checkIdleEvery = 10 * time.Millisecond
)

// A lane runs its share of an open loop, with its own timer and senders, so
// that cores do not wait for one another.
type lane struct {
	*attack
	number  int
	limit   int
	senders []*sender
	// jobs hands each request to the sender that has been idle longest, which
	// spreads even a light load over all connections and addresses.
	jobs    chan job
	idle    atomic.Int64
	opening atomic.Int64
}

type job struct {
	index int64
	due   time.Duration
}

// checkIdle is a job that only has its sender look at its connection.
var checkIdle = job{index: -1}

func (t *attack) startOpenLoop() []*lane {
	lanes := make([]*lane, min(max(len(t.senders)/sendersPerLane, 1), cores()))
	for i := range lanes {
		limit := (t.config.MaxInFlight + len(lanes) - 1 - i) / len(lanes)
		lanes[i] = &lane{attack: t, number: i, limit: limit, jobs: make(chan job)}
	}
	for i, s := range t.senders {
		lanes[i%len(lanes)].add(s, false)
	}
	t.senders = nil
	for i, l := range lanes {
		t.running.Go(func() { l.dispatch(t.load.Schedule.deal(i, len(lanes))) })
	}
	return lanes
}

// deal is Shard by place in s and not by index, as s may itself be a shard.
func (s Schedule) deal(i, n int) Schedule {
	return func(yield func(int64, time.Duration) bool) {
		place := -1
		s(func(index int64, due time.Duration) bool {
			if place++; place == n {
				place = 0
			}
			return place != i || yield(index, due)
		})
	}
}

func (l *lane) add(s *sender, open bool) {
	l.senders = append(l.senders, s)
	record := l.enlist(s, l.number)
	l.idle.Add(1) // one that is still opening counts, so that growth does not overshoot
	l.running.Go(func() {
		if open {
			// After a failure the sender tries again for its first request, which then takes the blame.
			_ = s.open()
			l.opening.Add(-1)
		}
		for j := range l.jobs {
			if j == checkIdle {
				l.opening.Add(1) // it may have to, and can take no request until it has
				_ = s.freshen()
				l.opening.Add(-1)
				continue
			}
			l.idle.Add(-1)
			l.send(s, j.index, j.due, record)
			l.idle.Add(1)
		}
	})
}

func (l *lane) dispatch(schedule Schedule) {
	defer close(l.jobs)
	defer l.keepFresh()()
	alarm := newAlarm(l.offering)
	defer alarm.close()
	var woke time.Duration
	for index, due := range schedule {
		now := l.now()
		for now < due && !l.stopped() {
			alarm.sleep(max(due, woke+wakeEvery) - now)
			now = l.now()
			woke = now
		}
		if int64(due) >= l.cutAt.Load() || !l.admit() {
			return
		}
		if now-due > ShortestStall {
			l.stalls.sentLate(due, now)
		}
		l.grow(aheadOfNeed)
		if j := (job{index, due}); now-due > giveUpAfter || !l.handOver(j) {
			l.giveUp(j)
		}
	}
}

// handOver waits for an idle sender, and reports whether one came in time.
func (l *lane) handOver(j job) bool {
	select {
	case l.jobs <- j:
		return true
	default:
	}
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for l.now()-j.due < giveUpAfter && !l.stopped() {
		select {
		case l.jobs <- j:
			return true
		case <-tick.C:
			l.grow(whileWaiting)
		}
	}
	return false
}

// The percentage of a lane's senders that may be opening at once. It bounds growth where handshakes are slow.
const (
	aheadOfNeed  = 25
	whileWaiting = 50
)

// grow opens connections shortly before they are needed, at the dialer's pace.
// Dialling for every late request would drown the client in handshakes.
func (l *lane) grow(percent int64) {
	size := int64(len(l.senders))
	for len(l.senders) < l.limit {
		opening := l.opening.Load()
		if l.idle.Load()-opening > 1+size/16 || opening >= 4+size*percent/100 || l.stopped() || !l.dialer.pace.Allow() {
			return
		}
		l.opening.Add(1)
		l.add(l.newSender(), true)
	}
}

func (l *lane) giveUp(j job) {
	cause := CauseBehind
	if len(l.senders) >= l.limit {
		cause = l.atLimit
	}
	l.sink.Record(l.number, &Sample{
		Outcome: Outcome{Kind: Unsent, Cause: cause},
		Index:   j.index, Body: l.load.body(j.index), Due: j.due, Sent: j.due, Done: j.due,
	})
}

// keepFresh has idle senders look at their connections in turn, so that one
// that the server has closed is replaced before a request must wait for that.
func (l *lane) keepFresh() (stop func()) {
	done := make(chan struct{})
	go func() {
		tick := time.NewTicker(checkIdleEvery)
		defer tick.Stop()
		for {
			select {
			case <-done:
				return
			case <-tick.C:
			}
			if l.idle.Load() > 1 {
				select {
				case l.jobs <- checkIdle:
				default:
				}
			}
		}
	}()
	return func() { done <- struct{}{} }
}
