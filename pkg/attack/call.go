package attack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
)

// MaxReplySize ends a reply that would otherwise go on for ever.
const MaxReplySize = 256 << 20

var errOversize = fmt.Errorf("the reply is longer than %d MB", MaxReplySize>>20)

// A call is one request on its way, and how to read its reply on either protocol.
type call struct {
	epoch      time.Time
	timeout    time.Duration
	judge      Judge
	closedLoop bool
	peek       func(*Reply) // shown each whole reply, if set

	body          []byte
	authorization string
	idle          time.Duration // of the connection, before this request
	sample        Sample
	reply         Reply
	wire          meter
	buffer        *replyBuffer
}

func (c *call) now() time.Duration { return time.Since(c.epoch) }

func (c *call) begin() {
	s := &c.sample
	s.Sent, s.BytesOut = c.now(), int64(len(c.body))
	if c.closedLoop {
		s.Due = s.Sent
	}
}

func (c *call) gotHeader(status int, header Header) {
	c.sample.Status = status
	c.reply = Reply{Status: status, Header: header, Authorization: c.authorization}
}

// gotBody stops the clock and then judges the reply.
func (c *call) gotBody(head, tail []byte) {
	c.sample.Done = c.now()
	c.reply.Head, c.reply.Tail = head, tail
	c.sample.Outcome = c.judge.Judge(&c.reply)
	if c.peek != nil {
		c.peek(&c.reply)
	}
}

// streamJudge is the judge to follow this reply's events, or nil if it is not such a stream.
func (c *call) streamJudge(contentType []byte) StreamJudge {
	if c.sample.Status/100 != 2 || !bytes.HasPrefix(contentType, []byte("text/event-stream")) {
		return nil
	}
	judge, _ := c.judge.(StreamJudge)
	return judge
}

// readBody reads a body of any length in bounded memory, and judges it.
func (c *call) readBody(body io.Reader, contentType, encoding []byte) error {
	c.wire = meter{Reader: body}
	defer func() { c.sample.BytesIn = c.wire.bytes }()
	body = &c.wire
	streams := c.streamJudge(contentType)
	if streams == nil {
		c.buffer = replyBuffers.Get().(*replyBuffer)
	}
	if string(encoding) == "gzip" {
		unzip := unzippers.Get().(*gzip.Reader)
		defer unzippers.Put(unzip)
		var err error
		if body, err = c.inflate(unzip); err != nil {
			return err
		}
	}
	if streams != nil {
		return c.follow(body, streams.Follow(&c.reply))
	}
	head, tail, err := c.buffer.fill(body)
	if err == nil {
		c.gotBody(head, tail)
	}
	return err
}

func (c *call) follow(body io.Reader, stream Stream) error {
	err := readEvents(body, func(name, data []byte) {
		if c.sample.FirstToken > 0 {
			stream.Event(name, data)
		} else if arrived := c.now(); stream.Event(name, data) {
			c.sample.FirstToken = arrived
		}
	})
	if err == nil {
		c.sample.Done = c.now()
		c.sample.Outcome = stream.End()
	}
	return err
}

func (c *call) releaseBuffer() {
	if c.buffer != nil {
		replyBuffers.Put(c.buffer)
		c.buffer = nil
	}
}

// meter counts bytes, and stops at MaxReplySize.
type meter struct {
	io.Reader
	bytes int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if m.bytes += int64(n); m.bytes > MaxReplySize {
		return n, errOversize
	}
	return n, err
}

// replyBuffer keeps the two ends of a body.
type replyBuffer struct {
	head [HeadSize]byte
	// rest has room for a tail and, after it, the next read.
	rest [TailSize + 64<<10]byte
}

var replyBuffers = sync.Pool{New: func() any { return new(replyBuffer) }}

func (b *replyBuffer) fill(body io.Reader) (head, tail []byte, err error) {
	n, err := readUpTo(body, b.head[:])
	head = b.head[:n]
	last := head
	for err == nil {
		copy(b.rest[:TailSize], last[len(last)-TailSize:])
		n, err = readUpTo(body, b.rest[TailSize:])
		last = b.rest[:TailSize+n]
		if n > 0 || tail != nil {
			tail = last[n:]
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, tail, err
}

// readUpTo fills p. Unlike io.ReadFull it tells a body that ended from one that was cut off.
func readUpTo(r io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Read(p[n:])
		n += more
	}
	return n, err
}
