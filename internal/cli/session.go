package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/internal/warehouse"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

const (
	// longTimeout outlasts the platform's own limit on a request.
	longTimeout = 10 * time.Minute
	// metricsTimeout bounds a call whose answer the test can do without.
	metricsTimeout = 5 * time.Second
)

// session is a target that has been found and probed, and the run that will be made of it.
type session struct {
	*app
	*options
	run      *result.Run
	target   *target.Target
	network  target.Network
	bodies   *payload.Set // nil for a check with no payload
	attacker *attack.Attacker
	// before is the endpoint's last minute before the test, or nil if that cannot be read.
	before *result.ServerMetrics
	// resize is what the user has agreed to for --verify.
	resize *target.Resize
	// tables is the warehouse, once a payload has been read from it.
	tables *warehouse.Client
}

// open signs in, finds the target, makes the bodies and probes. It sends no load. Close the session afterwards.
func (a *app) open(ctx context.Context, o *options, command result.Command, plan result.Plan) (*session, error) {
	s := &session{app: a, options: o, run: &result.Run{
		Format: result.Format, Version: version(), Command: command, Start: time.Now().UTC(), Plan: plan, Findings: o.remarks,
	}}
	var err error
	if s.network, err = target.NewNetwork(o.caCert, a.secrets); err != nil {
		return nil, err
	}
	if err = s.resolve(ctx, s.network); err != nil {
		return nil, err
	}
	if err = s.checkKind(); err == nil {
		err = s.prepare(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// checkKind refuses the flags that this kind of target has no use for.
func (s *session) checkKind() error {
	if t := s.target.Description; t.Index != nil || t.Kind.UsesTokens() {
		if err := s.refuse("to an index or a token endpoint, only to a model that scores rows", "try-rows"); err != nil {
			return err
		}
	}
	return s.checkIndexFlags(s.target.Description)
}

// prepare makes the bodies, connects and probes.
func (s *session) prepare(ctx context.Context) error {
	if err := s.makeBodies(ctx); err != nil {
		if s.given("try-rows") {
			return fmt.Errorf("as --rows %s for --try-rows: %w", s.payload.Rows, err)
		}
		return err
	}
	if err := s.connect(ctx, s.network); err != nil || s.bodies == nil {
		return err
	}
	return s.probe(ctx)
}

func (s *session) close() {
	s.target.Close()
	if s.attacker != nil {
		s.attacker.Close()
	}
}

func (s *session) resolve(ctx context.Context, network target.Network) (err error) {
	spec := s.options.target
	if spec.Header, err = s.parseHeaders(); err != nil {
		return err
	}
	// A change in progress is what check is there to report, and is a diagnosis for an index.
	if spec.Logf = s.say; s.given("wait") || s.run.Command != result.CommandCheck && spec.Index == "" {
		spec.Wait = s.wait
	}
	s.target, err = target.Resolve(ctx, spec, network, s.secrets)
	return err
}

func (s *session) connect(ctx context.Context, network target.Network) (err error) {
	t, run := s.target, s.run
	run.Target = t.Description
	if s.attacker == nil {
		s.say("Target   %s (%s)\nRoute    %s: %s", run.Target.Name, kindNames[run.Target.Kind], routeNames[run.Target.Route], run.Target.URL)
	}
	timeout := attack.DefaultTimeout
	if run.Target.Kind.UsesTokens() {
		timeout = longTimeout
		run.Plan.Goal.TokenBudget = cmp.Or(run.Plan.Goal.TokenBudget, sizing.DefaultTokenBudget(run.Target.Kind))
	} else if err := s.refuse("to a target that uses no tokens", "token-budget"); err != nil {
		return err
	}
	config := attack.Config{
		URL: t.URL, Header: t.Header, Authorization: t.Authorization, Judge: t.Judge, TLS: network.TLS, Proxy: network.Proxy,
		HTTP2: s.http2, Timeout: cmp.Or(s.timeout, timeout), MaxInFlight: s.maxInFlight,
	}
	if s.attacker, err = attack.New(ctx, config); err == nil {
		// Several handshakes, since the quickest stands for the network's round trip.
		err = s.attacker.Warm(ctx, 4)
	}
	if err != nil {
		return explainConnection(err)
	}
	path := s.attacker.Path()
	run.Probe.RoundTrip = path.RoundTrip
	run.Client = result.Client{
		Host: hostname(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.GOMAXPROCS(0), Protocol: "HTTP/1.1",
		Proxy: path.Proxy, Addresses: path.Addresses, Timeout: config.Timeout, MaxInFlight: path.MaxInFlight,
	}
	if s.http2 {
		run.Client.Protocol = "HTTP/2"
	}
	return nil
}

func explainConnection(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w\nIf a private authority signed its certificate, trust that with --ca-cert FILE", err)
	}
	if _, network := errors.AsType[net.Error](err); network {
		return fmt.Errorf("%w\nCheck the host's name, your network, and HTTPS_PROXY if you need a proxy", err)
	}
	return err
}

var kindNames = map[result.TargetKind]string{
	result.CustomModel: "custom model", result.Features: "feature serving", result.SearchIndex: "AI Search index",
	result.Provisioned: "provisioned throughput", result.PayPerToken: "pay-per-token", result.External: "external model", result.PlainURL: "plain URL",
}

var routeNames = map[result.Route]string{
	result.Optimized: "optimized", result.Workspace: "workspace, not optimized", result.Direct: "direct, with no Databricks credentials",
}

func (s *session) probe(ctx context.Context) error {
	s.before = s.serverMetrics(ctx)
	prober := study.Prober{
		Attacker: s.attacker, Target: s.target, Body: s.bodies.Bodies[s.bodies.Order[0]], Timeout: longTimeout, Wait: s.wait, Logf: s.say,
		ThrottledIsFine: s.run.Command == result.CommandRun, Shown: s.run.Command == result.CommandCheck,
	}
	switch {
	case s.given("wait") && s.wait > 0:
		prober.Timeout = s.wait
	case s.given("timeout") && !s.run.Target.Endpoint.MaySleep():
		prober.Timeout = s.timeout
	}
	probe, err := prober.Probe(ctx)
	if errors.Is(err, target.ErrStreamOptions) {
		s.bodies = s.bodies.WithoutStreamOptions()
		s.run.Payload, prober.Body = s.bodies.Info, s.bodies.Bodies[s.bodies.Order[0]]
		s.note(result.Note.Findingf("no_stream_options", "The model refuses stream_options, so that field is left out."))
		probe, err = prober.Probe(ctx)
		probe.Requests++
	}
	if err != nil {
		return err
	}
	probe.RoundTrip = s.run.Probe.RoundTrip
	s.run.Probe = probe
	line := fmt.Sprint("Probe    answered in ", probe.Latency.Round(100*time.Microsecond))
	if probe.ColdStart > 0 {
		line += fmt.Sprint(", after a cold start of ", probe.ColdStart.Round(100*time.Millisecond))
	}
	s.say("%s", line)
	if s.run.Target.Index != nil && s.run.Command != result.CommandRun {
		s.timeIndex(ctx)
	}
	return nil
}

// timeIndex asks an index where a query's time goes.
func (s *session) timeIndex(ctx context.Context) {
	queries := make([][]byte, 5)
	if s.run.Command == result.CommandCheck {
		queries = queries[:1]
	}
	for i := range queries {
		queries[i] = payload.WithDebug(s.bodies.Bodies[s.bodies.Order[i%len(s.bodies.Order)]])
	}
	var err error
	if s.run.Probe.Index, err = s.target.IndexTimings(ctx, queries); err != nil {
		s.note(result.Note.Findingf("no_index_timings", "The index gave no timings of its own: %v", err))
	}
	s.run.Probe.Requests += len(queries)
}

func (s *session) serverMetrics(ctx context.Context) *result.ServerMetrics {
	ctx, cancel := context.WithTimeout(ctx, metricsTimeout)
	defer cancel()
	metrics, err := s.target.Metrics(ctx)
	if err != nil {
		return nil
	}
	return metrics
}

// note adds findings to the run.
func (s *session) note(findings ...result.Finding) {
	for _, f := range findings {
		f.Message = s.recordable(f.Message)
		s.run.Findings = append(s.run.Findings, f)
	}
}

// asSentences joins an error to its next step, which is on a line of its own.
var asSentences = strings.NewReplacer(".\n", ". ", "\n", ". ")

// recordable makes an error's words fit for a report.
func (s *session) recordable(text string) string { return asSentences.Replace(s.secrets.Scrub(text)) }
