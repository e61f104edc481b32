package target

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/databricks/databricks-sdk-go/apierr"
	"github.com/tidwall/gjson"
)

// Management answers are read as raw JSON, since the SDK's types lose fields that matter here.
const (
	servingAPI = "/api/2.0/serving-endpoints/"
	searchAPI  = "/api/2.0/vector-search/endpoints/"
	indexAPI   = "/api/2.0/vector-search/indexes/"
)

const (
	queryTimeout  = 10 * time.Minute
	largestAnswer = 64 << 20
)

func endpointPath(name string) string { return servingAPI + url.PathEscape(name) }
func searchPath(name string) string   { return searchAPI + url.PathEscape(name) }
func indexPath(name string) string    { return indexAPI + url.PathEscape(name) }

// call makes a management call whose answer is a JSON object.
func (t *Target) call(ctx context.Context, method, path string, body []byte) (gjson.Result, error) {
	answer, err := t.Workspace.Call(ctx, method, path, body)
	if err != nil {
		return gjson.Result{}, err
	}
	if object := gjson.ParseBytes(answer); object.IsObject() && gjson.ValidBytes(answer) {
		return object, nil
	}
	return gjson.Result{}, fmt.Errorf("%s did not answer with JSON: check that it is a workspace's URL, and that no login page stands in the way",
		t.Workspace.Host())
}

func (t *Target) get(ctx context.Context, path string) (gjson.Result, error) {
	return t.call(ctx, http.MethodGet, path, nil)
}

// statusOf is the status with which a management call was refused, or zero.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*apierr.APIError](err); ok {
		return refused.StatusCode
	}
	return 0
}

// lookupFailed adds the next step to a failure to read a thing.
func (t *Target) lookupFailed(thing, grants string, err error) error {
	switch statusOf(err) {
	case http.StatusNotFound:
		err = fmt.Errorf("%w\nCheck the name, and that %s is the right workspace", err, t.Workspace.Host())
	case http.StatusUnauthorized, http.StatusForbidden:
		err = fmt.Errorf("%w\n%s", err, accessAdvice(err.Error(), grants))
	}
	return fmt.Errorf("reading %s: %w", thing, err)
}

// query sends one query outside any load, and returns the body of a 2xx. It rides out brief throttling.
func (t *Target) query(ctx context.Context, body []byte) ([]byte, error) {
	const tries = 5
	for try := 1; ; try++ {
		status, answer, err := t.post(ctx, body)
		switch {
		case err != nil:
			return nil, fmt.Errorf("querying %s: %w", t.Description.Name, t.secrets.QuoteError(err, body))
		case status/100 == 2:
			return answer, nil
		case try == tries || status != http.StatusTooManyRequests && !t.Waking(status, answer):
			return nil, t.Explain(Refusal{Status: status, Sent: body, Answer: answer})
		}
		if err := sleep(ctx, time.Duration(try*try)*250*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (t *Target) post(ctx context.Context, body []byte) (status int, answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.URL, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header = t.Header.Clone()
	request.Header.Del("Accept-Encoding") // so that the transport decompresses
	request.Header.Set("Authorization", t.Authorization())
	response, err := t.network.Transport.RoundTrip(request) // unlike a client, it follows no redirect
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, largestAnswer))
	return response.StatusCode, answer, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// poll calls look until it names nothing to wait for, or limit has passed, and
// returns how long it waited. It looks less often as the wait grows.
func (t *Target) poll(ctx context.Context, limit time.Duration, look func() (waitingFor string, err error)) (time.Duration, error) {
	start, told := time.Now(), ""
	for waited := time.Duration(0); ; waited = time.Since(start) {
		waitingFor, err := look()
		if err != nil || waitingFor == "" || waited >= limit {
			return waited, err
		}
		if waitingFor != told {
			told = waitingFor
			t.spec.Logf("Waiting up to %s for %s.", limit, waitingFor)
		}
		if err := sleep(ctx, min(max(waited/5, 50*time.Millisecond), 10*time.Second, limit-waited)); err != nil {
			return waited, err
		}
	}
}
