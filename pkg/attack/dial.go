package attack

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// DialsPerCore is the most new connections a second on the clock. It keeps TLS handshakes to about a fifth of the CPU.
const DialsPerCore = 500

const dialTimeout = 10 * time.Second

// dialer opens connections to the addresses of the target, or of its proxy.
type dialer struct {
	hostPort string
	tls      *tls.Config // nil for http://
	proxy    *url.URL
	proxyTLS *tls.Config
	http2    bool
	pace     *rate.Limiter
	book     *addressBook

	roundTrip             atomic.Int64
	dials, open, mostOpen atomic.Int64
}

func newDialer(ctx context.Context, u *url.URL, config Config) (*dialer, error) {
	d := &dialer{hostPort: hostPort(u), http2: config.HTTP2, pace: rate.NewLimiter(rate.Limit(DialsPerCore*cores()), 8*cores())}
	if u.Scheme == "https" {
		d.tls = tlsFor(u, config.TLS, config.HTTP2)
	}
	if config.Proxy != nil {
		var err error
		if d.proxy, err = config.Proxy(u); err != nil {
			return nil, errors.New("the proxy setting is not a URL; check HTTPS_PROXY and HTTP_PROXY")
		}
	}
	if d.proxy != nil && d.proxy.Scheme == "https" {
		d.proxyTLS = tlsFor(d.proxy, config.TLS, false)
	}
	firstHop, role := d.hostPort, ""
	if d.proxy != nil {
		firstHop, role = hostPort(d.proxy), "the proxy "
	}
	d.book = newAddressBook(firstHop, config.lookUp)
	return d, d.book.refresh(ctx, role, dialTimeout)
}

func hostPort(u *url.URL) string {
	usual := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usual, "1080"))
}

func tlsFor(u *url.URL, base *tls.Config, http2 bool) *tls.Config {
	config := cmp.Or(base, &tls.Config{}).Clone()
	config.ServerName = cmp.Or(config.ServerName, u.Hostname())
	config.NextProtos = []string{"http/1.1"}
	if http2 {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	config.DynamicRecordSizingDisabled = true
	return config
}

// A link is an open connection to the target, past any proxy and TLS.
type link struct {
	net.Conn
	socket *socket
	// handshake is about one round trip.
	handshake time.Duration
	hangUp    func()
}

// Close skips TLS's goodbye, which could block.
func (l *link) Close() error {
	l.hangUp()
	return nil
}

// dial opens a link that lasts until it is closed or life ends.
func (d *dialer) dial(life context.Context, address string) (*link, error) {
	ctx, cancel := context.WithTimeout(life, dialTimeout)
	defer cancel()
	began := time.Now()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	l := &link{socket: newSocket(tcp.(*net.TCPConn)), handshake: time.Since(began)}
	l.Conn = l.socket
	d.dials.Add(1)
	raise(&d.mostOpen, d.open.Add(1))
	hangUp := sync.OnceFunc(func() {
		_ = tcp.Close()
		d.open.Add(-1)
	})
	outlive := context.AfterFunc(life, hangUp)
	l.hangUp = func() {
		outlive()
		hangUp()
	}
	_ = tcp.SetDeadline(began.Add(dialTimeout))
	if err := d.secure(ctx, l); err != nil {
		l.hangUp()
		return nil, err
	}
	_ = tcp.SetDeadline(time.Time{})
	if quickest := d.roundTrip.Load(); quickest == 0 || int64(l.handshake) < quickest {
		d.roundTrip.Store(int64(l.handshake))
	}
	return l, nil
}

func (d *dialer) secure(ctx context.Context, l *link) error {
	if d.proxy != nil {
		if err := d.passProxy(ctx, l); err != nil {
			return fmt.Errorf("the proxy %s: %w", d.proxy.Host, err)
		}
	}
	if d.tls == nil {
		return nil
	}
	secured := tls.Client(l.Conn, d.tls)
	if err := secured.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS with %s: %w", d.hostPort, err)
	}
	if d.http2 && secured.ConnectionState().NegotiatedProtocol != "h2" {
		return fmt.Errorf("%s does not offer HTTP/2; use HTTP/1.1", d.hostPort)
	}
	l.Conn = secured
	return nil
}

// unreachable reports whether err says that an address does not answer, and not that the client ran short.
func unreachable(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial" && clientLimit(err) == "" && !errors.Is(err, context.Canceled)
}

func raise(most *atomic.Int64, to int64) {
	for old := most.Load(); to > old && !most.CompareAndSwap(old, to); {
		old = most.Load()
	}
}
