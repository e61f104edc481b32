package study

import (
	"context"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// A Driver offers load to a target: over the network, across shards, or in
// simulation. What a study does next may depend only on the steps that come
// back and never on the clock, since every shard of a run decides for itself
// and they must agree.
type Driver interface {
	// Offer runs one step, waits for its last reply and adds it to the run.
	// After an error the run is over.
	Offer(context.Context, Trial) (*result.Step, error)
}

// Trial is one step of a study.
type Trial struct {
	result.Load
	// Size is copied to the step.
	Size int
	// Requests, if set, ends the step once so many have been sent.
	Requests int
	// Within, if set, is when replies that have still not come are given up.
	Within time.Duration
	// Enough, if set, is shown the step so far about twice a second, and ends it early by returning true.
	Enough func(*result.Step) bool
}
