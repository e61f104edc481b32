package target

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

var (
	servingURL     = regexp.MustCompile(`/serving-endpoints/([^/]+)(?:/served-models/([^/]+))?/invocations/?$`)
	indexURL       = regexp.MustCompile(`/indexes/([^/.]+\.[^/.]+\.[^/.]+)(?:/query)?/?$`)
	databricksHost = regexp.MustCompile(`(?i)\.(databricks\.(com|us|azure\.(us|cn))|azuredatabricks\.net)$`)
)

// resolveURL matches a pasted serving or index URL to its target, and takes any other as it is.
func (t *Target) resolveURL(ctx context.Context) error {
	u, err := url.Parse(withScheme(strings.TrimSpace(t.spec.URL)))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("--url takes an http:// or https:// URL")
	}
	t.secrets.AddURL(u)
	if u.User != nil {
		return errors.New("--url cannot hold a password: give it with --header 'Authorization: Basic ...'")
	}
	u.Fragment = ""
	if t.Header.Get("Authorization") == "" && (servingURL.MatchString(u.Path) || indexURL.MatchString(u.Path)) {
		err := t.match(ctx, u)
		if err == nil || ctx.Err() != nil || t.belongsToDatabricks(u) {
			return err
		}
		if !errors.Is(err, auth.ErrNoWorkspace) {
			t.spec.Logf("%s gets no Databricks credentials, as it was not matched to a target of the workspace: %v", u.Host, t.secrets.ScrubError(err))
		}
	}
	t.Workspace, t.index, t.UpdateWait, t.URL = nil, nil, 0, u.String()
	shown := t.secrets.Scrub(withoutQuery(*u))
	t.Description = result.Target{Kind: result.PlainURL, Name: u.Host, URL: shown, Route: result.Direct}
	t.Judge = newJudge(t.Description, nil)
	return nil
}

// withoutQuery hides a query whole, since what looks like a name in it can be a bare key, or the rest of a value.
func withoutQuery(u url.URL) string {
	if u.RawQuery != "" {
		u.RawQuery = auth.Redacted
	}
	return u.String()
}

// SharesWorkspaceLimit reports whether load counts against the QPS that all of a workspace's ordinary endpoints share.
// It does on a workspace's serving URL even when the user brings the credentials.
func (t *Target) SharesWorkspaceLimit() bool {
	if t.Description.Kind != result.PlainURL {
		return t.Description.Route == result.Workspace && t.Description.Endpoint != nil
	}
	u, err := url.Parse(t.URL)
	return err == nil && databricksHost.MatchString(u.Hostname()) && strings.HasPrefix(u.Path, "/serving-endpoints/")
}

// belongsToDatabricks reports whether a URL is sure to be of no use without credentials.
func (t *Target) belongsToDatabricks(u *url.URL) bool {
	return databricksHost.MatchString(u.Hostname()) || t.Description.Name != "" || t.Workspace != nil && t.onWorkspace(u.String())
}

func (t *Target) match(ctx context.Context, pasted *url.URL) error {
	serving := servingURL.FindStringSubmatch(pasted.Path)
	if err := t.signIn(ctx, serving == nil); err != nil {
		return err
	}
	if serving != nil {
		return t.resolveEndpoint(ctx, serving[1], pasted)
	}
	return t.resolveIndex(ctx, indexURL.FindStringSubmatch(pasted.Path)[1], pasted)
}

// checkPasted refuses a URL that is neither on the workspace nor on the host that it names for the target.
func (t *Target) checkPasted(pasted *url.URL, name, named string) error {
	if pasted == nil || t.onWorkspace(pasted.String()) || origin(pasted.String()) == origin(named) {
		return nil
	}
	return fmt.Errorf("%s does not name the host %s for %s: check DATABRICKS_HOST or --profile", t.Workspace.Host(), pasted.Host, name)
}

func (t *Target) onWorkspace(address string) bool {
	return origin(address) == origin(t.Workspace.Host())
}

func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	if u.Scheme == "https" {
		u.Host = strings.TrimSuffix(u.Host, ":443")
	}
	return strings.ToLower(u.Scheme + "://" + u.Host)
}

// withScheme completes a URL as the management API may give it.
func withScheme(address string) string {
	if address == "" || strings.Contains(address, "://") {
		return address
	}
	return "https://" + address
}
