// Package spell writes numbers for sentences.
package spell

import (
	"math"
	"strconv"
	"time"
)

// Figure spells a number with three significant digits, or all its whole digits, and separators.
func Figure(x float64) string {
	if x < 999.5 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	digits := strconv.FormatFloat(math.Round(x), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Unrounded spells a number that is about to be rounded up, so that 128.27 does not read as 128.
func Unrounded(x float64) string {
	return strconv.FormatFloat(math.Ceil(x*100*(1-1e-12))/100, 'f', -1, 64)
}

// Millis spells a time in milliseconds.
func Millis(d time.Duration) string { return Figure(d.Seconds()*1000) + " ms" }

// Percent spells a share from 0 to 1.
func Percent(share float64) string {
	if share > 0 && share < 1e-6 {
		return "under 0.0001%"
	}
	return Figure(share*100) + "%"
}
