package sizing

import (
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
)

// sizeConcurrency sizes a custom model, a feature serving endpoint or a plain URL.
func (d *Decision) sizeConcurrency() *problem {
	if p := d.screen(); p != nil {
		return p
	}
	units := d.entityUnits(func(n result.Entity) (int, int) { return n.MaxConcurrency, platform.ConcurrencyStep }, queueing.Known{})
	for _, u := range units {
		if u.tested == 0 || platform.Autoscales(u.entity) {
			u.scale = func(m queueing.Model, size int) float64 { return float64(size) / d.slotsServing(u, m) }
		}
	}
	if p := d.size(units...); p != nil {
		return p
	}
	largest, grows := 0, false
	for _, u := range units {
		largest, grows = max(largest, u.most), grows || u.most > u.tested
		if p := d.doubtGrowth(u); p != nil {
			return p
		}
	}
	switch {
	case d.tested() > 0 && grows, d.tested() == 0 && d.loaded.sum().Count(result.CauseConcurrency) > 0 && !d.heldPeak():
		d.Bottleneck = LimitConcurrency
	case d.tested() == 0 && !d.heldPeak():
		d.Bottleneck = LimitUnknown
	}
	d.doubtMetrics()
	d.excesses = d.limits.Excesses(d.run.Target.Endpoint, d.Size(), largest)
	return nil
}

// entityUnits fits a unit to each served entity that takes traffic, given its size under test and the step in which it is sold.
func (d *Decision) entityUnits(sizeOf func(result.Entity) (tested, step int), known queueing.Known) []*unit {
	entities := servingEntities(d.run.Target)
	if len(entities) == 0 {
		entities = []result.Entity{{TrafficPercent: 100, MinConcurrency: d.run.Target.Concurrency, MaxConcurrency: d.run.Target.Concurrency}}
	}
	named := len(entities) > 1 && len(slices.Concat(d.alone, d.loaded).sum().ByServer) > 0
	known.Outside = d.run.Probe.RoundTrip.Seconds()
	var units []*unit
	for _, n := range entities {
		u := &unit{entity: n, part: part{share: float64(n.TrafficPercent) / 100}}
		u.tested, u.step = sizeOf(n)
		u.scale, known.Servers = u.inProportion, min(max(n.MaxConcurrency, 0), mostSlots)
		if named {
			u.name = n.Name
		}
		units = append(units, u)
		if len(entities) == 1 || named {
			u.fitting = d.fit(u.part, known)
		}
	}
	if len(entities) > 1 && !named {
		d.fitAsOne(units, known)
	}
	return units
}

// fitAsOne covers replies that do not name their entity. It takes all to be equally fast, which gives a size to try and no more.
func (d *Decision) fitAsOne(units []*unit, known queueing.Known) {
	var tested int
	for _, u := range units {
		tested += u.tested
	}
	known.Servers = 0
	whole := d.fit(part{share: 1}, known)
	whole.fit.Misfits = nil
	for _, u := range units {
		u.fitting = whole
		u.scale = func(_ queueing.Model, size int) float64 { return float64(size) / float64(max(tested, 1)) }
	}
	d.doubt(cannotTell(unnamedEntities, LimitUnknown))
}

// slotsServing is how many units of concurrency a model's servers stand for, where the configuration does not say.
func (d *Decision) slotsServing(u *unit, m queueing.Model) float64 {
	// Behind a limiter any number of servers fits the steps, and only those that it keeps busy were shown.
	slots := max(min(float64(m.Servers), math.Ceil(m.Saturation()*m.FullHold()/(1-m.Stalls.Share)-1e-9)), float64(u.entity.MinConcurrency))
	if metrics := d.run.Metrics; metrics != nil && len(d.units) == 1 && len(d.proofs) == 0 {
		slots = max(slots, min(metrics.Concurrency, float64(u.tested)))
	}
	return slots
}

// competes reports whether a unit's full slots ran at under half the pace of a lone request.
func (d *Decision) competes(u *unit) bool {
	m := u.fit.Likeliest()
	return u.fit.Saturated && u.tested > 0 && m.Limiter.Rate == 0 &&
		float64(u.tested)/u.scale(m, u.tested)/m.Saturation() > 2*m.Times.LongestHold(0)
}

// doubtGrowth covers a throughput that is limited by something that may not grow with the slots.
func (d *Decision) doubtGrowth(u *unit) *problem {
	m, all := u.fit.Likeliest(), u.fitted.sum()
	limited := m.Limiter.Rate > 0 || u.tested > 0 && m.Servers < u.tested && !platform.Autoscales(u.entity)
	unknown429s := all.Count(result.CauseUnknown429) > all.Count(result.CauseConcurrency)
	switch onGPU := platform.IsGPU(u.entity.WorkloadType); {
	case u.tested > 0 && u.most <= u.tested && m.Limiter.Rate == 0 || d.heldPeak():
	case limited && unknown429s:
		return cannotTell(unknownLimit, LimitUnknown).at(m.Saturation())
	case platform.Autoscales(u.entity) && m.Servers < u.tested && onGPU:
		// Slots that share a GPU look just like slots that were not there.
		d.doubt(cannotTell(notScaledUp, LimitUnknown))
	case d.competes(u) && !onGPU && d.proof.failed.Step == nil:
		// A GPU grows with the slots, but only a resize can tell cores from a database.
		d.doubt(cannotTell(contended, LimitUnknown))
	}
	return nil
}

// doubtMetrics sets the models against the endpoint's own figures, which they were not fitted to.
func (d *Decision) doubtMetrics() {
	metrics := d.run.Metrics
	if metrics == nil || len(d.proofs) > 0 || d.cache != nil {
		return
	}
	var hold float64
	for _, u := range d.units {
		hold += u.share * float64(u.most) / (u.scale(u.deciding, u.most) * u.deciding.Saturation())
	}
	// The export's minute includes the overload, and rounds its times.
	const tolerance = 1.2
	if d.tested() > 0 && metrics.Concurrency > float64(d.tested()) || metrics.MeanModel.Seconds() > tolerance*hold {
		p := cannotTell(metricsDisagree, LimitUnknown)
		p.time = seconds(hold)
		d.doubt(p)
	}
}
