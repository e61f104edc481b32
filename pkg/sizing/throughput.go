package sizing

import (
	"cmp"

	"github.com/loadtest/loadtest/internal/queueing"
	"github.com/loadtest/loadtest/pkg/result"
)

// sizeThroughput sizes provisioned throughput, in tokens a second or model units.
func (d *Decision) sizeThroughput() *problem {
	if p := d.screen(); p != nil {
		return p
	}
	units := d.entityUnits(func(n result.Entity) (int, int) {
		now := max(n.ModelUnits, n.MaxThroughput)
		// Both present bounds are multiples of the chunk, so whatever divides them both is one too.
		return now, cmp.Or(n.Chunk, greatestDivisor(now, n.MinThroughput))
	}, queueing.Known{Batches: true, Pooled: true})
	for _, u := range units {
		if u.tested <= 0 || len(u.fitted) == 0 {
			return d.tooLittle()
		}
		d.countOnWhatWasShown(u)
		if u.entity.ModelUnits > 0 && !u.entity.BurstOff {
			d.discountBursting(u)
		}
	}
	if p := d.size(units...); p != nil {
		return p
	}
	if d.Size() > d.tested() {
		d.Bottleneck = LimitConcurrency
	}
	return nil
}

// discountBursting takes away the spare capacity that model units may have run on. How much that is has not been published.
func (d *Decision) discountBursting(u *unit) {
	if d.limits.BurstFactor == 0 {
		d.doubt(cannotTell(bursting, LimitUnknown))
		return
	}
	scale := u.scale
	u.scale = func(m queueing.Model, size int) float64 { return scale(m, size) / d.limits.BurstFactor }
}

// countOnWhatWasShown covers a target whose servers cannot be counted, so that its throughput is all there is to go by.
func (d *Decision) countOnWhatWasShown(u *unit) {
	// A hit that takes under half the time may never have reached a server.
	if c := d.cache; c != nil && u.fitted[0].repeated() && 2*c.repeated.Service.Mean() < c.first.Service.Mean() {
		d.doubt(cannotTell(cached, LimitUnknown))
	}
	if u.fit.Saturated {
		return
	}
	for _, s := range u.fitted {
		u.shownQPS = max(u.shownQPS, s.Served*u.share)
	}
	if c := d.cache; c != nil && u.fitted[0].repeated() {
		u.shownQPS *= c.repeated.Service.Mean().Seconds() / c.first.Service.Mean().Seconds()
	}
}

func greatestDivisor(a, b int) int {
	for b > 0 {
		a, b = b, a%b
	}
	return a
}
