package auth

import (
	_ "embed"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// vocabulary.txt holds the stems of the words that error messages are made of. It has no name of a person or place.
//
//go:embed vocabulary.txt
var vocabularyText string

var (
	vocabulary = setOf(vocabularyText)
	// joiners say nothing by themselves.
	joiners = setOf(`a an the of to in on at by for from with as or and but if is are was were be been has have had
		not it its this that than then there you your we our do does did can could will would may must should so too`)
	// units follow a limit, and labels come before a code.
	units = setOf(`bytes kb mb gb kib mib gib ms milliseconds seconds minutes hours tokens requests queries qps
		columns rows dimensions features elements items retries attempts connections`)
	labels = setOf(`code status error errno http limit quota maximum dimension`)
)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// stockPhrases are messages and error codes that must stay readable whatever the prompt was about.
var stockPhrases = func() (phrases [][]string) {
	texts := []string{
		"too many concurrent requests", "consider increasing the provisioned concurrency of the served entity",
		"exceeded max number of parallel requests", "user defined rate limit(s) exceeded", "exceeded workspace",
		"input tokens per minute", "output tokens per minute", "rate limit", "rejected due to heavy load",
		"failed to call model serving embedding endpoint", "model serving endpoint", "failed to enforce schema of data",
		"error while evaluating the model", "model is missing inputs", "request size cannot exceed",
		"invalid access token", "token is expired", "does not have required scopes", "client authentication failed",
		"connection reset by peer", "the server closed the connection", "out of memory", "timed out",
		"bad_request", "malformed_request", "invalid_parameter_value", "invalid_state", "internal_error",
		"permission_denied", "unauthenticated", "resource_does_not_exist", "not_found", "resource_exhausted",
		"request_limit_exceeded", "temporarily_unavailable", "deadline_exceeded", "invalid_request_error",
		"rate_limit_exceeded", "context_length_exceeded", "server_error", "invalid_client", "invalid_request",
	}
	for status := http.StatusBadRequest; status <= http.StatusNetworkAuthenticationRequired; status++ {
		if text := http.StatusText(status); text != "" {
			texts = append(texts, strings.ToLower(text))
		}
	}
	for _, text := range texts {
		phrases = append(phrases, strings.Fields(text))
	}
	return phrases
}()

var (
	// A name is letters, perhaps joined by single marks. A few types have their width after them.
	namePattern = regexp.MustCompile(`^[A-Za-z]+(8|16|32|64)?([_./-][A-Za-z]+(8|16|32|64)?)*('[st]|\(s\))?$`)
	partPattern = regexp.MustCompile(`[A-Z]?[a-z]+\d*|[A-Z]+\d*|\d+`)
	// A capital starts a new part after an acronym too, as in HTTPError.
	afterAcronym = regexp.MustCompile(`([A-Z]{2})([A-Z][a-z]{2})`)
)

// partsOf splits a name at its marks and capitals, and gives the parts in lower case.
func partsOf(name string) []string {
	name = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(name, "'s"), "'t"), "(s)")
	parts := partPattern.FindAllString(afterAcronym.ReplaceAllString(name, "$1 $2"), -1)
	for i := range parts {
		parts[i] = strings.ToLower(parts[i])
	}
	return parts
}

// isKnown reports whether a word is in the vocabulary, or is a name such as ValueError made only of words that are.
func isKnown(word string) bool {
	if !namePattern.MatchString(word) {
		return false
	}
	if lower := strings.ToLower(word); joiners[lower] || vocabulary[lower] {
		return true
	}
	parts := partsOf(word)
	// Base64 is full of short runs of letters, so a name needs one part of some length.
	if len(parts) > 1 && !slices.ContainsFunc(parts, func(part string) bool { return len(part) >= shortestPiece }) {
		return false
	}
	return !slices.ContainsFunc(parts, func(part string) bool { return !joiners[part] && !isInflected(part) })
}

var errorCodePattern = regexp.MustCompile(`^[A-Z]{2,16}(_[A-Z]{2,16}){1,5}$`)

// isErrorCode reports whether a word has the look of one, and is at least half known. Servers coin their own.
func isErrorCode(word string) bool {
	parts := partsOf(word)
	all := len(parts)
	return errorCodePattern.MatchString(word) && 2*len(slices.DeleteFunc(parts, isInflected)) <= all
}

// Endings that may stand before a last s, and what a stem may have lost to each.
var endings = [][2]string{
	{"", ""}, {"e", ""}, {"ie", "y"}, {"ed", ""}, {"ed", "e"}, {"ied", "y"}, {"ing", ""}, {"ing", "e"},
	{"ly", ""}, {"er", ""}, {"er", "e"}, {"able", ""}, {"able", "e"}, {"ion", ""},
	{"ion", "e"}, {"ation", ""}, {"ation", "e"}, {"ment", ""}, {"or", ""}, {"or", "e"},
}

// isInflected reports whether a word is a stem of the vocabulary, with perhaps a prefix and an ending.
func isInflected(word string) bool {
	return vocabulary[word] || hasStem(word) || hasStem(strings.TrimSuffix(word, "s"))
}

func hasStem(word string) bool {
	for _, prefix := range []string{"", "un", "re", "de", "pre", "mis", "non"} {
		rest, has := strings.CutPrefix(word, prefix)
		for _, ending := range endings {
			stem, ends := strings.CutSuffix(rest, ending[0])
			if stem += ending[1]; has && ends && len(stem) >= 3 && vocabulary[stem] {
				return true
			}
		}
	}
	return false
}
