package payload

import (
	"regexp"
	"strings"
	"time"
)

const (
	isoDate       = "2006-01-02"
	dateSeparator = `(?:[-/. ]|\. )`
)

var (
	dateAndClock = regexp.MustCompile(`^(?:(\d{1,4})` + dateSeparator + `(\w{1,9})` + dateSeparator + `(\d{1,4})\.?|` +
		`([A-Za-z]{3,9}) (\d{1,2}),? (\d{4}))(?:(?:T|,? )(\d{1,2}:\d\d.*))?$`)

	// The layouts have a slash for any separator.
	plainDates   = []string{"2006/1/2", "2/Jan/2006", "2/January/2006", "Jan/2/2006", "January/2/2006", "2/Jan/06"}
	orderedDates = map[reading][]string{dayFirst: {"2/1/2006", "2/1/06"}, monthFirst: {"1/2/2006", "1/2/06"}}

	clocks = []string{"15:04:05", "15:04:05Z07:00", "15:04", "3:04:05 PM", "3:04 PM", "15:04:05Z0700", "15:04:05Z07", "15:04:05 Z07:00", "15:04:05 Z0700", "15:04:05 UTC", "15:04Z07:00"}
)

// parseTime reads a date, with or without a time. One with no zone is taken as UTC.
func parseTime(text string, order reading) (time.Time, bool) {
	if len(text) < len("1/2/06") || len(text) > 50 {
		return time.Time{}, false
	}
	if t, ok := parseISO(text); ok {
		return t, true
	}
	match := dateAndClock.FindStringSubmatch(text)
	if match == nil {
		return time.Time{}, false
	}
	date, timeOfDay := strings.Trim(strings.Join(match[1:7], "/"), "/"), match[7]
	day, ok := parseAny(date, orderedDates[order])
	if !ok {
		day, ok = parseAny(date, plainDates)
	}
	if !ok || timeOfDay == "" {
		return day, ok
	}
	clock, ok := parseAny(strings.ToUpper(timeOfDay), clocks)
	return time.Date(day.Year(), day.Month(), day.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), clock.Location()), ok
}

func isDate(text string) bool {
	_, asDay := parseTime(text, dayFirst)
	_, asMonth := parseTime(text, monthFirst)
	return asDay || asMonth
}

// isDotted reports a date such as 03.04.2024. Those who write dots put the day first, so that is how it is read
// unless another cell or --column-type says otherwise.
func isDotted(date string) bool {
	_, rest := cutDigits(date)
	return strings.HasPrefix(rest, ".")
}

var versionLike = regexp.MustCompile(`^(\d{1,2}[-.]\d{1,2}[-.]\d\d|\d{4}\.\d{1,2}\.\d{1,2}|\d{1,4} \d{1,2} \d{1,4})$`)

// mayBeVersion reports a cell such as 1.2.10 or 10-11-12, which is a date only if --column-type says so.
func mayBeVersion(cell string) bool {
	if len(cell) > len("2006.01.02") || len(cell) < len("1.2.06") || !isDigit(cell[0]) {
		return false
	}
	// Most cells are numbers or ISO dates, and are spared the pattern.
	if strings.Count(cell, ".") < 2 && strings.Count(cell, " ") < 2 && (len(cell) > 8 || strings.Count(cell, "-") < 2) {
		return false
	}
	return versionLike.MatchString(cell)
}

// parseISO is the quick way for what programs write.
func parseISO(text string) (time.Time, bool) {
	if len(text) < len(isoDate) || text[4] != '-' || text[7] != '-' {
		return time.Time{}, false
	}
	rfc := append(make([]byte, 0, 64), text...)
	if len(text) == len(isoDate) {
		rfc = append(rfc, "T00:00:00"...)
	} else if rfc[len(isoDate)] == ' ' {
		rfc[len(isoDate)] = 'T'
	}
	if !strings.ContainsAny(text[len(isoDate):], "Z+-") {
		rfc = append(rfc, 'Z')
	}
	var t time.Time
	err := t.UnmarshalText(rfc)
	return t, err == nil
}

func parseAny(text string, layouts []string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func appendDate(dst []byte, cell string, order reading) ([]byte, bool) {
	t, ok := parseTime(cell, order)
	if !ok {
		return dst, false
	}
	if strings.Contains(cell, ":") {
		return appendTime(dst, t), true
	}
	return appendDay(dst, t), true
}

func appendDay(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), isoDate), '"')
}

// appendTime writes UTC and leaves the zone off, because MLflow's datetime columns refuse one.
func appendTime(dst []byte, t time.Time) []byte {
	dst = t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano)
	dst[len(dst)-1] = '"'
	return dst
}
