package sizing

import "math"

// queue is a unit as it serves.
type queue struct {
	*response
	serving int
	// full is the rate beyond which a backlog grows.
	full float64
	// backlog is the requests that wait beyond the steady queue, and backedUpFor the seconds for which some have.
	backlog     float64
	backedUpFor int
	// use is that of the last steady second, and unfilled how far the queue still is from that of full use.
	use, unfilled float64
}

func (q *queue) resize(p *player, size int) {
	if size != q.serving {
		q.response, q.serving, q.full = p.responseAt(size), size, fullUse*p.capacity(size)
	}
}

// normalParts are a normal distribution cut at 0, 1 and 2 deviations. It is the unlucky parts that break an objective.
var normalParts = [...]struct{ share, mean float64 }{{0.5, -0.8}, {0.341, 0.46}, {0.136, 1.38}, {0.023, 2.37}}

// serve takes a second's requests, and adds what they spend. It gives the mean of those that are active and
// of those that are in a server, in units of size.
func (q *queue) serve(rate float64, spent []float64) (active, busy float64) {
	size, offered := float64(q.serving), rate*q.margin
	if q.backlog == 0 && offered <= q.full {
		use := rate / q.full * fullUse
		const justWithin, rounding = 0.99, 1.001
		most := math.Inf(1)
		if q.serving >= q.forPeak && rate <= rounding*q.peak {
			most = justWithin
		}
		q.steady(spent, use*q.margin, rate, most)
		q.backedUpFor, q.use = 0, use
		return q.active(use) * size, use * size
	}
	// A queue's length goes as 1 / (1 - use), so servers idle less as a backlog adds to it.
	steady := max(q.waiting(q.serving, fullUse), 1)
	served := q.full / fullUse * (1 - (1-fullUse)*steady/(steady+q.backlog))
	if q.backedUpFor == 0 {
		q.unfilled = max(q.waiting(q.serving, fullUse)-q.waiting(q.serving, q.use), 0)
	}
	filling := min(max(offered-served, 0), q.unfilled)
	q.unfilled -= filling
	before, waiting := q.backlog, max(q.backlog+offered-served-filling, 0)
	room := q.room(q.serving)
	q.backlog = min(waiting, room)
	q.backedUpFor++
	refused := min((waiting-q.backlog)/q.margin, rate)
	for i, each := range q.refusal {
		spent[i] += refused * each
	}
	// Arrivals and services each add a variance of about their number, until it is that of an exponential length.
	spread := min(math.Sqrt(float64(q.backedUpFor)*2*served), q.backlog+steady)
	for _, part := range normalParts {
		length := min(max((before+q.backlog)/2+part.mean*spread, 0), room)
		q.backedUp(spent, length/served, part.share*(rate-refused))
	}
	perRequest := fullUse * size / q.full / q.model.FullHold()
	return q.active(fullUse)*size + q.backlog*perRequest, size
}
