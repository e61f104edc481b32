package slo

import (
	"math"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// timeline is the whole seconds in which load was offered.
type timeline []result.Second

// timelineOf lays stages end to end. A stage's last replies fall into the seconds of the next.
func timelineOf(steps []*result.Step) timeline {
	if len(steps) == 1 {
		return steps[0].Timeline[:min(len(steps[0].Timeline), int(steps[0].Elapsed/time.Second))]
	}
	var t timeline
	var offset time.Duration
	for _, step := range steps {
		first := int(offset.Round(time.Second) / time.Second)
		t = append(t, make(timeline, max(0, first+len(step.Timeline)-len(t)))...)
		for i, second := range step.Timeline {
			t[first+i].Add(second)
		}
		offset += step.Elapsed
	}
	return t[:min(len(t), int(offset/time.Second))]
}

// latencies are the moments, in seconds, of the successes that were due in a stretch of a timeline.
type latencies struct{ count, mean, variance float64 }

func (t timeline) latencies() (l latencies) {
	var sum, squares float64
	for _, second := range t {
		for d, n := range second.Latency.Buckets() {
			l.count += float64(n)
			sum += float64(n) * d.Seconds()
			squares += float64(n) * d.Seconds() * d.Seconds()
		}
	}
	if l.count > 0 {
		l.mean = sum / l.count
		l.variance = max(0, squares/l.count-l.mean*l.mean)
	}
	return l
}

// slowerThan tells a rise from the spread of a slow model: by four standard errors, which
// chance gives once in 30,000 times, and by more than the timeline's own rounding.
func (l latencies) slowerThan(earlier latencies) bool {
	const fewest, standardErrors, rounding = 3, 4, 0.02
	noise := math.Sqrt(l.variance/l.count + earlier.variance/earlier.count)
	return min(l.count, earlier.count) >= fewest && l.mean-earlier.mean > standardErrors*noise+rounding*earlier.mean
}

// quarters is how many stretches a trend is read from: enough to tell a steady rise from one jump.
const quarters = 4

// replyRate is the successes that came back while load was offered, over the time from the first of them. It
// is infinite unless latency rose, as replies then came at the rate sent, however long each one took.
func (t timeline) replyRate() float64 {
	width := max(1, len(t)/quarters)
	if len(t) < 2 || !t[len(t)-width:].latencies().slowerThan(t[:width].latencies()) {
		return math.Inf(1)
	}
	var served int64
	quickest := math.Inf(1)
	for _, second := range t {
		served += second.Served
		for d := range second.Latency.Buckets() {
			quickest = min(quickest, d.Seconds())
			break
		}
	}
	if served == 0 || quickest > float64(len(t))/2 {
		return math.Inf(1)
	}
	return float64(served) / (float64(len(t)) - quickest)
}

// growingBacklog looks at the whole timeline and then at ever shorter ends of it, down to
// an eighth, since a ramp, or a target that slows midway, falls behind only late.
func (t timeline) growingBacklog(ramp bool) *Backlog {
	if len(t) < 2 {
		return nil
	}
	inFlight := make([]int64, len(t)+1) // at the start of each second
	var sent float64
	for i, second := range t {
		inFlight[i+1] = inFlight[i] + second.Counts.Sent - second.Finished
		sent += float64(second.Counts.Sent)
	}
	for length := len(t); length >= max(min(quarters, len(t)), len(t)/8); length /= 2 {
		from, parts := len(t)-length, min(quarters, length)
		first, last := t[from:from+length/parts].latencies(), t[len(t)-length/parts:].latencies()
		gained := inFlight[len(t)] - inFlight[from]
		// A queue with room to spare wanders, but by less than the square root of the requests that pass through it.
		// Little's law turns the latency gained into requests, which leaves out those that a slow model merely holds.
		queued := (last.mean - first.mean) * float64(parts) / float64(parts-1) * last.count / float64(length/parts)
		growing := last.slowerThan(first) && min(queued, float64(gained)) > math.Sqrt(sent)
		// A batch of a language model may run at half its pace when full, so on a ramp it takes more than that.
		growing = growing && (!ramp || last.mean > 3*t[:max(1, len(t)/quarters)].latencies().mean)
		// Each stretch must add its part, unlike a jump to a new level or a queue that has filled and now refuses.
		for i := range parts {
			growing = growing && inFlight[from+(i+1)*length/parts]-inFlight[from+i*length/parts] > gained/int64(4*parts)
		}
		if growing {
			return &Backlog{seconds(first.mean), seconds(last.mean), time.Duration(length-length/parts) * time.Second}
		}
	}
	return nil
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
