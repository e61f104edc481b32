package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/pkg/result"
)

// isNotice reports whether a finding changes how all else is to be read, and so stands above it.
func isNotice(f result.Finding) bool { return f.Code == "emulator" || f.Code == "partial" }

func (s *source) targetName() string {
	if s.Target == nil {
		return ""
	}
	return cmp.Or(s.Target.Name, s.Target.URL)
}

func (s *source) title() string {
	return "loadtest " + s.Command + when(s.targetName() != "", ": "+s.targetName())
}

func (s *source) label() string {
	return strings.ToUpper(string(s.Verdict)) + when(s.Partial, " (partial)")
}

// headline puts the verdict into a sentence.
func (s *source) headline() string {
	if len(s.Choices) > 0 {
		return s.choiceHeadline()
	}
	if s.Recommendation != nil && s.Recommendation.Headline != "" {
		return s.Recommendation.Headline
	}
	var sentences []string
	switch {
	case s.Command == string(result.CommandCheck) && s.Verdict == result.Pass && s.Probe != nil && s.Probe.Latency == 0:
		sentences = append(sentences, "The target was found, but not tried with a request, so it may still refuse one.")
	case s.Command == string(result.CommandCheck) && s.Verdict == result.Pass:
		sentences = append(sentences, "The target is ready for a load test.")
	case s.Command == string(result.CommandCheck):
		sentences = append(sentences, "The check found a problem.")
	case s.Verdict == result.Invalid && (s.Comparison == nil || s.Comparison.Verdict != result.Invalid):
		return "This run cannot be used to judge the target."
	case len(s.Objectives) > 0 && s.FiguresOf == "":
		sentences = append(sentences, s.objectivesSentence())
	}
	if s.Comparison != nil {
		sentences = append(sentences, comparisonSentence(s.Comparison))
	}
	return cmp.Or(strings.TrimSpace(strings.Join(sentences, " ")), "See the findings.")
}

func (s *source) objectivesSentence() string {
	var broken []string
	for _, check := range s.Objectives {
		if check.Verdict == result.Fail {
			broken = append(broken, check.Objective)
		}
	}
	load := ""
	if s.Figures != nil {
		load = " over " + counted(s.Requests.Sent, "request", "requests") + " in " + seconds(s.Seconds)
	}
	switch {
	case len(broken) > 0:
		return "The target broke " + list(broken...) + load + "."
	case s.Verdict == result.Pass:
		return "The target met every objective" + load + "."
	case s.found("backlog"):
		return "The target did not keep up with the load."
	case s.found("empty_results"):
		return "Most of the target's answers were empty."
	case slices.ContainsFunc(s.Steps, func(step StepFigures) bool { return step.Verdict == result.Fail }):
		return "The target broke an objective in one stage or more."
	}
	return ""
}

func (s *source) found(code string) bool {
	return slices.ContainsFunc(s.Findings, func(f result.Finding) bool { return f.Code == code })
}

func (s *source) notices() []string {
	var notices []string
	if s.Partial && !s.found("partial") {
		notices = append(notices, "This run did not end as planned"+when(s.run.Stopped != "", " ("+s.run.Stopped+")")+
			". Its figures cover only what had been recorded.")
	}
	for _, finding := range s.Findings {
		if isNotice(finding) {
			notices = append(notices, finding.Message)
		}
	}
	return notices
}

func (s *source) keyFacts() []fact {
	if s.Recommendation != nil {
		return s.recommendationFacts()
	}
	if !s.measured() || s.FiguresOf != "" {
		return nil
	}
	facts := []fact{{"Served", amount(s.ServedQPS) + " QPS", "of " + amount(s.OfferedQPS) + " offered"}}
	if p := s.Latency; p != nil {
		facts = append(facts, fact{"p50", millis(p.P50), "mean " + millis(p.Mean)}, fact{"p99", millis(p.P99), "slowest " + millis(p.Max)})
	}
	if p := s.FirstToken; p != nil {
		facts = append(facts, fact{"First token p99", millis(p.P99), "median " + millis(p.P50)})
	}
	if c := s.Requests; c.Sent > 0 {
		facts = append(facts, fact{"Errors", percent(c.ErrorShare()),
			list(whole(c.Throttled)+" throttled", whole(c.Failed)+" failed", when(c.Unsent > 0, "besides "+whole(c.Unsent)+" unsent"))})
	}
	return facts
}

func (s *source) findingsSection() section {
	order := []result.Severity{result.Error, result.Warning, result.Note}
	findings := slices.DeleteFunc(slices.Clone(s.Findings), isNotice)
	slices.SortStableFunc(findings, func(a, b result.Finding) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
	return section{Title: "Findings", Findings: findings}
}

func (s *source) objectivesSection() section {
	t := labelled("Objective", "Observed")
	t.Columns = append(t.Columns, words("Result"))
	for _, check := range s.Objectives {
		r := t.add(check.Objective, s.observed(check), string(check.Verdict))
		r.Tone, r.Note = check.Verdict, check.Reason
	}
	sec := section{Title: "Objectives", Scope: s.FiguresOf}
	sec.add(t)
	return sec
}

// observed gives every digit where rounding would make a figure look equal to its limit.
func (s *source) observed(check result.Check) string {
	if check.Observed == nil {
		return "none"
	}
	value := *check.Observed
	text, unit := number(value), " "+check.Unit
	if check.Unit == "%" {
		text, unit = strings.TrimSuffix(percent(value/100), "%"), "%"
	}
	for _, o := range s.objectives() {
		if limit := cmp.Or(o.Share*100, result.Millis(o.Limit)); o.String() == check.Objective && amount(limit) == amount(value) {
			text = exact(value)
		}
	}
	return text + unit
}

func (s *source) objectives() []result.Objective {
	if s.Plan == nil {
		return nil
	}
	return s.Plan.Objectives
}

func (s *source) previewSection() section {
	sec := section{Title: "Request bodies"}
	if len(s.Preview) > 0 {
		bodies := make([]string, len(s.Preview))
		for i, body := range s.Preview {
			bodies[i] = oneLine(body)
		}
		sec.Code = []code{{Title: "How the first bodies begin", Language: "json", Text: strings.Join(bodies, "\n")}}
	}
	return sec
}
