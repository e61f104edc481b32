package sizing

import (
	"cmp"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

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
			t.Ranges = append(t.Ranges, d.against(each, trials[0]))
		}
		t.Autoscaling = d.slowestAutoscaling()
	}
	if t.Autoscaling != nil && trials[0].Min < trials[0].Max {
		// The published design does not give the threshold, and autoscalers of its kind aim at 60 to 90%.
		thresholds := []float64{0.6, 0.7, 0.8, 0.9, t.Autoscaling.Threshold}
		slices.Sort(thresholds)
		for _, threshold := range slices.Compact(thresholds) {
			other := d.try(RoleRecommended, func(u *unit) setting {
				return setting{least: u.least, most: u.most, threshold: threshold}
			})
			other.Threshold = threshold
			t.Thresholds = append(t.Thresholds, d.against(other, trials[0]))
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
	var means []float64
	for _, u := range d.units {
		s := settingOf(u)
		part, mean := u.player.play(s), u.biller.play(s).meanSize()
		whole.add(part)
		means, t.MeanSize = append(means, mean), t.MeanSize+mean
		if t.parts, t.Max = append(t.parts, part), t.Max+s.most; !s.toZero {
			t.Min += s.least
		}
	}
	t.DBUPerMonth, t.missed = d.monthlyDBU(means), whole.misses()
	if t.BadMinutes = t.missed.count; t.BadMinutes == 0 {
		return t
	}
	o := d.units[0].player.objectives[t.missed.objective]
	at := d.moment(t.missed.minute * queueing.Minute)
	t.Worst = &Moment{At: at, Objective: d.objectives[t.missed.objective].String()}
	if o.IsShare() || o.Percentile > 0 {
		t.Worst.MissedShare = min(t.missed.spent*slo.Allowed(o), 1)
	} else {
		t.Worst.MeanMillis = t.missed.spent * result.Millis(o.Limit)
	}
	return t
}

// against sets a trial's saving. Where the price is not known it goes by size, but an index's bill may not.
func (d *Decision) against(t, recommended trial) Range {
	if recommended.DBUPerMonth > 0 {
		t.Saving = 1 - t.DBUPerMonth/recommended.DBUPerMonth
	} else if d.run.Target.Kind != result.SearchIndex {
		t.Saving = 1 - t.MeanSize/recommended.MeanSize
	}
	return t.Range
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
			switch t.Role {
			case RoleRecommended:
				s.CapacityQPS = d.capacityIn(t, minute)
			case RoleNow:
				s.NowCapacityQPS = d.capacityIn(t, minute)
			default:
				if t.Role == trials[i-1].Role {
					continue // a minimum that is lower still
				}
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
