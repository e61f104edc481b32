package payload

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// TimeColumns name the arrival time in the three schemas of inference table.
var TimeColumns = []string{"request_time", "event_time", "timestamp_ms"}

// DateOrder says how to read a date such as 03/04/2026.
type DateOrder int

// The orders. With EitherOrder, a date that has two readings is ErrDateOrder.
const (
	EitherOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// The errors of ParseArrival, which read on from the words "the time X".
var (
	ErrDateOrder = errors.New("can be read with the day or the month first; export times as 2026-03-02T08:00:00.000Z")
	errNoTime    = errors.New("is not a timestamp; export times as 2026-03-02T08:00:00.000Z " +
		"or as milliseconds since 1970")
)

// zoneOffsets are the short names of zones that mean one thing only, as CST, IST and BST do not.
var zoneOffsets = map[string]string{
	"GMT": "+00:00", "WET": "+00:00", "WEST": "+01:00", "CET": "+01:00", "CEST": "+02:00", "EET": "+02:00",
	"EEST": "+03:00", "SGT": "+08:00", "JST": "+09:00", "KST": "+09:00", "AEST": "+10:00", "AEDT": "+11:00",
	"EDT": "-04:00", "EST": "-05:00", "MDT": "-06:00", "MST": "-07:00", "PDT": "-07:00", "PST": "-08:00",
}

// ParseArrival reads a timestamp, or a count since 1970 in whichever unit gives a likely year.
// A timestamp with no zone is taken as UTC.
func ParseArrival(text string, order DateOrder) (time.Time, error) {
	if t, ok := parseEpoch(text); ok {
		return t, nil
	}
	if t, ok := parseISO(text); ok && isLikely(t) {
		return t, nil
	}
	if space := strings.LastIndexByte(text, ' '); space > 0 && zoneOffsets[text[space+1:]] != "" {
		text = text[:space+1] + zoneOffsets[text[space+1:]]
	}
	asDay, dayOK := parseTime(text, dayFirst)
	asMonth, monthOK := parseTime(text, monthFirst)
	dayOK, monthOK = dayOK && isLikely(asDay) && order != MonthFirst, monthOK && isLikely(asMonth) && order != DayFirst
	switch {
	case dayOK && monthOK && !asDay.Equal(asMonth) && !isDotted(text):
		return asDay, ErrDateOrder
	case dayOK:
		return asDay, nil
	case monthOK:
		return asMonth, nil
	}
	return time.Time{}, errNoTime
}

// isLikely holds a time to the years 2000 to 2199, in which a count since 1970 can have only one unit.
func isLikely(t time.Time) bool { return t.Unix() >= 946_684_800 && t.Unix() < 7_258_118_400 }

func parseEpoch(text string) (time.Time, bool) {
	whole, rest := cutDigits(text)
	fraction, after := cutDigits(strings.TrimPrefix(rest, "."))
	if whole == "" || after != "" {
		return time.Time{}, false
	}
	n, err := strconv.ParseInt(whole, 10, 64)
	// In whole numbers, since a float would turn .007 s into 6,999,999 ns.
	var billionths time.Duration
	for i, place := 0, time.Second/10; i < len(fraction) && place > 0; i, place = i+1, place/10 {
		billionths += time.Duration(fraction[i]-'0') * place
	}
	for _, unit := range [...]time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond} {
		if t := sinceEpoch(n, unit); err == nil && isLikely(t) {
			return t.Add(billionths / (time.Second / unit)), true
		}
	}
	return time.Time{}, false
}

// RequestsPerRow reads a sampling_fraction, and gives the number of requests that its row stands for.
func RequestsPerRow(fraction string) (float64, error) {
	if isMissing(fraction) {
		return 1, nil
	}
	share, err := strconv.ParseFloat(strings.Replace(fraction, ",", ".", 1), 64)
	if err != nil || !positive(share) || share > 1 {
		return 0, fmt.Errorf("sampling_fraction is %s; it must be above 0 and at most 1", quoted(fraction))
	}
	return 1 / share, nil
}
