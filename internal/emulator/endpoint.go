package emulator

import (
	"math/rand/v2"
	"slices"
	"time"
)

// endpoint is the live state of a serving endpoint. Nothing runs in the background: each
// access first brings it up to date with settle.
type endpoint struct {
	Endpoint
	full   *reply
	vector string // the embedding of every text, as JSON

	deployed    *deployment
	entities    []*entity
	pending     *update
	updateState string

	limits  []*limit
	refunds []refund
	meter   meter
}

// update is a config on its way to being deployed.
type update struct {
	*deployment
	started, due time.Time
}

type entity struct {
	name    string
	traffic int
	service ServiceTime
	slots   pool
	scaler  scaler

	scalesToZero bool
	awakeAt      time.Time
	lastUsed     time.Time
}

// work is what a request asks of a model.
type work struct {
	bytes        int
	rows         int // or texts to embed
	promptTokens int
	replyTokens  int
	maxTokens    int // reserved against the output quota
	keys         cacheKeys
}

// booking is the course of an admitted request, without the endpoint's overhead.
type booking struct {
	entity                             string
	arrival, start, firstToken, finish time.Time
	perToken                           time.Duration
}

func newEndpoint(spec Endpoint, workspace Workspace, now time.Time) *endpoint {
	e := &endpoint{
		Endpoint: spec,
		full: throttled(spec.ThrottleBody,
			"Too many concurrent requests. Consider increasing the provisioned concurrency of the served entity."),
		updateState: "NOT_UPDATING",
		limits:      limitsOf(spec),
		meter:       meter{span: workspace.MetricsWindow},
	}
	if spec.Task == Embeddings {
		e.vector = string(encode(vectorOf(0, spec.Model.Dimension)))
	}
	e.deploy(firstDeployment(spec), now)
	if spec.Updating > 0 {
		e.beginUpdate(firstDeployment(spec), now, spec.Updating)
	}
	return e
}

func (e *endpoint) beginUpdate(d *deployment, now time.Time, takes time.Duration) {
	d.version = e.deployed.version + 1
	e.pending, e.updateState = &update{deployment: d, started: now, due: now.Add(takes)}, "IN_PROGRESS"
}

func (e *endpoint) updating() bool { return e.updateState == "IN_PROGRESS" }

func (e *endpoint) settle(now time.Time) {
	switch {
	case !e.updating() || now.Before(e.pending.due):
	case e.FailUpdates > 0:
		e.FailUpdates--
		e.updateState = "UPDATE_FAILED"
	default:
		e.deploy(e.pending.deployment, now)
		e.pending, e.updateState = nil, "NOT_UPDATING"
	}
	for _, n := range e.entities {
		n.scaler.advance(now, &n.slots)
	}
}

// deploy swaps in fresh entities. Requests booked on the old ones finish there.
func (e *endpoint) deploy(d *deployment, now time.Time) {
	first := e.deployed == nil
	e.deployed = d
	e.entities = mapped(d.Entities, func(served servedEntity) *entity {
		least, most, step := e.slotRange(served)
		n := &entity{
			name:         served.Name,
			service:      e.Service,
			slots:        e.newPool(least),
			scaler:       e.newScaler(least, most, step, now),
			scalesToZero: served.ScaleToZero != nil && *served.ScaleToZero,
		}
		if !first || e.ColdStart == 0 {
			n.lastUsed = now
		}
		if i := slices.IndexFunc(e.Entities, func(spec Entity) bool { return spec.Name == n.name }); i >= 0 {
			n.service = e.Entities[i].Service
		}
		for _, r := range d.Traffic.Routes {
			if r.name() == n.name {
				n.traffic += r.Percent
			}
		}
		return n
	})
}

func (n *entity) asleep(now time.Time) bool {
	return n.scalesToZero && now.Sub(n.lastUsed) >= idleToZero
}

// pick finds the named entity or, with no name, draws one by the traffic split.
func (e *endpoint) pick(name string, random *rand.Rand) *entity {
	lot := random.IntN(100)
	for _, n := range e.entities {
		lot -= n.traffic
		if n.name == name || name == "" && lot < 0 {
			return n
		}
	}
	return nil
}

// admit books a request, or refuses it.
func (e *endpoint) admit(now time.Time, w work, entityName string, random *rand.Rand) (booking, *reply) {
	if e.Stopped {
		return booking{}, badRequest("The given endpoint is stopped, please retry after starting the endpoint.")
	}
	e.settle(now)
	n := e.pick(entityName, random)
	if n == nil {
		return booking{}, notFound("Served entity", entityName)
	}
	if refused := e.checkLimits(now, w); refused != nil {
		return booking{}, refused
	}

	if n.asleep(now) {
		n.awakeAt = now.Add(e.ColdStart)
	}
	n.lastUsed = now
	arrival := now
	if now.Before(n.awakeAt) {
		arrival = n.awakeAt
	}

	m, replica := e.Model, n.slots.balance(arrival, random)
	unread := w.promptTokens - replica.cachedTokens(w.keys)
	prefill := n.service.draw(random, w.bytes) + m.FirstToken + time.Duration(unread)*m.PerPromptToken
	prefill += time.Duration(w.rows) * n.service.PerRow
	perToken := scaled(m.PerToken, 1+m.Slowdown*replica.used(arrival))
	if replica.bodies.has(w.keys.body) {
		prefill, perToken = scaled(prefill, 1/e.Cache.Speedup), scaled(perToken, 1/e.Cache.Speedup)
	}
	hold := prefill + time.Duration(max(w.replyTokens-1, 0))*perToken
	start, ok := replica.take(arrival, hold)
	if !ok {
		return booking{}, e.full
	}
	replica.remember(w.keys)
	b := booking{entity: n.name, arrival: arrival, start: start, firstToken: start.Add(prefill), finish: start.Add(hold), perToken: perToken}
	e.chargeLimits(now, b.finish, w)
	return b, nil
}
