// Package queueing models a target as groups of servers behind a balancer, fits such models to
// measured steps, and forecasts other sizes and rates by simulating them. It deals in numbers
// only, with times in seconds, and the same input always gives the same output.
package queueing

import "math"

// Model is groups of servers, each group with its own first-come, first-served queue.
type Model struct {
	Servers int
	// Group is the servers that share a queue. It divides Servers.
	Group int
	// Pooled is set if all servers go on sharing one queue however many there are.
	Pooled bool
	// Replica, if set, is the Group of a larger size, where the one under test had too few servers to fill a replica.
	Replica int
	// Choice is the share of requests that go to the less busy of two groups; the others go to any.
	// With RoundRobin the groups take turns instead.
	Choice     float64
	RoundRobin bool
	// Places is how many requests can wait in a group. Any more are refused.
	Places int

	// Times are those of a request that is alone, and Hold is the part of their mean that is spent in a server.
	Times *Times
	Hold  float64
	// Slowing is the share by which a request is slower in a full group than in an empty one.
	// For a stream it applies after the first token, and FirstSlowing up to it.
	Slowing, FirstSlowing float64

	Stalls  Stalls
	Limiter Limiter
}

// Stalls are pauses of Length in which nothing is served, and which take up a Share of the time.
type Stalls struct {
	Share, Length float64
	// Together is set if all groups pause at once.
	Together bool
}

// Limiter is a token bucket in front of the balancer. A Rate of zero is no limiter.
type Limiter struct {
	Rate, Burst float64
}

// Endless places never fill.
const Endless = 1 << 20

// Groups is the number of queues.
func (m Model) Groups() int { return m.Servers / m.Group }

// FullHold is the mean time in a server when its group is full.
func (m Model) FullHold() float64 {
	if m.Group == 1 {
		return m.Hold
	}
	first := min(m.Times.meanFirst, m.Hold)
	return m.Hold + m.FirstSlowing*first + m.Slowing*(m.Hold-first)
}

// Saturation is the highest rate that the model can serve.
func (m Model) Saturation() float64 {
	rate := float64(m.Servers) / m.FullHold() * (1 - m.Stalls.Share)
	if m.Limiter.Rate > 0 {
		return min(rate, m.Limiter.Rate)
	}
	return rate
}

// mostSimulated servers behave as any larger number does at the same utilization, or a little worse.
const mostSimulated = 1024

// Every forecast meets the same luck, which moves a share of 0.1% by up to a third. From this lap on it agrees with Erlang B.
const typicalLap = 4

// Forecast simulates a steady rate on scale times the model's servers, for about so many requests.
// Burstiness is the variance of the arrivals in a second over their mean. The limiter's rate grows
// with the servers. The places in a queue and the limiter's burst do not, as no test shows that they would.
func (m Model) Forecast(scale, rate, burstiness float64, requests int) *Outcome {
	m, part := m.resized(scale)
	rate *= part
	// The start from empty is forgotten after some tens of service times.
	warmUp := int(math.Min(30*rate*m.FullHold(), float64(requests)))
	return m.simulate(Load{Rate: rate, Burstiness: burstiness, firstLap: typicalLap}, 1, requests+warmUp, warmUp)
}

// resized is whole groups that stand for scale times the servers when they get a part of the load.
func (m Model) resized(scale float64) (whole Model, part float64) {
	servers := scale * float64(m.Servers)
	simulated := min(max(1, int(servers+1e-9)), mostSimulated)
	m.Group = max(m.Group, m.Replica)
	if m.Pooled || simulated < m.Group {
		m.Group = simulated
	}
	m.Servers = simulated / m.Group * m.Group
	part = float64(m.Servers) / servers
	m.Limiter.Rate *= scale * part
	return m, part
}

// Slower is the model for requests that take longer, with all the extra time spent in a server. It allows a standard error for that.
func (m Model) Slower(times *Times) Model {
	hold := m.Hold + max(times.mean-m.Times.mean, 0) + math.Hypot(times.meanError(), m.Times.meanError())
	m.Limiter.Rate *= m.Hold / hold
	// Slowing that was within the clock's jitter is not magnified.
	m.Slowing = max(0, m.Slowing-2*clockTolerance/m.Hold)
	m.Times, m.Hold = times, hold
	return m
}

// Serves is the successes that the model gives to a load of a set length, from empty.
func (m Model) Serves(load Load) float64 {
	const rounds = 8
	return m.simulate(load, rounds, fineSimulation, 0).Served() * load.Seconds
}
