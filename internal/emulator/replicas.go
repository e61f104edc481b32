package emulator

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// pool is a served entity's slots, split into replicas behind a balancer. It reads no clock.
type pool struct {
	count  int // of slots, which the scaler moves
	layout Replicas
	queue  Queue
	cache  Cache

	replicas map[int]*replica // each is made for its first request
	turn     int
}

// replica has a queue and caches of its own.
type replica struct {
	slots
	bodies, blocks recent
}

func (e Endpoint) newPool(count int) pool {
	return pool{count: count, layout: e.Replicas, queue: e.Queue, cache: e.Cache, replicas: map[int]*replica{}}
}

func (p *pool) replicaSlots() int { return cmp.Or(p.layout.Slots, p.count) }

// replica gives the i-th one. The last has the slots that are left over.
func (p *pool) replica(i int) *replica {
	r := p.replicas[i]
	if r == nil {
		r = &replica{
			slots:  slots{queue: p.queue},
			bodies: recent{most: p.cache.Bodies}, blocks: recent{most: p.cache.PromptTokens / blockTokens},
		}
		p.replicas[i] = r
	}
	r.count = min(p.replicaSlots(), p.count-i*p.replicaSlots())
	return r
}

// balance picks the replica for a request. If that one is full the request is refused, however idle the others are.
func (p *pool) balance(now time.Time, random *rand.Rand) *replica {
	n := (p.count-1)/p.replicaSlots() + 1
	switch {
	case n == 1:
		return p.replica(0)
	case p.layout.Balancer == RoundRobin:
		p.turn = (p.turn + 1) % n
		return p.replica(p.turn)
	}
	i := random.IntN(n)
	first := p.replica(i)
	if p.layout.Balancer == Random || random.Float64() < p.layout.BlindShare {
		return first
	}
	if second := p.replica((i + 1 + random.IntN(n-1)) % n); second.active(now) < first.active(now) {
		return second
	}
	return first
}
