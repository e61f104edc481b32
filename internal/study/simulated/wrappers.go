package simulated

import (
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
)

// Stalled holds back the requests that arrive during a stall and passes them on together at its end.
func Stalled(e Endpoint, from, length time.Duration) Endpoint {
	return EndpointFunc(func(at time.Duration, load result.Load) Reply {
		var held time.Duration
		if at >= from && at < from+length {
			held = from + length - at
		}
		reply := e.Serve(at+held, load)
		reply.Took += held
		return reply
	})
}

// Limited refuses, with the given cause, all but perSecond requests in each second.
func Limited(e Endpoint, perSecond int, cause string) Endpoint {
	var second time.Duration
	var admitted int
	return EndpointFunc(func(at time.Duration, load result.Load) Reply {
		if now := at.Truncate(time.Second); now != second {
			second, admitted = now, 0
		}
		if admitted++; admitted > perSecond {
			return Refusal(cause, time.Millisecond)
		}
		return e.Serve(at, load)
	})
}

// TokenBucket refuses, with the given cause, a request that finds no token.
// The bucket starts full, holds burst tokens and gains perSecond.
func TokenBucket(e Endpoint, perSecond, burst float64, cause string) Endpoint {
	tokens := burst
	var last time.Duration
	var begun bool
	return EndpointFunc(func(at time.Duration, load result.Load) Reply {
		if begun {
			tokens = min(burst, tokens+perSecond*(at-last).Seconds())
		}
		last, begun = at, true
		if tokens < 1 {
			return Refusal(cause, time.Millisecond)
		}
		tokens--
		return e.Serve(at, load)
	})
}

// Cached is the endpoint that build makes of hold, with a cache in its model:
// a body that has been served before holds a slot for hitShare of its time.
func Cached(hold Times, hitShare float64, build func(Times) Endpoint) BodyEndpoint {
	c := &cache{served: map[int]bool{}}
	c.inner = build(func() time.Duration {
		if c.hit {
			return time.Duration(hitShare * float64(hold()))
		}
		return hold()
	})
	return c
}

type cache struct {
	inner  Endpoint
	served map[int]bool
	hit    bool // of the request in hand
}

func (c *cache) Serve(at time.Duration, load result.Load) Reply {
	c.hit = false
	return c.inner.Serve(at, load)
}

func (c *cache) ServeBody(at time.Duration, load result.Load, body int) Reply {
	c.hit = c.served[body]
	reply := c.inner.Serve(at, load)
	if reply.Kind == attack.OK {
		c.served[body] = true
	}
	return reply
}
