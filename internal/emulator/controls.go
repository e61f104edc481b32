package emulator

import (
	"net/http"
	"time"
)

// Counts tallies the queries to one endpoint or index, as they arrive.
// Received = OK + Throttled + Failed = Workspace + DataPlane.
type Counts struct {
	Received, OK, Throttled, Failed int
	Workspace, DataPlane            int
}

func (c *Counts) add(via route, refused *reply) {
	c.Received++
	if via == dataPlaneRoute {
		c.DataPlane++
	} else {
		c.Workspace++
	}
	switch {
	case refused == nil:
		c.OK++
	case refused.status == http.StatusTooManyRequests:
		c.Throttled++
	default:
		c.Failed++
	}
}

// TokenCounts tallies the calls to the token endpoint.
type TokenCounts struct {
	Requests   int // refused ones included
	Mints      int
	Scoped     int // mints with authorization_details
	MostAtOnce int // requests in progress together
}

// Counts returns the tally of a serving endpoint or index. It panics on an unknown name, as do the other
// methods that take one, so that a misspelt test cannot pass.
func (s *Server) Counts(name string) Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *named(s.counts, name)
}

// TokenCounts returns the tally of the token endpoint.
func (s *Server) TokenCounts() TokenCounts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.oauth.counts
}

// RevokeTokens expires every token minted so far. The PAT and UserJWT stay valid.
func (s *Server) RevokeTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.oauth.tokens {
		if !t.expires.IsZero() {
			t.expires = time.Now()
		}
	}
}

// Deny takes away a grant on a target. Tokens minted earlier keep it.
func (s *Server) Deny(grant Grant, name string) { s.setDenied(permission{grant, name}, true) }

// Allow gives a grant back. Tokens minted earlier still lack it.
func (s *Server) Allow(grant Grant, name string) { s.setDenied(permission{grant, name}, false) }

func (s *Server) setDenied(p permission, denied bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	named(s.counts, p.target)
	s.oauth.denied[p] = denied
}

// SetTokenDelay makes each token request take this long.
func (s *Server) SetTokenDelay(delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.oauth.delay = delay
}

// FailMints makes the next n token requests answer 503. A negative n means all, until the next call.
func (s *Server) FailMints(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.oauth.failures = n
}

// Resize makes a change as someone else would, replacing any that is under way. The size is the concurrency, tokens
// per second or model units of each served entity, or a search endpoint's target QPS.
func (s *Server) Resize(name string, size int, takes time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.settle()
	if e := s.searchEndpoints[name]; e != nil {
		e.requested, e.due = size, now.Add(takes)
		return
	}
	e := named(s.endpoints, name)
	e.beginUpdate(e.resized(size), now, takes)
}

// FailNextUpdate makes the serving endpoint's next config change end in UPDATE_FAILED.
func (s *Server) FailNextUpdate(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
	named(s.endpoints, name).FailUpdates++
}

// Deployed returns the config that a serving endpoint runs, as it was written: with the fields that GET hides.
func (s *Server) Deployed(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
	return string(named(s.endpoints, name).deployed.written)
}

// Concurrency returns the slots that a serving endpoint's entities have now, which autoscaling moves.
func (s *Server) Concurrency(name string) (slots int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
	for _, n := range named(s.endpoints, name).entities {
		slots += n.slots.count
	}
	return slots
}

// SetOtherQPS shows other callers in a serving endpoint's metrics. They take none of its capacity.
func (s *Server) SetOtherQPS(name string, qps float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	named(s.endpoints, name).OtherQPS = qps
}

func named[T any](targets map[string]*T, name string) *T {
	target := targets[name]
	if target == nil {
		panic("emulator: no such target: " + name)
	}
	return target
}
