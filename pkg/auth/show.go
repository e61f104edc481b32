package auth

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// sharedRun characters in a row are shared with a token by chance about once in a million tries.
	sharedRun = 6
	// spelledOut pieces in a row, each of up to three characters, may be the bytes of something.
	spelledOut = 4
)

// A part of a name is short, a number, or letters in a case that people write, with perhaps a number after them.
var plainPart = regexp.MustCompile(
	`^([\pL\d]{0,4}|\d{1,16}|(\p{Ll}+|\p{Lu}+|\p{Lo}+|(\p{Ll}{2,}|\p{Lu}{2,})?(\p{Lu}\p{Ll}{2,})+)\d{0,4})$`)

// Show is for a message that may quote the body sent, but no secret. Beyond the vocabulary it keeps what that
// body has, and names and numbers as people write them, unless they share a stretch with a secret.
func (s *Secrets) Show(message string, sent []byte) string {
	secrets := s.all()
	words, private, forms := s.split(message), echoesOf(secrets, nil), formsOf(secrets)
	last, short := len(words)-1, 0
	for i, w := range words[:last] {
		known := isKnown(w.text)
		own := bytes.Contains(sent, []byte(w.text))
		words[i].kept = joiners[strings.ToLower(w.text)] || !private.has(w.text) &&
			(known && !private.hasPartOf(w.text) || own || isPlain(w.text) && !forms.share(w.text))
		if short++; len(w.text) > 3 || known && len(w.text) > 1 {
			short = 0
		}
		if run := words[i+1-short : i+1]; short >= spelledOut || short > 1 && forms.spell(run) {
			for j := range run {
				run[j].kept = false
			}
		}
	}
	keepStockPhrases(words[:last], private)
	return join(words, private)
}

func isPlain(name string) bool {
	parts := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("_-./@", r) })
	return !slices.ContainsFunc(parts, func(part string) bool { return !plainPart.MatchString(part) })
}

// forms are the letters and digits of the secrets, in each encoding whose pieces could pass for a name.
type forms string

func formsOf(secrets []string) forms {
	var all []string
	for _, secret := range secrets {
		backwards := []byte(secret)
		slices.Reverse(backwards)
		all = append(all, secret, string(backwards), fmt.Sprintf("%x", secret), fmt.Sprintf("%d", []byte(secret)))
		for skip := range min(3, len(secret)) { // base64 reads three bytes at a time, from wherever a cut began
			all = append(all, base64.RawStdEncoding.EncodeToString([]byte(secret[skip:])))
		}
	}
	for i := range all {
		all[i] = squeezed(all[i])
	}
	return forms(strings.Join(all, " "))
}

func squeezed(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !isAlphanumeric(r) }), "")
}

// spell reports whether short pieces are in any form once they are put together.
func (f forms) spell(pieces []word) bool {
	var whole string
	for _, piece := range pieces {
		whole += squeezed(piece.text)
	}
	return len(whole) > 2 && strings.Contains(string(f), whole)
}

// share reports whether a name, one of its parts, or a stretch of it is in any form.
func (f forms) share(name string) bool {
	whole := squeezed(name)
	pieces := append(partsOf(name), whole)
	for i := range len(whole) - sharedRun + 1 {
		pieces = append(pieces, whole[i:i+sharedRun])
	}
	return slices.ContainsFunc(pieces, func(piece string) bool {
		shortest := shortestPiece
		if strings.Trim(piece, "0123456789") == "" {
			shortest = sharedRun // a token's bytes in figures hold most short numbers
		}
		return len(piece) >= shortest && strings.Contains(string(f), piece)
	})
}
