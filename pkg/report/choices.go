package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// Choice is one of several ways to meet a goal. Figures that are not known are left out.
type Choice struct {
	// Name tells it from the others, and Folder holds its run.
	Name   string `json:"name"`
	Folder string `json:"folder"`
	Target string `json:"target"`
	// Serves gives the version and the hardware of each served entity.
	Serves string `json:"serves,omitempty"`
	// Rows is the mean number in a request. A body that has no rows counts as one.
	Rows    float64 `json:"rows"`
	PeakQPS float64 `json:"peak_qps"`

	// Verdict is that of its sizing at the goal. Cheapest is set only where no other option might cost less.
	Verdict  result.Verdict `json:"verdict"`
	Cheapest bool           `json:"cheapest,omitempty"`
	// Reason says why it fails, is in doubt or has no bill.
	Reason string `json:"reason,omitempty"`

	// P99Millis is that of a request at the peak. FillMillis is not part of it: the mean wait of a batch's first row.
	P99Millis  float64 `json:"p99_ms,omitempty"`
	FillMillis float64 `json:"batch_fill_ms,omitempty"`

	Bill               BillKind `json:"bill,omitempty"`
	DBUPerMonth        float64  `json:"dbu_per_month,omitempty"`
	DollarsPerMonth    float64  `json:"usd_per_month,omitempty"`
	PerMillionRequests float64  `json:"usd_per_million_requests,omitempty"`
	PerMillionRows     float64  `json:"usd_per_million_rows,omitempty"`

	Recommendation *sizing.Recommendation `json:"recommendation,omitempty"`
}

// BillKind says what a month is taken to hold.
type BillKind string

// The kinds of bill.
const (
	BillExpected BillKind = "expected" // the traffic given
	BillAtPeak   BillKind = "peak"     // the peak rate and its size, all month
)

func (s *source) cheapest() (Choice, bool) {
	if i := slices.IndexFunc(s.Choices, func(c Choice) bool { return c.Cheapest }); i >= 0 {
		return s.Choices[i], true
	}
	return Choice{}, false
}

func (c Choice) size() size {
	if c.Recommendation == nil {
		return size{}
	}
	return recommendedSize(c.Recommendation)
}

func (c Choice) monthly() string { return when(c.DollarsPerMonth > 0, dollars(c.DollarsPerMonth, 1)) }

// cents gives a price to the cent, or to two digits where it is under ten cents.
func cents(price float64) string {
	places := 2
	for shown := price; shown < 0.1 && places < 8; shown *= 10 {
		places++
	}
	return when(price > 0, english.Sprintf("$%.*f", places, price))
}

func (s *source) choiceHeadline() string {
	winner, named := s.cheapest()
	switch z := winner.size(); {
	case named && winner.DollarsPerMonth == 0:
		return "Only " + winner.Name + " meets the goal. Its price is not known."
	case named:
		return "The cheapest that meets the goal is " + winner.Name + ": " +
			list(when(z.high > 0, z.unit+" "+z.String()), winner.monthly()+" a month") + "."
	case s.Verdict == result.Fail:
		return "No option meets the goal."
	}
	return "Which option is cheapest is not settled. The findings say what would settle it."
}

func (c Choice) outcome() string {
	switch {
	case c.Cheapest:
		return "cheapest"
	case c.Verdict == result.Invalid:
		return "in doubt"
	case c.Verdict == result.Pass && c.DBUPerMonth == 0:
		return "no price"
	}
	return string(c.Verdict)
}

func (s *source) choicesSection() section {
	if len(s.Choices) == 0 {
		return section{}
	}
	first := s.Choices[0]
	has := func(is func(Choice) bool) bool { return slices.ContainsFunc(s.Choices, is) }
	byRows := has(func(c Choice) bool { return c.FillMillis > 0 }) // only a goal in rows has batches to fill
	counts, peak := "requests", amount(first.PeakQPS)+" QPS"
	if byRows {
		counts, peak = "rows", amount(first.PeakQPS*first.Rows)+" rows a second"
	}
	var objectives []string
	for _, o := range s.objectives() {
		objectives = append(objectives, o.String())
	}
	sec := section{Title: "Options", Intro: "Each is sized for a peak of " + list(peak, list(objectives...)) + "."}
	t := labelled("Option", "QPS", "Size", "p99 ms", "Fill ms", "A month", "1M "+counts)
	t.Columns = append(t.Columns, words("Result"))
	for _, c := range s.Choices {
		z, each := c.size(), c.PerMillionRequests
		if byRows {
			each = c.PerMillionRows
		}
		r := t.add(c.Name, when(byRows, amount(c.PeakQPS)),
			z.String()+when(z.unit != "concurrency" && z.high > 0, " "+z.unit),
			when(c.P99Millis > 0, number(c.P99Millis)), when(byRows, amount(c.FillMillis)),
			c.monthly(), cents(each), c.outcome())
		r.Chosen, r.Tone, r.Note = c.Cheapest, c.Verdict, c.Reason
		if has(func(other Choice) bool { return other.Target != c.Target || other.Serves != c.Serves }) {
			r.Note = strings.TrimSpace(list(c.Target, c.Serves) + ". " + c.Reason)
		}
	}
	sec.add(t)
	sec.Notes = slices.DeleteFunc([]string{
		when(has(func(c Choice) bool { return c.Bill == BillExpected }),
			"The bill compared is the one expected for the traffic given, with autoscaling."),
		when(has(func(c Choice) bool { return c.Bill == BillAtPeak }), "The bill compared is that of the peak, at the "+
			"maximum size, all month. For the bill of real traffic, give size or choose --traffic."),
		when(byRows, "Fill is how long a batch's first row waits for the rest, at the peak, if one caller gathers all "+
			"the rows. It is longer with less traffic or more callers, and is not in p99 or held to the objectives."),
	}, func(note string) bool { return note == "" })
	return sec
}

// advised is the recommendation to act on: the run's own, or that of the cheapest option.
func (s *source) advised() *sizing.Recommendation {
	winner, _ := s.cheapest()
	return cmp.Or(s.Recommendation, winner.Recommendation)
}
