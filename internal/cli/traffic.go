package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/traffic"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// trafficInput is --traffic, and what was read from it.
type trafficInput struct {
	name     string
	unit     traffic.Unit
	read     *result.Traffic
	findings []result.Finding
}

func (j *sizeJob) addTrafficFlags(f *pflag.FlagSet) {
	f.StringVar(&j.traffic.name, "traffic", "",
		"size for the traffic in this `file`: a rate or a count for each interval, or one row for each request")
	f.StringVar((*string)(&j.traffic.unit), "traffic-unit", "",
		"the `unit` of the traffic's numbers, where its header does not say: qps or count")
	f.Float64Var(&j.goal.Growth, "growth", 0, "multiply the traffic by this `factor`, such as 1.5")
}

// trafficFlags say which traffic to size for. They need no target, so they go with --from too.
func (j *sizeJob) trafficFlags() []string {
	flags := []string{"traffic", "traffic-unit", "growth"}
	if isTable(j.traffic.name) {
		return append(flags, warehouseFlags...)
	}
	return flags
}

// readTraffic reads --traffic, if it was given. It comes before the target is woken, so that a bad file costs nothing.
func (j *sizeJob) readTraffic(ctx context.Context, a *app) (err error) {
	in := &j.traffic
	switch {
	case j.latency > 0 && j.from == "": // the formula takes no traffic, and refuses these flags itself
		return nil
	case j.goal.PeakQPS > 0 && j.goal.Growth > 0 && (in.name != "" || j.from != "" || j.payload.Replay != ""):
		return errors.New("--peak-qps and --growth both scale the traffic; give one of them")
	case in.name == "" && j.from == "" && j.payload.Replay == "":
		return j.refuse("without --traffic", "traffic-unit", "growth")
	case in.name == "":
		return j.refuse("without --traffic", "traffic-unit")
	case in.name == "-" && (j.payload.Replay == "-" || slices.Contains(j.payload.Files, "-")):
		return errors.New("standard input can hold the traffic or the requests, not both; save one in a file")
	}
	if err := in.unit.Check(); err != nil {
		return err
	}
	switch {
	case in.read != nil: // the demo brings its own
	case isTable(in.name):
		err = in.readTable(ctx, a, &j.options)
	default:
		err = in.readFile(ctx, a)
	}
	if err != nil {
		return fmt.Errorf("--traffic: %w", err)
	}
	a.say("Traffic  %s: %.0f requests in %s, read as %s", in.read.Source, in.read.Requests(),
		traffic.Length(in.read.Span()), in.read.ReadAs)
	return nil
}

func (in *trafficInput) readFile(ctx context.Context, a *app) error {
	if in.name == "-" && a.keyboard() != nil {
		a.say("Reading the traffic from the keyboard, until Ctrl-D.")
	}
	file, err := interruptible(ctx, func() (file trafficInput, err error) {
		file.read, file.findings, err = traffic.Read(in.name, a.stdin, in.unit)
		return file, err
	})
	in.read, in.findings = file.read, file.findings
	return err
}

func (in *trafficInput) readTable(ctx context.Context, a *app, o *options) error {
	client, err := a.openWarehouse(ctx, o)
	if err == nil {
		in.read, in.findings, err = client.Traffic(ctx, in.name, in.unit)
	}
	return err
}

// loadTraffic puts what readTraffic read into a run, in place of any traffic that the run had and of its growth.
// The goal's peak follows from the traffic, or else the traffic is scaled to the peak that was given.
func (j *sizeJob) loadTraffic(run *result.Run) error {
	goal := &run.Plan.Goal
	if j.traffic.read != nil {
		run.Findings = append(slices.DeleteFunc(slices.Clone(run.Findings), func(f result.Finding) bool {
			return strings.HasPrefix(f.Code, traffic.FindingPrefix)
		}), j.traffic.findings...)
		// A baseline that was saved with the run described other traffic.
		run.Traffic, goal.Growth, goal.BaselineQPS = j.traffic.read, 0, j.goal.BaselineQPS
	}
	if run.Traffic == nil {
		return j.refuse("to a run that has no traffic, unless --traffic gives some", "growth")
	}
	goal.Growth, goal.Burstiness = cmp.Or(j.goal.Growth, goal.Growth), 0
	if goal.PeakQPS = sizing.PeakOf(run); goal.PeakQPS == 0 {
		return fmt.Errorf("%s has no requests; export a stretch in which the target was used", run.Traffic.Source)
	}
	switch peak := j.goal.PeakQPS; {
	case peak > 0 && peak < goal.PeakQPS && j.traffic.read != nil:
		return fmt.Errorf("--peak-qps %s is below the traffic's own peak of %s; leave it out, or shrink the traffic "+
			"with --growth", rate(peak), rate(goal.PeakQPS))
	case peak > 0:
		goal.Growth, goal.PeakQPS = cmp.Or(goal.Growth, 1)*peak/goal.PeakQPS, peak
	}
	return nil
}

// loadLiveTraffic is loadTraffic for a test that is about to start, whose replay is its traffic if no other is given.
func (j *sizeJob) loadLiveTraffic(s *session) (err error) {
	if trace := s.run.Payload.Trace; trace != nil && j.traffic.read == nil {
		source := filepath.Base(s.run.Payload.Files[0].Name)
		if s.run.Traffic, err = traffic.FromTimes(source, s.bodies.Start, s.bodies.Times); err != nil {
			return err
		}
		s.run.Traffic.Exact = trace.Requests == trace.Logged
	}
	return j.loadTraffic(s.run)
}
