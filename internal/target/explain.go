package target

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

const startAdvice = "Requests do not wake a stopped endpoint: start it from its Serving page"

// ErrStreamOptions is in the explanation of a probe that was refused for asking a stream to state its usage.
var ErrStreamOptions = errors.New("this model takes no stream_options")

// Waking reports whether a refused probe is worth sending again, because the
// target is starting or may be scaling up from zero.
func (t *Target) Waking(status int, body []byte) bool {
	text := []byte(strings.ToLower(string(body)))
	if t.Workspace == nil || status < http.StatusBadRequest || mentions(text, "endpoint is stopped", "evaluating the model") {
		return false
	}
	if mentions(text, "not ready", "is starting", "scaling up", "from zero", "scaled to zero") {
		return true
	}
	// The embedding endpoint of an index may sleep, whether or not it can be read.
	maySleep := t.index != nil && t.Description.Index.Embedder != ""
	if e := t.Description.Endpoint; e != nil {
		maySleep = e.MaySleep()
	}
	switch status {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return maySleep
	case http.StatusTooManyRequests:
		return maySleep && slices.Contains([]string{result.CauseConcurrency, result.CauseUnknown429}, throttleCause(body, false))
	}
	return false
}

// A Refusal is a request outside any load that was no success, a 2xx included.
type Refusal struct {
	Status int
	// Cause is the one that the judge gave a 2xx.
	Cause        string
	Sent, Answer []byte
	// Shown is set if the explanation is for the terminal alone, and so may quote the request. It never quotes a secret.
	Shown bool
}

// Explain turns a refusal into the server's own complaint and the next step.
func (t *Target) Explain(r Refusal) error {
	words, next := t.Quote(r.Answer, r.Sent), t.advice(r.Status, r.Answer)
	if r.Status/100 == 2 {
		next = uselessAdvice(r.Cause, r.Answer)
	}
	if r.Shown {
		words = t.secrets.Show(complaint(r.Answer), r.Sent)
	} else if strings.Contains(words, auth.Redacted) {
		next += ". `loadtest check` shows the whole complaint"
	}
	answer := strings.TrimSpace(fmt.Sprint(r.Status, " ", http.StatusText(r.Status)))
	if words != "" {
		answer += ": " + words
	}
	name := t.Description.Name
	if r.Status == http.StatusBadRequest && t.Description.Kind.UsesTokens() && mentions(r.Answer, "stream_options") {
		return fmt.Errorf("%s answered %s\nUse --stream=false, as %w", name, answer, ErrStreamOptions)
	}
	return fmt.Errorf("%s answered %s\n%s", name, answer, next)
}

// Quote gives what may be saved of an answer to the body sent: its error code and the server's own words.
func (t *Target) Quote(answer, sent []byte) string { return t.secrets.Quote(complaint(answer), sent) }

// Where servers put an error's code and its message, the likeliest first.
var (
	codePaths    = []string{"error_code", "errorCode", "error.error_code", "error.code", "error.type", "code"}
	messagePaths = []string{
		"message", "error.message", "error_description", "error", "detail", "detail.0.msg", "errors.0.message",
		"error_message", "errorMessage", "msg", "response.error.message", "databricks_output.error.message",
	}
	markup = regexp.MustCompile(`(?is)<(style|script)\b.*?</(style|script)>|<[^<>]*>`)
)

// complaint takes the code and the message out of an error's envelope, or the text out of a page.
func complaint(body []byte) string {
	if isPage(skipSpace(body)) {
		return markup.ReplaceAllString(string(body), " ")
	}
	first := func(paths []string) string {
		for _, value := range gjson.GetManyBytes(body, paths...) {
			if value.Str != "" || value.Type == gjson.Number {
				return value.String()
			}
		}
		return ""
	}
	code, message := first(codePaths), first(messagePaths)
	switch {
	case message == "" || !startsWith(skipSpace(body), '{'):
		return string(body)
	case strings.HasPrefix(message, code):
		return message
	case strings.ContainsAny(code, "0123456789"):
		return "code " + code + ": " + message
	}
	return code + ": " + message
}

var throttleAdvice = map[string]string{
	result.CauseConcurrency:       "Other callers keep it full: test when it is idle, or test a copy",
	result.CauseWorkspaceParallel: "The workspace is at its limit of parallel requests: test when it is quiet, or use a route-optimized endpoint",
	result.CauseWorkspaceQPS:      "The workspace is at its QPS limit: test when it is quiet",
	result.CauseGatewayLimit:      "An AI Gateway rate limit is used up: wait a minute, or have the endpoint's owner raise it",
	result.CauseInputQuota:        "The quota of input tokens is used up: wait a minute, or shorten the prompts",
	result.CauseOutputQuota:       "The quota of output tokens is used up: wait a minute, or lower max_tokens, which is reserved against it",
	result.CauseQueryQuota:        "The quota of queries is used up: wait for it to renew, or use provisioned throughput",
	result.CauseUnknown429:        "It is throttled before any load: test when it is idle",
}

func (t *Target) advice(status int, body []byte) string {
	text := []byte(strings.ToLower(string(body)))
	switch denied := status == http.StatusUnauthorized || status == http.StatusForbidden; {
	case status/100 == 3:
		return "No redirect is followed: give the final URL, and check that no login page stands in the way"
	case denied && t.Workspace == nil:
		return "This URL gets no Databricks credentials: give its own with --header, or name a Databricks target with --endpoint or --index"
	case denied:
		return accessAdvice(string(body), t.grants)
	case status == http.StatusTooManyRequests:
		return throttleAdvice[throttleCause(body, t.Description.Endpoint != nil && t.Description.Route == result.Workspace)]
	case status == http.StatusRequestEntityTooLarge || mentions(text, "size cannot exceed"):
		return "The request is too large: send fewer rows in each, or pass a reference to the data"
	case mentions(text, "endpoint is stopped"):
		return startAdvice
	case mentions(text, "route-optimized endpoint") && t.Description.Route == result.Workspace:
		return "It does not answer on the workspace's URL: name it with --endpoint " + t.Description.Name
	case t.Waking(status, body):
		return "It is still starting: try again, or wait longer with --wait"
	case mentions(text, "evaluating the model"):
		return "The model raised an error on this payload: compare it with the model's signature, and see the endpoint's service logs"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return "Check that " + t.Description.URL + " is right, and takes a POST"
	case status >= http.StatusInternalServerError:
		return "The fault is the server's: see its logs, and try again"
	}
	return "Change the payload to what the target expects"
}

// uselessAdvice is the next step after a 2xx that failed, by its cause.
func uselessAdvice(cause string, body []byte) string {
	switch {
	case cause == result.CauseRerankFailed:
		return "The reranker failed, so the results are not reranked: try again later, or leave it out"
	case cause == result.CauseStreamCut:
		return "The stream ended early: see the target's logs, and check any proxy's time limit"
	case cause == result.CauseStreamError:
		return "The stream reports an error: check the payload, and see the target's logs"
	case cause == result.CauseErrorInReply:
		return "The reply reports an error, whatever its status says: check the payload, and see the target's logs"
	case cause == result.CauseNoOutput:
		return "The reply has no output: check the payload and any limit on tokens, and see the target's logs"
	case isPage(skipSpace(body)):
		return "That is a web page, perhaps a login page, and not an answer: check the URL, the credentials and any proxy"
	}
	return "That is not a whole answer of this kind of target: check the payload, and see the target's logs"
}

// accessAdvice is the next step after a 401 or 403 from Databricks.
func accessAdvice(words, grants string) string {
	switch text := []byte(strings.ToLower(words)); {
	case mentions(text, "required scopes"):
		return "Use an OAuth secret or token that has that scope, or all-apis"
	case mentions(text, "rate limit of 0"):
		return "A rate limit of 0 blocks this model: ask a workspace admin to lift it"
	case mentions(text, "ip acl", "ip access list", "network access"):
		return "The workspace does not admit this network: test from one that it does"
	case mentions(text, "invalid access token", "credential was not sent", "token is expired"):
		return "The token is wrong, has expired or belongs to another workspace: sign in again"
	}
	return "The principal needs " + grants
}
