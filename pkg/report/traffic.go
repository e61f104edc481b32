package report

import (
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/traffic"
	"github.com/loadtest/loadtest/pkg/sizing"
)

var roleNames = map[sizing.Role]string{
	sizing.RoleRecommended: "recommended",
	sizing.RoleNow:         "now",
	sizing.RoleFixed:       "no scaling",
	sizing.RoleLower:       "lower minimum",
	sizing.RoleZero:        "scale to zero",
}

func (s *source) traffic() *sizing.Traffic {
	if s.Recommendation == nil {
		return nil
	}
	return s.Recommendation.Traffic
}

// bill is a month's DBUs in dollars, and blank where they are not known.
func (s *source) bill(dbu float64) string {
	if c := s.Recommendation.Cost; c != nil && dbu > 0 {
		return dollars(dbu, c.DollarsPerDBU)
	}
	return ""
}

func (s *source) trafficSection(charts []chart) section {
	t := s.traffic()
	if t == nil {
		return section{}
	}
	length := traffic.Length(time.Duration(t.Seconds) * time.Second)
	sec := section{Title: "Traffic", Charts: charts}
	sec.Intro = oneLine(t.Source) + when(t.Growth != 1, " x "+amount(t.Growth)) + ": " + length + " with a mean of " +
		amount(t.MeanQPS) + " QPS and a peak of " + amount(t.PeakQPS) + "."
	ranges := labelled("Range", "Size", "A month", "Saves", "Bad minutes")
	ranges.Columns = append(ranges.Columns, words("At worst"))
	for _, r := range t.Ranges {
		chosen := r.Role == sizing.RoleRecommended
		ranges.add(roleNames[r.Role], between(whole(r.Min), whole(r.Max)), s.bill(r.DBUPerMonth),
			when(!chosen && s.Recommendation.TargetQPS == 0, wholePercent(r.Saving)), whole(r.BadMinutes), worstMoment(r.Worst)).Chosen = chosen
	}
	sec.add(ranges)
	thresholds := labelled("If it scales at", "A month", "Saves", "Bad minutes")
	for _, r := range t.Thresholds {
		thresholds.add(wholePercent(r.Threshold)+" use", s.bill(r.DBUPerMonth), wholePercent(r.Saving),
			whole(r.BadMinutes)).Chosen = r.Threshold == t.Autoscaling.Threshold
	}
	sec.add(thresholds)
	if len(t.Ranges) > 0 {
		sec.Notes = append(sec.Notes, "Bad minutes are those of the "+length+" that break an objective. "+
			"At worst is when, in UTC, and the share of requests that miss in those five minutes.")
	}
	if a := t.Autoscaling; a != nil {
		sec.Notes = append(sec.Notes, "The autoscaler aims at "+wholePercent(a.Threshold)+" use ("+string(a.ThresholdIs)+
			"), and new replicas serve after "+amount(a.DelaySeconds)+" s ("+string(a.DelayIs)+").")
	}
	return sec
}

func wholePercent(share float64) string { return whole(int(math.Round(100*share))) + "%" }

func worstMoment(m *sizing.Moment) string {
	if m == nil {
		return ""
	}
	at := m.At.Format("2 Jan 15:04") + ", "
	if m.MeanMillis > 0 {
		return at + millis(m.MeanMillis)
	}
	return at + percent(m.MissedShare)
}

// missMarks are the roles whose bad minutes are drawn.
var missMarks = []struct {
	role         sizing.Role
	label, color string
}{
	{sizing.RoleNow, "misses now", "red"},
	{sizing.RoleLower, "misses at the next lower minimum", "orange"},
	{sizing.RoleRecommended, "misses as recommended", "purple"},
}

func (s *source) trafficCharts() []chart {
	t := s.traffic()
	if t == nil || len(t.Timeline) < 2 {
		return nil
	}
	width := time.Duration(t.Timeline[1].Second) * time.Second
	c := chart{Title: "Traffic and capacity", Wide: true, X: "time", Start: t.Start.Unix(), Unit: "QPS"}
	c.Caption = "Each point is " + traffic.Length(width) + ". Capacity is the rate that would fill the size that " +
		"serves in its busiest minute. A dot marks a bad minute."
	for _, p := range t.Timeline {
		x := float64(p.Second)
		c.plot("traffic", "blue", "area", x, p.PeakQPS)
		if len(t.Ranges) > 0 {
			c.plot("capacity", "green", "line", x, p.CapacityQPS)
		}
		if slices.ContainsFunc(t.Ranges, func(r sizing.Range) bool { return r.Role == sizing.RoleNow }) {
			c.plot("capacity now", "grey", "dashed", x, p.NowCapacityQPS)
		}
	}
	for _, mark := range missMarks {
		for _, p := range t.Timeline {
			if slices.Contains(p.Missed, mark.role) {
				// Where the present size misses, it serves no more than its capacity, so the marks do not hide each other.
				y := p.PeakQPS
				if mark.role == sizing.RoleNow {
					y = min(y, p.NowCapacityQPS)
				}
				c.plot(mark.label, mark.color, "dots", float64(p.Second), y)
			}
		}
	}
	return []chart{c}
}
