package study

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
	"github.com/loadtest/loadtest/pkg/slo"
)

// mostLate is how far from the agreed start a shard may begin, by being late or by its clock's skew.
const mostLate = 100 * time.Millisecond

// Summarize concludes from a run, which lacks nothing but what it says it lacks. It is pure.
func Summarize(run *result.Run) *report.Summary {
	doubts := doubtsAbout(run)
	if missing := run.MissingShards(); len(missing) > 0 {
		doubts = append(doubts, result.Error.Findingf("missing_shard",
			"Of %d shards, these are missing: %v. The run holds only part of the load; merge them all, or run the test again.", run.Shards[0].Of, missing))
	}
	return summarize(run, doubts)
}

// SummarizeShard concludes from one shard's part of a run, as far as that goes.
func SummarizeShard(run *result.Run) *report.Summary {
	part := *run
	part.Findings = append(slices.Clip(run.Findings), result.Note.Findingf("one_shard",
		"This is shard %d of %d, and its figures cover its own requests. Run `loadtest merge` on all the shards for the result.",
		run.Shards[0].Index, run.Shards[0].Of))
	if run.Command == result.CommandSize {
		s := describe(&part)
		return conclude(s, doubtsAbout(run))
	}
	return summarize(&part, doubtsAbout(run))
}

// doubtsAbout lists what keeps a run from saying anything about its target.
func doubtsAbout(run *result.Run) []result.Finding {
	var doubts []result.Finding
	if run.Partial {
		doubts = append(doubts, result.Error.Findingf("partial", "The run ended early: %s. What was measured until then is kept.",
			cmp.Or(run.Stopped, "it was killed, or is still going")))
	}
	for _, shard := range run.Shards {
		if off := shard.Late + shard.Skew.Abs(); off > mostLate {
			doubts = append(doubts, result.Error.Findingf("late_shard",
				"Shard %d started %v away from the others. Give a later --start-at, and check that the machines' clocks agree.",
				shard.Index, off.Round(time.Millisecond)))
		}
	}
	return doubts
}

func summarize(run *result.Run, doubts []result.Finding) *report.Summary {
	s := describe(run)
	switch run.Command {
	case result.CommandRun:
		judgeMeasured(s, run)
	case result.CommandSize:
		s.Findings = append(s.Findings, platform.Review(run)...)
		if len(doubts) == 0 {
			advise(s, run)
		}
		showBestStep(s, run)
	case result.CommandCheck:
		s.Findings = append(s.Findings, platform.Review(run)...)
		if slices.ContainsFunc(s.Findings, isError) {
			s.Verdict = result.Fail
		}
	}
	if run.Command != result.CommandCheck && slices.ContainsFunc(run.Findings, isError) {
		s.Verdict = slo.Worst(s.Verdict, result.Invalid)
	}
	return conclude(s, doubts)
}

func isError(f result.Finding) bool { return f.Severity == result.Error }

func describe(run *result.Run) *report.Summary {
	s := &report.Summary{
		Format: result.Format, Command: string(run.Command), Verdict: result.Pass, Partial: run.Partial, Start: run.Start,
		Findings: append([]result.Finding{}, run.Findings...),
		Plan:     &run.Plan, Target: &run.Target, Payload: &run.Payload, Client: &run.Client, Probe: &run.Probe, Shards: run.Shards,
		Spikes: spikes(run.Steps),
	}
	for _, step := range run.Steps {
		figures := report.StepFigures{Load: step.Load, Size: step.Size, Figures: report.FiguresOf(step)}
		if step.Purpose != result.Warmup && step.Counts.Scheduled > 0 {
			figures.Verdict = slo.Try(step, run.Plan.Objectives)
		}
		s.Steps = append(s.Steps, figures)
	}
	return s
}

func conclude(s *report.Summary, doubts []result.Finding) *report.Summary {
	if len(doubts) > 0 {
		s.Verdict = result.Invalid
	}
	s.Findings = slices.Insert(s.Findings, 0, doubts...)
	SortFindings(s)
	return s
}

// SortFindings puts the gravest first, and drops repeats.
func SortFindings(s *report.Summary) {
	order := []result.Severity{result.Error, result.Warning, result.Note}
	slices.SortStableFunc(s.Findings, func(a, b result.Finding) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
	seen := map[result.Finding]bool{}
	s.Findings = slices.DeleteFunc(s.Findings, func(f result.Finding) bool {
		repeat := seen[f]
		seen[f] = true
		return repeat
	})
}

// judgeMeasured holds the measured stages to the objectives, together and one by one.
func judgeMeasured(s *report.Summary, run *result.Run) {
	stages := run.StepsFor(result.Measure)
	whole := result.Sum(stages)
	judgement := slo.Judge(whole, run.Plan.Objectives)
	s.Figures, s.Objectives, s.Verdict = new(report.FiguresOf(stages...)), judgement.Checks, judgement.Verdict
	s.Findings = slices.Concat(s.Findings, judgement.Findings, slo.ClientHealth(whole, run.Client, len(run.Shards)))
	judgeBacklog(s, run)
	if len(stages) < 2 {
		return
	}
	for i, stage := range stages {
		if broken := slo.ClearlyBroken(stage, run.Plan.Objectives); len(broken) > 0 {
			s.Verdict = result.Fail
			s.Findings = append(s.Findings, result.Error.Findingf("stage_failed", "Stage %d (%s) broke %v.", i+1, stage.Name, broken))
		} else if shortfalls := slo.ClientShortfalls(stage); len(shortfalls) > 0 && s.Verdict == result.Pass {
			s.Verdict = result.Invalid
			s.Findings = append(s.Findings, shortfalls...)
		}
	}
}

// judgeBacklog fails a run that fell behind, as a whole or in any stage but a spike from which it recovered.
func judgeBacklog(s *report.Summary, run *result.Run) {
	readings := []slo.Reading{slo.Read(run.StepsFor(result.Measure)...)}
	for i, step := range run.Steps {
		recovered := slices.ContainsFunc(s.Spikes, func(spike report.Spike) bool { return spike.Step == i && spike.Recovered })
		if step.Purpose == result.Measure && !recovered {
			readings = append(readings, slo.Read(step))
		}
	}
	for _, reading := range readings {
		if finding, ok := reading.KeepsUp(); !ok {
			s.Verdict, s.Findings = result.Fail, append(s.Findings, finding)
			return
		}
	}
}

// showBestStep heads a sizing with the step that says most: the last proof, or else the highest rate within the capacity that passed.
func showBestStep(s *report.Summary, run *result.Run) {
	var best *result.Step
	var bestRank, bestRate float64
	capacity := math.Inf(1)
	if r := s.Recommendation; r != nil && r.Capacity != nil {
		capacity = r.Capacity.PassQPS
	}
	for i, step := range run.Steps {
		rank, rate := 0.0, -step.PerSecond(step.Counts.Scheduled)
		switch {
		case s.Steps[i].Verdict == "" || step.Purpose == result.Vectors || step.Even:
			continue
		case step.Purpose == result.Verify:
			rank = float64(4 + i)
		case s.Steps[i].Verdict == result.Pass && step.Concurrency == 0 && step.Rate <= capacity:
			rank, rate = 3, -rate
		case s.Steps[i].Verdict == result.Pass && step.Concurrency == 0:
			rank = 2
		case s.Steps[i].Verdict == result.Pass:
			rank = 1
		}
		if best == nil || rank > bestRank || rank == bestRank && rate > bestRate {
			best, bestRank, bestRate = step, rank, rate
		}
	}
	if best == nil {
		return
	}
	s.Figures, s.Objectives = new(report.FiguresOf(best)), slo.JudgeTrial(best, run.Plan.Objectives).Checks
	s.FiguresOf = fmt.Sprintf("the %s step at %.0f QPS", best.Purpose, cmp.Or(best.Rate, s.OfferedQPS))
	s.Findings = append(s.Findings, slo.ClientHealth(best, run.Client, len(run.Shards))...)
}

func advise(s *report.Summary, run *result.Run) {
	if measured := run.StepsFor(result.Measure); len(measured) > 0 {
		if judgement := slo.Judge(result.Sum(measured), run.Plan.Objectives); judgement.Verdict == result.Invalid {
			s.Verdict, s.Findings = result.Invalid, append(s.Findings, judgement.Findings...)
			return
		}
	}
	advice := sizing.Advise(run)
	// Where the sizing speaks to a point of the review, it knows more.
	s.Findings = slices.DeleteFunc(s.Findings, func(f result.Finding) bool {
		return !slices.Contains(run.Findings, f) && slices.ContainsFunc(advice.Findings, func(later result.Finding) bool { return later.Code == f.Code })
	})
	// A proof during which someone else changed the target proves nothing.
	voided := slices.ContainsFunc(run.Findings, func(f result.Finding) bool { return f.Code == "not_verified" && isError(f) })
	if r := advice.Recommendation; voided && r != nil && r.Basis == sizing.BasisVerified {
		unproved := *run
		unproved.Steps = slices.DeleteFunc(slices.Clone(run.Steps), func(step *result.Step) bool { return step.Purpose == result.Verify })
		advice = sizing.Advise(&unproved)
	}
	s.Verdict, s.Recommendation, s.Findings = advice.Verdict, advice.Recommendation, append(s.Findings, advice.Findings...)
}
