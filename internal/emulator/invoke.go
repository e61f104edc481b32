package emulator

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// request is the checked body of an invocation.
type request struct {
	work
	stream      bool
	streamUsage bool
}

func (s *Server) invoke(via route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := s.endpoints[r.PathValue("name")]
		if e == nil {
			notFound("Endpoint", r.PathValue("name")).write(w)
			return
		}
		q, malformed := e.readRequest(r)

		s.mu.Lock()
		now := time.Now()
		b, refused := booking{}, s.authorizeInvocation(r, e, via)
		if refused == nil {
			refused = malformed
		}
		if refused == nil {
			b, refused = s.book(now, e, via, q.work, r.PathValue("entity"))
		}
		s.counts[e.Name].add(via, refused)
		e.meter.record(now, b, refused)
		s.mu.Unlock()

		if refused != nil {
			sleepUntil(r.Context(), now.Add(e.Overhead))
			refused.write(w)
			return
		}
		w.Header().Set("Served-Model-Name", b.entity)
		if q.stream {
			e.stream(r.Context(), w, q, b)
			return
		}
		answer := e.answer(q)
		sleepUntil(r.Context(), b.finish.Add(e.Overhead))
		answer.write(w)
	})
}

func (e *endpoint) readRequest(r *http.Request) (request, *reply) {
	limit := int64(largestBody)
	if !e.Kind.sizedInSlots() {
		limit = largestTokenBody
	}
	body, size, refused := readObject(r, limit)
	if refused != nil {
		return request{}, refused
	}
	q := request{work: work{bytes: size, keys: cacheKeys{body: e.Cache.bodyKey(body.Raw)}}}
	switch e.Task {
	case Chat, Completions:
		refused = e.readPrompt(body, &q)
	case Embeddings:
		refused = readTexts(body, &q)
	default:
		q.rows, refused = e.countRows(body)
	}
	return q, refused
}

func (e *endpoint) answer(q request) *reply {
	switch e.Task {
	case Chat, Completions:
		return e.completion(q)
	case Embeddings:
		return e.embeddings(q)
	default:
		return e.predictions(q.rows)
	}
}

// readObject reads a body that must be one JSON object.
func readObject(r *http.Request, limit int64) (body gjson.Result, size int, refused *reply) {
	data, refused := readBody(r, limit)
	if refused != nil {
		return body, 0, refused
	}
	if !json.Valid(data) {
		return body, 0, badRequest("Invalid input. The request body is not valid JSON.")
	}
	if body = gjson.ParseBytes(data); !body.IsObject() {
		return body, 0, badRequest("Invalid input. The input must be a JSON dictionary.")
	}
	return body, len(data), nil
}

func (s *Server) authorizeInvocation(r *http.Request, e *endpoint, via route) *reply {
	t, refused := s.authenticate(r, inferenceScope, servingScope)
	switch {
	case refused != nil:
		return refused
	case via == workspaceRoute && e.RouteOptimized:
		return badRequest("This is a route-optimized endpoint. Query it at its own URL, with an OAuth token.")
	case via == dataPlaneRoute && !e.RouteOptimized:
		return notFound("Route-optimized endpoint", e.Name)
	case via == dataPlaneRoute:
		if refused := t.requireDetails(e.Name); refused != nil {
			return refused
		}
	}
	return t.require(e.Name, CanQuery)
}

func (s *Server) book(now time.Time, e *endpoint, via route, w work, entityName string) (booking, *reply) {
	if via == dataPlaneRoute {
		return e.admit(now, w, entityName, s.random)
	}
	if refused := s.checkWorkspace(now); refused != nil {
		return booking{}, refused
	}
	b, refused := e.admit(now, w, entityName, s.random)
	if refused == nil {
		s.inFlight.add(b.finish.Add(e.Overhead))
	}
	return b, refused
}
