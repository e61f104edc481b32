package attack

import "time"

// Kind is how a scheduled request ended. Each ends in exactly one.
type Kind uint8

// The ways in which a request can end.
const (
	OK        Kind = iota // a 2xx that the Judge accepted
	Throttled             // a 429
	Failed                // any other reply, or none
	Unsent                // the client could not offer it
)

// Causes that the engine gives by itself. A Judge adds its own.
const (
	CauseTimeout     = "timeout"
	CauseConnect     = "connect_failed"
	CauseConnection  = "connection_lost"
	CauseOversize    = "reply_too_large"
	CauseIdleClose   = "idle_close"
	CauseInterrupted = "interrupted"

	CauseInFlight    = "max_in_flight"
	CauseDescriptors = "out_of_descriptors"
	CausePorts       = "out_of_ports"
	CauseBehind      = "client_behind"
)

// Outcome is what a reply meant.
type Outcome struct {
	Kind Kind
	// Cause is one of a small, fixed set of names. A success may carry one as a remark.
	Cause string
	// Detail is the server's or the system's own words. Like Server, it is
	// valid only until the Sample has been recorded.
	Detail []byte
	// Server names the backend that answered, where replies say so.
	Server []byte

	InputTokens, OutputTokens int
}

// Sample is one scheduled request. Its instants count from the start of the attack.
type Sample struct {
	Outcome
	Index int64 // place in the schedule
	Body  int   // place in Load.Bodies

	Due        time.Duration
	Sent       time.Duration
	FirstToken time.Duration // zero unless a stream carried text
	Done       time.Duration

	Status            int
	BytesOut, BytesIn int64
	// Resent is set if the request went again because the server was known not to have read it.
	Resent bool
	// Stall is the longest stall of this process that may have slowed the request or made it fail.
	// It is zero if there was none, or the Load has no Waited.
	Stall time.Duration
}

// Latency is what a caller would have waited: from due to the last byte.
func (s *Sample) Latency() time.Duration { return s.Done - s.Due }

// Service is the time from the send to the last byte.
func (s *Sample) Service() time.Duration { return s.Done - s.Sent }

// SendLag is how late the request left.
func (s *Sample) SendLag() time.Duration { return s.Sent - s.Due }

// A Sink receives every Sample of an attack.
type Sink interface {
	// Record is called from many goroutines. Senders are divided into a few
	// lanes, numbered from 0 and below MaxLanes, so that a Sink can keep one
	// lock for each. It must not keep s.
	Record(lane int, s *Sample)
}

// MaxLanes bounds the lane given to a Sink.
const MaxLanes = 64
