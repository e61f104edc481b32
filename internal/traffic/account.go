package traffic

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// FindingPrefix starts the code of every finding about how traffic was read.
const FindingPrefix = "traffic_"

// account gathers what the user is told about one reading.
type account struct {
	clauses  []string
	findings []result.Finding
}

func (a *account) say(format string, args ...any) {
	a.clauses = append(a.clauses, fmt.Sprintf(format, args...))
}

func (a *account) find(severity result.Severity, code, format string, args ...any) {
	a.findings = append(a.findings, severity.Findingf(code, format, args...))
}

// noteLimits says what no reading of this traffic can show. It quotes no rate, since --growth scales those later.
func (a *account) noteLimits(t *result.Traffic) {
	if t.Interval > time.Second {
		// An autoscaler follows changes that take minutes, so over a minute the mean hides what it would react to.
		severity := result.Note
		if t.Interval > time.Minute {
			severity = result.Warning
		}
		const burst = 10 // one part in this many of an interval
		a.find(severity, "traffic_coarse", "The traffic has one figure for every %s, which hides shorter bursts: "+
			"%s at twice the rate shows as only 10%% more. The real peak may be above the one shown. "+
			"Give one row for each request, or a count for each second, to size for bursts.",
			Length(t.Interval), Length(t.Interval/burst))
	}
	a.find(result.Note, "traffic_hides_throttling",
		"Inference tables, and metrics of served requests, leave out requests that got a 429. If the target was "+
			"throttling, the real demand was higher than this traffic; --growth allows for that.")
}

// Length words a stretch of time to three digits.
func Length(d time.Duration) string {
	size, name := time.Millisecond, "ms"
	switch {
	case d >= 2*day:
		size, name = day, "days"
	case d >= time.Hour:
		size, name = time.Hour, "h"
	case d >= time.Minute:
		size, name = time.Minute, "min"
	case d >= time.Second:
		size, name = time.Second, "s"
	}
	return strconv.FormatFloat(float64(d)/float64(size), 'g', 3, 64) + " " + name
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) }

func percentOf(part, whole int) string {
	return strconv.FormatFloat(math.Ceil(1000*float64(part)/float64(whole))/10, 'f', -1, 64) + "%"
}
