package emulator

import (
	"math/rand/v2"
	"net/http"
	"testing"
	"time"
)

// balanced offers random arrivals that take a second on average, and gives the share refused and the mean wait.
func balanced(e Endpoint, count int, rate float64) (refused, wait float64) {
	const arrivals = 200_000
	p, random, now := e.newPool(count), rand.New(rand.NewPCG(1, 2)), time.Unix(0, 0)
	for range arrivals {
		now = now.Add(scaled(time.Second, random.ExpFloat64()/rate))
		start, ok := p.balance(now, random).take(now, scaled(time.Second, random.ExpFloat64()))
		if wait += start.Sub(now).Seconds(); !ok {
			refused++
		}
	}
	return refused / arrivals, wait / arrivals
}

func TestBalancersMatchClosedForms(t *testing.T) {
	refused, _ := balanced(Endpoint{Replicas: Replicas{Slots: 4, Balancer: Random}}, 6, 4)
	near(t, "loss of replicas of 4 and 2", refused, (erlangB(4, 2)+erlangB(2, 2))/2, 0.03)
	refused, _ = balanced(Endpoint{Replicas: Replicas{Slots: 4, Balancer: TwoChoices}}, 8, 6)
	near(t, "loss when both replicas are always looked at", refused, erlangB(8, 6), 0.03)

	// In the supermarket model, the share of servers with k or more requests follows from that with k-1 or more.
	// With every choice blind it is M/M/1.
	const use = 0.6
	for _, blind := range []float64{0, 0.5, 1} {
		var requests float64
		for share := use; share > 1e-9; share *= use * (blind + (1-blind)*share) {
			requests += share
		}
		e := Endpoint{Replicas: Replicas{Slots: 1, Balancer: TwoChoices, BlindShare: blind}, Queue: Queue{Depth: 1000}}
		_, wait := balanced(e, 100, 100*use)
		near(t, "wait", wait, requests/use-1, 0.06)
	}
}

func TestARequestWaitsBesideAnIdleReplica(t *testing.T) {
	e := Endpoint{
		Concurrency: 2, Replicas: Replicas{Slots: 1, Balancer: RoundRobin}, Queue: Queue{Depth: 1},
		Service: ServiceTime{Mean: 100 * ms}, Cache: Cache{Bodies: 1, Speedup: 10},
	}
	inWorkspace(t, only(e), func(r *rig) {
		r.ask(oneRow)
		r.during(oneRow, func() {
			r.same("the replica that has the body", r.ask(oneRow).took, 10*ms)
			r.same("the busy replica", r.ask(oneRow).took, 90*ms+10*ms)
		})
	})
}

func TestAResizeAddsReplicas(t *testing.T) {
	e := Endpoint{
		Concurrency: 8, Replicas: Replicas{Slots: 4}, Queue: Queue{Depth: 1}, Service: ServiceTime{Mean: time.Minute},
	}
	inWorkspace(t, only(e), func(r *rig) {
		admitted := func() int { return offer(100, time.Second, func() response { return r.ask(oneRow) }) }
		r.same("admitted by two replicas", admitted(), 2*5)
		r.Resize("m", 16, 0)
		r.same("admitted by four", admitted(), 4*5)
	})
}

func TestBurstScalingIsShownAndHonoured(t *testing.T) {
	const field = "config.served_entities.0.burst_scaling_enabled"
	model := Model{Batch: 10, Burst: 0.5, NoBurstScaling: true, FirstToken: time.Minute}
	config := only(Endpoint{Kind: ModelUnits, Model: model})
	inWorkspace(t, config, func(r *rig) {
		check := func(shown bool, places int) {
			r.same("the setting", r.get(servingAPI+"/m").field(field), shown)
			r.same("places", offer(100, time.Second, func() response { return r.ask(oneChat + "}") }), places)
		}
		update := func(setting string) {
			body := `{"config":{"served_entities":[{"entity_name":"m","provisioned_model_units":50` + setting + `}]}}`
			r.want(r.as(r.PAT, http.MethodPut, servingAPI+"/pt/m/config", body), 200)
			time.Sleep(time.Second)
		}
		check(false, 10)
		update("")
		check(true, 15)
		update(`,"burst_scaling_enabled":false`)
		check(false, 10)
	})
	config.Workspace.HideBurstScaling = true
	inWorkspace(t, config, func(r *rig) { r.same("the hidden setting", r.get(servingAPI+"/m").field(field), "") })
}
