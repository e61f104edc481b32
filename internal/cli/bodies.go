package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	// sampledQueries are taken from an index when there is no payload.
	sampledQueries = 1000
	// embeddedQueries are embedded once, to compare text with vector queries.
	embeddedQueries = 200
)

func (s *session) makeBodies(ctx context.Context) (err error) {
	o := s.payload
	o.Target, o.Stdin = s.target.Description, s.stdin
	if o.Limit, err = payloadLimit(o.Target, s.run.Plan.Goal); err != nil {
		return err
	}
	if s.given("stream") {
		o.Stream = &s.stream
	}
	if !s.given("speed") {
		o.Speed = 0
	}
	if s.keyboard() != nil && slices.Contains(o.Files, "-") {
		s.say("Reading the payload from the keyboard, until Ctrl-D.")
	}
	if len(o.Files) > 0 || o.Replay != "" {
		s.bodies, err = s.loadPayload(ctx, o)
	} else if err = o.Check(); err != nil {
		return err
	} else if s.bodies, err = s.makeUpBodies(ctx, o); err != nil && ctx.Err() == nil && s.run.Command == result.CommandCheck {
		s.note(result.Warning.Findingf("not_probed", "No request was sent: %v.", err))
		return nil
	}
	if err != nil {
		return err
	}
	s.run.Payload = s.bodies.Info
	s.note(s.bodies.Findings...)
	for _, file := range s.bodies.Info.Files {
		s.say("Payload  %s, read as %s; request bodies: %d", file.Name, file.ReadAs, file.Bodies)
	}
	if s.bodies.Info.Synthetic != "" {
		s.say("Payload  synthetic: %s", s.bodies.Info.Synthetic)
	}
	if o.Target.Kind == result.CustomModel && s.bodies.Unenveloped() {
		s.target.ExpectBareOutput()
	}
	if s.bodies.Reranks {
		return s.target.UseReranker(ctx)
	}
	return nil
}

// payloadLimit is the platform's limit on a request to this target, or what --set has made it.
func payloadLimit(t result.Target, goal result.Goal) (payload.Limit, error) {
	limits := platform.LimitsWith(goal.Overrides)
	bytes, name, other := limits.PayloadBytes, "payload_bytes", "agent_payload_bytes"
	if t.Kind.UsesTokens() || t.Endpoint != nil && t.Endpoint.Agent {
		bytes, name, other = limits.AgentPayloadBytes, other, name
	}
	if goal.Overrides[other] > 0 && goal.Overrides[name] == 0 {
		return payload.Limit{}, fmt.Errorf("--set %s does not apply to this target, whose limit is %s", other, name)
	}
	return payload.Limit{Bytes: int(min(math.Ceil(bytes), math.MaxInt32)), Name: name}, nil
}

func (s *session) makeUpBodies(ctx context.Context, o payload.Options) (*payload.Set, error) {
	const giveOne = "give real requests with --payload FILE"
	switch {
	case o.Target.Kind == result.PlainURL || o.Target.Kind.UsesTokens():
		return nil, errors.New(giveOne)
	case o.Target.Index == nil:
		doc, err := s.target.OpenAPI(ctx)
		if err != nil {
			return nil, fmt.Errorf("the endpoint's schema cannot be read (%w), so %s", err, giveOne)
		}
		return payload.FromOpenAPI(doc, o)
	}
	sample, err := s.target.SampleIndex(ctx, sampledQueries)
	switch {
	case len(sample.Texts) > 0:
		return payload.FromTexts(sample.Texts, o)
	case len(sample.Vectors) > 0:
		return payload.FromVectors(sample.Vectors, o)
	case o.Target.Index.Dimension > 0:
		return payload.SeededVectors(o)
	case err != nil:
		return nil, fmt.Errorf("no queries can be made from the index (%w), so %s", err, giveOne)
	}
	return nil, errors.New("the index gave no rows to make queries of, so " + giveOne)
}

// mayStream reports whether any reply can be a stream, as a plain URL's can unasked.
func (s *session) mayStream() bool {
	return s.run.Target.Kind == result.PlainURL ||
		slices.ContainsFunc(s.bodies.Bodies, func(body []byte) bool { return gjson.GetBytes(body, "stream").Bool() })
}

// refuseStreamObjectives fails on an objective that only streamed replies can be held to.
func refuseStreamObjectives(objectives []result.Objective) error {
	for _, o := range objectives {
		if o.Metric == result.MetricFirstToken || o.Metric == result.MetricPerToken {
			return fmt.Errorf("--slo %s needs streamed replies; leave it out, or test a chat or completions endpoint with streaming on", o)
		}
	}
	return nil
}

// vectorBodies embeds some of the payload's texts, so that the index can be tested without its embedder.
func (s *session) vectorBodies(ctx context.Context) (*payload.Set, error) {
	vectors, err := s.target.Embed(ctx, s.bodies.Texts(embeddedQueries))
	if err != nil {
		s.note(result.Warning.Findingf("not_embedded", "The queries could not be embedded, to test the index alone: %v", err))
		return nil, err
	}
	return s.bodies.WithVectors(vectors)
}

// interruptible stops waiting for work that takes no context, such as reading stdin, once ctx ends.
func interruptible[T any](ctx context.Context, work func() (T, error)) (value T, err error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}
