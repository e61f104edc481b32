package slo

import (
	"gonum.org/v1/gonum/mathext"

	"github.com/loadtest/loadtest/pkg/result"
)

// emptyByChance is how often a trial may fail although only half of all queries find nothing.
const emptyByChance = 0.001

// mostlyEmpty reports whether over half of a step's searches found nothing. One empty search can be right, but it is
// quicker than a real one, so a median made of them says nothing of the index. A trial may be short, and must not
// be taken for overload because of the queries that it happened to draw: there the majority must be beyond chance.
func mostlyEmpty(step *result.Step, trial bool) (result.Finding, bool) {
	empty, searches := step.Count(result.CauseEmptyResult), step.Counts.OK
	if 2*empty <= searches {
		return result.Finding{}, false
	}
	// The binomial tail: the chance of this many or more, if each search were empty with probability 1/2.
	if trial && mathext.RegIncBeta(float64(empty), float64(searches-empty+1), 0.5) > emptyByChance {
		return result.Finding{}, false
	}
	return result.Error.Findingf("empty_results",
		"%d of %d replies held no results, so the target did little work. "+
			"Check the payload: for an index, its filters and score threshold, and that the index has been synced.",
		empty, searches), true
}
