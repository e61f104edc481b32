package attack

import (
	"net/http"
	"strconv"
)

// How much of a long reply a Judge sees.
const (
	HeadSize = 64 << 10
	TailSize = 8 << 10
)

// Reply is a response as a Judge sees it. Its memory is reused after the call.
type Reply struct {
	Status int
	Header Header
	// Head is the body, decompressed, or its first HeadSize bytes.
	Head []byte
	// Tail is the last TailSize bytes of a body longer than Head, and otherwise nil.
	Tail []byte
	// Authorization is the header value that the request carried.
	Authorization string
}

// Header looks up a response header by its canonical name.
type Header interface {
	Peek(name string) []byte
}

// A Judge decides what replies mean. It is called from many goroutines, after
// the reply's time has been taken.
type Judge interface {
	Judge(*Reply) Outcome
}

// A StreamJudge also follows 2xx replies of type text/event-stream.
type StreamJudge interface {
	Judge
	// Follow starts on one stream. The Reply has no body.
	Follow(*Reply) Stream
}

// A Stream judges the server-sent events of one reply.
type Stream interface {
	// Event takes one event and reports whether it carried generated text.
	Event(name, data []byte) (text bool)
	// End gives the outcome once the server has finished the reply.
	End() Outcome
}

// StatusJudge judges by status alone: 2xx is a success and 429 is throttling.
type StatusJudge struct{}

// Judge implements Judge.
func (StatusJudge) Judge(r *Reply) Outcome {
	switch {
	case r.Status/100 == 2:
		return Outcome{}
	case r.Status == http.StatusTooManyRequests:
		return Outcome{Kind: Throttled, Cause: "http_429", Detail: r.Head}
	}
	return Outcome{Kind: Failed, Cause: "http_" + strconv.Itoa(r.Status), Detail: r.Head}
}
