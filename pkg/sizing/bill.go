package sizing

import (
	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
)

// monthlyDBU is the bill for a mean size of each unit, or zero if a price is not known.
func (d *Decision) monthlyDBU(means []float64) float64 {
	if d.run.Target.Kind == result.SearchIndex {
		return 0
	}
	var perHour float64
	for i, u := range d.units {
		price := d.limits.PriceOf(u.entity).DBU
		if price == 0 {
			return 0
		}
		perHour += price * means[i]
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

// breakEven needs both prices. With no provisioned endpoint to go by, it buys the peak's tokens with room to spare.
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
