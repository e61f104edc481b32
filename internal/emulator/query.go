package emulator

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// timings are the moments of a query that was answered.
type timings struct {
	arrival, embedded, searched time.Time
}

func (s *Server) query(via route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := s.indexes[r.PathValue("name")]
		if x == nil {
			notFound("Index", r.PathValue("name")).write(w)
			return
		}
		q, malformed := x.readQuery(r)

		s.mu.Lock()
		t := timings{arrival: time.Now()}
		refused := s.authorizeQuery(r, x, q, via)
		if refused == nil {
			refused = malformed
		}
		if refused == nil {
			t.embedded, refused = s.enter(t.arrival, x, q, via)
		}
		s.mu.Unlock()

		answer, ready := s.search(r.Context(), x, q, via, t, refused)
		sleepUntil(r.Context(), ready.Add(x.host.Overhead))
		answer.write(w)
	})
}

func (s *Server) authorizeQuery(r *http.Request, x *index, q searchQuery, via route) *reply {
	t, refused := s.authenticate(r, searchScope)
	if refused != nil {
		return refused
	}
	if via == dataPlaneRoute {
		if x.URL != OptimizedURL {
			return notFound("Route-optimized index", x.Name)
		}
		if refused := t.requireDetails(x.Name); refused != nil {
			return refused
		}
	}
	if refused := t.require(x.Name, indexGrants...); refused != nil || !q.embeds {
		return refused
	}
	if via == dataPlaneRoute && x.embedder.RouteOptimized && !slices.Contains(t.targets, x.embedder.Name) {
		return apiError(http.StatusForbidden, "PERMISSION_DENIED",
			"Failed to call Model Serving endpoint '%s': missing authorization details.", x.embedder.Name)
	}
	if refused := t.requireScope(servingScope); refused != nil {
		return refused
	}
	return t.require(x.embedder.Name, CanQuery)
}

// enter takes a query through the slow route's cap and the embedding endpoint, and says when it reaches the index.
func (s *Server) enter(now time.Time, x *index, q searchQuery, via route) (time.Time, *reply) {
	if x.NotReady {
		return now, badRequest("Index %s is not ready.", x.Name)
	}
	if via == workspaceRoute {
		if !x.host.slowRoute.allows(now, 1) {
			return now, x.host.full
		}
		x.host.slowRoute.add(now, 1)
	}
	if !q.embeds {
		return now, nil
	}
	w := work{bytes: len(q.text), promptTokens: tokensIn(q.text)}
	w.keys.body = x.embedder.Cache.bodyKey(q.text)
	b, refused := x.embedder.admit(now, w, "", s.random)
	x.embedder.meter.record(now, b, refused)
	switch {
	case refused == nil:
		return b.finish.Add(x.embedder.Overhead), nil
	case refused.status == http.StatusTooManyRequests && x.MaskEmbedding429:
		return now, x.host.full
	}
	return now, apiError(refused.status, "EMBEDDING_FAILED",
		"Failed to call Model Serving embedding endpoint '%s': %s", x.embedder.Name, refused.body)
}

// search finishes a query and counts it. It waits out the embedding first, since embeddings finish
// out of order and the index's slots must be booked in order.
func (s *Server) search(ctx context.Context, x *index, q searchQuery, via route, t timings, refused *reply) (answer *reply, ready time.Time) {
	sleepUntil(ctx, t.embedded)

	s.mu.Lock()
	now := time.Now()
	if refused == nil {
		t.searched, refused = x.host.admit(now, q.bytes, s.random)
	}
	s.counts[x.Name].add(via, refused)
	s.mu.Unlock()

	if refused != nil {
		return refused, now
	}
	ready = t.searched
	if q.rerank {
		ready = ready.Add(x.RerankTime)
	}
	return x.results(q, t, ready), ready
}
