package attack

import (
	"testing"
	"time"
)

const ms = time.Millisecond

// clocks stand for a process's two: it wakes on time until told otherwise.
type clocks struct {
	stalls
	wallLead time.Duration
}

func newClocks() *clocks {
	c := &clocks{}
	c.begin(never, func() time.Duration { return c.wallLead })
	return c
}

// stall has the process stand still from one instant to another, and then run until further notice.
func (c *clocks) stall(from, to time.Duration) (suspend time.Duration) {
	c.nextWake.Store(int64(from))
	suspend = c.woke(to, 0)
	c.nextWake.Store(never)
	return suspend
}

func ended(kind Kind, cause string, status int, due, done time.Duration) *Sample {
	return &Sample{Outcome: Outcome{Kind: kind, Cause: cause}, Status: status, Due: due, Sent: due, Done: done}
}

func TestStallIsFeltUntilItsBacklogCanHaveDrained(t *testing.T) {
	c := newClocks()
	c.stall(1000*ms, 1005*ms)
	if got := c.behind(ended(OK, "", 200, 990*ms, 1010*ms)); got != 0 {
		t.Errorf("a wait of 5 ms is a stall of %v", got)
	}
	c.stall(2000*ms, 2500*ms)
	c.stall(11_950*ms, 12_000*ms)
	for due, want := range map[time.Duration]time.Duration{
		1990 * ms: 500 * ms, 12_000 * ms: 500 * ms, 12_001 * ms: 50 * ms, 12_950 * ms: 50 * ms, 12_951 * ms: 0,
	} {
		if got := c.behind(ended(OK, "", 200, due, 13*time.Second)); got != want {
			t.Errorf("due at %v: a stall of %v, want %v", due, got, want)
		}
	}
}

func TestSenderThatWakesFirstSeesTheStall(t *testing.T) {
	c := newClocks()
	c.nextWake.Store(int64(time.Second))
	if got := c.behind(ended(Failed, CauseTimeout, 0, 990*ms, 4*time.Second)); got != 3*time.Second {
		t.Errorf("a stall of %v", got)
	}
}

func TestSuspendThatTheMonotonicClockMissesIsAStall(t *testing.T) {
	c := newClocks()
	for _, step := range []time.Duration{100 * ms, 200 * ms, -time.Hour} {
		if c.wallLead += step; c.stall(time.Second, time.Second) != 0 {
			t.Errorf("a step of %v in the wall clock is a suspend", step)
		}
	}
	c.wallLead += time.Minute
	lost := ended(Failed, CauseConnection, 0, 1990*ms, 2000*ms)
	before, suspend, after := c.behind(lost), c.stall(2000*ms, 2000*ms), c.behind(lost)
	if before != time.Minute || suspend != time.Minute || after != time.Minute {
		t.Errorf("a suspend of %v, and a stall of %v before it is noted and %v after", suspend, before, after)
	}
	if again := c.stall(2010*ms, 2010*ms); again != 0 {
		t.Errorf("it counts again as %v", again)
	}
}

func TestOnlyFailuresThatAStallCanCauseArePutDownToIt(t *testing.T) {
	const end = 100 * time.Second
	for name, c := range map[string]struct {
		sample        *Sample
		hiccup, pause bool
	}{
		"429":               {ended(Throttled, "concurrency", 429, end+ms, end+2*ms), true, true},
		"503":               {ended(Failed, "http_503", 503, end+ms, end+2*ms), true, true},
		"500":               {ended(Failed, "http_500", 500, end+ms, end+2*ms), false, true},
		"400":               {ended(Failed, "http_400", 400, end+ms, end+2*ms), false, false},
		"wrong answer":      {ended(Failed, "wrong_shape", 200, end+ms, end+2*ms), false, false},
		"expired token":     {ended(Failed, "unauthorized", 401, end+ms, end+2*ms), false, true},
		"no connection":     {ended(Failed, CauseConnect, 0, end+ms, end+2*ms), false, true},
		"short timeout":     {ended(Failed, CauseTimeout, 0, end-100*ms, end), true, true},
		"long timeout":      {ended(Failed, CauseTimeout, 0, end-time.Minute, end), false, true},
		"later long hang":   {ended(Failed, CauseTimeout, 0, end+ms, end+time.Minute), false, false},
		"429 long after it": {ended(Throttled, "concurrency", 429, end+time.Minute, end+time.Minute), false, false},
	} {
		for length, want := range map[time.Duration]bool{50 * ms: c.hiccup, time.Second: c.pause} {
			clocks := newClocks()
			clocks.stall(end-length, end)
			clocks.sentLate(end-length, end)
			if got := clocks.behind(c.sample) > 0; got != want {
				t.Errorf("%s after a stall of %v: %v", name, length, got)
			}
		}
	}
}

func TestRefusalsBeyondTheBurstAreTheTargets(t *testing.T) {
	c := newClocks()
	c.sentLate(0, 500*ms) // it waited for a connection, and not in a stall
	c.stall(1000*ms, 1100*ms)
	for range 5 {
		c.sentLate(1050*ms, 1100*ms)
	}
	excused := 0
	for range 100 {
		if c.behind(ended(Throttled, "concurrency", 429, 1101*ms, 1102*ms)) > 0 {
			excused++
		}
	}
	if excused != 10 {
		t.Errorf("%d refusals were put down to a burst of 5", excused)
	}
}
