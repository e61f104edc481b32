package platform

import (
	"cmp"

	"github.com/loadtest/loadtest/pkg/result"
)

// Price is the DBUs an hour for one unit of a served entity's size: a unit of concurrency, a token a second or a
// model unit. DBU is zero where it is not known.
type Price struct {
	DBU float64
	// Stated is set where it comes from the endpoint's description.
	Stated bool
	// Override is the name that would set it, or empty for a workload type that has none.
	Override string
}

// PriceOf takes an override first, then what the entity's description states, then the list price.
func (l Limits) PriceOf(e result.Entity) (p Price) {
	switch {
	case e.ModelUnits > 0:
		p.DBU, p.Override = l.ModelUnitDBU, "dbu_model_unit"
	case e.MaxThroughput > 0:
		p.DBU, p.Override = l.ThroughputDBU/1000, "dbu_1000_tokens_per_second"
	default:
		p.DBU, p.Override = l.WorkloadPrice(e.WorkloadType)
	}
	if stated := statedUnitPrice(e); stated > 0 && !(l.overrides[p.Override] > 0) {
		p.DBU, p.Stated = stated, true
	}
	return p
}

// statedUnitPrice prefers the maximum, as the minimum of an entity that scales to zero says nothing.
func statedUnitPrice(e result.Entity) float64 {
	if most := cmp.Or(e.ModelUnits, e.MaxThroughput, e.MaxConcurrency); most > 0 && e.MaxDBU > 0 {
		return e.MaxDBU / float64(most)
	}
	if least := cmp.Or(e.ModelUnits, e.MinThroughput, e.MinConcurrency); least > 0 {
		return e.MinDBU / float64(least)
	}
	return 0
}

// RequestDBU is what one request of so many tokens costs on a pay-per-token entity, or zero if a price that it
// needs is not known. An override wins over what the description states.
func (l Limits) RequestDBU(e result.Entity, inputTokens, outputTokens float64) float64 {
	input, output := cmp.Or(l.InputTokensDBU, e.InputDBU), cmp.Or(l.OutputTokensDBU, e.OutputDBU)
	if input == 0 || output == 0 && outputTokens > 0 {
		return 0
	}
	return (input*inputTokens + output*outputTokens) / 1e6
}
