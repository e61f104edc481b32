package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/databricks/databricks-sdk-go/config"
	"github.com/databricks/databricks-sdk-go/config/credentials"
	sdkauth "github.com/databricks/databricks-sdk-go/config/experimental/auth"
	"github.com/databricks/databricks-sdk-go/httpclient"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	mintTimeout = 15 * time.Second
	// firstTries is how often a mint that someone is waiting for is tried.
	firstTries = 4
	firstRetry = 200 * time.Millisecond
)

// ErrNeedsOAuth means that a scoped token was asked of a sign-in that cannot have one.
var ErrNeedsOAuth = errors.New("a personal access token cannot be used on an optimized route, which takes OAuth only: " +
	"set DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET in place of DATABRICKS_TOKEN, or run `databricks auth login`")

// refusal is the token endpoint's answer to a mint that failed.
type refusal struct {
	status int
	// code and words are as they came, to tell refusals apart. Only quoted is printed.
	code, words, quoted string
}

func newRefusal(e *oauth2.RetrieveError, secrets *Secrets) *refusal {
	body := gjson.ParseBytes(e.Body)
	r := &refusal{
		status: e.Response.StatusCode,
		code:   cmp.Or(e.ErrorCode, body.Get("errorCode").Str, body.Get("error_code").Str),
		words:  cmp.Or(e.ErrorDescription, body.Get("errorSummary").Str, body.Get("message").Str, http.StatusText(e.Response.StatusCode)),
	}
	r.quoted = secrets.Quote(r.code+": "+strings.TrimSuffix(r.words, "."), nil)
	return r
}

func (r *refusal) Error() string {
	return strings.Replace(fmt.Sprint("the token endpoint answered ", r.status, " ", r.quoted), " :", ":", 1)
}

// final reports whether asking again would get the same answer.
func final(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return errors.Is(err, errRedirect) ||
		ok && r.status < 500 && r.status != http.StatusTooManyRequests && r.status != http.StatusRequestTimeout
}

func lacksScope(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && final(err) && strings.Contains(strings.ToLower(r.code+r.words), "scope")
}

// advise adds the next step to a failed mint.
func advise(err error, grants string) error {
	r, answered := errors.AsType[*refusal](err)
	switch {
	case errors.Is(err, errRedirect):
		return err
	case !answered || r.status == http.StatusNotFound:
		return fmt.Errorf("%w; check that the host is the workspace's own URL, and can be reached", err)
	case !final(err):
		return fmt.Errorf("%w; try again later", err)
	case lacksScope(err):
		return fmt.Errorf("%w; create an OAuth secret with the scope all-apis", err)
	case r.code == "invalid_grant":
		return fmt.Errorf("%w; sign in again, or use a service principal's secret", err)
	case r.status == http.StatusUnauthorized || r.code == "invalid_client" || grants == "":
		return fmt.Errorf("%w; check DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET, and that the secret has not expired", err)
	}
	return fmt.Errorf("%w; the principal needs %s", err, grants)
}

// A minter gets a new token.
type minter func(context.Context) (*oauth2.Token, error)

// patiently rides out a brief fault.
func (mint minter) patiently(ctx context.Context) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, mintTimeout)
	defer cancel()
	for try := 1; ; try++ {
		token, err := mint(ctx)
		if err == nil || final(err) || try == firstTries || !pause(ctx, time.Duration(try)*firstRetry) {
			return token, err
		}
	}
}

func (w *Workspace) tokenURL() string {
	// A host that serves several workspaces keeps its OAuth server under the account's path.
	root, ok := strings.CutSuffix(w.config.DiscoveryURL, "/.well-known/oauth-authorization-server")
	if !ok || !strings.HasPrefix(root, w.Host()+"/") {
		root = w.Host() + "/oidc"
	}
	return root + "/v1/token"
}

func (w *Workspace) requestToken(ctx context.Context, grant clientcredentials.Config) (*oauth2.Token, error) {
	grant.TokenURL = w.tokenURL()
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, w.http))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, newRefusal(refused, w.secrets)
	} else if err != nil {
		return nil, err
	}
	w.secrets.addToken(token.AccessToken)
	return token, nil
}

func (w *Workspace) clientCredentials(scopes []string, details string) minter {
	grant := clientcredentials.Config{
		ClientID: w.config.ClientID, ClientSecret: w.config.ClientSecret, Scopes: scopes, AuthStyle: oauth2.AuthStyleInHeader,
	}
	if details != "" {
		grant.EndpointParams = url.Values{"authorization_details": {details}}
	}
	return func(ctx context.Context) (*oauth2.Token, error) { return w.requestToken(ctx, grant) }
}

// exchange trades the sign-in's own token for a scoped one.
func (w *Workspace) exchange(details string) minter {
	return func(ctx context.Context) (*oauth2.Token, error) {
		own, err := w.ownToken(ctx)
		if err != nil {
			return nil, err
		}
		return w.requestToken(ctx, clientcredentials.Config{AuthStyle: oauth2.AuthStyleInParams, EndpointParams: url.Values{
			"grant_type": {httpclient.JWTGrantType}, "assertion": {own.AccessToken}, "authorization_details": {details},
		}})
	}
}

// ownToken is the token that the SDK holds, and renews, for management calls.
func (w *Workspace) ownToken(ctx context.Context) (*oauth2.Token, error) {
	if w.sdk.tokens != nil {
		token, err := w.sdk.token(ctx)
		if err == nil {
			w.secrets.addToken(token.AccessToken)
		}
		return token, err
	}
	// Some ways of signing in give only a header, with no expiry.
	header, err := w.signedHeader(ctx)
	scheme, credential, _ := strings.Cut(header, " ")
	return &oauth2.Token{TokenType: scheme, AccessToken: credential}, err
}

func (w *Workspace) minter(details string) (minter, error) {
	switch {
	case w.secret != nil:
		return w.clientCredentials(w.secret.scopes, details), nil
	case details == "":
		return w.ownToken, nil
	case !w.OAuth():
		return nil, ErrNeedsOAuth
	}
	return w.exchange(details), nil
}

// clientSecret signs the SDK's calls for a service principal. The SDK's own
// strategy knows no fallback to narrower scopes, and retries for a minute.
type clientSecret struct {
	scopes []string
	mint   minter

	mu    sync.Mutex
	token *oauth2.Token
}

// useSecret signs in with the first set of scopes that the secret may have.
func (w *Workspace) useSecret(ctx context.Context, narrower [][]string) error {
	if w.config.ClientID == "" || w.config.ClientSecret == "" {
		return errors.New("a service principal needs both DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET")
	}
	var first error
	for _, scopes := range append([][]string{w.config.GetScopes()}, narrower...) {
		secret := &clientSecret{scopes: scopes, mint: w.clientCredentials(scopes, "")}
		_, err := secret.Token(ctx)
		if err == nil {
			w.secret, w.config.Credentials = secret, secret
			return nil
		}
		if !lacksScope(err) {
			first = err
			break
		}
		first = cmp.Or(first, err)
	}
	return fmt.Errorf("signing in to %s: %w", w.Host(), advise(first, ""))
}

func (*clientSecret) Name() string { return kindM2M }

func (c *clientSecret) Configure(context.Context, *config.Config) (credentials.CredentialsProvider, error) {
	return credentials.NewOAuthCredentialsProviderFromTokenSource(sdkauth.TokenSourceFn(c.Token)), nil
}

func (c *clientSecret) Token(ctx context.Context) (*oauth2.Token, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	if !c.token.Valid() {
		c.token, err = c.mint.patiently(ctx)
	}
	return c.token, err
}

func (c *clientSecret) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token = nil
}
