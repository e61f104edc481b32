// Package emulator is a stand-in for a Databricks workspace: OAuth, Model Serving and AI Search, over TLS on loopback.
//
// Each request's start and finish are computed when it arrives, and the handler only sleeps until then. A busy
// machine can make replies late, but it cannot change a target's capacity.
//
// The package imports nothing else of this project, so that it cannot share the client's mistakes.
package emulator

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// WorkspaceID is the id of every emulated workspace.
const WorkspaceID = "1234567890123456"

// Server is a running workspace. Its methods are safe for concurrent use.
type Server struct {
	Host          string // https://127.0.0.1:PORT
	DataPlaneHost string // where the optimized routes are
	ClientID      string
	ClientSecret  string
	PAT           string
	UserJWT       string // as from `databricks auth token`; it never expires
	CAPEM         []byte
	CertPool      *x509.CertPool

	config          Config
	api             *http.ServeMux
	endpoints       map[string]*endpoint
	searchEndpoints map[string]*searchEndpoint
	indexes         map[string]*index
	stop            context.CancelFunc
	running         sync.WaitGroup

	// mu guards all that changes, here and in the targets. It is never held while sleeping or writing a reply.
	mu       sync.Mutex
	random   *mathrand.Rand
	oauth    oauthState
	counts   map[string]*Counts
	qps      window
	inFlight instants
}

// Start serves the workspace until Close.
func Start(config Config) (*Server, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	ca, leaf, err := newCertificates()
	if err != nil {
		return nil, fmt.Errorf("making the emulator's certificate: %w", err)
	}
	s := newServer(config, time.Now())
	s.CAPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw})
	s.CertPool = x509.NewCertPool()
	s.CertPool.AddCert(ca)

	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	if s.DataPlaneHost, err = s.serve(ctx, leaf, s.dataPlaneRoutes()); err == nil {
		s.Host, err = s.serve(ctx, leaf, s.api)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("starting the emulator: %w", err)
	}
	return s, nil
}

// InMemory makes a workspace that listens nowhere and answers through ServeHTTP alone.
// It suits virtual time, and a test that stands between a client and the workspace.
func InMemory(config Config) (*Server, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	return newServer(config, time.Now()), nil
}

// ServeHTTP answers a call to the workspace's own host.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.api.ServeHTTP(w, r) }

func newServer(config Config, now time.Time) *Server {
	s := &Server{
		ClientID:        "emulator-service-principal",
		ClientSecret:    "dose" + strings.ToLower(rand.Text()),
		PAT:             "dapi" + strings.ToLower(rand.Text()),
		UserJWT:         newJWT(userName, allAPIs, now.AddDate(1, 0, 0)),
		config:          config,
		endpoints:       map[string]*endpoint{},
		searchEndpoints: map[string]*searchEndpoint{},
		indexes:         map[string]*index{},
		random:          mathrand.New(mathrand.NewPCG(config.Seed, 0)),
		counts:          map[string]*Counts{},
		qps:             window{limit: config.Workspace.QPS, span: time.Second},
	}
	s.oauth = newOAuthState(s)
	for _, e := range config.Endpoints {
		s.endpoints[e.Name] = newEndpoint(e, config.Workspace, now)
		s.register(e.Name, e.Deny)
	}
	for _, e := range config.SearchEndpoints {
		s.searchEndpoints[e.Name] = newSearchEndpoint(e, config.Workspace, now)
		s.register(e.Name, e.Deny)
	}
	for _, x := range config.Indexes {
		s.indexes[x.Name] = &index{
			Index:    x,
			host:     s.searchEndpoints[x.Endpoint],
			embedder: s.endpoints[cmp.Or(x.QueryEmbeddingEndpoint, x.EmbeddingEndpoint)],
		}
		s.register(x.Name, x.Deny)
	}
	s.api = s.workspaceRoutes()
	return s
}

func (s *Server) register(name string, denied []Grant) {
	s.counts[name] = &Counts{}
	for _, g := range denied {
		s.Deny(g, name)
	}
}

func (s *Server) serve(ctx context.Context, leaf tls.Certificate, routes http.Handler) (url string, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{
		Handler:           routes,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{leaf}, MinVersion: tls.VersionTLS12},
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		ReadHeaderTimeout: 10 * time.Minute, // load testers open connections long before they use them
	}
	// Serving ends with an error only when the server is closed, and closing has nobody to report to.
	s.running.Go(func() { _ = server.ServeTLS(listener, "", "") })
	s.running.Go(func() {
		<-ctx.Done()
		_ = server.Close()
	})
	return "https://" + listener.Addr().String(), nil
}

// Close stops both listeners and drops the requests in flight.
func (s *Server) Close() {
	s.stop()
	s.running.Wait()
}

// Env returns the variables that point a Databricks client here, given a file that holds CAPEM.
func (s *Server) Env(caFile string) []string {
	return []string{
		"DATABRICKS_HOST=" + s.Host,
		"DATABRICKS_CLIENT_ID=" + s.ClientID,
		"DATABRICKS_CLIENT_SECRET=" + s.ClientSecret,
		"DATABRICKS_AUTH_TYPE=oauth-m2m",
		"SSL_CERT_FILE=" + caFile,
		"REQUESTS_CA_BUNDLE=" + caFile, // Python's requests ignores SSL_CERT_FILE
	}
}

// Handle adds a workspace route, given as an [http.ServeMux] pattern, for callers with a valid all-apis token or PAT.
func (s *Server) Handle(pattern string, handler http.Handler) {
	s.api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		_, refused := s.authenticate(r)
		s.mu.Unlock()
		if refused != nil {
			refused.write(w)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// advertised is a URL as the management API reports it.
func (s *Server) advertised(url string) string {
	if s.config.Workspace.SchemelessURLs {
		return strings.TrimPrefix(url, "https://")
	}
	return url
}

// sleepUntil reports whether the caller is still there at that time.
func sleepUntil(ctx context.Context, at time.Time) bool {
	wait := time.Until(at)
	if wait <= 0 {
		return true
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
