package sizing

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// Traffic is what to expect when a run's traffic is played through the target.
type Traffic struct {
	Source  string    `json:"source"`
	Start   time.Time `json:"start"`
	Seconds int       `json:"seconds"`
	// Growth is already in the rates. The peak is the worst stretch, which starts at PeakAt.
	Growth  float64   `json:"growth"`
	MeanQPS float64   `json:"mean_qps"`
	PeakQPS float64   `json:"peak_qps"`
	PeakAt  time.Time `json:"peak_at"`

	// Autoscaling is nil for a target that has one size. Of several entities it is that of the slowest.
	Autoscaling *Autoscaling `json:"autoscaling,omitempty"`
	// Ranges are the recommended one and then its alternatives.
	Ranges []Range `json:"ranges,omitempty"`
	// Thresholds are the recommended range under an autoscaler that aims lower or higher.
	Thresholds []Range `json:"thresholds,omitempty"`
	// Timeline is the recommended range in equal stretches.
	Timeline  []Stretch  `json:"timeline,omitempty"`
	BreakEven *BreakEven `json:"break_even,omitempty"`
}

// Role is why a range is shown.
type Role string

// The roles.
const (
	RoleRecommended Role = "recommended"
	RoleNow         Role = "now"
	RoleFixed       Role = "fixed"
	RoleLower       Role = "lower_minimum"
	RoleZero        Role = "scale_to_zero"
)

// Range is a minimum and a maximum in the target's own unit, and what the traffic costs and meets with them.
type Range struct {
	Role      Role    `json:"role"`
	Min       int     `json:"min"`
	Max       int     `json:"max"`
	Threshold float64 `json:"threshold,omitempty"`
	MeanSize  float64 `json:"mean_size"`
	// DBUPerMonth is zero where the price is not known.
	DBUPerMonth float64 `json:"dbu_per_month,omitempty"`
	// Saving is the share of the recommended range's bill that this one saves. It is negative if it costs more.
	Saving float64 `json:"saving"`
	// BadMinutes are those of the traffic, and not of a month, that break an objective in five minutes that do.
	BadMinutes int     `json:"bad_minutes"`
	Worst      *Moment `json:"worst,omitempty"`
}

// Moment is the worst five minutes.
type Moment struct {
	// At is the minute in them with the most misses.
	At        time.Time `json:"at"`
	Objective string    `json:"objective"`
	// MissedShare is the share of requests that miss it, from 0 to 1. For an objective on a mean there is MeanMillis.
	MissedShare float64 `json:"missed_share,omitempty"`
	MeanMillis  float64 `json:"mean_ms,omitempty"`
}

// Stretch is a part of the traffic.
type Stretch struct {
	// Second is where it starts, from the start of the traffic.
	Second  int     `json:"second"`
	MeanQPS float64 `json:"mean_qps"`
	PeakQPS float64 `json:"peak_qps"`
	// CapacityQPS is what the recommended range can serve in the minute of the peak, and NowCapacityQPS the present.
	CapacityQPS    float64 `json:"capacity_qps"`
	NowCapacityQPS float64 `json:"now_capacity_qps,omitempty"`
	// Missed lists the roles with a bad minute in it. Of the lower minimums, it speaks of the highest.
	Missed []Role `json:"missed,omitempty"`
}

// BreakEven sets paying by the token against provisioned throughput.
type BreakEven struct {
	PerTokenDBU    float64 `json:"pay_per_token_dbu_per_month"`
	ProvisionedDBU float64 `json:"provisioned_dbu_per_month"`
	// MeanQPS is the mean rate at which paying by the token costs as much as that provisioned throughput.
	MeanQPS float64 `json:"mean_qps"`
	// Estimated is set where the provisioned side is arithmetic on tokens, as no such endpoint was tested.
	Estimated bool `json:"estimated,omitempty"`
}

// trial is the whole target played under a setting for each unit.
type trial struct {
	Range
	parts  []*playback
	missed misses
}

// Traffic plays the run's traffic under the recommended range and its alternatives.
// It is nil if the run has no traffic, or no answer.
func (d *Decision) Traffic() *Traffic {
	if d.demand == nil || d.obstacle != nil {
		return nil
	}
	d.chooseMinimums()
	t := &Traffic{
		Source: d.run.Traffic.Source, Start: d.moment(0), Seconds: len(d.demand.Rates), Growth: cmp.Or(d.goal.Growth, 1),
		MeanQPS: d.demand.Mean(), PeakQPS: d.goal.PeakQPS, PeakAt: d.peakAt,
	}
	var trials []trial
	if d.Size() > 0 && d.Basis != BasisFormula {
		trials = d.trials()
		for _, each := range trials {
			t.Ranges = append(t.Ranges, each.against(trials[0]))
		}
		t.Autoscaling = d.slowestAutoscaling()
	}
	if t.Autoscaling != nil && trials[0].Min < trials[0].Max {
		// The published design does not give the threshold, and autoscalers of its kind aim at 60 to 90%.
		for _, threshold := range []float64{0.6, 0.7, 0.8, 0.9} {
			t.Thresholds = append(t.Thresholds, d.try(RoleRecommended, func(u *unit) setting {
				return setting{least: u.least, most: u.most, threshold: threshold}
			}).against(trials[0]))
			t.Thresholds[len(t.Thresholds)-1].Threshold = threshold
		}
	}
	t.Timeline, t.BreakEven = d.timeline(trials), d.breakEven(t)
	return t
}

func (d *Decision) slowestAutoscaling() (slowest *Autoscaling) {
	for _, u := range d.units {
		if a := u.player.scaler; d.scales(u) && (slowest == nil || a.DelaySeconds > slowest.DelaySeconds) {
			slowest = &a
		}
	}
	return slowest
}

// trials start with the recommended range.
func (d *Decision) trials() []trial {
	all := []trial{d.try(RoleRecommended, func(u *unit) setting { return u.player.between(u.least, u.most) })}
	if !slices.ContainsFunc(d.units, func(u *unit) bool { return d.present(u).most == 0 }) {
		all = append(all, d.try(RoleNow, d.present))
	}
	if all[0].Min < all[0].Max {
		all = append(all, d.try(RoleFixed, func(u *unit) setting { return u.player.between(u.most, u.most) }))
	}
	if !slices.ContainsFunc(d.units, d.scales) {
		return all
	}
	last := all[0].Min
	for _, part := range []float64{1, 0.75, 0.5, 0.25, 0} {
		lower := func(u *unit) setting {
			if !d.scales(u) {
				return u.player.between(u.most, u.most)
			}
			return u.player.between(max(min(int(part*float64(u.least))/u.step*u.step, u.least-u.step), u.step), u.most)
		}
		least := 0
		for _, u := range d.units {
			least += lower(u).least
		}
		if least < last {
			all, last = append(all, d.try(RoleLower, lower)), least
		}
	}
	if d.run.Target.Endpoint == nil {
		return all
	}
	return append(all, d.try(RoleZero, func(u *unit) setting {
		s := u.player.between(u.step, u.most)
		s.toZero = true
		return s
	}))
}

// present is a unit's setting as it was found. Its maximum is zero if that is not known.
func (d *Decision) present(u *unit) setting {
	if index := d.run.Target.Index; index != nil {
		return u.player.between(index.TargetQPS, index.TargetQPS)
	}
	n := u.entity
	least, most := n.MinConcurrency+n.MinThroughput+n.ModelUnits, n.MaxConcurrency+n.MaxThroughput+n.ModelUnits
	s := u.player.between(min(max(least, u.step), most), most)
	s.toZero = n.ScaleToZero
	return s
}

func (d *Decision) try(role Role, settingOf func(*unit) setting) trial {
	t := trial{Range: Range{Role: role}}
	whole := newPlayback(len(d.demand.Rates), len(d.objectives))
	for _, u := range d.units {
		s := settingOf(u)
		part := u.player.play(s)
		whole.add(part)
		if t.parts, t.Max = append(t.parts, part), t.Max+s.most; !s.toZero {
			t.Min += s.least
		}
	}
	t.MeanSize, t.DBUPerMonth, t.missed = whole.meanSize(), d.monthlyDBU(t.parts), whole.misses()
	if t.BadMinutes = t.missed.count; t.BadMinutes == 0 {
		return t
	}
	o := d.units[0].player.objectives[t.missed.objective]
	t.Worst = &Moment{At: d.moment(t.missed.minute * queueing.Minute), Objective: d.objectives[t.missed.objective].String()}
	if o.IsShare() || o.Percentile > 0 {
		t.Worst.MissedShare = min(t.missed.spent*slo.Allowed(o), 1)
	} else {
		t.Worst.MeanMillis = t.missed.spent * result.Millis(o.Limit)
	}
	return t
}

// against sets the saving, by size where the price is not known.
func (t trial) against(recommended trial) Range {
	if t.Saving = 1 - t.MeanSize/recommended.MeanSize; recommended.DBUPerMonth > 0 {
		t.Saving = 1 - t.DBUPerMonth/recommended.DBUPerMonth
	}
	return t.Range
}

// monthlyDBU is the bill for each unit's playback, or zero if a price is not known.
func (d *Decision) monthlyDBU(parts []*playback) float64 {
	if d.run.Target.Kind == result.SearchIndex {
		return 0
	}
	var perHour float64
	for i, u := range d.units {
		price := d.limits.PriceOf(u.entity).DBU
		if price == 0 {
			return 0
		}
		perHour += price * parts[i].meanSize()
	}
	if endpoint := d.run.Target.Endpoint; endpoint != nil && len(endpoint.Entities) > 1 {
		// An entity with no traffic is billed at its minimum.
		for _, n := range endpoint.Entities {
			if n.TrafficPercent <= 0 && !n.ScaleToZero {
				perHour += d.limits.PriceOf(n).DBU * float64(n.MinConcurrency+n.MinThroughput+n.ModelUnits)
			}
		}
	}
	return perHour * platform.HoursPerMonth
}

// secondsPerMonth turns a mean rate into a month's requests.
const secondsPerMonth = platform.HoursPerMonth * 3600

// breakEven needs both prices. With no provisioned endpoint to go by, each minute's tokens are bought with room to spare.
func (d *Decision) breakEven(t *Traffic) *BreakEven {
	kind := d.run.Target.Kind
	if kind != result.Provisioned && kind != result.PayPerToken {
		return nil
	}
	each := d.requestDBU()
	b := &BreakEven{PerTokenDBU: each * t.MeanQPS * secondsPerMonth}
	if len(t.Ranges) > 0 {
		b.ProvisionedDBU = t.Ranges[0].DBUPerMonth
	} else {
		tokens := t.PeakQPS * TokensPerRequest(d.run).Total() / d.limits.MaxUse
		b.ProvisionedDBU, b.Estimated = tokens/1000*d.limits.ThroughputDBU*platform.HoursPerMonth, true
	}
	if each == 0 || b.ProvisionedDBU == 0 {
		return nil
	}
	b.MeanQPS = b.ProvisionedDBU / each / secondsPerMonth
	return b
}

// expect adds the traffic's bills to a cost.
func (d *Decision) expect(c *Cost, t *Traffic) {
	if c == nil || t == nil {
		return
	}
	if kind := d.run.Target.Kind; kind.UsesTokens() && kind != result.Provisioned {
		c.ExpectedPerMonth = d.requestDBU() * t.MeanQPS * secondsPerMonth
	}
	for _, r := range t.Ranges {
		switch r.Role {
		case RoleRecommended:
			c.ExpectedPerMonth = r.DBUPerMonth
		case RoleNow:
			c.NowPerMonth = r.DBUPerMonth
		default:
		}
	}
}

// timeline has half hours for a week, which is as much as a chart can show.
func (d *Decision) timeline(trials []trial) (timeline []Stretch) {
	const mostStretches = 336
	rates := d.demand.Rates
	width := (len(rates) + mostStretches - 1) / mostStretches
	if width > queueing.Minute {
		width = roundUpTo(float64(width), queueing.Minute)
	}
	for from := 0; from < len(rates); from += width {
		some := rates[from:min(from+width, len(rates))]
		peak, sum := slices.Max(some), 0.0
		for _, rate := range some {
			sum += float64(rate)
		}
		s := Stretch{Second: from, MeanQPS: hundredths(sum / float64(len(some))), PeakQPS: hundredths(float64(peak))}
		minute := (from + slices.Index(some, peak)) / queueing.Minute
		for i, t := range trials {
			switch {
			case t.Role == RoleRecommended:
				s.CapacityQPS = d.capacityIn(t, minute)
			case t.Role == RoleNow:
				s.NowCapacityQPS = d.capacityIn(t, minute)
			case t.Role == trials[i-1].Role:
				continue
			}
			if slices.Contains(t.missed.bad[from/queueing.Minute:(from+len(some)-1)/queueing.Minute+1], true) {
				s.Missed = append(s.Missed, t.Role)
			}
		}
		timeline = append(timeline, s)
	}
	return timeline
}

// capacityIn is the rate at which the first unit fills, at the lowest sizes of a minute.
func (d *Decision) capacityIn(t trial, minute int) float64 {
	rate := math.Inf(1)
	for i, u := range d.units {
		rate = min(rate, u.player.capacity(t.parts[i].minutes[minute].lowest)/u.share)
	}
	return hundredths(rate)
}

func hundredths(x float64) float64 { return math.Round(100*x) / 100 }
