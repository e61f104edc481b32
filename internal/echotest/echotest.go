// Package echotest echoes private text as a careless server would, and looks for it in what was printed or saved.
package echotest

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// piece is the length of the stretches that Leak looks for. A shorter one is in any report by chance.
const piece = 6

var encodings = []func(string) string{
	func(s string) string { return s },
	strings.ToUpper, strings.ToLower, url.QueryEscape, url.PathEscape, html.EscapeString, strconv.QuoteToASCII,
	func(s string) string { return "b'" + strings.ReplaceAll(s, "'", `\'`) + "'" },
	func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
	func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
	func(s string) string { return hex.EncodeToString([]byte(s)) },
	eachByte("%%%02x"), eachByte(`\u%04x`), eachByte(`\x%02x`), eachByte("&#%d;"), eachByte("%d, "), eachByte("%c "),
}

// oddEncodings are ones that no server is known to use, and that no filter could have been written for.
var oddEncodings = []func(string) string{
	func(s string) string { return base32.StdEncoding.EncodeToString([]byte(s)) },
	func(s string) string { return strings.Map(func(r rune) rune { return r + 1 }, s) },
	eachByte("%o."),
}

func eachByte(format string) func(string) string {
	return func(s string) string {
		var out strings.Builder
		for _, c := range []byte(s) {
			fmt.Fprintf(&out, format, c)
		}
		return out.String()
	}
}

// Echo cuts text at random, encodes it, and may cut it again. If odd is set it may encode it twice, and in any way.
func Echo(random *rand.Rand, text string, odd bool) string {
	cut := func(s string) string {
		if len(s) <= piece || random.IntN(3) == 0 {
			return s
		}
		start := random.IntN(len(s) - piece)
		return s[start : start+piece+random.IntN(len(s)-start-piece+1)]
	}
	ways, times := encodings, 1
	if odd {
		ways, times = slices.Concat(encodings, oddEncodings), 1+random.IntN(2)
	}
	for range times {
		text = ways[random.IntN(len(ways))](cut(text))
	}
	return strings.ToValidUTF8(cut(text), "")
}

func squeezed(text string) string {
	isOther := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), isOther), "")
}

// Leak returns a stretch of private text that output holds, and that harmless text does not explain.
// It goes by letters and digits alone, in any case.
func Leak(output, harmless string, private ...string) string {
	output, harmless = squeezed(output), squeezed(harmless)
	for _, text := range private {
		text = squeezed(text)
		for i := range len(text) - piece + 1 {
			stretch := text[i : i+piece]
			if strings.Contains(output, stretch) && !strings.Contains(harmless, stretch) {
				return stretch
			}
		}
	}
	return ""
}
