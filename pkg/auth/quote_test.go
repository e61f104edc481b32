package auth

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"unicode"

	"github.com/databricks/databricks-sdk-go/apierr"

	"github.com/loadtest/loadtest/internal/echotest"
)

func TestQuoteKeepsTheServersOwnWords(t *testing.T) {
	var s Secrets
	s.Add("dose4Jk8Vq1Xw7Nf2Gd")
	sent := []byte(`{"messages":[{"role":"user","content":"Is the embedding of a request in the model too long?"}]}`)
	for _, message := range []string{
		"Too many concurrent requests. Consider increasing the provisioned concurrency of the served entity.",
		"REQUEST_LIMIT_EXCEEDED: User defined rate limit(s) exceeded",
		"Request size cannot exceed 4194304 bytes",
		"Failed to call Model Serving embedding endpoint",
		"INVALID_PARAMETER_VALUE: 'messages' field is not supported. Please use 'input' field instead.",
		"QUOTA_SNAFU: the estimator's predictions were miscalculated",
		"RuntimeError: CUDA out of memory",
		"ValueError: could not convert string to float",
		"code 1042: feature store lookup timed out after 30 seconds",
		"upstream connect error or disconnect/reset before headers. reset reason: connection termination",
	} {
		if got := s.Quote(message, sent); got != message {
			t.Errorf("%s\nbecame\n%s", message, got)
		}
	}
}

func TestQuoteDropsEvenOrdinaryWordsThatWereSent(t *testing.T) {
	var s Secrets
	s.AddHeader("X-Env", "stage")
	s.AddURL(&url.URL{RawQuery: "a=b;c=%zzcold&broken"})
	sent := fmt.Appendf(nil,
		`{"dataframe_records":[{"plan":"terminated","note":"the account is\nfr\u006fzen","n":31,"file":%q}]}`,
		base64.StdEncoding.EncodeToString([]byte("credit declined")))
	for message, want := range map[string]string{
		"Failed to enforce schema of data '" + string(sent) + "' with schema": "Failed to enforce schema of data " +
			`'{"dataframe_records [redacted]"}]}' with schema`,
		"bad value TERMINATED in row":        "bad value [redacted] in row",
		"bad value term...":                  "bad value [redacted]...",
		"cannot parse the account is frozen": "cannot parse [redacted]",
		"cannot parse: credit declined":      "cannot parse: [redacted]",
		"PLAN_TERMINATED: try later":         "[redacted]: try later",
		"got 31 rows":                        "got [redacted] rows",
		"unknown stage, cold or broken":      "unknown [redacted] or [redacted]",
		"saw jane@example.com\x1b[2J today":  "saw [redacted] today",
	} {
		if got := s.Quote(message, sent); got != want {
			t.Errorf("%s\nbecame\n%s, not\n%s", message, got, want)
		}
	}
}

func TestShowKeepsNamesAndThePayload(t *testing.T) {
	var s Secrets
	s.Add("dose4Jk8Vq1Xw7Nf2Gd")
	const message = "Model is missing inputs ['zipCode', 'age_bucket']. Got jane7+x@example.com, and 0.25 for qwen3-122b"
	if got := s.Show(message, []byte(`{"email":"jane7+x@example.com"}`)); got != message {
		t.Errorf("got %s", got)
	}
	var settings Secrets
	settings.Add("hunterseventy")
	err := fmt.Errorf("reading it: %w", &apierr.APIError{Message: "ranker-7 refused DOSE4JK8... for huntersev"})
	got := settings.ScrubError(s.ScrubError(err)).Error()
	if got != "reading it: ranker-7 refused [redacted]... for [redacted]" {
		t.Errorf("got %s", got)
	}
}

func randomText(random *rand.Rand, alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func TestNoCutOrEncodingSurvives(t *testing.T) {
	const (
		before, after = "Upstream rejected ", " (please retry)"
		lower, digits = "abcdefghijklmnopqrstuvwxyz", "0123456789"
	)
	alphabets := []string{lower, digits, digits + "abcdef", lower + strings.ToUpper(lower) + digits + `+/=-_ &"'<é`}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var s Secrets
		secret := strings.ToValidUTF8(randomText(random, alphabets[random.IntN(len(alphabets))], 8+random.IntN(40)), "")
		learn := []func(string){
			s.Add, func(v string) { s.addToken(strings.ReplaceAll(v, " ", "")) },
			func(v string) { s.AddHeader("X-Tenant", v) },
			func(v string) { s.AddURL(&url.URL{RawQuery: "v=" + url.QueryEscape(v)}) },
		}
		learn[random.IntN(len(learn))](secret)
		sent := fmt.Sprintf(`{"inputs":[%q,"account frozen until transfer completes"]}`, randomText(random, lower, 12))
		for _, c := range []struct {
			private string
			shown   bool
		}{{secret, false}, {sent[11:], false}, {secret, true}} {
			echo, filter := echotest.Echo(random, c.private, !c.shown), s.Quote
			if c.shown {
				filter = s.Show
			}
			got := filter(before+echo+after, []byte(sent))
			if leak := echotest.Leak(got, before+Redacted+after, echo, c.private); leak != "" {
				t.Fatalf("%q echoed as %q left %q in %q (shown: %v)", c.private, echo, leak, got, c.shown)
			}
			if !strings.HasPrefix(got, strings.TrimSpace(before)) || !strings.Contains(got, "please retry") {
				t.Fatalf("the server's own words are gone from %q", got)
			}
		}
	}
}

func FuzzQuote(f *testing.F) {
	f.Add("can't parse the limit(s) 3 of 'a'.", `{"inputs":"%41\u00e9\`)
	f.Fuzz(func(t *testing.T, message, sent string) {
		var s Secrets
		s.AddHeader("X-Key", "Vq1Xw7Nf")
		message = strings.ReplaceAll(message, "@", "Vq1Xw7Nf")
		for _, got := range []string{s.Quote(message, []byte(sent)), s.Show(message, []byte(sent))} {
			unprintable := strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) })
			leaks := strings.Contains(got, "Vq1Xw7Nf")
			if unprintable || leaks || len(got) > mostQuoted+2*len(Redacted) {
				t.Fatalf("got %q", got)
			}
		}
	})
}

func BenchmarkQuote(b *testing.B) {
	var s Secrets
	rows := strings.Repeat(`{"note":"some words\nof prose","x":0.125},`, 25_000)
	sent := []byte(`{"dataframe_records":[` + rows + `]}`)
	for b.Loop() {
		s.Quote("Failed to enforce schema of data '"+string(sent)+"'", sent)
	}
}
