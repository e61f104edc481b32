package slo

import (
	"fmt"
	"math"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	mostUnsent = 0.001
	mostLag    = 10 * time.Millisecond
	// comfortableCPU is the share of its cores at which a client still sends on time.
	comfortableCPU = 0.6
	highCPU        = 0.85
)

// ClientShortfalls lists the ways in which the client failed to offer the load.
func ClientShortfalls(step *result.Step) []result.Finding {
	var findings []result.Finding
	unsent := fmt.Sprintf("%d of %d requests were never sent", step.Counts.Unsent, step.Counts.Scheduled)
	pause, paused := pauseOf(step)
	if paused {
		findings = append(findings, result.Error.Findingf("client_paused",
			"The client stood still %s, so the target did not get the planned load. "+
				"Run it again where it is not stopped (Ctrl-Z), suspended or short of CPU.", pause))
	}
	switch {
	case step.Count(attack.CauseDescriptors) > 0:
		findings = append(findings, result.Error.Findingf("client_descriptors",
			"The client ran out of file descriptors: %s. Raise the limit (ulimit -n) to at least %d.", unsent, inFlightNeeded(step)+100))
	case step.Count(attack.CausePorts) > 0:
		findings = append(findings, result.Error.Findingf("client_ports",
			"The client ran out of local ports: %s. Widen the range (net.ipv4.ip_local_port_range), use --http2, or add machines.", unsent))
	case float64(step.Counts.Unsent) <= mostUnsent*float64(step.Counts.Scheduled):
	case step.Count(attack.CauseInFlight) > 0:
		findings = append(findings, result.Error.Findingf("client_in_flight",
			"The client reached its limit of requests in flight: %s. Raise --max-in-flight to at least %d.", unsent, inFlightNeeded(step)))
	case !paused:
		findings = append(findings, result.Error.Findingf("client_unsent", "The client fell behind: %s. %s", unsent, whyLate(step)))
	}
	if lag := step.SendLag.Percentile(99); matters(lag, step) && !paused && !onlyHiccups(step) {
		findings = append(findings, result.Error.Findingf("client_lag",
			"Requests left late (p99 send lag %.1f ms), so the target did not see the planned arrivals. %s", result.Millis(lag), whyLate(step)))
	}
	return findings
}

// matters reports whether a delay in the client is long, both in itself and beside the target's time.
func matters(delay time.Duration, step *result.Step) bool {
	return delay > mostLag && delay > step.Service.Percentile(50)/10
}

// onlyHiccups reports whether a few brief stalls account for the send lag. They bunch requests and
// lengthen latency, so they cannot make a pass. They do bend the tail to which a size is fitted.
func onlyHiccups(step *result.Step) bool {
	return (step.Purpose == result.Measure || step.Purpose == result.Verify) &&
		step.SendLag.Percentile(99) < min(attack.ShortestPause, stallTurns*step.ClientWait.Max()) &&
		!matters(step.SendLag.Percentile(100*(1-mostStalled)), step)
}

// whyLate tells a client with too little CPU from one with too few connections.
func whyLate(step *result.Step) string {
	if step.ClientWait.Percentile(99) > min(mostLag, step.SendLag.Percentile(99))/2 {
		return "The client was short of CPU: stop other work on it, give it more cores, or lower the rate."
	}
	return fmt.Sprintf("Requests waited for a free connection. Raise --max-in-flight if it is under %d; otherwise the target stalled, "+
		"or was slow to accept connections (a longer --warmup opens more).", inFlightNeeded(step))
}

// starvation is how much of a service time at that percentile may be the client's own wait for CPU.
// A pause touches only some of the requests, and stallsExplain weighs those.
func starvation(step *result.Step, percentile float64) time.Duration {
	wait := step.ClientWait.Percentile(max(99, percentile))
	if matters(wait, step) && step.Stalled.Longest < attack.ShortestPause {
		return stallTurns * wait
	}
	return 0
}

// inFlightNeeded is Little's law on the slow end of the service times, with room for random arrivals.
func inFlightNeeded(step *result.Step) int {
	mean := step.PerSecond(step.Counts.Scheduled) * step.Service.Percentile(99).Seconds()
	return int(math.Ceil(mean+4*math.Sqrt(mean))) + 1
}

// ClientHealth remarks on the client's side of a step: its CPU, with the cores
// that the load would take, its connections, and any resent requests.
func ClientHealth(step *result.Step, client result.Client, shards int) []result.Finding {
	var findings []result.Finding
	busy := step.BusyCores()
	if client.Cores > 0 && step.Counts.Sent > 0 {
		perRequest := step.Effort.CPU / time.Duration(step.Counts.Sent)
		rate := step.PerSecond(step.Counts.Scheduled)
		cores := int(math.Ceil(rate * perRequest.Seconds() / comfortableCPU))
		switch perNode := max(1, client.Cores/max(shards, 1)); {
		case cores > client.Cores && len(ClientShortfalls(step)) > 0:
			findings = append(findings, result.Error.Findingf("client_cores",
				"At the measured %v of CPU a request, %.0f requests a second take about %d cores, and the client had %d. "+
					"Use a larger machine, or %d nodes like this one (--shard, or loadtest job).",
				perRequest.Round(100*time.Nanosecond), rate, cores, client.Cores, (cores+perNode-1)/perNode))
		case busy > highCPU*float64(client.Cores):
			findings = append(findings, result.Warning.Findingf("client_cpu",
				"The client kept %.1f of its %d cores busy, which can add to the times it measures. Give it more cores.", busy, client.Cores))
		}
	}
	if added := starvation(step, 99); added > 0 {
		findings = append(findings, result.Warning.Findingf("client_starved",
			"The client had to wait for CPU, so up to %.0f ms of the p99 service time is its own. Stop other work on it, or give it more cores.", result.Millis(added)))
	}
	if dials := step.Effort.Dials; dials > step.Counts.Sent/2 && dials > 2*step.Effort.Connections {
		findings = append(findings, result.Warning.Findingf("reconnects",
			"%d requests took %d new connections. The client opens at most %d a second for each core, which can cap the rate. "+
				"Turn on keep-alive in the server or proxy.", step.Counts.Sent, dials, attack.DialsPerCore))
	}
	if step.Counts.Resent > 0 {
		findings = append(findings, result.Note.Findingf("resent",
			"%d requests were sent again, because the server closed their connection without reading them. Each is counted once.", step.Counts.Resent))
	}
	return findings
}
