package sizing

// Bill is the one figure by which two recommendations' costs are compared.
type Bill struct {
	// DBU is for a month, and zero where no price is known.
	DBU float64
	// Expected is set for the bill of real traffic. Any other is that of the maximum, held all month.
	Expected bool
}

// Bill is what the recommended size costs. A nil Recommendation has no known bill.
func (r *Recommendation) Bill() Bill {
	switch {
	case r == nil || r.Cost == nil || r.Cost.Recommended == nil:
		return Bill{}
	case r.Traffic != nil:
		return Bill{DBU: r.Cost.ExpectedPerMonth, Expected: true}
	}
	return Bill{DBU: r.Cost.Recommended.MaxPerMonth}
}
