package emulator

import (
	"strings"
	"testing"
	"time"
)

func TestScoringBodies(t *testing.T) {
	inWorkspace(t, only(Endpoint{Columns: []string{"a", "b.c"}}), func(r *rig) {
		for _, body := range []string{
			`{"dataframe_records":[{"a":1,"b.c":null},{"a":1,"b.c":2}],"params":{}}`,
			`{"dataframe_split":{"columns":["b.c","a"],"data":[[1,2],[3,4]]}}`,
			`{"instances":[{"a":1,"b.c":2},{"a":1,"b.c":2}]}`,
			`{"inputs":{"a":[1,2],"b.c":[3,4]}}`,
		} {
			r.want(r.ask(body), 200, "[0.5,0.5]")
		}
		for body, complaint := range map[string]string{
			`{"columns":["a"],"data":[[1]]}`: "exactly one",
			`{"inputs":[1],"instances":[1]}`: "exactly one",
			`[{"a":1}]`:                      "JSON dictionary",
			`{"inputs":[NaN]}`:               "not valid JSON",
			oneRow:                           "missing inputs ['b.c']",
			`{"dataframe_records":[[1]]}`:    "list of dictionaries",
			`{"dataframe_split":{"columns":["a","b.c"],"data":[[1]]}}`: "2 columns passed",
			`{"dataframe_split":{"columns":["b.c"],"data":[[1]]}}`:     "missing inputs ['a']",
		} {
			r.want(r.ask(body), 400, complaint)
		}
		r.want(r.ask(strings.Repeat(" ", 16<<20)+oneRow), 400, "cannot exceed 16777216 bytes")
		r.want(r.get(servingAPI+"/m/openapi"), 200, `"/served-models/m-1/invocations"`, `"required":["a","b.c"]`)
	})
}

func TestOverheadHoldsNoSlot(t *testing.T) {
	inWorkspace(t, only(Endpoint{Concurrency: 1, Service: ServiceTime{Mean: 10 * ms}, Overhead: 40 * ms}), func(r *rig) {
		r.during(oneRow, func() {
			r.same("time to a 429", r.want(r.ask(oneRow), 429, "Too many concurrent requests", "provisioned concurrency").took, 40*ms)
		})
		r.same("latency", r.ask(oneRow).took, 50*ms)
		r.same("successes at capacity", offer(100, time.Second, func() response { return r.ask(oneRow) }), 100)
	})
}

func TestTrafficSplit(t *testing.T) {
	entities := []Entity{{Name: "old", Traffic: 80}, {Name: "new", Traffic: 20, Service: ServiceTime{Mean: 30 * ms}}}
	inWorkspace(t, only(Endpoint{Service: ServiceTime{Mean: 10 * ms}, Entities: entities}), func(r *rig) {
		spent := map[string]time.Duration{}
		for range 2000 {
			p := r.ask(oneRow)
			spent[p.Header().Get("Served-Model-Name")] += p.took
		}
		near(t, "time in old", spent["old"].Seconds(), 1600*0.010, 0.03)
		near(t, "time in new", spent["new"].Seconds(), 400*0.030, 0.12)
		r.same("direct latency", r.post("/serving-endpoints/m/served-models/new/invocations", oneRow).took, 30*ms)
		r.want(r.post("/serving-endpoints/m/served-models/gone/invocations", oneRow), 404)
	})
}

func TestAutoscalingFollowsLoadLate(t *testing.T) {
	e := Endpoint{WorkloadSize: "Medium", Service: ServiceTime{Mean: 200 * ms}, ScaleUpDelay: 5 * time.Second}
	inWorkspace(t, only(e), func(r *rig) {
		load := func() float64 {
			return float64(offer(100, 5*time.Second, func() response { return r.ask(oneRow) })) / 5
		}
		near(t, "QPS on 8 slots", load(), 40, 0.02)
		// Refused requests are not active, so with no queue it takes two orders to reach 16.
		load()
		load()
		near(t, "QPS on 16 slots", load(), 80, 0.02)
		time.Sleep(time.Minute)
		r.same("slots after a minute", r.metric("provisioned_concurrent_requests_total"), 16)
		time.Sleep(5 * time.Minute)
		r.same("slots after six", r.metric("provisioned_concurrent_requests_total"), 8)
	})
}

func TestColdStart(t *testing.T) {
	inWorkspace(t, only(Endpoint{ScaleToZero: true, ColdStart: 15 * time.Second, Service: ServiceTime{Mean: 20 * ms}}), func(r *rig) {
		for range 2 {
			r.want(r.get(servingAPI+"/m"), 200, "Scaled to zero")
			r.same("first latency", r.ask(oneRow).took, 15020*ms)
			r.same("second latency", r.ask(oneRow).took, 20*ms)
			time.Sleep(30 * time.Minute)
		}
	})
	inWorkspace(t, only(Endpoint{Stopped: true}), func(r *rig) {
		r.want(r.ask(oneRow), 400, "endpoint is stopped")
		r.want(r.get(servingAPI+"/m"), 200, "NOT_READY")
	})
}

func TestEachLimitHasItsOwn429(t *testing.T) {
	for body, config := range map[string]Config{
		"Too Many Requests":                        {Workspace: Workspace{QPS: 1}, Endpoints: []Endpoint{{}}},
		"Exceeded max number of parallel requests": {Workspace: Workspace{Parallel: 1}, Endpoints: []Endpoint{{}}},
		"User defined rate limit(s) exceeded":      only(Endpoint{Gateway: Gateway{CallsPerMinute: 1}}),
		"<html>busy":                               only(Endpoint{Concurrency: 1, ThrottleBody: "<html>busy"}),
	} {
		config.Endpoints[0].Name, config.Endpoints[0].Service.Mean = "m", 10*ms
		inWorkspace(t, config, func(r *rig) {
			r.during(oneRow, func() { r.want(r.ask(oneRow), 429, body) })
			time.Sleep(time.Minute)
			r.want(r.ask(oneRow), 200)
			r.same("counts", r.Counts("m"), Counts{Received: 3, OK: 2, Throttled: 1, Workspace: 3})
		})
	}
}

func TestWorkspaceQPSSparesTheOptimizedRoute(t *testing.T) {
	inWorkspace(t, Config{Endpoints: []Endpoint{{Name: "m"}, {Name: "fast", RouteOptimized: true}}}, func(r *rig) {
		r.same("ordinary successes", offer(500, 2*time.Second, func() response { return r.ask(oneRow) }), 400)
		bearer := r.bearer(r.endpointDetail("fast"))
		r.same("optimized successes", offer(500, time.Second, func() response { return r.askOptimized(bearer, "fast") }), 500)
	})
}
