package study_test

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// A unit of concurrency costs 1 DBU an hour, so a month's bill is the mean slots times these hours.
const trueMonthHours = 730

// sizedDay is the outcome of one day. The zero value is that of a test that gave no range.
type sizedDay struct {
	sized, holds, cheap bool
	// billError is the true bill's excess over the forecast, and saving its shortfall from min = max, as shares.
	billError, saving float64
}

// rangeAndBill is the part of a recommendation that is scored, as a user's script reads it.
type rangeAndBill struct {
	Min  int `json:"min_provisioned_concurrency"`
	Max  int `json:"max_provisioned_concurrency"`
	Cost struct {
		DBU float64 `json:"expected_dbu_per_month"`
	} `json:"cost"`
}

// advise sizes a copy of 16 slots, and then asks what the day's traffic needs.
func (h *trueDay) advise(t *testing.T) (advice sizing.Advice, got rangeAndBill) {
	run, endpoint := newRun(16, h.busiest(), h.p99), h.design(h.seed-1)
	endpoint.Slots, run.Plan.Seed = 16, h.seed
	run.Probe.Latency = endpoint.Serve(-time.Hour, result.Load{}).Took
	if err := study.Size(t.Context(), &simulated.Driver{Run: run, Endpoint: &endpoint}, run); err != nil {
		t.Error(err)
	}
	run.Traffic = h.traffic()
	advice = sizing.Advise(run)
	text, err := json.Marshal(advice.Recommendation)
	if err == nil {
		err = json.Unmarshal(text, &got)
	}
	if err != nil {
		t.Error(err)
	}
	if *onlyCase >= 0 {
		t.Logf("%s\n%v", text, advice.Findings)
	}
	return advice, got
}

func sizeDay(t *testing.T, number int) sizedDay {
	h := drawDay(*seed, number)
	advice, got := h.advise(t)
	if advice.Verdict != result.Pass {
		reasons := fmt.Sprint(advice.Verdict)
		for _, f := range advice.Findings {
			if f.Severity == result.Error {
				reasons += fmt.Sprintf(" %s", f.Code)
			}
		}
		t.Logf("case %2d: NO RANGE (%s): %v", number, reasons, h)
		return sizedDay{}
	}
	ours := slotRange{max(got.Min, trueStep), got.Max}
	slots, fault, best := h.day(ours, 0).meanSlots, h.fault(ours), h.cheapest(1)
	cheaper := func() float64 { return 1 - h.day(best, 0).meanSlots/slots }
	if best.low > 0 && cheaper() > 0.1 && !h.leavesNoDoubt(best, rivalDays) {
		best = h.cheapest(rivalDays)
	}
	if best.low == 0 {
		t.Errorf("case %d: no range holds: %v", number, h)
		return sizedDay{}
	}
	s := sizedDay{
		sized: true, holds: fault == "", cheap: cheaper() <= 0.1,
		billError: slots*trueMonthHours/got.Cost.DBU - 1, saving: 1 - slots/float64(ours.high),
	}
	verdict := "holds"
	if !s.holds {
		verdict = "FAILS with " + fault
	}
	t.Logf("case %2d: %v %s, bills %.0f DBU (%+.1f%% on the forecast), saves %.0f%%; %v is %.0f%% cheaper: %v", number,
		ours, verdict, slots*trueMonthHours, 100*s.billError, 100*s.saving, best, 100*cheaper(), h)
	return s
}

// TestAccuracyOnTraffic scores the minimum, the maximum and the bill on days played against a true autoscaler.
func TestAccuracyOnTraffic(t *testing.T) {
	if !*accuracy {
		t.Skip("a benchmark: run it with -accuracy")
	}
	if *onlyCase >= 0 {
		sizeDay(t, *onlyCase)
		return
	}
	days := eachCase(t, sizeDay)
	count := func(is func(sizedDay) bool) (n int) {
		for _, s := range days {
			if s.sized && is(s) {
				n++
			}
		}
		return n
	}
	sized, hold := count(func(sizedDay) bool { return true }), count(func(s sizedDay) bool { return s.holds })
	billed := count(func(s sizedDay) bool { return math.Abs(s.billError) <= 0.05 })
	cheap := count(func(s sizedDay) bool { return s.cheap })
	var worstBill, saving float64
	for _, s := range days {
		worstBill, saving = max(worstBill, math.Abs(s.billError)), saving+s.saving/float64(max(sized, 1))
	}
	t.Logf("%d of %d days got a range, and %d of those hold.", sized, len(days), hold)
	t.Logf("%d bills are within 5%% of the forecast, and the worst is %.1f%% off.", billed, 100*worstBill)
	t.Logf("%d ranges have no rival that holds and is over 10%% cheaper.", cheap)
	t.Logf("The mean saving against min = max is %.0f%%.", 100*saving)
	if 100*hold < 97*sized || billed < sized || 100*cheap < 90*len(days) {
		t.Error("97% of ranges must hold, each bill must be within 5% of its forecast, " +
			"and 90% of days must get a range with no rival over 10% cheaper")
	}
}
