package cli

import (
	"fmt"
	"time"

	"golang.org/x/term"

	"github.com/loadtest/loadtest/pkg/result"
)

// pipedEvery is how often progress is logged where no terminal can redraw it.
const pipedEvery = 5 * time.Second

// progress shows a line for each finished step, and one that follows the step under way.
type progress struct {
	*app
	finished int
	logged   time.Time
}

func (p *progress) show(steps []*result.Step, settled bool) {
	if p.logged.IsZero() {
		p.logged = time.Now()
	}
	if p.terminal != nil {
		fmt.Fprint(p.stderr, "\r\x1b[K")
	}
	over := len(steps) - 1
	if settled {
		over++
	}
	for ; p.finished < over; p.finished++ {
		p.say("%s", progressLine(steps[p.finished]))
		p.logged = time.Now()
	}
	if settled {
		return
	}
	line := progressLine(steps[over])
	if p.terminal != nil {
		if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 1 {
			line = line[:min(len(line), width-1)]
		}
		fmt.Fprint(p.stderr, line)
	} else if time.Since(p.logged) >= pipedEvery {
		p.say("%s", line)
		p.logged = time.Now()
	}
}

func progressLine(s *result.Step) string {
	name := s.Name
	if name == "" {
		name = string(s.Purpose)
	}
	line := fmt.Sprintf("  %-8s %-12s %5.1f of %.1f s  %d ok", name, offered(s.Load), s.Elapsed.Seconds(), s.Duration.Seconds(), s.Counts.OK)
	if !s.Latency.IsZero() {
		line += fmt.Sprintf(", p50 %.1f ms, p99 %.1f ms", result.Millis(s.Latency.Percentile(50)), result.Millis(s.Latency.Percentile(99)))
	}
	if s.Counts.Throttled > 0 {
		line += fmt.Sprintf(", %.1f%% 429", 100*s.Counts.ThrottledShare())
	}
	if s.Counts.Failed > 0 {
		line += fmt.Sprintf(", %d failed", s.Counts.Failed)
	}
	if s.Counts.Unsent > 0 {
		line += fmt.Sprintf(", %d unsent", s.Counts.Unsent)
	}
	return line
}

func offered(l result.Load) string {
	switch {
	case l.Concurrency > 0:
		return fmt.Sprint(l.Concurrency, " at once")
	case l.Rate != l.EndRate:
		return rate(l.Rate) + "-" + rate(l.EndRate) + " QPS"
	}
	return rate(l.Rate) + " QPS"
}

func rate(qps float64) string {
	if qps >= 100 {
		return fmt.Sprintf("%.0f", qps)
	}
	return fmt.Sprintf("%.3g", qps)
}
