package report

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/loadtest/loadtest/pkg/result"
)

var english = message.NewPrinter(language.English)

func whole[N int | int64](n N) string { return english.Sprintf("%d", n) }

// number gives about three significant digits: under 1,000, from one to three decimal places.
func number(x float64) string {
	places := 0
	if size := math.Abs(x); size > 0 && size < 1000 {
		places = min(max(1, 2-int(math.Floor(math.Log10(size)))), 3)
	}
	return english.Sprintf("%.*f", places, x)
}

// amount is a number without trailing zeros, for rates, shares and limits.
func amount(x float64) string {
	text := number(x)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

func exact(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// percent never rounds some to none, or most to all.
func percent(share float64) string {
	text := amount(share * 100)
	switch {
	case share > 0 && share < 1e-5:
		return "<0.001%"
	case share < 1 && text == "100":
		return ">99.9%"
	}
	return text + "%"
}

func shareOf(part, all int64) string { return percent(float64(part) / float64(max(all, 1))) }

func millis(ms float64) string { return number(ms) + " ms" }

func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return amount(result.Millis(d)) + " ms"
	case d < 2*time.Minute:
		return amount(d.Seconds()) + " s"
	case d < 2*time.Hour:
		return amount(d.Minutes()) + " min"
	}
	return amount(d.Hours()) + " h"
}

func seconds(s float64) string { return span(time.Duration(s * float64(time.Second))) }

func byteSize[N int | int64](n N) string {
	size, units := float64(n), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return amount(size) + " " + units[0]
}

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func counted[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return whole(n) + " " + many
}

func between(low, high string) string {
	if low == high {
		return low
	}
	return low + " to " + high
}

// when is text if the condition holds, and otherwise nothing.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// list joins the parts that are not empty.
func list(parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), ", ")
}

// isHidden reports whether a character could steer a terminal or reorder the text around it.
func isHidden(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// printable keeps line breaks and tabs, and shows other hidden characters as U+FFFD.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if isHidden(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

// oneLine is printable text in which a server cannot start a line of its own.
func oneLine(text string) string { return strings.Join(strings.Fields(printable(text)), " ") }
