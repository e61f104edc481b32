package sizing

import (
	"cmp"
	"math"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/slo"
)

// ScaleUpName marks the warm-up steps in which a study keeps a target full while it waits for the autoscaler.
const ScaleUpName = "scale up"

// Origin is where a figure comes from.
type Origin string

// The origins.
const (
	Assumed  Origin = "assumed"
	Measured Origin = "measured"
	Given    Origin = "given"
)

// Autoscaling is the two figures of the autoscaler that Databricks does not publish.
type Autoscaling struct {
	// DelaySeconds is from asking for a replica until it serves.
	DelaySeconds float64 `json:"delay_seconds"`
	DelayIs      Origin  `json:"delay_is"`
	// Threshold is the active requests for each unit of size that it aims at, from 0 to 1.
	Threshold   float64 `json:"threshold"`
	ThresholdIs Origin  `json:"threshold_is"`
}

// autoscaling takes what was given, then what was measured, then cautious figures.
func (d *Decision) autoscaling(u *unit) Autoscaling {
	a := Autoscaling{platform.CPUScaleUp.Seconds(), Assumed, platform.ScaleThreshold, Assumed}
	if platform.IsGPU(u.entity.WorkloadType) || d.run.Target.Kind == result.Provisioned {
		a.DelaySeconds = platform.GPUScaleUp.Seconds()
	}
	// The steps of several entities do not show which of them grew.
	if len(d.units) == 1 && platform.Autoscales(u.entity) {
		a.measure(d.growthSeen(), u)
	}
	if given := d.limits.ScaleUpSeconds; given > 0 {
		a.DelaySeconds, a.DelayIs = given, Given
	}
	if given := d.limits.ScaleThreshold; given > 0 {
		a.Threshold, a.ThresholdIs = given, Given
	}
	return a
}

// scaleUp is the first growth of a target that was kept full.
type scaleUp struct {
	// waited is from the first overload to the end of the step that showed growth, or of the last if none did.
	waited time.Duration
	// before and after are the rates served; after is zero if it never grew. Active is the requests in it before.
	before, after, active float64
}

func (e *evidence) growthSeen() (seen scaleUp) {
	// The smallest step up, from 16 to 20, is a quarter.
	const growth = 1.15
	var began time.Time
	for _, s := range e.run.Steps {
		if s.Name != ScoutName && s.Name != ScaleUpName || s.Counts.OK == 0 {
			continue
		}
		reading := slo.Read(s)
		if began.IsZero() {
			began = s.Start
		}
		switch grew := s.Name == ScaleUpName && seen.before > 0 && reading.Served > growth*seen.before; {
		case reading.Late:
			return scaleUp{}
		case seen.after > 0:
			// The step in which it grew had both sizes. The next shows the new one alone.
			seen.after = max(seen.after, reading.Served)
			return seen
		case grew:
			seen.waited, seen.after = s.Start.Add(s.Elapsed).Sub(began), reading.Served
		default:
			seen.before = max(seen.before, reading.Served)
			seen.active = reading.Served * (s.Service.Mean() - e.run.Probe.RoundTrip).Seconds()
			if s.Name == ScaleUpName {
				seen.waited = s.Start.Add(s.Elapsed).Sub(began)
			}
		}
	}
	return seen
}

func (a *Autoscaling) measure(seen scaleUp, u *unit) {
	m := u.pricing()
	sizeFor := func(served float64) float64 {
		size := served / (u.scale(m, u.tested) * m.Saturation()) * float64(u.tested)
		return max(math.Round(size/float64(u.step)), 1) * float64(u.step)
	}
	waited := math.Ceil(seen.waited.Seconds())
	if seen.after == 0 {
		// It stayed short of its maximum for all that time, so the delay is no less.
		if u.fit.Saturated && sizeFor(seen.before) < float64(u.tested) && waited > a.DelaySeconds {
			a.DelaySeconds = waited
		}
		return
	}
	a.DelaySeconds, a.DelayIs = cmp.Or(waited, a.DelaySeconds), Measured
	// Only a size short of the maximum shows the threshold: active / size <= threshold < active / (size - step).
	// A size under the active requests was held back by something else, such as the limit on one cycle's growth.
	size := sizeFor(seen.after)
	if size >= float64(u.tested) || size <= float64(u.step) || seen.active > size {
		return
	}
	low, high := seen.active/size, min(seen.active/(size-float64(u.step)), 1)
	if a.Threshold < low || a.Threshold > high {
		a.Threshold, a.ThresholdIs = math.Ceil(100*high)/100, Measured
	}
}
