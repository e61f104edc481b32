// Package attack sends HTTP load and times it. It knows nothing of Databricks.
//
// In an open loop a request's due time comes from its Schedule and never from
// an earlier reply, so a slow server cannot hide behind a client that waits
// for it. Every scheduled request ends in exactly one Sample. Nothing is
// retried and no redirect is followed; a request is sent again only if the
// server is known not to have read it.
package attack

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/sync/errgroup"
)

// Defaults for a Config.
const (
	DefaultTimeout     = 60 * time.Second
	DefaultMaxInFlight = 20_000
)

// Config says where and how to send. Only URL is required.
type Config struct {
	URL string
	// Header is sent with every POST. Content-Type is application/json unless it says otherwise.
	Header http.Header
	// Authorization gives that header's value for each request, and must not block.
	Authorization func() string
	// Judge is StatusJudge if nil.
	Judge Judge

	TLS *tls.Config
	// Proxy gives the proxy for a URL, or nil for none.
	Proxy func(*url.URL) (*url.URL, error)
	HTTP2 bool
	// Timeout runs from the send to the last byte.
	Timeout time.Duration
	// MaxInFlight is lowered to what the limit on file descriptors allows.
	MaxInFlight int

	// Tests stand in for DNS.
	lookUp      func(ctx context.Context, host string) ([]string, error)
	lookUpEvery time.Duration
}

// An Attacker keeps a pool of connections to one URL, from one attack to the
// next. Its methods must be called one at a time, but for Close.
type Attacker struct {
	config Config
	url    *url.URL
	dialer *dialer
	// connect opens a connection, or a stream's share of one.
	connect func(address string) (conn, error)
	// atLimit is the cause given to a request that found MaxInFlight reached.
	atLimit string

	// life ends every connection when it is done.
	life    context.Context
	end     context.CancelFunc
	senders []*sender
	// seats counts the senders ever made, and moving those that are changing their address.
	seats, moving atomic.Int64
}

// New finds the addresses at which the URL's host answers. It sends no request.
func New(ctx context.Context, config Config) (*Attacker, error) {
	u, err := url.Parse(config.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the URL must begin with https:// or http:// and name a host")
	}
	if config.Header, err = requestHeader(config.Header); err != nil {
		return nil, err
	}
	if config.Judge == nil {
		config.Judge = StatusJudge{}
	}
	if config.Authorization == nil {
		config.Authorization = func() string { return "" }
	} else {
		config.Header.Del("Authorization")
	}
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.MaxInFlight = cmp.Or(config.MaxInFlight, DefaultMaxInFlight)

	a := &Attacker{config: config, url: u, atLimit: CauseInFlight}
	if room := descriptorRoom(); !config.HTTP2 && room < config.MaxInFlight {
		a.config.MaxInFlight, a.atLimit = room, CauseDescriptors
	}
	if a.dialer, err = newDialer(ctx, u, config); err != nil {
		return nil, err
	}
	a.life, a.end = context.WithCancel(context.WithoutCancel(ctx))
	if _, err := netip.ParseAddr(a.dialer.book.host); err != nil {
		go a.dialer.book.follow(a.life, cmp.Or(config.lookUpEvery, lookUpEvery))
	}
	if config.HTTP2 {
		a.connect = newHTTP2Pool(a).connect
	} else {
		a.connect = newHTTP1(a)
	}
	return a, nil
}

func requestHeader(given http.Header) (http.Header, error) {
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"loadtest"}}
	for name, values := range given {
		invalid := func(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }
		if !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, invalid) {
			return nil, errors.New("a header's name or value holds a character that HTTP does not allow, such as a line break")
		}
		switch name = http.CanonicalHeaderKey(name); name {
		case "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Expect":
			return nil, fmt.Errorf("the %s header is set by the client; leave it out", name)
		}
		header[name] = values
	}
	return header, nil
}

// Close ends every connection.
func (a *Attacker) Close() { a.end() }

// Path describes the way to the target.
type Path struct {
	Proxy     bool
	Addresses int
	// RoundTrip is the quickest TCP handshake so far.
	RoundTrip   time.Duration
	MaxInFlight int
}

// Path describes the way to the target.
func (a *Attacker) Path() Path {
	return Path{
		Proxy:       a.dialer.proxy != nil,
		Addresses:   len(a.dialer.book.current.Load().addresses),
		RoundTrip:   time.Duration(a.dialer.roundTrip.Load()),
		MaxInFlight: a.config.MaxInFlight,
	}
}

// Warm makes the pool ready for n requests in flight, or MaxInFlight if that
// is less, so that no handshake falls on the clock. It fails only if it can
// open no connection at all: a server may well limit their number.
func (a *Attacker) Warm(ctx context.Context, n int) error {
	const atOnce = 64
	defer context.AfterFunc(ctx, a.end)()
	// Requests take the connections in turn, so each address needs as many as the others.
	n, addresses := max(n, len(a.senders)), a.Path().Addresses
	for len(a.senders) < min((n+addresses-1)/addresses*addresses, a.config.MaxInFlight) {
		a.senders = append(a.senders, a.newSender())
	}
	var open atomic.Int64
	dials, failed := errgroup.WithContext(ctx)
	dials.SetLimit(atOnce)
	for _, s := range a.senders {
		if failed.Err() != nil {
			break
		}
		dials.Go(func() error {
			err := s.freshen()
			if err == nil {
				open.Add(1)
			}
			return err
		})
	}
	if err := dials.Wait(); open.Load() == 0 && err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	// A sender that was refused would fail its share of requests while the others stood idle.
	a.senders = slices.DeleteFunc(a.senders, func(s *sender) bool { return s.conn == nil })
	return context.Cause(ctx)
}

// Probe sends one request with its own timeout, and returns the start of the
// reply's body too. The error is for a connection that could not be opened.
func (a *Attacker) Probe(ctx context.Context, body []byte, timeout time.Duration) (Sample, []byte, error) {
	if err := a.Warm(ctx, 1); err != nil {
		return Sample{}, nil, err
	}
	defer context.AfterFunc(ctx, a.end)()
	var head []byte
	s := a.senders[0]
	s.call = call{epoch: time.Now(), timeout: timeout, judge: a.config.Judge, peek: func(r *Reply) { head = slices.Clone(r.Head) }}
	var sample Sample
	s.send(body, func(got *Sample) {
		sample = *got
		sample.Detail, sample.Server = slices.Clone(got.Detail), slices.Clone(got.Server)
	})
	return sample, head, context.Cause(ctx)
}
