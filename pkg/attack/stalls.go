package attack

import (
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// ShortestStall is the wait for CPU that counts as a stall: a few of the system's time slices.
	ShortestStall = 10 * time.Millisecond
	// ShortestPause is the stall that no busy machine accounts for: the process was stopped, frozen or suspended.
	ShortestPause = 250 * time.Millisecond
	// drainFactor is how many times its own length a stall can be felt. The requests that fell due in it
	// go at once, and a target at utilization u needs u/(1-u) times as long to work them off: 19 at 95%.
	drainFactor = 19
)

// A stall is a time in which this process did not run.
type stall struct {
	length, end time.Duration
	// felt is the time until which the target may be working off the requests that it bunched.
	felt time.Duration
}

func stallOf(length, end time.Duration) stall {
	return stall{length: length, end: end, felt: end + drainFactor*min(length, giveUpAfter)}
}

// stalls tells which requests the stalls of this process may have harmed. One goroutine calls woke.
type stalls struct {
	// nextWake is when that goroutine should next run. After a stall, senders may run before it does.
	nextWake atomic.Int64
	// lead is the wall clock's gain on the monotonic one, and leadSeen its value at the last wake.
	lead     func() time.Duration
	leadSeen atomic.Int64
	// past runs from the longest stall to the one that is felt latest. It is replaced, and never changed.
	past atomic.Pointer[[]stall]
	// bunched counts the requests that stalls sent out of turn, less the refusals put down to them.
	bunched atomic.Int64
}

func (s *stalls) begin(firstWake time.Duration, lead func() time.Duration) {
	s.nextWake.Store(int64(firstWake))
	s.past.Store(new([]stall))
	s.lead = lead
}

// woke notes any stall that ended now, and returns the part of it that the monotonic clock missed.
// The clients of a closed loop all send at once after a stall.
func (s *stalls) woke(now time.Duration, clients int) (suspend time.Duration) {
	lead := s.lead()
	suspend = s.suspend(lead)
	if length := max(s.overdue(now), suspend); length > 0 {
		latest := stallOf(length, now)
		past := slices.DeleteFunc(slices.Clone(*s.past.Load()), func(old stall) bool { return old.length <= length })
		if len(past) == 0 || past[len(past)-1].felt < latest.felt {
			past = append(past, latest)
		}
		s.past.Store(&past)
		s.bunched.Add(int64(clients))
	}
	s.leadSeen.Store(int64(lead))
	return suspend
}

func (s *stalls) overdue(now time.Duration) time.Duration {
	if late := now - time.Duration(s.nextWake.Load()); late > ShortestStall {
		return late
	}
	return 0
}

// suspend leaves out the small steps by which a wall clock is kept right.
func (s *stalls) suspend(lead time.Duration) time.Duration {
	if gain := lead - time.Duration(s.leadSeen.Load()); gain >= ShortestPause {
		return gain
	}
	return 0
}

// longest is the longest stall that was felt between due and now. It takes as one a stall that woke has yet to note.
func (s *stalls) longest(due, now, suspend time.Duration) stall {
	unnoted := stallOf(max(s.overdue(now), suspend), now)
	for _, old := range *s.past.Load() {
		if old.felt >= due && old.length > unnoted.length {
			return old
		}
	}
	return unnoted
}

// pausedOver reports whether a pause has made a request miss its time.
func (s *stalls) pausedOver(due, now time.Duration) bool {
	if s.past.Load() == nil {
		return false
	}
	st := s.longest(due, now, 0)
	return st.length >= ShortestPause && due < st.end
}

// sentLate counts a late request as bunched, if it fell due in a stall. It counts twice, to
// stand also for those that fell due at the stall's very end and so were hardly late.
func (s *stalls) sentLate(due, now time.Duration) {
	if s.past.Load() != nil && s.longest(due, now, 0).length >= (now-due)/2 {
		s.bunched.Add(2)
	}
}

// behind is the length of the stall that may have slowed a request that has just ended, or made it fail.
func (s *stalls) behind(sample *Sample) time.Duration {
	if sample.Kind == OK {
		return s.longest(sample.Due, sample.Done, 0).length
	}
	if st := s.longest(sample.Due, sample.Done, s.suspend(s.lead())); st.length > 0 && s.mayHaveFailed(sample, st) {
		return st.length
	}
	return 0
}

func (s *stalls) mayHaveFailed(sample *Sample, st stall) bool {
	pause := st.length >= ShortestPause
	switch status := sample.Status; {
	case sample.Cause == CauseTimeout:
		return pause && sample.Sent <= st.end || st.length >= sample.Service()/10
	case status == 0, sample.Cause == CauseConnection, status == http.StatusUnauthorized, status == http.StatusForbidden:
		return pause // connections and tokens may not outlive one
	case sample.Kind == Throttled, status == http.StatusServiceUnavailable, pause && status/100 == 5:
		// Each request that comes out of turn can crowd out one other, or be refused itself.
		for left := s.bunched.Load(); left > 0; left = s.bunched.Load() {
			if s.bunched.CompareAndSwap(left, left-1) {
				return true
			}
		}
		return sample.Due <= st.end && sample.Done >= st.end && pause
	}
	return false
}
