package traffic

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/payload"
)

// multipliers are the prefixes with which Grafana and Datadog shorten a number.
var multipliers = map[string]float64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "B": 1e9, "Bil": 1e9}

var (
	suffix = regexp.MustCompile(`^(Mil|Bil|[kKM]|B\b)? *((?i:(?:req|reqs|requests?|ops|c|hits|queries|calls)? *` +
		`(?:/ *(?:s|sec|m|min|h|hr))?|(?:[qrtc]|req)p[sm]))$`)
	// Some locales group digits with a space or an apostrophe.
	digitGaps = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "")
)

// splitCell parts "1.2K req/s" into its number and what follows.
func splitCell(cell string) (number, rest string) {
	end := strings.LastIndexAny(cell, "0123456789") + 1
	if number = cell[:end]; strings.ContainsAny(number, " \u00a0\u202f'’") {
		number = digitGaps.Replace(number)
	}
	return number, strings.TrimSpace(cell[end:])
}

// scale is what a cell's suffix says.
type scale struct {
	times float64
	per   time.Duration
}

// amounts reads the cells of the columns that hold requests.
type amounts struct {
	decimalComma bool
	// scales spares the patterns for a suffix that was seen before.
	scales map[string]scale
}

func (a *amounts) parse(cell string) (value float64, per time.Duration, ok bool) {
	number, rest := splitCell(cell)
	if value, ok = payload.ParseNumber(number, a.decimalComma); !ok || rest == "" {
		return value, 0, ok
	}
	s, seen := a.scales[rest]
	if !seen {
		match := suffix.FindStringSubmatch(rest)
		if match == nil {
			return 0, 0, false
		}
		if a.scales == nil {
			a.scales = map[string]scale{}
		}
		s = scale{multipliers[match[1]], measureOf(match[2]).per}
		a.scales[strings.Clone(rest)] = s
	}
	return value * s.times, s.per, true
}

// isNumber reports a cell that starts with a number, whatever unit follows.
func isNumber(cell string) bool {
	number, _ := splitCell(cell)
	_, withPoint := payload.ParseNumber(number, false)
	_, withComma := payload.ParseNumber(number, true)
	return withPoint || withComma
}

// usesDecimalComma tells 1.234,5 from 1,234.5 by any cell that can be read in one way only.
func usesDecimalComma(cells []string, separator rune) (bool, error) {
	unclear := ""
	for _, cell := range cells {
		number, rest := splitCell(cell)
		asPoint, withPoint := payload.ParseNumber(number, false)
		asComma, withComma := payload.ParseNumber(number, true)
		if withPoint != withComma {
			return withComma, nil
		}
		// Where commas are decimal they do not part the cells, and nobody groups the digits before a K.
		pointIsDecimal := separator == ',' || strings.Contains(number, ".") && (separator != ';' || rest != "")
		if asPoint != asComma && !pointIsDecimal {
			unclear = cell
		}
	}
	if unclear != "" {
		return false, fmt.Errorf("%s may have a decimal mark or a mark between thousands; export plain numbers, "+
			"such as 1234.5", payload.Quoted(unclear))
	}
	return false, nil
}

// dateOrder is the order of day and month that reads all the cells. Where both do, it is the one that makes them the
// shorter stretch, since traffic runs on from one day to the next and not from one month to the next.
func dateOrder(cells []string) payload.DateOrder {
	span := func(order payload.DateOrder) time.Duration {
		var first, last time.Time
		for _, cell := range cells {
			t, err := payload.ParseArrival(cell, order)
			if err != nil {
				return 1<<63 - 1
			}
			if first.IsZero() || t.Before(first) {
				first = t
			}
			if t.After(last) {
				last = t
			}
		}
		return last.Sub(first)
	}
	switch byDay, byMonth := span(payload.DayFirst), span(payload.MonthFirst); {
	case byDay < byMonth:
		return payload.DayFirst
	case byMonth < byDay:
		return payload.MonthFirst
	}
	return payload.EitherOrder
}

var window = regexp.MustCompile(`^\{ *"start": *"([^"]+)", *"end": *"[^"]+" *\}$`)

// startOfWindow gives the start of the struct that Spark's GROUP BY window(...) makes, and any other cell as it is.
func startOfWindow(cell string) string {
	if strings.HasPrefix(cell, "{") {
		if match := window.FindStringSubmatch(cell); match != nil {
			return match[1]
		}
	}
	return cell
}

// zoned matches a count since 1970, and a time that ends in its zone.
var zoned = regexp.MustCompile(`^[\d.]{9,}$|:\d\d(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?|UTC|[A-Z]{2,3}T)$`)
