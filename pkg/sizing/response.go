package sizing

import (
	"math"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// A response is forecast at each 32nd of capacity. The last, at 97% use, is as full as a steady forecast can be
// trusted, so whatever comes beyond it is counted as a backlog.
const (
	useLevels = 32
	fullLevel = useLevels - 1
	fullUse   = float64(fullLevel) / useLevels
)

// waitLevels is the parts of an objective's limit by which the wait behind a backlog is rounded up.
const waitLevels = 16

// response is how a player's model answers steady loads at one size. It is forecast as it is asked for.
type response struct {
	*player
	size   int
	levels [useLevels]*level
	// behind is, for each objective, what requests spend of it at full use after each level of wait.
	behind [][waitLevels + 1]float64
}

// level is the forecast at one use.
type level struct {
	// spent is by objective, as slo.Spent gives it.
	spent []float64
	// stay is the time that a request is active, over that for which it holds a server in a full group.
	stay float64
}

// responseAt lets a size stand for those up to a quarter larger, which do a little better at the same use.
func (p *player) responseAt(size int) *response {
	const apart = 1.25
	tabulated := p.step
	for next := tabulated; next <= size; next = max(next+p.step, int(float64(next)*apart)/p.step*p.step) {
		tabulated = next
	}
	if size >= p.most || size < p.step {
		tabulated = min(size, p.most)
	}
	if p.responses[tabulated] == nil {
		p.responses[tabulated] = &response{player: p, size: tabulated}
	}
	return p.responses[tabulated]
}

func (r *response) level(i int) *level {
	if r.levels[i] == nil {
		r.levels[i] = r.forecastLevel(i)
	}
	return r.levels[i]
}

func (r *response) forecastLevel(i int) *level {
	// A level is one of many that a window averages, so it can be shorter than a forecast that decides alone.
	const part = 4
	m, use := r.model, max(float64(i)/useLevels, leastUse)
	step := r.judge.forecast(m, r.servers(r.size), use*r.capacity(r.size), r.judge.requests/part)
	inside := max(step.Latency.Mean().Seconds()-max(m.Times.Mean()-m.Hold, 0), m.Hold)
	if i == fullLevel {
		for _, o := range r.objectives {
			r.behind = append(r.behind, spentBehind(step, o))
		}
	}
	return &level{spent: r.spentIn(step), stay: (1 - step.Counts.ThrottledShare()) * inside / m.FullHold()}
}

func (p *player) spentIn(step *result.Step) []float64 {
	spent := make([]float64, len(p.objectives))
	for i, o := range p.objectives {
		spent[i] = slo.Spent(step, o)
	}
	return spent
}

// waitCounts reports whether time in a queue counts against an objective.
func waitCounts(o result.Objective) bool { return !o.IsShare() && o.Metric != result.MetricPerToken }

// spentBehind uses the fact that a wait before every request comes to the same as a limit that is so much lower.
func spentBehind(full *result.Step, o result.Objective) (spent [waitLevels + 1]float64) {
	for i := range spent {
		left := o
		if waitCounts(o) && o.Percentile > 0 {
			left.Limit = seconds(o.Limit.Seconds() * float64(waitLevels-i) / waitLevels)
		}
		spent[i] = slo.Spent(full, left)
	}
	return spent
}

// steady adds what so many requests spend at a use, between the two nearest levels.
// No request spends more than the most.
func (r *response) steady(into []float64, use, requests, most float64) {
	low, high, weight := r.around(use)
	for i := range into {
		into[i] += requests * min(between(low.spent[i], high.spent[i], weight), most)
	}
}

// between interpolates misses, which grow about exponentially with use. It draws straight lines to the geometric mean.
func between(low, high, weight float64) float64 {
	// A forecast that counted few misses or none says little about their logarithm.
	const steepest = 10
	middle := math.Sqrt(max(low, high/steepest) * high)
	if weight < 0.5 {
		return low + 2*weight*(middle-low)
	}
	return middle + (2*weight-1)*(high-middle)
}

// backedUp adds what so many requests spend when each first waits for so many seconds.
func (r *response) backedUp(into []float64, wait, requests float64) {
	r.level(fullLevel)
	for i, o := range r.objectives {
		spent := r.behind[i][0]
		if share := wait / o.Limit.Seconds(); waitCounts(o) && o.Percentile == 0 {
			spent += share
		} else if waitCounts(o) {
			spent = r.behind[i][int(math.Ceil(min(share, 1)*waitLevels))]
		}
		into[i] += requests * spent
	}
}

// active is the requests in the servers and queues at a use, for each unit of size.
func (r *response) active(use float64) float64 {
	low, high, weight := r.around(use)
	return use * (low.stay + weight*(high.stay-low.stay))
}

func (r *response) around(use float64) (low, high *level, weight float64) {
	at := use * useLevels
	i := min(int(at), fullLevel-1)
	return r.level(i), r.level(i + 1), at - float64(i)
}

// waiting is how many requests wait at a size and a use.
func (r *response) waiting(size int, use float64) float64 {
	return max(r.active(use)-use, 0) * r.servers(size) * float64(r.model.Servers)
}

// room is how many requests can wait at a size beyond those that do at full use.
func (r *response) room(size int) float64 {
	// Databricks gives up on a request after about ten minutes.
	const longestWait = 600
	m := r.model
	if m.Limiter.Rate > 0 && m.Limiter.Rate <= m.Saturation() {
		return 0
	}
	servers, groups := r.servers(size)*float64(m.Servers), 1.0
	if !m.Pooled {
		groups = max(servers/float64(max(m.Group, m.Replica)), 1)
	}
	if m.Places >= queueing.Endless {
		return longestWait * r.capacity(size)
	}
	return min(max(groups*float64(m.Places)-r.waiting(size, fullUse), 0), longestWait*r.capacity(size))
}
