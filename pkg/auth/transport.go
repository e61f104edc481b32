package auth

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/databricks/databricks-sdk-go/config"
)

// WorkspaceHeader tells a host that serves several workspaces which one is meant.
const WorkspaceHeader = "X-Databricks-Workspace-Id"

var errRedirect = errors.New("credentials follow no redirect")

// RequireTLS refuses a URL to which credentials would cross a network in the clear.
func RequireTLS(u *url.URL) error {
	address, _ := netip.ParseAddr(u.Hostname())
	loopback := address.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
	if u.Scheme == "https" || u.Scheme == "http" && loopback {
		return nil
	}
	return fmt.Errorf("%s://%s is not encrypted, and credentials are sent over TLS only: use https://", u.Scheme, u.Host)
}

// guard carries every call that signs in or manages. The SDK would follow redirects and use plain HTTP.
type guard struct {
	next    http.RoundTripper
	config  *config.Config
	secrets *Secrets
}

func (g guard) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := g.admit(r); err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	if authorization := r.Header.Get("Authorization"); authorization != "" {
		g.secrets.addToken(authorization)
	}
	if id := g.config.WorkspaceID; id != "" && r.URL.Scheme+"://"+r.URL.Host == g.config.Host {
		r = r.Clone(r.Context())
		r.Header.Set(WorkspaceHeader, id)
	}
	response, err := g.next.RoundTrip(r)
	// The transport quotes a reply that is not HTTP, which may be the request itself.
	if err != nil && strings.Contains(err.Error(), "malformed") {
		return nil, g.secrets.QuoteError(err, nil)
	}
	if err != nil || response.StatusCode/100 != 3 {
		return response, err
	}
	to, err := response.Location()
	if err != nil {
		return response, nil //nolint:nilerr // With no Location there is nothing to follow.
	}
	response.Body.Close()
	return nil, fmt.Errorf("redirected to %s, and %w: check that the host is the workspace's own URL, "+
		"and that a private workspace can be reached from this network",
		g.secrets.Show(to.Host+to.Path, nil), errRedirect)
}

func (g guard) admit(r *http.Request) error {
	// Azure hands out a managed identity's tokens over plain HTTP, on the machine's own link.
	address, _ := netip.ParseAddr(r.URL.Hostname())
	if g.config.AzureUseMSI && address.IsLinkLocalUnicast() && r.Header.Get("Authorization") == "" {
		return nil
	}
	return RequireTLS(r.URL)
}
