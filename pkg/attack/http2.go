package attack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A load balancer pins each connection to one backend, so streams are spread over several.
	fewestHTTP2Conns   = 4
	mostStreamsPerConn = 32
)

// http2Pool shares out HTTP/2 connections. Its lock is taken only when a sender needs another one.
type http2Pool struct {
	attacker *Attacker

	mu    sync.Mutex
	conns []*sharedConn
	// streams is the most users of one connection.
	streams int
}

type sharedConn struct {
	// Either ClientConn or dialErr is set once dialled is closed.
	*http.ClientConn
	dialErr error
	dialled chan struct{}
	address string

	users int
	// full is set when the connection turned a user away: it is closing, or at the server's limit.
	full bool
}

func newHTTP2Pool(a *Attacker) *http2Pool {
	return &http2Pool{attacker: a, streams: mostStreamsPerConn}
}

// dial waits for the server's settings. Until then net/http assumes room for
// 100 streams, and those over the real limit are refused or wait for ever.
func (p *http2Pool) dial(address string) (*http.ClientConn, error) {
	l, err := p.attacker.dialer.dial(p.attacker.life, address)
	if err != nil {
		return nil, err
	}
	batching := newBatchingConn(l)
	// The dialer does TLS and proxies for both protocols, so net/http sees a plain connection.
	transport := &http.Transport{
		Protocols:          new(http.Protocols),
		DisableCompression: true,
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return batching, nil },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	cc, err := transport.NewClientConn(p.attacker.life, "http", p.attacker.dialer.hostPort)
	if err == nil {
		select {
		case <-batching.greeted:
			return cc, nil
		case <-time.After(dialTimeout):
			err = errors.New("the server sent no HTTP/2 settings")
		}
	}
	_ = batching.Close()
	return nil, err
}

func (p *http2Pool) connect(address string) (conn, error) {
	shared, err := p.join(address)
	if err != nil {
		return nil, err
	}
	return &http2Stream{pool: p, shared: shared, header: p.attacker.config.Header.Clone()}, nil
}

// join dials outside the lock, so that one slow handshake holds up only those who wait for its connection.
func (p *http2Pool) join(address string) (*sharedConn, error) {
	c, isNew := p.choose(address)
	if isNew {
		cc, err := p.dial(address)
		p.mu.Lock()
		if err == nil && cc.Available() > 0 {
			p.streams = min(cc.Available(), mostStreamsPerConn)
		}
		c.ClientConn, c.dialErr, c.full = cc, err, err != nil
		p.mu.Unlock()
		close(c.dialled)
	}
	if <-c.dialled; c.dialErr != nil {
		p.leave(c, true)
		return nil, c.dialErr
	}
	return c, nil
}

func (p *http2Pool) choose(address string) (emptiest *sharedConn, isNew bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	usable := 0
	for _, c := range p.conns {
		if c.address != address || c.full || c.ClientConn != nil && c.Available() == 0 {
			continue
		}
		if usable++; c.users < p.streams && (emptiest == nil || c.users < emptiest.users) {
			emptiest = c
		}
	}
	addresses := len(p.attacker.dialer.book.current.Load().addresses)
	if isNew = emptiest == nil || usable*addresses < fewestHTTP2Conns; isNew {
		emptiest = &sharedConn{address: address, dialled: make(chan struct{})}
		p.conns = append(p.conns, emptiest)
	}
	emptiest.users++
	return emptiest, isNew
}

func (p *http2Pool) leave(c *sharedConn, full bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.full = c.full || full
	if c.users--; c.users > 0 {
		return
	}
	p.conns = slices.DeleteFunc(p.conns, func(other *sharedConn) bool { return other == c })
	if c.dialErr == nil {
		_ = c.Close()
	}
}

// http2Stream is one sender's share of a connection.
type http2Stream struct {
	pool   *http2Pool
	shared *sharedConn
	header http.Header
	call   *call
	// request and timer last until a timeout cancels the request's context.
	request *http.Request
	timer   *time.Timer
	cancel  context.CancelCauseFunc
}

func (h *http2Stream) exchange(c *call) (reusable bool, err error) {
	h.call = c
	if err := h.reserve(c); err != nil {
		return false, err
	}
	request := h.newRequest(c)
	h.timer.Reset(c.timeout)
	err = h.roundTrip(c, request)
	if !h.timer.Stop() {
		h.request = nil
		if err != nil {
			return true, os.ErrDeadlineExceeded
		}
	}
	return err == nil || h.alive(), err
}

// reserve moves to another connection if this one has no room, where RoundTrip
// would queue the request and bill the wait to the server.
func (h *http2Stream) reserve(c *call) error {
	for moves := 0; h.shared.Reserve() != nil; moves++ {
		if moves == mostResends {
			return errUnread
		}
		other, err := h.pool.join(h.shared.address)
		if err != nil {
			return errors.Join(errUnread, err) // the sender dials again at its pace, and names the cause
		}
		h.pool.leave(h.shared, true)
		h.shared = other
		c.begin()
	}
	return nil
}

func (h *http2Stream) newRequest(c *call) *http.Request {
	if h.request == nil {
		ctx, cancel := context.WithCancelCause(context.Background())
		h.cancel, h.timer = cancel, time.AfterFunc(c.timeout, func() { cancel(os.ErrDeadlineExceeded) })
		h.request = (&http.Request{Method: http.MethodPost, URL: h.pool.attacker.url, Host: h.header.Get("Host")}).WithContext(ctx)
	}
	if c.authorization != "" && c.authorization != h.header.Get("Authorization") {
		h.header = h.header.Clone() // the last request's may still be read
		h.header.Set("Authorization", c.authorization)
	}
	request := *h.request
	request.Header, request.ContentLength = h.header, int64(len(c.body))
	if len(c.body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(c.body))
	}
	return &request
}

func (h *http2Stream) roundTrip(c *call, request *http.Request) error {
	response, err := h.shared.RoundTrip(request)
	if err != nil {
		if turnedAway(err) {
			return errors.Join(errUnread, err)
		}
		return fmt.Errorf("HTTP/2: %w", err)
	}
	defer response.Body.Close()
	header := http2Header(response.Header)
	c.gotHeader(response.StatusCode, header)
	return c.readBody(response.Body, header.Peek("Content-Type"), header.Peek("Content-Encoding"))
}

// turnedAway matches the errors that net/http itself would retry. It does not export them.
func turnedAway(err error) bool {
	text := err.Error()
	return strings.Contains(text, "graceful shutdown GOAWAY") || strings.Contains(text, "client conn not usable") ||
		strings.Contains(text, "REFUSED_STREAM")
}

func (h *http2Stream) release() { h.call.releaseBuffer() }

func (h *http2Stream) alive() bool { return h.shared.Err() == nil }

func (h *http2Stream) close() {
	if h.cancel != nil {
		h.cancel(nil)
	}
	h.pool.leave(h.shared, false)
}

type http2Header http.Header

func (h http2Header) Peek(name string) []byte {
	if values := http.Header(h).Values(name); len(values) > 0 {
		return []byte(values[0])
	}
	return nil
}
