package attack

import (
	"errors"
	"os"
	"time"
)

const (
	// mostResends bounds the tries on a server that keeps turning a request away unread.
	mostResends = 5
	// staleAfter is the idle time after which a connection is checked before it is trusted.
	staleAfter = 100 * time.Millisecond
)

// errUnread marks a failure after which the server is known not to have read the request.
var errUnread = errors.New("the server closed the connection without reading the request")

// errIdleClose is a close that may have crossed the request, as it does behind a proxy, but cannot be shown to have.
var errIdleClose = errors.New("the server closed an idle connection just as the request was sent")

// A conn carries one request at a time: an HTTP/1.1 connection, or a share of an HTTP/2 one.
type conn interface {
	// exchange sends the call's request and reads and judges the reply.
	// It reports whether the conn can carry another.
	exchange(*call) (reusable bool, err error)
	// release gives back the memory into which the last outcome points.
	release()
	alive() bool
	close()
}

// A sender owns a conn, and replaces it when it breaks or its seat is given another address.
type sender struct {
	attacker *Attacker
	seat     int
	conn     conn
	// address is where conn leads, and seated the seating with which that was last compared.
	address  string
	seated   *seating
	lastUsed time.Time
	call     call
}

func (a *Attacker) newSender() *sender { return &sender{attacker: a, seat: int(a.seats.Add(1))} }

// open goes on to another address if its own does not answer, as any client does. If all fail, conn stays as it was.
func (s *sender) open() error {
	book := s.attacker.dialer.book
	for tries := len(book.current.Load().addresses); ; tries-- {
		s.seated = book.current.Load()
		address := s.seated.addressOf(s.seat)
		opened, err := s.attacker.connect(address)
		if err == nil {
			s.conn, s.address, s.lastUsed = opened, address, time.Now()
			return nil
		}
		if !unreachable(err) || !book.strike(address) || tries == 0 {
			return err
		}
	}
}

// keepSeat moves the sender to its seat's address. Few move at once, so that the rest can carry the load.
func (s *sender) keepSeat() {
	a := s.attacker
	current := a.dialer.book.current.Load()
	if current == s.seated {
		return
	}
	if current.addressOf(s.seat) == s.address {
		s.seated = current
		return
	}
	defer a.moving.Add(-1)
	if old := s.conn; a.moving.Add(1) <= 1+a.seats.Load()/16 && a.dialer.pace.Allow() && s.open() == nil {
		old.close()
	}
}

// reopen waits its turn, so that a server which drops or refuses connections is not flooded with new ones.
func (s *sender) reopen() error {
	if err := s.attacker.dialer.pace.Wait(s.attacker.life); err != nil {
		return err
	}
	return s.open()
}

func (s *sender) drop() {
	s.conn.close()
	s.conn = nil
}

// freshen leaves the sender with a connection that is open, as far as can be told.
func (s *sender) freshen() error {
	if s.conn != nil && time.Since(s.lastUsed) > staleAfter && !s.conn.alive() {
		s.drop()
	}
	if s.conn == nil {
		return s.open()
	}
	s.keepSeat()
	return nil
}

// send makes one request and passes its sample, whatever became of it, to record.
func (s *sender) send(body []byte, record func(*Sample)) {
	c := &s.call
	c.body = body
	for resends := 0; ; resends++ {
		if s.conn == nil {
			if err := s.reopen(); err != nil {
				c.begin()
				s.fail(err, CauseConnect)
				record(&c.sample)
				return
			}
		}
		c.authorization = s.attacker.config.Authorization()
		c.begin()
		c.idle = c.epoch.Add(c.sample.Sent).Sub(s.lastUsed)
		reusable, err := s.conn.exchange(c)
		// An interrupt closes connections from our side, which says nothing of what the server read.
		if errors.Is(err, errUnread) && resends < mostResends && s.attacker.life.Err() == nil {
			c.sample.Resent = true
			s.conn.release()
			s.drop()
			continue
		}
		if err != nil {
			s.fail(err, CauseConnection)
		}
		s.lastUsed = c.epoch.Add(c.sample.Done)
		record(&c.sample)
		s.conn.release()
		if reusable {
			s.keepSeat()
		} else if s.drop(); err == nil && s.attacker.dialer.pace.Allow() {
			_ = s.open() // now, while no request is waiting for it
		}
		return
	}
}

// fail gives the sample the outcome that err stands for.
func (s *sender) fail(err error, otherwise string) {
	outcome := Outcome{Kind: Failed, Cause: otherwise, Detail: []byte(err.Error())}
	switch limit := clientLimit(err); {
	case s.attacker.life.Err() != nil:
		outcome = Outcome{Kind: Failed, Cause: CauseInterrupted}
	case limit != "":
		outcome.Kind, outcome.Cause = Unsent, limit
	case errors.Is(err, errOversize):
		outcome.Cause = CauseOversize
	case errors.Is(err, errUnread), errors.Is(err, errIdleClose):
		outcome.Cause = CauseIdleClose
	case otherwise != CauseConnect && errors.Is(err, os.ErrDeadlineExceeded):
		outcome = Outcome{Kind: Failed, Cause: CauseTimeout, Detail: []byte("no whole reply within " + s.call.timeout.String())}
	}
	s.call.sample.Outcome = outcome
	s.call.sample.Done = s.call.now()
}
