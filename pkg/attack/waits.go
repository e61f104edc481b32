package attack

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// WaitEvery is how often an attack times its own wait for CPU.
const WaitEvery = 10 * time.Millisecond

// watchWaits times how late this process wakes. A reply's clock stops only when its sender
// gets to run, so a client that is short of CPU adds about that much to service times.
func (t *attack) watchWaits() (stop func()) {
	watching, cancel := context.WithCancel(context.Background())
	at := max(t.now(), 0)
	t.stalls.begin(at, wallClockLead(time.Now()))
	var watcher sync.WaitGroup
	watcher.Go(func() {
		alarm := newAlarm(watching)
		defer alarm.close()
		for last := false; !last; {
			last = watching.Err() != nil // a pause may outlast the attack, so look once more after its end
			alarm.sleep(at - t.now())
			runtime.Gosched() // Go's own timers jump the queue in which senders wait
			now := t.now()
			if suspend := t.stalls.woke(now, t.load.Concurrency); suspend > 0 {
				t.load.Waited(max(now, 0), suspend)
			}
			for ; at <= now; at += WaitEvery {
				t.load.Waited(at, now-at)
			}
			t.stalls.nextWake.Store(int64(at))
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// wallClockLead gives a function that says how much the wall clock has gained on the monotonic one,
// which stands still while a laptop is suspended, and in some virtual machines while they are frozen.
func wallClockLead(since time.Time) func() time.Duration {
	return func() time.Duration {
		now := time.Now()
		return now.Round(0).Sub(since) - now.Sub(since)
	}
}
