package attack

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// recordSize is the most that one TLS record holds.
	recordSize = 16 << 10
	// resetByIdleTimer is the idle time after which a prompt reset may come from the server's idle timer.
	resetByIdleTimer = time.Second
)

// Buffers are borrowed only while bytes are moving, so an idle or waiting connection holds none.
var (
	requestBuffers = sync.Pool{New: func() any { return new([recordSize]byte) }}
	readers        = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, recordSize) }}
)

// http1Conn is the fast path: prebuilt request bytes out, fasthttp's parser in.
type http1Conn struct {
	*link
	// head is the request up to the headers that vary.
	head     []byte
	deadline time.Time

	call    *call
	write   func() error // writeRequest, bound once so that a request allocates nothing
	source  source
	reader  *bufio.Reader
	header  fasthttp.ResponseHeader
	content sizedBody
}

func newHTTP1(a *Attacker) func(address string) (conn, error) {
	header, target := a.config.Header.Clone(), a.url.RequestURI()
	if a.dialer.forwards() {
		target = "http://" + a.url.Host + target
		a.dialer.authorizeProxy(header)
	}
	var head bytes.Buffer
	fmt.Fprintf(&head, "POST %s HTTP/1.1\r\nHost: %s\r\n", target, cmp.Or(header.Get("Host"), a.url.Host))
	header.Del("Host")
	_ = header.Write(&head)
	return func(address string) (conn, error) {
		l, err := a.dialer.dial(a.life, address)
		if err != nil {
			return nil, err
		}
		h := &http1Conn{link: l, head: head.Bytes(), source: source{from: l}}
		h.write = h.writeRequest
		h.header.SetNoDefaultContentType(true)
		return h, nil
	}
}

func (h *http1Conn) exchange(c *call) (reusable bool, err error) {
	h.call, h.source.bytes, h.source.err = c, 0, nil
	// Moving a deadline is dear, so it is set a hundredth late and kept while that lasts.
	deadline := c.epoch.Add(c.sample.Sent + c.timeout)
	if slack := h.deadline.Sub(deadline); slack < 0 || slack > c.timeout/100 {
		h.deadline = deadline.Add(c.timeout / 100)
		_ = h.SetDeadline(h.deadline)
	}
	writeErr := h.socket.sendAndWait(h.write, c.idle > time.Millisecond)
	if errors.Is(writeErr, os.ErrDeadlineExceeded) || errors.Is(writeErr, errUnread) {
		return false, writeErr
	}
	// A server that refuses a large body may answer and close before it is all written.
	h.borrowReader()
	if err := h.readReply(c); err != nil {
		return false, h.explain(c, writeErr, err)
	}
	return writeErr == nil && !h.header.ConnectionClose() && h.reader.Buffered() == 0, nil
}

func (h *http1Conn) writeRequest() error {
	buffer := requestBuffers.Get().(*[recordSize]byte)
	defer requestBuffers.Put(buffer)
	request, body := buffer[:0], h.call.body
	request = append(request, h.head...)
	if h.call.authorization != "" {
		request = append(append(append(request, "Authorization: "...), h.call.authorization...), "\r\n"...)
	}
	request = strconv.AppendInt(append(request, "Content-Length: "...), int64(len(body)), 10)
	request = append(request, "\r\n\r\n"...)

	// What does not fit in the first record goes straight from the shared body.
	first := min(len(body), max(0, recordSize-len(request)))
	request, body = append(request, body[:first]...), body[first:]
	if len(body) == 0 {
		_, err := h.Write(request)
		return err
	}
	return h.socket.gather(h.Conn, request, body)
}

func (h *http1Conn) readReply(c *call) error {
	for {
		if err := h.header.Read(h.reader); err != nil {
			return err
		}
		if status := h.header.StatusCode(); status >= http.StatusOK || status == http.StatusSwitchingProtocols {
			c.gotHeader(status, &h.header)
			break
		}
	}
	const chunked, untilClose = -1, -2
	length, contentType, encoding := h.header.ContentLength(), h.header.ContentType(), h.header.ContentEncoding()
	if c.sample.Status == http.StatusNoContent || c.sample.Status == http.StatusNotModified {
		length = 0
	}
	switch {
	case length == chunked:
		if err := c.readBody(httputil.NewChunkedReader(h.reader), contentType, encoding); err != nil {
			return err
		}
		return h.header.ReadTrailer(h.reader)
	case length == untilClose:
		return c.readBody(h.reader, contentType, encoding)
	case length == 0 || length <= h.reader.Buffered() && len(encoding) == 0 && c.streamJudge(contentType) == nil:
		body, _ := h.reader.Peek(length)
		_, _ = h.reader.Discard(length)
		c.sample.BytesIn = int64(length)
		c.gotBody(body, nil)
		return nil
	}
	h.content = sizedBody{h.reader, length}
	return c.readBody(&h.content, contentType, encoding)
}

// explain finds the cause behind the parser's error, and whether the request can have been read.
func (h *http1Conn) explain(c *call, writeErr, parseErr error) error {
	err := cmp.Or(h.source.err, parseErr)
	if h.source.bytes > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		if errors.Is(err, io.EOF) {
			return errors.New("the connection closed in the middle of the reply")
		}
		// The parser goes on to quote the reply's headers, cookies and all.
		if reason, _, quotes := strings.Cut(err.Error(), ": buffer size="); quotes {
			return errors.New(reason)
		}
		return err
	}
	patience := 20*time.Millisecond + 3*h.handshake
	prompt := c.now()-c.sample.Sent < patience
	closed := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case writeErr != nil && (len(c.body) < recordSize || c.idle > staleAfter):
		// A large body that is cut off on a busy connection has been refused, not missed.
		return errUnread
	case writeErr != nil:
		return writeErr
	case closed && h.socket.resetWithin(patience):
		// A reset follows an orderly close only if bytes were left unread.
		return errUnread
	case prompt && !closed && c.idle > resetByIdleTimer && !seesEarlierClose:
		return errUnread
	case prompt && (closed && c.idle > staleAfter || c.idle > resetByIdleTimer):
		return errIdleClose
	case closed:
		return errors.New("the server closed the connection without replying")
	}
	return err
}

func (h *http1Conn) borrowReader() {
	h.reader = readers.Get().(*bufio.Reader)
	h.reader.Reset(&h.source)
}

func (h *http1Conn) release() {
	h.call.releaseBuffer()
	if h.reader != nil {
		readers.Put(h.reader)
		h.reader = nil
	}
}

// alive listens for a moment: an idle server has nothing to say but goodbye.
func (h *http1Conn) alive() bool {
	h.deadline = time.Now().Add(time.Millisecond)
	_ = h.SetDeadline(h.deadline)
	_, err := h.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}

func (h *http1Conn) close() { _ = h.Close() }

// source remembers the connection's own error, which the parser turns into a bare EOF.
type source struct {
	from  io.Reader
	bytes int64
	err   error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	s.bytes += int64(n)
	if n == 0 {
		s.err = err
	}
	return n, err
}

// sizedBody is a body with a Content-Length, and an error if it ends before that.
type sizedBody struct {
	from io.Reader
	left int
}

func (b *sizedBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.from.Read(p[:min(len(p), b.left)])
	if b.left -= n; b.left > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
