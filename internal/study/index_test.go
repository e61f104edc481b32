package study_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/internal/study/simulated"
	"github.com/loadtest/loadtest/pkg/attack"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
	"github.com/loadtest/loadtest/pkg/slo"
)

// poolSeeds are those of the benchmark, or of the slice of it that is an ordinary test.
func poolSeeds() (seeds []uint64) {
	first, n := uint64(1), uint64(2)
	if *accuracy {
		first, n = *seed*1000, uint64(*cases)
	}
	for i := range n {
		seeds = append(seeds, first+i)
	}
	return seeds
}

var fewErrors = result.Objective{Metric: result.MetricErrors, Share: 0.001}

// hiddenIndex is a search endpoint as the sizer cannot see it.
type hiddenIndex struct {
	seed          uint64
	share, sigma  float64
	mean, outside time.Duration
	depth         int
}

// delivering has whole slots, and puts the rounding into how long a query holds one.
func (h hiddenIndex) delivering(qps float64) simulated.Endpoint {
	slots := max(1, int(qps*h.mean.Seconds()))
	hold := time.Duration(float64(slots) / qps * float64(time.Second))
	return &simulated.Queue{
		Slots: slots, Depth: h.depth, Hold: simulated.Lognormal(h.seed, hold, h.sigma),
		Outside: h.outside + max(h.mean-hold, 0), Cause: result.CauseUnknown429,
	}
}

func (h hiddenIndex) at(target int) simulated.Endpoint {
	return h.delivering(h.share * float64(target))
}

var plainIndex = hiddenIndex{seed: 1, share: 0.7, sigma: 0.3, mean: 20 * time.Millisecond, outside: 2 * time.Millisecond, depth: 32}

func indexRun(target int, peak float64) *result.Run {
	return &result.Run{
		Plan: result.Plan{
			Seed: 1, Goal: result.Goal{PeakQPS: peak, Budget: 45 * time.Second},
			Objectives: []result.Objective{{Metric: result.MetricLatency, Percentile: 99, Limit: 100 * time.Millisecond}, fewErrors},
		},
		Target: result.Target{Kind: result.SearchIndex, Name: "c.s.i", Route: result.Optimized, Index: &result.Index{
			Endpoint: "search", EndpointRead: true, TargetQPS: target, Indexes: 1, Rows: 3_000_000, Dimension: 1024,
		}},
		Probe: result.Probe{Latency: 22 * time.Millisecond, RoundTrip: time.Millisecond},
	}
}

func sizePool(t *testing.T, run *result.Run, endpoint simulated.Endpoint) sizing.Advice {
	t.Helper()
	if err := study.Size(t.Context(), &simulated.Driver{Run: run, Endpoint: endpoint}, run); err != nil {
		t.Fatal(err)
	}
	if spent, budget := result.Sum(run.Steps).Elapsed, run.Plan.Goal.Budget; spent > budget+10*time.Millisecond {
		t.Errorf("%v under load, with a budget of %v", spent, budget)
	}
	return adviceOn(run)
}

// trulyHolds offers the peak to a true endpoint for 60,000 requests.
func trulyHolds(t *testing.T, plan result.Plan, endpoint simulated.Endpoint) bool {
	t.Helper()
	plan.Seed += 1000
	driver := &simulated.Driver{Run: &result.Run{Plan: plan}, Endpoint: endpoint}
	length := time.Duration(60_000 / plan.Goal.PeakQPS * float64(time.Second))
	step, err := driver.Offer(t.Context(), study.Trial{Load: result.Steady(result.Measure, plan.Goal.PeakQPS, length)})
	if err != nil {
		t.Fatal(err)
	}
	return slo.Try(step, plan.Objectives) == result.Pass
}

// wantAdvice checks a verdict, a bottleneck and a finding, and that only a pass names a size.
func wantAdvice(t *testing.T, a sizing.Advice, verdict result.Verdict, limit sizing.Bottleneck, code string) *sizing.Recommendation {
	t.Helper()
	r := a.Recommendation
	if r == nil {
		t.Fatalf("no recommendation: %+v", a)
	}
	if a.Verdict != verdict || r.Bottleneck != limit {
		t.Errorf("got %s, limited by %s; want %s, limited by %s: %v", a.Verdict, r.Bottleneck, verdict, limit, a.Findings)
	}
	if code != "" && !slices.ContainsFunc(a.Findings, func(f result.Finding) bool { return f.Code == code }) {
		t.Errorf("no %s finding", code)
	}
	if verdict != result.Pass && (r.Size() > 0 || len(r.Changes) > 0) {
		t.Errorf("advised %d, which would not help", r.Size())
	}
	return r
}

// poolScore tallies recommendations against the smallest size that truly holds.
type poolScore struct {
	cases, hold, near, formulaHolds int
	ratios                          []float64
}

func (s *poolScore) add(t *testing.T, name string, got, smallest, slack int, holds, formulaHolds bool) {
	t.Helper()
	near := float64(got) <= 1.2*float64(smallest) || got <= smallest+slack
	s.cases, s.ratios = s.cases+1, append(s.ratios, float64(got)/float64(smallest))
	for count, yes := range map[*int]bool{&s.hold: holds, &s.near: near, &s.formulaHolds: formulaHolds} {
		if yes {
			*count++
		}
	}
	if !holds || !near {
		t.Logf("%s: advised %d where the smallest is %d; holds: %v", name, got, smallest, holds)
	}
}

func (s *poolScore) check(t *testing.T) {
	t.Helper()
	if t.Log(s); s.hold < s.cases || 10*s.near < 9*s.cases {
		t.Error("every size must hold, and 90% must be near the smallest")
	}
}

func (s *poolScore) String() string {
	slices.Sort(s.ratios)
	return fmt.Sprintf("%d cases: %d hold, %d are near the smallest (%.2f to %.2f times it, median %.2f); the nominal size holds in %d",
		s.cases, s.hold, s.near, s.ratios[0], s.ratios[len(s.ratios)-1], s.ratios[len(s.ratios)/2], s.formulaHolds)
}

func logUniform(random *rand.Rand, low, high float64) float64 {
	return low * math.Pow(high/low, random.Float64())
}

func TestIndexAccuracy(t *testing.T) {
	var score poolScore
	for _, seed := range poolSeeds() {
		random := rand.New(rand.NewPCG(seed, 4))
		h := hiddenIndex{
			seed: seed, share: 0.5 + 0.7*random.Float64(), sigma: 0.6 * random.Float64(),
			mean:    time.Duration(logUniform(random, 10, 50) * float64(time.Millisecond)),
			outside: time.Duration(random.IntN(20)) * time.Millisecond, depth: []int{0, 8, 32, 128}[random.IntN(4)],
		}
		target := int(logUniform(random, 200, 800))
		run := indexRun(target, math.Round(logUniform(random, 0.6, 8)*h.share*float64(target)))
		run.Plan.Seed, run.Probe.Latency = seed, h.mean+h.outside
		median := time.Duration(float64(h.mean) * math.Exp(-h.sigma*h.sigma/2))
		run.Probe.Index = &result.IndexTimings{Response: median, Search: median}
		run.Plan.Objectives[0].Limit = h.outside + time.Duration(float64(h.mean)*math.Exp(2.33*h.sigma)*logUniform(random, 1.5, 4))
		peak := run.Plan.Goal.PeakQPS

		got := sizePool(t, run, h.at(target)).Recommendation.Size()
		smallest := int(math.Ceil(peak / 0.8 / h.share))
		for !trulyHolds(t, run.Plan, h.at(smallest)) {
			smallest += smallest / 30
		}
		score.add(t, fmt.Sprintf("%+v at %d for %v QPS, %v", h, target, peak, run.Plan.Objectives[0]), got, smallest, 0,
			got > 0 && trulyHolds(t, run.Plan, h.at(got)), trulyHolds(t, run.Plan, h.at(int(peak/0.8))))
	}
	score.check(t)
}

func TestIndexTargetFollowsWhatIsDelivered(t *testing.T) {
	r := wantAdvice(t, sizePool(t, indexRun(300, 1000), plainIndex.at(300)), result.Pass, sizing.LimitIndex, "best_effort")
	if want := 1000 / 0.8 / 0.7; float64(r.TargetQPS) < want || float64(r.TargetQPS) > 1.1*want || len(r.Changes) != 3 || r.Basis != sizing.BasisModelled {
		t.Errorf("got %d (%s) and %d changes, want a little over %.0f", r.TargetQPS, r.Basis, len(r.Changes), want)
	}
	// Three million vectors of 1,024 dimensions fill two units of 4 DBU.
	if !strings.Contains(r.Cost.Note, "8 DBU") || !strings.Contains(r.Cost.Note, "not known") || r.Cost.Recommended != nil {
		t.Errorf("cost: %+v", r.Cost)
	}
}

func TestIndexBehindATokenBucketIsSizedFor80PercentUse(t *testing.T) {
	run := indexRun(300, 1000)
	run.Plan.Goal.Budget = study.DefaultBudget
	r := wantAdvice(t, sizePool(t, run, simulated.TokenBucket(plainIndex.delivering(5000), 210, 100, result.CauseUnknown429)), result.Pass, sizing.LimitIndex, "")
	// 1,000 QPS / 0.8 / 70% is 1,786.
	wantSize(t, r.TargetQPS, 1786, 1950)
}

func TestIndexWhoseRepeatsComeFromACacheIsNotPromised(t *testing.T) {
	run := indexRun(300, 1000)
	run.Payload.Distinct = 400
	cached := simulated.Cached(simulated.Lognormal(1, 20*ms, 0.3), 0.1, func(hold simulated.Times) simulated.Endpoint {
		return &simulated.Queue{Slots: 2, Depth: 32, Hold: hold, Cause: result.CauseUnknown429}
	})
	expect(t, sizePool(t, run, cached), result.Invalid, sizing.LimitUnknown, "cached")
}

func TestIndexLargerThanItNeedsToBe(t *testing.T) {
	run := indexRun(5000, 400)
	r := wantAdvice(t, sizePool(t, run, plainIndex.at(5000)), result.Pass, sizing.LimitNone, "ceiling_not_reached")
	if r.TargetQPS >= 5000 || !trulyHolds(t, run.Plan, plainIndex.at(r.TargetQPS)) {
		t.Errorf("got %d", r.TargetQPS)
	}
}

func TestIndexWhoseLeastSizeFlattersItsTarget(t *testing.T) {
	r := wantAdvice(t, sizePool(t, indexRun(20, 1000), plainIndex.delivering(200)), result.Pass, sizing.LimitIndex, "")
	if r.TargetQPS < 1000 {
		t.Errorf("got %d", r.TargetQPS)
	}
}

func TestIndexWithNoTarget(t *testing.T) {
	for _, share := range []float64{0.5, 1.2} {
		h, run := plainIndex, indexRun(0, 1000)
		h.share = share
		guess := sizePool(t, run, h.delivering(100))
		if r := wantAdvice(t, guess, result.Pass, sizing.LimitIndex, "no_target_qps"); r.Basis != sizing.BasisFormula || !trulyHolds(t, run.Plan, h.at(r.TargetQPS)) {
			t.Errorf("at %v of its target, the guess is %s: %+v", share, guess.Verdict, r)
		}
		advice, tried := verifyPool(t, indexRun(0, 1000), h.delivering(100), h.at)
		r := wantAdvice(t, advice, result.Pass, sizing.LimitIndex, "")
		if over := float64(r.TargetQPS) * share * 0.8 / 1000; len(tried) != 2 || r.Basis != sizing.BasisVerified || over < 0.98 || over > 1.1 {
			t.Errorf("at %v of its target, tried %v and advised %d (%s)", share, tried, r.TargetQPS, r.Basis)
		}
	}
	if r := wantAdvice(t, sizePool(t, indexRun(0, 40), plainIndex.delivering(200)), result.Pass, sizing.LimitNone, ""); r.TargetQPS != 0 {
		t.Errorf("advised %d for a peak that it holds already", r.TargetQPS)
	}
}

func TestIndexWhoseEndpointCannotBeRead(t *testing.T) {
	run := indexRun(0, 1000)
	run.Target.Index.EndpointRead = false
	wantAdvice(t, sizePool(t, run, plainIndex.at(300)), result.Invalid, sizing.LimitIndex, "endpoint_unread")
	run.Target.Index.TargetQPS = 300
	wantAdvice(t, adviceOn(run), result.Pass, sizing.LimitIndex, "best_effort")
}

func TestIndexThatIsNotSizedFrom(t *testing.T) {
	slow, scaling := indexRun(300, 1000), indexRun(300, 1000)
	slow.Target.Index.SlowRoute, scaling.Target.Index.Scaling = "a personal access token", true
	wantAdvice(t, sizePool(t, slow, plainIndex.at(300)), result.Invalid, sizing.LimitRoute, "slow_route")
	wantAdvice(t, sizePool(t, scaling, plainIndex.at(300)), result.Invalid, sizing.LimitUnknown, "scaling_in_progress")
	if n := len(slow.StepsFor(result.Overload)) + len(scaling.StepsFor(result.Overload)); n > 0 {
		t.Errorf("%d overload steps for nothing", n)
	}
}

func TestStorageOptimizedIndex(t *testing.T) {
	h := hiddenIndex{mean: 300 * time.Millisecond, depth: 16}
	size := func(peak float64, limit time.Duration) sizing.Advice {
		run := indexRun(0, peak)
		run.Target.Index.StorageOptimized, run.Probe.Latency, run.Plan.Objectives[0].Limit = true, h.mean, limit
		return sizePool(t, run, h.delivering(40))
	}
	if c := wantAdvice(t, size(200, time.Second), result.Fail, sizing.LimitIndex, "storage_optimized").Capacity; math.Abs(c.SaturatedQPS-40) > 4 {
		t.Errorf("it delivers 40 QPS, not %+v", c)
	}
	if r := wantAdvice(t, size(15, time.Second), result.Pass, sizing.LimitNone, ""); r.TargetQPS != 0 || r.Cost.Now.MaxPerHour != 18.29 {
		t.Errorf("got %+v", r)
	}
	wantAdvice(t, size(15, 100*time.Millisecond), result.Fail, sizing.LimitModelLatency, "query_latency")
}

func TestUnhealthyIndexNeverPasses(t *testing.T) {
	for code, outcome := range map[string]attack.Outcome{
		"empty_results":          {Cause: result.CauseEmptyResult},
		result.CauseRerankFailed: {Kind: attack.Failed, Cause: result.CauseRerankFailed},
	} {
		endpoint := simulated.EndpointFunc(func(time.Duration, result.Load) simulated.Reply {
			return simulated.Reply{Outcome: outcome, Took: 20 * time.Millisecond}
		})
		wantAdvice(t, sizePool(t, indexRun(300, 100), endpoint), result.Fail, sizing.LimitUnknown, code)
	}
}

// embedding puts an embedder before an index, for all but vector queries.
func embedding(embedder, index simulated.Endpoint) simulated.Endpoint {
	return simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		var embedded simulated.Reply
		if load.Purpose != result.Vectors {
			if embedded = embedder.Serve(at, load); embedded.Kind != attack.OK {
				return embedded
			}
		}
		reply := index.Serve(at, load)
		reply.Took += embedded.Took
		return reply
	})
}

func embedderTaking(d time.Duration) simulated.Endpoint {
	return simulated.EndpointFunc(func(time.Duration, result.Load) simulated.Reply { return simulated.Reply{Took: d} })
}

// maskedEmbedder refuses just as the index does.
func maskedEmbedder(qps int) simulated.Endpoint {
	return simulated.Limited(embedderTaking(5*time.Millisecond), qps, result.CauseUnknown429)
}

func textRun(target int, peak float64) *result.Run {
	run := indexRun(target, peak)
	run.Payload.TextQueries, run.Target.Index.Embedder = true, "gte"
	return run
}

func TestEmbedderIsTheLimit(t *testing.T) {
	used := 0
	quota := simulated.EndpointFunc(func(time.Duration, result.Load) simulated.Reply {
		if used++; used > 4000 {
			return simulated.Refusal(result.CauseUnknown429, time.Millisecond)
		}
		return simulated.Reply{Took: 5 * time.Millisecond}
	})
	named := maskedEmbedder(150)
	for name, c := range map[string]struct {
		embedder simulated.Endpoint
		indexQPS float64
	}{
		"429s like the index's": {maskedEmbedder(150), 1000},
		"close behind it":       {maskedEmbedder(150), 200},
		"a queue and no 429s":   {&simulated.Queue{Slots: 3, Depth: 1 << 20, Hold: simulated.Constant(20 * time.Millisecond)}, 1000},
		"a quota that runs out": {quota, 1000},
		"too slow unloaded":     {embedderTaking(200 * time.Millisecond), 1000},
		"named behind a smaller index": {simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
			reply := named.Serve(at, load)
			reply.Cause, reply.Detail = result.CauseQueryQuota, []byte("Failed to call embedding endpoint gte")
			return reply
		}), 100},
	} {
		t.Run(name, func(t *testing.T) {
			// An index that queued deeply could not be taken past its own limit without being flooded.
			index := plainIndex
			index.depth = 8
			advice := sizePool(t, textRun(int(c.indexQPS), 600), embedding(c.embedder, index.delivering(c.indexQPS)))
			wantAdvice(t, advice, result.Fail, sizing.LimitEmbedder, "embedding_endpoint")
		})
	}
}

func TestEmbedderThatStopsWellAboveThePeak(t *testing.T) {
	run := textRun(1000, 100)
	r := wantAdvice(t, sizePool(t, run, embedding(maskedEmbedder(150), plainIndex.at(1000))), result.Pass, sizing.LimitNone, "embedder_next")
	if !trulyHolds(t, run.Plan, embedding(maskedEmbedder(150), plainIndex.at(r.TargetQPS))) {
		t.Errorf("%d does not hold", r.TargetQPS)
	}
}

// The embedder has room for the peak, and the index has not.
func TestEmbedderIsBlamedOnlyForItsOwnLimit(t *testing.T) {
	for name, embedder := range map[string]simulated.Endpoint{
		"named": simulated.Limited(embedderTaking(15*ms), 150, result.CauseQueryQuota), "masked": maskedEmbedder(150),
	} {
		t.Run(name, func(t *testing.T) {
			wantAdvice(t, sizePool(t, textRun(100, 100), embedding(embedder, plainIndex.delivering(80))), result.Pass, sizing.LimitIndex, "")
		})
	}
}

// Eight places of 60 ms serve 133 QPS, but by Erlang B they refuse 1.9% of 60 QPS.
func TestEmbedderThatRefusesByChanceNeverPasses(t *testing.T) {
	for seed := range uint64(3) {
		for _, cause := range []string{result.CauseConcurrency, result.CauseUnknown429} {
			run := textRun(100, 60)
			run.Plan.Seed, run.Plan.Goal.Budget, run.Plan.Objectives[0].Limit = 100*seed, 20*time.Second, 300*ms
			embedder := &simulated.Queue{Slots: 8, Hold: simulated.Constant(60 * ms), Cause: cause}
			if a := sizePool(t, run, embedding(embedder, plainIndex.delivering(90))); a.Verdict == result.Pass {
				t.Errorf("%s, seed %d: %s", cause, seed, a.Recommendation.Headline)
			}
		}
	}
}

func TestEmbedderIsNotBlamedForTheIndex(t *testing.T) {
	for seed := range uint64(2) {
		run := textRun(200, 1000)
		run.Plan.Seed = seed * 100
		wantAdvice(t, sizePool(t, run, embedding(maskedEmbedder(5000), plainIndex.at(200))), result.Pass, sizing.LimitIndex, "embedder_unproved")
	}
}

type withoutVectors struct{ study.Driver }

func (d withoutVectors) Offer(ctx context.Context, trial study.Trial) (*result.Step, error) {
	if trial.Purpose == result.Vectors {
		return nil, study.ErrNoVectors
	}
	return d.Driver.Offer(ctx, trial)
}

func TestTextsThatCannotBeEmbedded(t *testing.T) {
	run := textRun(200, 1000)
	if err := study.Size(t.Context(), withoutVectors{&simulated.Driver{Run: run, Endpoint: plainIndex.at(200)}}, run); err != nil {
		t.Fatal(err)
	}
	wantAdvice(t, adviceOn(run), result.Pass, sizing.LimitIndex, "embedder_unproved")
}

// verifyPool sizes from one endpoint, and then verifies on those that at gives.
func verifyPool(t *testing.T, run *result.Run, first simulated.Endpoint, at func(size int) simulated.Endpoint) (advice sizing.Advice, tried []int) {
	t.Helper()
	driver := &simulated.Driver{Run: run, Endpoint: first}
	if err := study.Size(t.Context(), driver, run); err != nil {
		t.Fatal(err)
	}
	err := study.Verify(t.Context(), driver, run, func(_ context.Context, r *sizing.Recommendation) error {
		driver.Endpoint, tried = at(r.Size()), append(tried, r.Size())
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return adviceOn(run), tried
}

func TestIndexIsVerifiedOnlyAtASizeThatHeld(t *testing.T) {
	run := indexRun(0, 500)
	advice, tried := verifyPool(t, run, plainIndex.delivering(100), plainIndex.at)
	r := wantAdvice(t, advice, result.Pass, sizing.LimitIndex, "")
	if len(tried) != 2 || r.TargetQPS != tried[1] || r.Basis != sizing.BasisVerified {
		t.Errorf("tried %v, and advised %d (%s)", tried, r.TargetQPS, r.Basis)
	}
	run.Steps = run.Steps[:len(run.Steps)-1]
	if r := adviceOn(run).Recommendation; r.Basis == sizing.BasisVerified {
		t.Errorf("%d is verified with no step that held", r.TargetQPS)
	}
}

func TestVerificationUncoversAnEmbedder(t *testing.T) {
	at := func(size int) simulated.Endpoint { return embedding(maskedEmbedder(300), plainIndex.at(size)) }
	advice, _ := verifyPool(t, textRun(200, 500), at(200), at)
	wantAdvice(t, advice, result.Fail, sizing.LimitEmbedder, "embedding_endpoint")
}
