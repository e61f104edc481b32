package sizing

import (
	"time"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
)

// A reason is why no size is given, or why one cannot be promised. It is also the code of its finding.
type reason string

const (
	noGoal         reason = "no_goal"
	noTarget       reason = "no_target"
	invalidRun     reason = "invalid_run"
	tooFewRequests reason = "too_few_requests"
	partialRun     reason = "partial_run"
	lateClient     reason = "client"
	notMeasured    reason = "not_measured"
	targetChanged  reason = "target_changed"
	noUnloadedStep reason = "no_unloaded_step"

	failures        reason = "failures"
	emptyResults    reason = "empty_results"
	slowModel       reason = "model_latency"
	slowNetwork     reason = "network"
	tooClose        reason = "objective_too_close"
	noSize          reason = "no_size_meets"
	overCeiling     reason = "ceiling"   // its code is the platform's rule
	metLimit        reason = "met_limit" // its code is the bottleneck
	limitUnshown    reason = "limit_unproved"
	unknownLimit    reason = "unknown_limit"
	resizeDidNoGood reason = "resize_did_not_help"
	notVerified     reason = "not_verified"

	noModelFits     reason = "no_model_fits"
	uncertain       reason = "size_uncertain"
	contended       reason = "contended"
	notScaledUp     reason = "not_scaled_up"
	unnamedEntities reason = "entities_unnamed"
	cached          reason = "cached"
	bursting        reason = "bursting"
	metricsDisagree reason = "metrics_disagree"

	slowRoute        reason = "slow_route"
	scaling          reason = "scaling_in_progress"
	endpointUnread   reason = "endpoint_unread"
	storageOptimized reason = "storage_optimized"
	neverFull        reason = "ceiling_not_reached"
	slowEmbedder     reason = "slow_embedder"
	maskedRefusals   reason = "embedder_unproved"
	embedderLimit    reason = "embedding_endpoint"

	peakNotOffered reason = "peak_not_offered"
	quotaUnproved  reason = "quota_unproved"
)

// problem is a reason with its figures. Which of them are set depends on the reason.
type problem struct {
	reason     reason
	verdict    result.Verdict
	bottleneck Bottleneck

	step    step
	tail    tail
	ceiling platform.Ceiling
	cause   string
	share   float64
	qps     float64
	time    time.Duration
}

func fails(why reason, limit Bottleneck) *problem {
	return &problem{reason: why, verdict: result.Fail, bottleneck: limit}
}

func cannotTell(why reason, limit Bottleneck) *problem {
	return &problem{reason: why, verdict: result.Invalid, bottleneck: limit}
}

func (p *problem) in(s step) *problem { p.step = s; return p }

func (p *problem) at(qps float64) *problem { p.qps = qps; return p }
