package target

import (
	"bytes"

	"github.com/loadtest/loadtest/pkg/result"
)

// throttleCause names the limit behind a 429. It reads the body as it came, and not what is kept of it.
func throttleCause(body []byte, sharesQPS bool) string {
	var buffer [1024]byte
	text := lowered(buffer[:], body)
	quota := mentions(text, "exceeded workspace", "limit_type")
	switch {
	case mentions(text, "user defined rate limit"):
		return result.CauseGatewayLimit
	case mentions(text, "number of parallel requests"):
		return result.CauseWorkspaceParallel
	case mentions(text, "too many concurrent requests", "concurrency of the served entity"):
		return result.CauseConcurrency
	case quota && mentions(text, "input tokens", "input_tokens"):
		return result.CauseInputQuota
	case quota && mentions(text, "output tokens", "output_tokens"):
		return result.CauseOutputQuota
	case quota && mentions(text, "qps", "queries per", "queries_per"):
		return result.CauseQueryQuota
	case sharesQPS && isBare429(text):
		return result.CauseWorkspaceQPS
	}
	return result.CauseUnknown429
}

// isBare429 reports whether a lower-case body says "too many requests" and no more:
// as text, as a page's title or as a message.
func isBare429(text []byte) bool {
	return string(bytes.Trim(text, "429 .\r\n")) == "too many requests" ||
		mentions(text, `"too many requests"`, `"too many requests."`, "too many requests</")
}
