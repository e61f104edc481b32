package result

import "slices"

// The kinds of 429. Only the first is cured by more concurrency.
const (
	CauseConcurrency       = "concurrency"
	CauseWorkspaceParallel = "workspace_parallel"
	CauseWorkspaceQPS      = "workspace_qps"
	CauseGatewayLimit      = "gateway_limit"
	CauseInputQuota        = "input_token_quota"
	CauseOutputQuota       = "output_token_quota"
	CauseQueryQuota        = "query_quota"
	CauseUnknown429        = "unclassified_429"
)

// Failures that a reply's status or body shows. Others are "http_" and the status.
const (
	CauseUnauthorized = "unauthorized"   // 401 or 403
	CauseWrongShape   = "wrong_shape"    // a 2xx that is not the target's answer
	CauseErrorInReply = "error_in_reply" // a 2xx that reports an error
	CauseNoOutput     = "no_output"      // a 2xx with no predictions, generation or embedding in it
	CauseRerankFailed = "rerank_failed"
	CauseStreamCut    = "stream_ended_early"
	CauseStreamError  = "stream_error"
)

// Remarks on successes.
const (
	CauseEmptyResult = "empty_result" // a search that found nothing, or predictions with no content
	CauseNoUsage     = "no_usage"     // a token reply that did not state its usage
)

// CauseKind is the count in which a cause's requests stand.
type CauseKind string

// The kinds of cause, named as in Counts.
const (
	KindOK        CauseKind = "ok"
	KindThrottled CauseKind = "throttled"
	KindFailed    CauseKind = "failed"
	KindUnsent    CauseKind = "unsent"
)

const mostExamples = 3

// Cause counts the requests that ended for one reason, with a few of the server's own messages.
type Cause struct {
	Kind     CauseKind `json:"kind"`
	Name     string    `json:"name"`
	Count    int64     `json:"count"`
	Examples []string  `json:"examples,omitempty"`
}

func (c *Cause) add(other Cause) {
	c.Count += other.Count
	for _, example := range other.Examples {
		if len(c.Examples) < mostExamples && !slices.Contains(c.Examples, example) {
			c.Examples = append(c.Examples, example)
		}
	}
}

func (s *Step) cause(kind CauseKind, name string) *Cause {
	for i := range s.Causes {
		if c := &s.Causes[i]; c.Name == name && c.Kind == kind {
			return c
		}
	}
	s.Causes = append(s.Causes, Cause{Kind: kind, Name: name})
	return &s.Causes[len(s.Causes)-1]
}
