package compare

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/report"
	"github.com/loadtest/loadtest/pkg/result"
)

const (
	peakCost     = "cost"
	expectedCost = "expected cost"
	dbuPerMonth  = "DBU/month"
)

// hardwareOf names what a unit of the run's size is: sizes compare only where that is the same.
func hardwareOf(run *result.Run) string {
	var kinds []string
	for _, e := range entities(run) {
		kind := strings.ToUpper(cmp.Or(e.WorkloadType, "CPU"))
		if run.Target.Kind.UsesTokens() { // each model has its own price for a token a second
			kind = e.Model
		}
		kinds = append(kinds, kind)
	}
	slices.Sort(kinds)
	return strings.Join(slices.Compact(kinds), ", ")
}

// onLikeHardware are the profiles that share run's hardware, or all of them if none does.
func onLikeHardware(run *profile, profiles []*profile) (like []*profile, found bool) {
	like = slices.DeleteFunc(slices.Clone(profiles), func(p *profile) bool { return p.hardware != run.hardware })
	if len(like) == 0 {
		return profiles, false
	}
	return like, true
}

// costAtPeak is the bill of the recommended maximum, held all month.
func costAtPeak(m *measured) (reading, bool) {
	if c := m.advice.Cost; c != nil && c.Recommended != nil {
		return reading{value: c.Recommended.MaxPerMonth, blur: m.sizeStep()}, c.Recommended.MaxPerMonth > 0
	}
	return reading{}, false
}

func costOfTraffic(m *measured) (reading, bool) {
	bill := m.advice.Bill()
	return reading{value: bill.DBU, blur: m.sizeStep()}, bill.Expected && bill.DBU > 0
}

// sizeStep is the ratio, as a logarithm, by which one step of rounding may have raised the size and so the bill.
func (m *measured) sizeStep() float64 {
	size, step := float64(m.advice.Size()), float64(m.chunk)
	if m.advice.MaxConcurrency > 0 {
		step = platform.ConcurrencyStep
	}
	if size <= step {
		return 0
	}
	return math.Log(size / (size - step))
}

// purchaseDelta compares a size or a bill, which depend on the hardware.
func (m metric) purchaseDelta(run *profile, baselines []*profile, margin float64) (d report.Delta, ok bool) {
	if m.name == expectedCost {
		baselines = slices.DeleteFunc(slices.Clone(baselines),
			func(p *profile) bool { return p.traffic != run.traffic })
	}
	baselines, alike := onLikeHardware(run, baselines)
	now, ok := run.readings[m.name]
	before := readingsOf(baselines, m)
	if !ok || len(before) == 0 {
		return d, false
	}
	if !alike && m.unit == dbuPerMonth {
		now.blur = 0 // the bill moved with the price, and not by rounding
	}
	d = m.delta(before, now, margin)
	// The bill judges a move to other hardware. Where there is none, a size may still count against the run.
	if !alike && m.unit != dbuPerMonth && (priced(run, baselines) || d.Result != report.DeltaRegressed) {
		d.Result, d.Threshold = report.DeltaOtherHardware, 0
	}
	return d, true
}

func priced(run *profile, baselines []*profile) bool {
	_, ok := run.readings[peakCost]
	return ok && len(readingsOf(baselines, metric{name: peakCost})) > 0
}
