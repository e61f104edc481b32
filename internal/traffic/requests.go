package traffic

import (
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// finestBin is well under any model's service time, so that a queue sees the bursts that really came.
	finestBin = time.Millisecond
	// mostRequests in one interval is far above any real count, and far below what a saved run can hold.
	mostRequests = 1e13
)

// requestLog counts requests, in any order, into bins that widen tenfold whenever the time covered outgrows them.
type requestLog struct {
	// ring holds bin number n, counted from 1970, at n modulo its length, so it grows at either end with no copying.
	// Its length is a power of two.
	ring  []float64
	width int64

	// All are in nanoseconds. Every time is a multiple of step away from anchor, the first that was seen.
	first, last, anchor, step int64
	rows, requests            float64
}

// add counts rows that were logged at one time, and the requests that they stand for.
func (l *requestLog) add(t time.Time, rows, requests float64) error {
	at := t.UnixNano()
	if l.ring == nil {
		l.ring, l.width, l.first, l.last, l.anchor = make([]float64, 1), int64(finestBin), at, at, at
	}
	if at < l.first || at > l.last {
		if err := l.cover(min(l.first, at), max(l.last, at)); err != nil {
			return err
		}
	}
	if l.step != 1 {
		l.step = gcd(at-l.anchor, l.step)
	}
	l.ring[at/l.width&int64(len(l.ring)-1)] += requests
	if l.rows, l.requests = l.rows+rows, l.requests+requests; l.requests > mostRequests {
		return fmt.Errorf("the rows stand for over %g requests; check their sampling_fraction", mostRequests)
	}
	return nil
}

func (l *requestLog) cover(first, last int64) error {
	finest, err := BinWidth(time.Unix(0, first), time.Unix(0, last))
	if err != nil {
		return err
	}
	width := int64(finest)
	if bins := last/width - first/width + 1; width != l.width || bins > int64(len(l.ring)) {
		ring := make([]float64, 1<<bits.Len64(uint64(bins-1)))
		l.each(func(at int64, requests float64) { ring[at/width&int64(len(ring)-1)] += requests })
		l.ring, l.width = ring, width
	}
	l.first, l.last = first, last
	return nil
}

// each visits the bins that hold requests in order, with the time at which each starts.
func (l *requestLog) each(visit func(at int64, requests float64)) {
	for n, end := l.first/l.width, l.last/l.width; n <= end; n++ {
		if requests := l.ring[n&int64(len(l.ring)-1)]; requests > 0 {
			visit(n*l.width, requests)
		}
	}
}

// counts adds the bins up into intervals, which must be a multiple of their width.
func (l *requestLog) counts(interval int64) []float32 {
	start := l.start()
	counts := make([]float32, (l.last-start)/interval+1)
	current, sum := int64(0), 0.0
	l.each(func(at int64, requests float64) {
		if i := (at - start) / interval; i != current {
			current, sum = i, 0
		}
		sum += requests
		counts[current] = float32(sum)
	})
	return counts
}

func (l *requestLog) start() int64 { return l.first - l.first%l.width }

func (l *requestLog) traffic(a *account) (*result.Traffic, error) {
	if l.first == l.last {
		return nil, errOneTime
	}
	interval, sampled := l.resolution(), l.requests > l.rows*(1+1e-9)
	if sampled {
		interval = l.smoothed(interval)
		a.find(result.Note, "traffic_sampled",
			"By their sampling_fraction the %.0f logged requests stand for %.0f. They are "+
				"counted every %s, since in less time the luck of the sample would pass for bursts.",
			l.rows, l.requests, Length(time.Duration(interval)))
	}
	return &result.Traffic{
		Start: time.Unix(0, l.start()).UTC(), Interval: time.Duration(interval), Counts: l.counts(interval),
		Exact: !sampled,
	}, nil
}

// resolution is the finest interval that the times can fill. In a finer one, rounded times would read as volleys.
func (l *requestLog) resolution() int64 {
	const second = int64(time.Second)
	occupied := 0.0
	l.each(func(int64, float64) { occupied++ })
	if l.step > second && l.step%max(second, l.width) == 0 && l.anchor%second == 0 && occupied < l.rows {
		return l.step // many rows to each minute, say
	}
	interval := l.width
	for interval < second && l.step%(10*interval) == 0 && l.anchor%(10*interval) == 0 {
		interval *= 10
	}
	return interval
}

// smoothed is the shortest interval in which a sampled row typically has 100 others, whose count is good to 10%.
func (l *requestLog) smoothed(finest int64) int64 {
	const enough = 100
	interval := finest
	for _, d := range []time.Duration{time.Second, 10 * time.Second, time.Minute, 5 * time.Minute} {
		if int64(d)%finest != 0 {
			continue
		}
		// The last interval is cut short, which must not thin the whole by much.
		if interval >= int64(time.Second) && int64(d) > (l.last-l.first)/20 {
			break
		}
		interval = int64(d)
		var squares float64
		for _, count := range l.counts(interval) {
			squares += math.Pow(float64(count), 2)
		}
		// The mean count, weighted by requests, so that idle nights do not blur busy days; then in rows.
		if squares/l.requests*l.rows/l.requests >= enough {
			break
		}
	}
	return interval
}
