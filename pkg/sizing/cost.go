package sizing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/internal/spell"
	"github.com/loadtest/loadtest/pkg/result"
)

// hourly is the spend of a size that uses so many DBUs an hour at its minimum and maximum.
func hourly(least, most float64) *Spend {
	return &Spend{MinPerHour: least, MaxPerHour: most, MinPerMonth: least * platform.HoursPerMonth, MaxPerMonth: most * platform.HoursPerMonth}
}

func (d *Decision) cost(r *Recommendation) *Cost {
	switch target := d.run.Target; {
	case target.Index != nil:
		return indexCost(d.limits, target.Index)
	case target.Kind == result.Provisioned:
		return throughputCost(d.limits, target.Endpoint.Entities, r.Entities)
	case target.Kind.UsesTokens():
		return d.tokenCost()
	case len(r.Entities) == 0:
		return concurrencyCost(d.limits, nil, []EntitySize{{MinConcurrency: r.MinConcurrency, MaxConcurrency: r.MaxConcurrency}})
	}
	return concurrencyCost(d.limits, d.run.Target.Endpoint.Entities, r.Entities)
}

// spendOn prices the present entities and their recommended sizes. An entity with no recommendation keeps its size.
func spendOn(entities []result.Entity, sizes []EntitySize, limits platform.Limits) (now, recommended *Spend) {
	var present, next [2]float64
	for _, e := range entities {
		price := limits.PriceOf(e).DBU
		least, most := e.MinConcurrency+e.MinThroughput+e.ModelUnits, e.MaxConcurrency+e.MaxThroughput+e.ModelUnits
		if e.ScaleToZero {
			least = 0
		}
		present[0], present[1] = present[0]+price*float64(least), present[1]+price*float64(most)
		if i := slices.IndexFunc(sizes, func(s EntitySize) bool { return s.Name == e.Name }); i >= 0 {
			s := sizes[i]
			least, most = s.MinConcurrency+s.MinThroughput+s.ModelUnits, s.MaxConcurrency+s.MaxThroughput+s.ModelUnits
		}
		next[0], next[1] = next[0]+price*float64(least), next[1]+price*float64(most)
	}
	return hourly(present[0], present[1]), hourly(next[0], next[1])
}

// concurrencyCost assumes CPUs where there are no entities.
func concurrencyCost(limits platform.Limits, entities []result.Entity, sizes []EntitySize) *Cost {
	cost := &Cost{
		DollarsPerDBU: limits.DollarsPerDBU,
		Note:          fmt.Sprintf("List prices of %s; give your own with --set usd_per_dbu=PRICE.", platform.Date),
	}
	if len(entities) == 0 {
		entities = []result.Entity{{Name: sizes[0].Name}}
		cost.Note = "For the CPU workload type. " + cost.Note
	}
	for _, e := range entities {
		switch price := limits.PriceOf(e); {
		case price.DBU == 0:
			cost.Note = fmt.Sprintf("The DBU rate of workload type %s is not known.", e.WorkloadType)
			if price.Override != "" {
				cost.Note += fmt.Sprintf(" Give it with --set %s=DBU_PER_HOUR.", price.Override)
			}
			return cost
		case price.Stated:
			cost.Note = statedRate
		}
	}
	cost.Now, cost.Recommended = spendOn(entities, sizes, limits)
	if slices.ContainsFunc(entities, func(e result.Entity) bool { return e.MaxConcurrency <= 0 }) {
		cost.Now, cost.Note = nil, "The present size is not known. "+cost.Note
	}
	return cost
}

const statedRate = "The DBU rate is the one that the endpoint states; " +
	"give the price of a DBU with --set usd_per_dbu=PRICE."

func throughputCost(limits platform.Limits, entities []result.Entity, sizes []EntitySize) *Cost {
	cost := &Cost{DollarsPerDBU: limits.DollarsPerDBU}
	for _, e := range entities {
		switch price := limits.PriceOf(e); {
		case price.DBU == 0:
			cost.Note = fmt.Sprintf("The DBU rate differs by model and is not known. Give it with --set %s=DBU_PER_HOUR.",
				price.Override)
			return cost
		case price.Stated:
			cost.Note = statedRate
		}
	}
	cost.Now, cost.Recommended = spendOn(entities, sizes, limits)
	return cost
}

// requestDBU is what the run's mean request costs on a model that is paid by the token, or zero if that is not known.
func (d *Decision) requestDBU() (dbu float64) {
	tokens := TokensPerRequest(d.run)
	for _, e := range d.run.Target.Endpoint.Entities {
		each := d.limits.RequestDBU(e, tokens.Input, tokens.Output)
		if each == 0 && e.TrafficPercent > 0 {
			return 0
		}
		dbu += each * float64(e.TrafficPercent) / 100
	}
	return dbu
}

// tokenCost runs from the usual rate to the peak, as a size's cost runs from its minimum to its maximum.
func (d *Decision) tokenCost() *Cost {
	cost, each := &Cost{DollarsPerDBU: d.limits.DollarsPerDBU}, d.requestDBU()
	switch {
	case each > 0:
		hour := time.Hour.Seconds()
		cost.Recommended = hourly(each*baseline(d.goal)*hour, each*d.goal.PeakQPS*hour)
		cost.Note = fmt.Sprintf("Paid by the token: %s DBU for 1,000 requests like these, from the usual rate to the "+
			"peak all month. The price of a DBU differs by model; give yours with --set usd_per_dbu=PRICE.",
			spell.Figure(1000*each))
	case d.run.Target.Kind == result.External: // its provider bills for it
		return nil
	default:
		cost.Note = "The DBU rate differs by model and is not known. Give it with " +
			"--set dbu_million_input_tokens=DBU,dbu_million_output_tokens=DBU."
	}
	return cost
}

// indexCost can price only the index's own units: what a target adds is not published.
func indexCost(limits platform.Limits, index *result.Index) *Cost {
	const unitDimension = 768
	cost := &Cost{DollarsPerDBU: limits.DollarsPerDBU, Note: "The rate at which target_qps is billed is not known."}
	if !index.EndpointRead || index.Dimension == 0 {
		return cost
	}
	vectors, price := limits.StandardUnitVectors, limits.StandardUnitDBU
	if index.StorageOptimized {
		vectors, price, cost.Note = limits.StorageOptimizedUnitVectors, limits.StorageOptimizedUnitDBU, ""
	}
	units := float64(roundUpTo(float64(index.Rows)*float64(index.Dimension)/unitDimension/vectors, 1))
	cost.Note = strings.TrimSpace(fmt.Sprintf("One copy of this index takes %s DBU an hour at list prices of %s (units: %s). %s",
		spell.Figure(units*price), platform.Date, spell.Figure(units), cost.Note))
	if index.TargetQPS == 0 && index.Indexes <= 1 {
		cost.Now = hourly(units*price, units*price)
	}
	return cost
}
