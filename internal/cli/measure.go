package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/loadtest/loadtest/internal/cluster"
	"github.com/loadtest/loadtest/internal/compare"
	"github.com/loadtest/loadtest/internal/metrics"
	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// saveEvery bounds what a kill can lose.
const saveEvery = 2 * time.Second

// A loadJob is what tells run from size.
type loadJob interface {
	// plan completes the session's plan from what the probe and payload showed, and clears it with the user.
	plan(context.Context, *session) error
	offer(context.Context, *measurement) error
}

// measurement is a session under load.
type measurement struct {
	*session
	live   study.Live
	folder *result.Folder

	progress progress
	saved    time.Time
	latest   atomic.Pointer[result.Run]
	abort    context.CancelCauseFunc
}

// commonPlan reads the flags that every load has.
func (o *options) commonPlan() (plan result.Plan, err error) {
	plan = result.Plan{Arrivals: result.Arrivals(o.arrivals), Seed: o.payload.Seed, Goal: o.goal}
	if err := cmp.Or(o.checkNumbers(), o.checkTables()); err != nil {
		return plan, err
	}
	if plan.Goal.Overrides, err = o.parseOverrides(); err != nil {
		return plan, err
	}
	if o.flags.Lookup("arrivals") != nil && plan.Arrivals != result.Poisson && plan.Arrivals != result.Even {
		return plan, fmt.Errorf("--arrivals is poisson or even, not %q", o.arrivals)
	}
	plan.Objectives, err = slo.Parse(o.slo)
	return plan, err
}

// measure does all that run and size share, from sign-in to the report.
func (a *app) measure(ctx context.Context, o *options, command result.Command, plan result.Plan, job loadJob) (err error) {
	m := &measurement{}
	if m.live.Shard, m.live.StartAt, err = o.parseShard(); err != nil {
		return err
	}
	if err := m.checkStart(); err != nil {
		return err
	}
	if m.live.Shard != nil {
		if err := o.refuse("to one shard; compare the merged run", "baseline"); err != nil {
			return err
		}
	}
	gate, err := o.openGate()
	if err != nil {
		return err
	}
	if o.launched {
		m.live.Peers, ctx = cluster.Join(ctx, a.stdin, a.stdout)
	}
	// A taken folder shows before anything is sent, and a new default one is not left behind by a typing error.
	if o.out != "" {
		if m.folder, err = o.claimFolder(string(command)); err != nil {
			return err
		}
		defer m.folder.Release()
	}
	if m.session, err = a.open(ctx, o, command, plan); err != nil {
		return err
	}
	defer m.close()
	if err := refuseStreamObjectives(plan.Objectives); err != nil && !m.mayStream() {
		return err
	}
	m.attach()
	if err := m.live.AdoptConditions(ctx); err != nil {
		return err
	}
	if err := job.plan(ctx, m.session); err != nil {
		return err
	}
	if err := m.checkStart(); err != nil { // a cold start or a question may have taken its time
		return err
	}
	if err := m.offer(ctx, job); err != nil {
		return err
	}
	return m.conclude(gate)
}

// attach points the driver and its progress at the session.
func (m *measurement) attach() {
	m.progress.app = m.app
	m.live.Attacker, m.live.Payload, m.live.Run = m.attacker, m.bodies, m.run
	m.live.Quote, m.live.Observe, m.live.Vectors = m.target.Quote, m.observe, m.vectorBodies
}

// checkStart refuses a --start-at that has passed. A late shard goes on, so that merge can say what went wrong.
func (m *measurement) checkStart() error {
	if late := time.Since(m.live.StartAt); m.live.Shard == nil && !m.live.StartAt.IsZero() && late > 0 {
		return fmt.Errorf("--start-at passed %v ago; give a later time, with room for sign-in and any cold start", late.Round(time.Millisecond))
	}
	return nil
}

// offer runs the job's load. What ends it early becomes part of the run, and only a failure to begin is an error.
func (m *measurement) offer(ctx context.Context, job loadJob) (err error) {
	closeExports, err := m.openExports()
	if err != nil {
		return err
	}
	defer closeExports()
	if m.folder == nil {
		if m.folder, err = m.claimFolder(string(m.run.Command)); err != nil {
			return err
		}
	}
	m.run.Partial = true
	if err := m.folder.Save(m.live.Own()); err != nil {
		return err
	}
	if wait := time.Until(m.live.StartAt); wait > 0 {
		m.say("Starting in %v.", wait.Round(time.Second))
	}

	watched, stopWatching := m.target.Watch(ctx)
	defer stopWatching()
	watched, m.abort = context.WithCancelCause(watched)
	switch err := job.offer(watched, m); {
	case err == nil:
		m.run.Partial = false
	case errors.Is(err, context.Canceled):
		m.run.Stopped = "it was interrupted"
	case errors.Is(err, study.ErrTokenBudget):
		m.run.Stopped = fmt.Sprintf("it reached its budget of %d tokens, which --token-budget raises", m.run.Plan.Goal.TokenBudget)
	default:
		m.run.Stopped = m.recordable(err.Error())
	}
	return nil
}

func (m *measurement) observe(own *result.Run, settled bool) {
	m.latest.Store(own)
	m.progress.show(own.Steps, settled)
	if settled || time.Since(m.saved) >= saveEvery {
		m.saved = time.Now()
		if err := m.folder.Save(own); err != nil {
			m.abort(fmt.Errorf("it could not be saved (%w)", err))
		}
	}
}

// openExports starts the raw file and the Prometheus endpoint, where they were asked for.
func (m *measurement) openExports() (closeAll func(), err error) {
	var server io.Closer = io.NopCloser(nil)
	if m.metricsAddr != "" {
		var address string
		snapshot := func() []*result.Step { return cmp.Or(m.latest.Load(), &result.Run{}).Steps }
		if server, address, err = metrics.Serve(m.metricsAddr, snapshot); err != nil {
			return nil, fmt.Errorf("--metrics-addr: %w", err)
		}
		m.say("Metrics  http://%s/metrics", address)
	}
	if m.raw == "" {
		return func() { _ = server.Close() }, nil
	}
	file, err := os.OpenFile(m.raw, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--raw needs a new file: %w", err), server.Close())
	}
	m.live.Raw = result.NewRawExport(file)
	return func() {
		_ = server.Close()
		if err := errors.Join(m.live.Raw.Close(), file.Close()); err != nil {
			m.note(result.Error.Findingf("raw_export", "%s is not whole: %v. Give --raw a disk with more room or speed.", m.raw, err))
		}
	}, nil
}

func (m *measurement) conclude(gate func(compare.Entry)) error {
	run, summarize := m.live.Own(), study.Summarize
	if m.live.Shard != nil && m.live.Shard.Of > 1 {
		summarize = study.SummarizeShard
	}
	summary := summarize(run)
	gate(compare.Entry{Folder: m.folder.Dir(), Run: run, Summary: summary})
	save(m.folder, run, summary)
	if m.launched { // stdout belongs to the launcher
		m.exitCode = exitCodes[summary.Verdict]
		return nil
	}
	return m.show(m.json, summary, run)
}
