package queueing

import (
	"math"

	"github.com/loadtest/loadtest/pkg/result"
)

// Observation is a measured step. Its times are those of the requests that were served.
type Observation struct {
	Load
	// Requests and Refused are those of all the steps that offered the load, which lasted for Total seconds.
	Requests, Refused, Total float64
	// RefusedDoubt is the standard error of Refused, where that had to be estimated.
	RefusedDoubt float64
	// Saturated is set if the target had more than it could take, and Served is then the rate that it kept up.
	Saturated                     bool
	Served                        float64
	Latency, FirstToken, PerToken result.Histogram
	// Silences are the long gaps between successes.
	Silences result.Histogram
}

func (o *Observation) succeeded() float64 { return o.Requests - o.Refused }

// perRound is the requests in one step of the load.
func (o *Observation) perRound() float64 { return max(o.Requests*o.Seconds/o.Total, 1) }

// No real server is its model, so differences under these count for little however many requests show them.
const (
	rateTolerance    = 0.01
	timeTolerance    = 0.02
	refusalTolerance = 0.06
	waitTolerance    = 0.05
	// clockTolerance, in seconds, is the client's and the kernel's own jitter.
	clockTolerance = 0.0005
)

// Refusals come in runs while a group stays full, so they are more variable than independent ones:
// by half with no queue, and several times with one that is as long as a request.
const leastClustering, mostClustering = 1.5, 5

// shares are the quantiles that are compared. Neighbours move together, so each counts for half a test.
var shares = []float64{0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 0.998}

const quantileWeight = 0.5

// quantile is a measured one, with its standard error on either side and its value for a request that is alone.
type quantile struct{ value, below, above, alone float64 }

// yardstick holds simulations to one observation.
type yardstick struct {
	*Observation
	rounds, requests int
	// rateError and waitError are the standard errors of the throughput and of a wait, as shares of each.
	rateError, waitError float64
	// servedError is that of the count that a full target serves, which varies far less than its refusals would by chance.
	servedError float64
	// inflation adds the simulation's own variance to the measurement's.
	inflation  float64
	clustering float64
	clocks     [3][]quantile
}

// A simulation takes five times the measured requests, so that its noise is the smaller, up to a number that keeps a fit quick.
const (
	simulatedTimes                  = 5
	roughSimulation, fineSimulation = 3000, 50_000
	fineInAll                       = 160_000
)

// newYardstick needs the share of the target's capacity that the step used.
func newYardstick(o *Observation, times *Times, utilization float64, mostSimulated int) yardstick {
	// A round must outlast the time that the target takes to fill, and a backlog that grows is as long as its step.
	toFill := min(int(20*o.Served*o.Latency.Mean().Seconds()), fineInAll)
	y := yardstick{Observation: o, clustering: leastClustering, requests: max(mostSimulated, toFill)}
	y.rounds = int(math.Ceil(min(max(simulatedTimes*o.Requests, roughSimulation), float64(y.requests)) / o.perRound()))
	y.inflation = 1 + o.Requests/(float64(y.rounds)*min(o.perRound(), float64(y.requests)))
	served := max(o.succeeded(), 1)
	y.rateError = math.Hypot(rateTolerance, math.Sqrt(y.inflation/served)*times.deviation/times.mean)
	// The half is for the idle moments of servers that have no queue to draw on.
	y.servedError = math.Sqrt(y.inflation/served) * (0.5 + times.deviation/times.mean)
	// A queue forgets its state after about 1 / (1 - utilization)^2 requests, and a mean wait rests on the few
	// long excursions among them. A full queue or a closed loop does not wander.
	memory := 12 / math.Pow(1-min(utilization, 0.9), 2)
	if o.Saturated && utilization > 0.9 || o.Clients > 0 {
		memory = 12
	}
	y.waitError = min(1, math.Hypot(waitTolerance, math.Sqrt(y.inflation*memory/served)))
	for i, clock := range []struct {
		measured result.Histogram
		alone    *[strata]float64
	}{{o.Latency, &times.total}, {o.FirstToken, &times.first}, {o.PerToken, &times.perToken}} {
		if i == 0 || times.streams {
			y.clocks[i] = quantilesOf(clock.measured, clock.alone, y.inflation/served+1/times.samples)
		}
	}
	return y
}

// quantilesOf takes each quantile's error from the order statistics two standard errors to either side.
// Variance is one over the effective samples: those of the step, and those of the times that the simulation draws.
func quantilesOf(h result.Histogram, alone *[strata]float64, variance float64) []quantile {
	var all []quantile
	at := func(share float64) float64 { return h.Percentile(100 * min(max(share, 0), 1)).Seconds() }
	for _, share := range shares {
		const fewestBeyond = 3
		if (1-share)*float64(h.Count()) < fewestBeyond {
			break
		}
		value, reach := at(share), 2*math.Sqrt(share*(1-share)*variance)
		all = append(all, quantile{value, (value - at(share-reach)) / 2, (at(share+reach) - value) / 2, alone[int(share*strata)]})
	}
	return all
}

// tests is the distance that chance alone gives a true model.
func (y *yardstick) tests() float64 {
	return 1 + quantileWeight*float64(len(y.clocks[0])+len(y.clocks[1])+len(y.clocks[2]))
}

func (y *yardstick) simulate(m Model) *Outcome { return m.simulate(y.Load, y.rounds, y.requests, 0) }

// measure is the chi-squared distance of an outcome from the observation. Gross is set if
// they differ by more than chance and by enough to matter: a tenth in rate, a quarter in time or twice the refusals.
func (y *yardstick) measure(o *Outcome) (distance float64, gross bool) {
	const beyondChance = 4
	add := func(weight, difference, standardError float64, matters bool) {
		z := math.Abs(difference) / standardError
		distance += weight * huber(z)
		gross = gross || matters && z > beyondChance
	}
	// The throughput of a closed loop is its latency in another form, so it goes with the times.
	if y.Clients > 0 && !y.Latency.IsZero() {
		ratio := math.Log(max(o.Served(), 1e-9) * y.Total / max(y.succeeded(), 1))
		add(1, ratio, y.rateError, math.Abs(ratio) > 0.1)
	}
	measured, simulated := y.Refused/y.Requests, o.RefusedShare()
	share := (measured + simulated) / 2
	counting := y.countingError(measured, o)
	if y.Saturated && y.Clients == 0 {
		counting = min(counting, y.servedError*(1-share))
	}
	standardError := math.Hypot(counting, min(refusalTolerance*share, y.rateError*(1-share)))
	if y.Clients > 0 {
		// How often a refused client comes back depends on the client.
		standardError += share / 5
	}
	off := math.Abs(measured - simulated)
	add(1, off, math.Hypot(standardError, y.RefusedDoubt/y.Requests), off > min(2*share/3, 0.1*(1-share)) && off > 0.003)

	for i, tally := range []*Tally{&o.Latency, &o.FirstToken, &o.PerToken} {
		jitter := clockTolerance
		if tally == &o.PerToken {
			jitter /= 10 // it is shared out over a reply's tokens
		}
		for j, value := range tally.quantiles(shares[:len(y.clocks[i])]) {
			q := y.clocks[i][j]
			sampling, waited := q.below, max(value, q.value)-q.alone
			if value > q.value {
				sampling = q.above
			}
			if tally == &o.PerToken || shares[j] < 0.95 && float64(o.queued) < (1-shares[j])*float64(o.Requests)/10 {
				waited /= 4 // with no queue it is slowing, which follows how full a group is and wanders far less
			}
			standardError := math.Sqrt(square(sampling) + square(timeTolerance*q.value) + square(jitter) + square(y.waitError*max(waited, 0)))
			off := math.Abs(value - q.value)
			add(quantileWeight, off, standardError, shares[j] < 0.95 && off > min(value, q.value)/4+4*jitter)
		}
	}
	return distance, gross
}

// countingError is the standard error that makes the difference between two shares of refusals as many errors wide as
// its binomial deviance says. One run of refusals then counts heavily against a model that has none.
func (y *yardstick) countingError(measured float64, o *Outcome) float64 {
	// Half a refusal stands for those that the simulation was too short to meet.
	expected := (float64(o.Refused) + 0.5) / float64(o.Requests+1)
	term := func(p, q float64) float64 { return p * math.Log(max(p, 1e-300)/q) }
	independent := y.Requests / (y.clustering * y.inflation)
	deviance := 2 * independent * (term(measured, expected) + term(1-measured, 1-expected))
	if deviance < 1e-6 {
		return math.Sqrt(expected / independent)
	}
	return math.Abs(measured-expected) / math.Sqrt(deviance)
}

func square(x float64) float64 { return x * x }

// huber is z squared up to three standard errors and straight beyond, so that one hiccup cannot outweigh every other step.
func huber(z float64) float64 {
	const bend = 3
	if z <= bend {
		return z * z
	}
	return bend * (2*z - bend)
}
