package auth

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/databricks/databricks-sdk-go/apierr"
	"github.com/databricks/databricks-sdk-go/httpclient"
	"golang.org/x/oauth2"
)

// Redacted stands where a secret was.
const Redacted = "[redacted]"

const (
	shortestSecret      = 4
	shortestHeaderValue = 8
	// A secret shorter than this is hidden only as a whole word, lest "pass" garble "passed".
	shortestAnywhere = 8
	// Tokens are replaced all through a soak, so only the latest are remembered.
	mostTokens = 64
)

var (
	// A JWT is hidden by its look too: one long forgotten, or cut short by a server.
	jwt = regexp.MustCompile(`eyJ[\w-]{8,}\.eyJ[\w-]*(\.[\w-]*)?`)

	credentialName = regexp.MustCompile(`(?i)auth|token|key|secret|pass|cookie|session|sig|credential`)
	ordinaryName   = regexp.MustCompile(`(?i)^(accept(-\w+)?|content-(type|encoding|language)|cache-control|connection|host|user-agent)$`)
)

// Secrets knows what must not be printed or saved. A server's words pass
// through Quote or Show, which keep only what is harmless. Scrub is a last
// net for our own text. The zero value is ready, and safe for concurrent use.
type Secrets struct {
	mu      sync.RWMutex
	lasting []string
	tokens  [][]string // the spellings of each, oldest first
	// values are all that were given, even those too short or too ordinary for Scrub.
	values []string
}

// Add learns a secret for good. Scrub cannot tell one of under four bytes from ordinary text, and ignores it.
func (s *Secrets) Add(secret string) {
	s.addValue(secret)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spelling := range spellings(secret) {
		if !slices.Contains(s.lasting, spelling) {
			s.lasting = append(s.lasting, spelling)
		}
	}
}

func (s *Secrets) addValue(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value != "" && !slices.Contains(s.values, value) {
		s.values = append(s.values, value)
	}
}

// AddLogin learns a password, also as HTTP Basic authentication sends it.
func (s *Secrets) AddLogin(user, password string) {
	if password == "" {
		s.Add(user) // a token in the user's place
	}
	s.Add(password)
	s.Add(base64.StdEncoding.EncodeToString([]byte(user + ":" + password)))
	s.Add(base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(user) + ":" + url.QueryEscape(password))))
}

// AddURL learns the password of a URL, and its query parameters as it would headers.
func (s *Secrets) AddURL(u *url.URL) {
	if u.User != nil {
		password, _ := u.User.Password()
		s.AddLogin(u.User.Username(), password)
		s.addValue(u.User.Username())
	}
	// The query is read as it is sent: url.ParseQuery drops a pair that has a semicolon or a bad escape.
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if strings.Trim(value, "=") == "" {
			name, value = "", pair // a bare key
		}
		s.addValue(value)
		s.AddHeader(name, value)
		s.AddHeader(name, unescape(value))
	}
}

// AddHeader learns a header's value and the credentials within it. Unless the
// name suggests a credential, Scrub ignores numbers, values of under eight bytes
// and headers such as Content-Type, since hiding those would garble our own text.
func (s *Secrets) AddHeader(name, value string) {
	s.addValue(value)
	if !credentialName.MatchString(name) &&
		(len(value) < shortestHeaderValue || strings.Trim(value, "0123456789.") == "" || ordinaryName.MatchString(name)) {
		return
	}
	if value == "true" || value == "false" {
		return
	}
	s.Add(value)
	scheme, credential, _ := strings.Cut(value, " ")
	credential = strings.TrimSpace(credential)
	switch {
	case strings.EqualFold(name, "Cookie"):
		for cookie := range strings.SplitSeq(value, ";") {
			_, content, _ := strings.Cut(cookie, "=")
			s.AddHeader("", content)
		}
	case strings.EqualFold(scheme, "Basic"):
		s.Add(credential)
		if login, err := base64.StdEncoding.DecodeString(credential); err == nil {
			user, password, _ := strings.Cut(string(login), ":")
			s.AddLogin(user, password)
		}
	case strings.EqualFold(scheme, "Bearer") || credentialName.MatchString(name):
		s.Add(credential)
	}
}

// addToken learns a token that will be replaced, given bare or as a header value.
func (s *Secrets) addToken(token string) {
	learnt := spellings(token[strings.LastIndexByte(token, ' ')+1:])
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens = slices.DeleteFunc(s.tokens, func(known []string) bool { return slices.Equal(known, learnt) })
	s.tokens = append(s.tokens, learnt)
	s.tokens = slices.Delete(s.tokens, 0, max(0, len(s.tokens)-mostTokens))
}

// spellings gives the secret itself first.
func spellings(secret string) []string {
	secret = strings.TrimSpace(secret)
	if len(secret) < shortestSecret {
		return nil
	}
	quoted, _ := json.Marshal(secret) // a string always has a JSON form
	all := []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
		string(quoted[1 : len(quoted)-1]),
		strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret),
		strings.ReplaceAll(secret, "/", `\/`),
		base64.RawStdEncoding.EncodeToString([]byte(secret)),
		base64.RawURLEncoding.EncodeToString([]byte(secret)),
	}
	slices.Sort(all[1:])
	return slices.Compact(all)
}

func (s *Secrets) each(visit func(spelling string)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, spelling := range s.lasting {
		visit(spelling)
	}
	for _, token := range s.tokens {
		for _, spelling := range token {
			visit(spelling)
		}
	}
}

// find gives the start and end of each secret in text, in order. They may overlap.
func (s *Secrets) find(text string) [][]int {
	spans := jwt.FindAllStringIndex(text, -1)
	s.each(func(secret string) {
		for from := 0; ; {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				return
			}
			start := from + i
			from = start + len(secret)
			if len(secret) >= shortestAnywhere || !inWord(text, start-1) && !inWord(text, from) {
				spans = append(spans, []int{start, from})
			}
		}
	})
	slices.SortFunc(spans, func(a, b []int) int { return cmp.Compare(a[0], b[0]) })
	return spans
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// Scrub replaces every secret in text with Redacted.
func (s *Secrets) Scrub(text string) string {
	spans := s.find(text)
	if len(spans) == 0 {
		return text
	}
	var clean strings.Builder
	done := 0
	for _, span := range spans {
		if span[0] >= done {
			clean.WriteString(text[done:span[0]])
			clean.WriteString(Redacted)
		}
		done = max(done, span[1])
	}
	clean.WriteString(text[done:])
	return clean.String()
}

// ScrubError returns an error that wraps err and whose message holds no secret.
// Whatever a workspace said within it passes through Show.
func (s *Secrets) ScrubError(err error) error {
	if err == nil {
		return nil
	}
	text, shown := err.Error(), ""
	if said := serversWords(err); said != "" {
		shown = s.Show(said, nil)
		text = strings.ReplaceAll(text, said, shown)
	}
	return &scrubbedError{message: s.Scrub(text), said: shown, cause: err}
}

func serversWords(err error) string {
	if scrubbed, ok := errors.AsType[*scrubbedError](err); ok {
		return scrubbed.said
	}
	if refused, ok := errors.AsType[*apierr.APIError](err); ok {
		return refused.Message
	}
	if refused, ok := errors.AsType[*httpclient.HttpError](err); ok {
		return refused.Message
	}
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return refused.Error()
	}
	return ""
}

// QuoteError returns an error that wraps err, and whose message is what Quote keeps of it.
func (s *Secrets) QuoteError(err error, sent []byte) error {
	return &scrubbedError{message: s.Quote(err.Error(), sent), cause: err}
}

type scrubbedError struct {
	message string
	// said is what is left in it of a server's words, for other Secrets to pass over.
	said  string
	cause error
}

func (e *scrubbedError) Error() string { return e.message }
func (e *scrubbedError) Unwrap() error { return e.cause }
