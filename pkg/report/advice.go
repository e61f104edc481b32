package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/sizing"
)

var basisMeanings = map[sizing.Basis]string{
	sizing.BasisFormula:  "arithmetic alone, not tried under load",
	sizing.BasisModelled: "from measurements; not tried at this size",
	sizing.BasisMeasured: "seen under load in this run",
	sizing.BasisVerified: "held the peak at this size",
}

var bottleneckNames = map[sizing.Bottleneck]string{
	sizing.LimitNone:              "nothing",
	sizing.LimitModelLatency:      "the model's own latency",
	sizing.LimitNetwork:           "the caller's network",
	sizing.LimitWorkspaceQPS:      "the workspace's QPS limit",
	sizing.LimitWorkspaceParallel: "the workspace's limit on parallel requests",
	sizing.LimitGateway:           "a gateway rate limit",
	sizing.LimitTokenQuota:        "a token quota",
	sizing.LimitIndex:             "the index",
	sizing.LimitEmbedder:          "the embedding endpoint",
	sizing.LimitRoute:             "the route",
	sizing.LimitClient:            "the load generator",
}

// size is a target's size in whichever unit it is sold.
type size struct {
	low, high int
	unit      string
}

func (z size) String() string {
	return when(z.high > 0, between(whole(z.low), whole(z.high)))
}

func firstSize(sizes ...size) size {
	for _, z := range sizes {
		if z.high > 0 {
			return z
		}
	}
	return size{}
}

func sizeOf(e sizing.EntitySize) size {
	return firstSize(
		size{e.MinConcurrency, e.MaxConcurrency, "concurrency"},
		size{e.MinThroughput, e.MaxThroughput, "tokens/s"},
		size{e.ModelUnits, e.ModelUnits, "model units"})
}

func recommendedSize(r *sizing.Recommendation) size {
	return firstSize(size{r.TargetQPS, r.TargetQPS, "target_qps"}, sizeOf(sizing.EntitySize{
		MinConcurrency: r.MinConcurrency, MaxConcurrency: r.MaxConcurrency,
		MinThroughput: r.MinThroughput, MaxThroughput: r.MaxThroughput, ModelUnits: r.ModelUnits,
	}))
}

func (s *source) recommendationFacts() []fact {
	r := s.Recommendation
	var facts []fact
	if z := recommendedSize(r); z.high > 0 {
		facts = append(facts, fact{"Recommended", z.String(), list(z.unit,
			when(r.FormulaConcurrency > 0, "where QPS x latency gives "+whole(r.FormulaConcurrency)))})
	} else if r.FormulaConcurrency > 0 {
		facts = append(facts, fact{"QPS x latency", whole(r.FormulaConcurrency), "concurrency; not a recommendation"})
	}
	if r.Cost != nil && r.Cost.Recommended != nil {
		facts = append(facts, costFact(r.Cost))
	}
	if c := r.Capacity; c != nil {
		facts = append(facts, capacityFact(c))
	}
	if r.Bottleneck != "" && (r.Bottleneck != sizing.LimitUnknown || r.Basis != sizing.BasisFormula) {
		facts = append(facts, fact{Label: "Limited by", Value: cmp.Or(bottleneckNames[r.Bottleneck], string(r.Bottleneck))})
	}
	if r.Basis != "" {
		facts = append(facts, fact{"Basis", string(r.Basis), basisMeanings[r.Basis]})
	}
	return facts
}

func dollars(dbu, price float64) string { return english.Sprintf("$%.0f", dbu*price) }

func dollarsPerMonth(spend *sizing.Spend, price float64) string {
	return when(price > 0, between(dollars(spend.MinPerMonth, price), dollars(spend.MaxPerMonth, price)))
}

func dbuPerMonth(spend *sizing.Spend) string {
	return between(amount(spend.MinPerMonth), amount(spend.MaxPerMonth))
}

func costFact(c *sizing.Cost) fact {
	monthly := func(spend *sizing.Spend) string {
		return cmp.Or(dollarsPerMonth(spend, c.DollarsPerDBU), dbuPerMonth(spend)+" DBU")
	}
	f := fact{Label: "Cost a month", Value: monthly(c.Recommended)}
	if c.ExpectedPerMonth > 0 {
		f.Value = dollars(c.ExpectedPerMonth, c.DollarsPerDBU)
		f.Note = list("for this traffic", when(c.NowPerMonth > 0, "now "+dollars(c.NowPerMonth, c.DollarsPerDBU)))
		return f
	}
	if c.Now != nil {
		f.Note = "now " + monthly(c.Now)
	}
	return f
}

func capacityFact(c *sizing.Capacity) fact {
	f := fact{Label: "Capacity now", Value: amount(c.PassQPS) + " QPS"}
	switch {
	case c.PassQPS == 0 && c.FailQPS == 0:
		f.Value = "not found"
	case c.PassQPS == 0:
		f.Value = "under " + amount(c.FailQPS) + " QPS"
	case c.FailQPS == 0:
		f.Value, f.Note = "at least "+f.Value, "no rate failed"
	default:
		f.Value = between(amount(c.PassQPS), amount(c.FailQPS)) + " QPS"
	}
	f.Note = list(f.Note, when(c.SaturatedQPS > 0, "saturates at "+amount(c.SaturatedQPS)))
	return f
}

func (s *source) optionsSection() section {
	r := s.Recommendation
	if r == nil {
		return section{}
	}
	sec := section{Title: "Sizes"}
	unit := cmp.Or(recommendedSize(r).unit, "size")
	options := table{Columns: append(numbers(heading(unit), "At QPS", "p99 ms", "429s", "Use"), words("Goal"))}
	// Where all are at one rate, the introduction names it and a phone is spared a column.
	oneRate := len(r.Options) > 0 && !slices.ContainsFunc(r.Options, func(o sizing.Option) bool { return o.QPS != r.Options[0].QPS })
	if oneRate {
		sec.Intro = "What to expect of each size at " + amount(r.Options[0].QPS) + " QPS." +
			when(r.Traffic != nil, " The figures are for a steady rate; the goal covers the traffic's bursts too.")
	}
	for _, o := range r.Options {
		goal := cmp.Or(when(!o.Meets, "missed"), when(o.Recommended, "recommended"), "met")
		options.add(whole(o.Size), when(!oneRate, amount(o.QPS)), when(o.P99Millis > 0, number(o.P99Millis)),
			percent(o.Throttled), percent(o.Use), goal).Chosen = o.Recommended
	}
	sec.add(options)
	if len(r.Entities) > 1 {
		entities := labelled("Served entity", heading(unit))
		for _, e := range r.Entities {
			entities.add(e.Name, sizeOf(e).String())
		}
		sec.add(entities)
	}
	if slices.ContainsFunc(r.Options, func(o sizing.Option) bool { return !o.Meets }) {
		sec.Notes = append(sec.Notes, "A size also misses the goal if its use is over max_use, which is 80% unless set.")
	}
	if r.WorkloadSize != "" {
		sec.Notes = append(sec.Notes, "The nearest workload_size is "+r.WorkloadSize+".")
	}
	return sec
}

// heading capitalises a name, unless it is a field of an API.
func heading(name string) string {
	if strings.Contains(name, "_") {
		return name
	}
	return strings.ToUpper(name[:1]) + name[1:]
}

func (s *source) costSection() section {
	if s.Recommendation == nil || s.Recommendation.Cost == nil {
		return section{}
	}
	c, sec := s.Recommendation.Cost, section{Title: "Cost"}
	t := labelled("Size", "DBU an hour", "DBU a month", "A month at $"+exact(c.DollarsPerDBU)+" a DBU")
	add := func(name string, spend *sizing.Spend) {
		if spend != nil {
			t.add(name, between(amount(spend.MinPerHour), amount(spend.MaxPerHour)), dbuPerMonth(spend),
				dollarsPerMonth(spend, c.DollarsPerDBU)).Chosen = spend == c.Recommended
		}
	}
	add("now", c.Now)
	add("recommended", c.Recommended)
	if dbu := c.ExpectedPerMonth; dbu > 0 {
		t.add("expected", amount(dbu/platform.HoursPerMonth), amount(dbu), dollars(dbu, c.DollarsPerDBU))
	}
	sec.add(t)
	if c.Note != "" {
		sec.Notes = []string{c.Note}
	}
	return sec
}

var changeLanguages = map[string]string{"rest": "sh", "bundle": "yaml", "terraform": "hcl"}

func (s *source) changeSection() section {
	sec := section{Title: "The change"}
	if r := s.advised(); r != nil {
		for _, change := range r.Changes {
			sec.Code = append(sec.Code, code{change.Title, changeLanguages[change.Format], strings.TrimRight(change.Text, "\n")})
		}
	}
	return sec
}

func (s *source) workingSection() section {
	if s.Recommendation == nil {
		return section{}
	}
	return section{Title: "Working", Steps: s.Recommendation.Working}
}
