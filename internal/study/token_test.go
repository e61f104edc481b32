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
)

const chunk = 1000

// hiddenModel is a batching language model as the sizer cannot see it.
type hiddenModel struct {
	seed            uint64
	batch, depth    int // places for each chunk, and in the queue
	in, out         int
	sigma, slowdown float64 // of reply lengths, and of a token in a full batch
	first, each     time.Duration
	streams         bool
}

var plainModel = hiddenModel{seed: 1, batch: 16, depth: 32, in: 400, out: 50, slowdown: 0.5, first: 100 * time.Millisecond, each: 10 * time.Millisecond, streams: true}

func (h hiddenModel) alone() time.Duration { return h.first + time.Duration(h.out-1)*h.each }

// qps is what one chunk serves with its batch full.
func (h hiddenModel) qps() float64 {
	return float64(h.batch) / (h.first.Seconds() + float64(h.out-1)*h.each.Seconds()*(1+h.slowdown))
}

func (h hiddenModel) at(size int) simulated.Endpoint {
	random := rand.New(rand.NewPCG(h.seed, 7))
	var hold time.Duration
	var ends []time.Duration
	queue := &simulated.Queue{Slots: size / chunk * h.batch, Depth: h.depth, Hold: func() time.Duration { return hold }}
	return simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		gone, _ := slices.BinarySearch(ends, at)
		ends = ends[gone:]
		out := max(2, int(math.Round(float64(h.out)*math.Exp(h.sigma*random.NormFloat64()-h.sigma*h.sigma/2))))
		decoding := time.Duration(float64(out-1) * float64(h.each) * (1 + h.slowdown*min(1, float64(len(ends))/float64(queue.Slots))))
		hold = h.first + decoding
		reply := queue.Serve(at, load)
		if reply.Kind == attack.OK {
			place, _ := slices.BinarySearch(ends, at+reply.Took)
			ends = slices.Insert(ends, place, at+reply.Took)
			reply.InputTokens, reply.OutputTokens = h.in, out
			if h.streams {
				reply.FirstToken = reply.Took - decoding
			}
		}
		return reply
	})
}

func tokenRun(kind result.TargetKind, h hiddenModel, peak float64, entities ...result.Entity) *result.Run {
	return &result.Run{
		Plan: result.Plan{Seed: h.seed, Objectives: []result.Objective{fewErrors}, Goal: result.Goal{
			PeakQPS: peak, Budget: 3 * time.Minute, TokenBudget: sizing.DefaultTokenBudget(kind),
		}},
		Target:  result.Target{Kind: kind, Name: "llm", Route: result.Workspace, Endpoint: &result.Endpoint{Task: result.Chat, Entities: entities}},
		Payload: result.Payload{PromptTokens: float64(h.in), MaxTokens: float64(4 * h.out), Streamed: h.streams},
		Probe:   result.Probe{Latency: h.alone(), Tokens: result.Tokens{Input: int64(h.in), Output: int64(h.out)}},
	}
}

func band(size int) result.Entity {
	return result.Entity{Name: "llm-1", TrafficPercent: 100, MinThroughput: size, MaxThroughput: size, Chunk: chunk}
}

func TestTokenAccuracy(t *testing.T) {
	var score poolScore
	for _, seed := range poolSeeds() {
		random := rand.New(rand.NewPCG(seed, 5))
		h := hiddenModel{
			seed: seed, batch: 8 << random.IntN(3), depth: []int{0, 8, 32, 128}[random.IntN(4)],
			in: int(logUniform(random, 100, 3500)), out: int(logUniform(random, 30, 200)),
			sigma: 0.5 * float64(random.IntN(2)) * random.Float64(), slowdown: random.Float64(), streams: random.IntN(3) > 0,
			first: time.Duration(logUniform(random, 40, 300)) * time.Millisecond, each: time.Duration(logUniform(random, 5000, 20000)) * time.Microsecond,
		}
		size := chunk * (1 + random.IntN(2))
		capacity := h.qps() * float64(size) / chunk
		run := tokenRun(result.Provisioned, h, capacity*logUniform(random, 0.7, 10), band(size))
		run.Plan.Goal.Overrides = map[string]float64{"provisioned_qps": 1e6}
		objective := result.Objective{Metric: result.MetricLatency, Percentile: 95,
			Limit: time.Duration(float64(h.alone()) * math.Exp(1.65*h.sigma) * (1 + h.slowdown) * logUniform(random, 1.1, 2))}
		if h.streams {
			objective = []result.Objective{
				objective,
				{Metric: result.MetricFirstToken, Percentile: 95, Limit: time.Duration(float64(h.first) * logUniform(random, 1.5, 5))},
				{Metric: result.MetricPerToken, Percentile: 95, Limit: time.Duration(float64(h.each) * (1.05 + h.slowdown*(0.6+0.5*random.Float64())))},
			}[random.IntN(3)]
		}
		run.Plan.Objectives = append(run.Plan.Objectives, objective)
		peak := run.Plan.Goal.PeakQPS

		got := sizePool(t, run, h.at(size)).Recommendation.Size()
		if used := sizing.TokensUsed(run); used > run.Plan.Goal.TokenBudget {
			t.Errorf("seed %d planned %d tokens", seed, used)
		}
		smallest := chunk * int(math.Ceil(peak/0.8/h.qps()))
		for !trulyHolds(t, run.Plan, h.at(smallest)) {
			smallest += chunk
		}
		score.add(t, fmt.Sprintf("%+v at %d for %.3g QPS, %v", h, size, peak, objective), got, smallest, chunk,
			got > 0 && trulyHolds(t, run.Plan, h.at(got)), trulyHolds(t, run.Plan, h.at(chunk*int(math.Ceil(peak/h.qps())))))
	}
	score.check(t)
}

func TestThroughputBand(t *testing.T) {
	// A chunk serves 16 / (0.1 + 49 x 0.015) = 19.2 QPS, so 80% use takes 6.5 chunks for the peak and 1.6 for the baseline.
	run := tokenRun(result.Provisioned, plainModel, 100, band(chunk))
	run.Plan.Goal.BaselineQPS, run.Plan.Goal.Overrides = 25, map[string]float64{"dbu_1000_tokens_per_second": 10}
	advice, tried := verifyPool(t, run, plainModel.at(chunk), plainModel.at)
	r := wantAdvice(t, advice, result.Pass, sizing.LimitConcurrency, "")
	if r.MinThroughput != 2000 || r.MaxThroughput != 7000 || r.Basis != sizing.BasisVerified || len(tried) != 1 || len(r.Changes) != 3 {
		t.Errorf("got %d to %d (%s) after trying %v", r.MinThroughput, r.MaxThroughput, r.Basis, tried)
	}
	if r.Cost.Now.MaxPerHour != 10 || r.Cost.Recommended.MinPerHour != 20 || r.Cost.Recommended.MaxPerHour != 70 {
		t.Errorf("cost: %+v to %+v", r.Cost.Now, r.Cost.Recommended)
	}
}

func TestFirstTokensThatSlowLongBeforeTheBatchIsFull(t *testing.T) {
	at := func(size int) simulated.Endpoint {
		model := plainModel.at(size)
		return simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
			reply := model.Serve(at, load)
			if use := load.Rate / (plainModel.qps() * float64(size) / chunk); reply.Kind == attack.OK {
				late := time.Duration(min(use, 1) * float64(400*time.Millisecond))
				reply.FirstToken, reply.Took = reply.FirstToken+late, reply.Took+late
			}
			return reply
		})
	}
	// The objective breaks at 40% use, where nothing queues yet.
	run := tokenRun(result.Provisioned, plainModel, 100, band(2*chunk))
	run.Plan.Objectives = append(run.Plan.Objectives, result.Objective{Metric: result.MetricFirstToken, Percentile: 95, Limit: 260 * time.Millisecond})
	r := wantAdvice(t, sizePool(t, run, at(2*chunk)), result.Pass, sizing.LimitConcurrency, "")
	if r.Size() < chunk || r.Size() > 20*chunk || !trulyHolds(t, run.Plan, at(r.Size())) {
		t.Errorf("advised %d, where 14,000 is the least that holds", r.Size())
	}
}

func TestModelUnitsThatMayHaveBurstAreNotPromised(t *testing.T) {
	run := tokenRun(result.Provisioned, plainModel, 100, result.Entity{Name: "llm-1", ModelUnits: 100})
	expect(t, sizePool(t, run, plainModel.at(2*chunk)), result.Invalid, sizing.LimitUnknown, "bursting", "chunk_unknown")

	// The goal takes 3.3 times what was measured, and so 660 units if that was really 200.
	run.Plan.Goal.Overrides = map[string]float64{"burst_factor": 2}
	wantSize(t, expect(t, adviceOn(run), result.Pass, sizing.LimitConcurrency).ModelUnits, 700, 700)
	run.Plan.Goal.Overrides, run.Target.Endpoint.Entities[0].BurstOff = nil, true
	if r := expect(t, adviceOn(run), result.Pass, sizing.LimitConcurrency); r.ModelUnits != 400 || r.MaxThroughput != 0 || r.Cost.Recommended != nil {
		t.Errorf("got %+v", r)
	}
}

// A repeated prompt gets its first token at once, and frees its place sooner.
func TestPrefixCacheDoesNotFlatterAModel(t *testing.T) {
	fresh := plainModel
	fresh.first, fresh.slowdown = 300*time.Millisecond, 0
	run := tokenRun(result.Provisioned, fresh, 100, band(chunk))
	run.Payload.Distinct, run.Plan.Objectives = 120, append(run.Plan.Objectives, result.Objective{Metric: result.MetricFirstToken, Percentile: 90, Limit: time.Second})
	cached := simulated.Cached(simulated.Constant(fresh.alone()), 0.65, func(hold simulated.Times) simulated.Endpoint {
		queue := &simulated.Queue{Slots: fresh.batch, Depth: fresh.depth, Hold: hold}
		return simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
			reply := queue.Serve(at, load)
			if reply.Kind == attack.OK {
				reply.InputTokens, reply.OutputTokens = fresh.in, fresh.out
				reply.FirstToken = reply.Took - time.Duration(fresh.out-1)*fresh.each
			}
			return reply
		})
	})
	// A chunk serves 16 / 0.79 = 20.3 first-time prompts a second, so 80% use takes 6.2 chunks; repeats would take 4.
	wantSize(t, expect(t, sizePool(t, run, cached), result.Pass, sizing.LimitConcurrency, "cache").MaxThroughput, 7000, 8000)
}

func TestRepliesWithNoUsageAreEstimated(t *testing.T) {
	silent := simulated.EndpointFunc(func(time.Duration, result.Load) simulated.Reply {
		return simulated.Reply{Outcome: attack.Outcome{Cause: result.CauseNoUsage}, Took: time.Second}
	})
	wantAdvice(t, sizePool(t, tokenRun(result.PayPerToken, plainModel, 1), silent), result.Pass, sizing.LimitNone, "no_usage")
}

func TestThroughputIsSplitBetweenEntities(t *testing.T) {
	a, b := band(chunk), band(chunk)
	a.Name, a.TrafficPercent, b.Name, b.TrafficPercent = "a", 60, "b", 40
	servers := map[string]simulated.Endpoint{"a": plainModel.at(chunk), "b": plainModel.at(chunk)}
	random := rand.New(rand.NewPCG(1, 1))
	split := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		name := "b"
		if random.IntN(100) < a.TrafficPercent {
			name = "a"
		}
		reply := servers[name].Serve(at, load)
		if reply.Kind == attack.OK {
			reply.Server = []byte(name)
		}
		return reply
	})
	r := wantAdvice(t, sizePool(t, tokenRun(result.Provisioned, plainModel, 140, a, b), split), result.Pass, sizing.LimitConcurrency, "")
	if r.Entities[0].MaxThroughput < 6000 || r.Entities[0].MaxThroughput > 7000 || r.Entities[1].MaxThroughput < 4000 || r.Entities[1].MaxThroughput > 5000 {
		t.Errorf("84 and 56 QPS take 5.5 and 3.7 chunks, not %+v", r.Entities)
	}
}

func TestLimitsThatThroughputDoesNotLift(t *testing.T) {
	slow, many, gated := tokenRun(result.Provisioned, plainModel, 50, band(chunk)), tokenRun(result.Provisioned, plainModel, 300, band(chunk)), tokenRun(result.Provisioned, plainModel, 50, band(chunk))
	slow.Plan.Objectives = append(slow.Plan.Objectives, result.Objective{Metric: result.MetricFirstToken, Percentile: 95, Limit: 50 * time.Millisecond})
	gated.Target.Endpoint.RateLimits = []result.RateLimit{{Key: "endpoint", Tokens: 1_000_000}}
	wantAdvice(t, sizePool(t, slow, plainModel.at(chunk)), result.Fail, sizing.LimitModelLatency, "model_latency")
	wantAdvice(t, sizePool(t, many, plainModel.at(chunk)), result.Fail, sizing.LimitWorkspaceQPS, "provisioned_qps")
	wantAdvice(t, sizePool(t, gated, plainModel.at(chunk)), result.Fail, sizing.LimitGateway, "gateway_rate_limit")
	crowded := simulated.Limited(plainModel.at(10*chunk), 20, result.CauseWorkspaceQPS)
	wantAdvice(t, sizePool(t, tokenRun(result.Provisioned, plainModel, 50, band(10*chunk)), crowded), result.Fail, sizing.LimitWorkspaceQPS, "workspace_qps")
}

func TestRareFailuresAreNotCuredByThroughput(t *testing.T) {
	model, requests := plainModel.at(2*chunk), 0
	flaky := simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		// Too rare for the unloaded step to meet one.
		if requests++; requests%150 == 0 {
			return simulated.Reply{Outcome: attack.Outcome{Kind: attack.Failed, Cause: result.CauseStreamCut}, Took: time.Millisecond}
		}
		return model.Serve(at, load)
	})
	wantAdvice(t, sizePool(t, tokenRun(result.Provisioned, plainModel, 100, band(2*chunk)), flaky), result.Fail, sizing.LimitUnknown, "failures")
}

// perMinute is a shared model that admits so many requests in any minute.
func perMinute(most int, cause string) simulated.Endpoint {
	model := plainModel.at(100 * chunk)
	var admitted []time.Duration
	return simulated.EndpointFunc(func(at time.Duration, load result.Load) simulated.Reply {
		if len(admitted) >= most && at-admitted[len(admitted)-most] < time.Minute {
			return simulated.Refusal(cause, time.Millisecond)
		}
		admitted = append(admitted, at)
		return model.Serve(at, load)
	})
}

func TestModelsWithNothingToResize(t *testing.T) {
	const plenty = 1 << 20
	short := func(r *result.Run) { r.Plan.Goal.Budget = 20 * time.Second }
	for name, c := range map[string]struct {
		kind       result.TargetKind
		peak       float64
		admits     int
		cause      string
		change     func(*result.Run)
		verdict    result.Verdict
		limit      sizing.Bottleneck
		code, says string
	}{
		"within its quotas": {result.PayPerToken, 1, plenty, "", nil, result.Pass, sizing.LimitNone, "", "does not need provisioned"},
		"a quota runs out": {result.PayPerToken, 10, 400, result.CauseOutputQuota, nil,
			result.Fail, sizing.LimitTokenQuota, "token_quota", "lower max_tokens"},
		"a quota that a short step hides": {result.PayPerToken, 10, 400, result.CauseOutputQuota, short,
			result.Invalid, sizing.LimitTokenQuota, "quota_unproved", "may need provisioned"},
		"a short step far under any quota": {result.PayPerToken, 1, plenty, "", short, result.Pass, sizing.LimitNone, "short_for_quotas", "should not"},
		"a peak that is not allowed": {result.PayPerToken, 10, plenty, "", func(r *result.Run) { r.Plan.Goal.MaxRate = 5 },
			result.Invalid, sizing.LimitUnknown, "peak_not_offered", "no step held"},
		"more than a typical quota": {result.PayPerToken, 10, plenty, "", nil, result.Pass, sizing.LimitNone, "hourly_quota", "in 12 minutes"},
		"a quota that the user gives": {result.PayPerToken, 10, plenty, "",
			func(r *result.Run) { r.Plan.Goal.Overrides = map[string]float64{"input_tokens_per_minute": 120_000} },
			result.Fail, sizing.LimitTokenQuota, "token_quota", "allows 5 QPS"},
		"a gateway limit": {result.External, 10, plenty, "",
			func(r *result.Run) { r.Target.Endpoint.RateLimits = []result.RateLimit{{Key: "user", Calls: 120}} },
			result.Fail, sizing.LimitGateway, "gateway_rate_limit", "allows 2 QPS"},
		"the provider's limit": {result.External, 10, 100, result.CauseUnknown429, nil, result.Fail, sizing.LimitTokenQuota, "token_quota", "provider"},
	} {
		t.Run(name, func(t *testing.T) {
			run := tokenRun(c.kind, plainModel, c.peak)
			if c.change != nil {
				c.change(run)
			}
			advice := sizePool(t, run, perMinute(c.admits, c.cause))
			r := wantAdvice(t, advice, c.verdict, c.limit, c.code)
			text := strings.ToLower(fmt.Sprint(r.Headline, r.Working, advice.Findings))
			if !strings.Contains(text, strings.ToLower(c.says)) || strings.Contains(text, "optimiz") || r.Size() > 0 {
				t.Errorf("want %q, no size and no word of route optimization", c.says)
			}
		})
	}
}

func TestMaxTokensIsReservedAgainstTheQuota(t *testing.T) {
	// At 5 QPS replies use 15,000 tokens a minute, and 5 x 0.59 s x 3,950 more are reserved at any moment.
	for maxTokens, want := range map[float64]result.Verdict{50: result.Pass, 4000: result.Fail} {
		run := tokenRun(result.PayPerToken, plainModel, 5)
		run.Payload.MaxTokens, run.Plan.Goal.Overrides = maxTokens, map[string]float64{"output_tokens_per_minute": 20_000}
		if got := sizePool(t, run, plainModel.at(100*chunk)); got.Verdict != want {
			t.Errorf("max_tokens %v: %+v", maxTokens, got.Recommendation)
		}
	}
}

func TestStepsArePlannedWithinTheTokenBudget(t *testing.T) {
	for _, kind := range []result.TargetKind{result.Provisioned, result.PayPerToken} {
		run := tokenRun(kind, plainModel, 100, band(chunk))
		run.Plan.Goal.TokenBudget = 300_000
		got := sizePool(t, run, plainModel.at(chunk)).Recommendation.Size()
		if used := sizing.TokensUsed(run); used > 300_000 || kind == result.Provisioned && (got < 7000 || got > 8000) {
			t.Errorf("%s used %d tokens and advised %d", kind, used, got)
		}
	}
}

// spentInOverload stops as the live driver does at its budget.
type spentInOverload struct{ study.Driver }

func (d spentInOverload) Offer(ctx context.Context, trial study.Trial) (*result.Step, error) {
	if trial.Purpose != result.Overload {
		return d.Driver.Offer(ctx, trial)
	}
	trial.Enough = func(step *result.Step) bool { return step.Elapsed >= 10*time.Second }
	step, _ := d.Driver.Offer(ctx, trial)
	return step, study.ErrTokenBudget
}

func TestASpentBudgetStillGivesAnAnswer(t *testing.T) {
	run := tokenRun(result.Provisioned, plainModel, 100, band(chunk))
	if err := study.Size(t.Context(), spentInOverload{&simulated.Driver{Run: run, Endpoint: plainModel.at(chunk)}}, run); err != nil {
		t.Fatal(err)
	}
	if r := wantAdvice(t, adviceOn(run), result.Pass, sizing.LimitConcurrency, ""); !trulyHolds(t, run.Plan, plainModel.at(r.Size())) {
		t.Errorf("%d does not hold", r.Size())
	}
}
