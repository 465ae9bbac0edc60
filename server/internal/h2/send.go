package h2

// This file is a connection's output. Heads, control frames and short replies are sent as they are made. Other
// bodies wait in their streams, which take turns whenever the socket and the windows have room.

import (
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/server/internal/session"
)

const (
	// writeSize is how much is framed before it is given to the socket.
	writeSize = 64 << 10
	// congestion is how far heads and control frames may take the output past its high watermark.
	congestion = 2 * writeSize
)

// output is what sending frames needs.
type output struct {
	out     []byte // frames that are yet to be committed; borrowed from the service
	encoder http2.Encoder

	sendWindow      int64
	firstSendWindow int64 // of each stream
	// Streams that have data and a window for it. A frame's worth of the short ones goes between two frames of the long.
	short, long list.List[*stream]
	shortSent   int

	committed     int64     // bytes, since the connection opened
	dataEnd       int64     // where the last DATA frame ends among them
	writeDeadline time.Time // the latest that a handler has left behind
	full          bool      // bodies wait for OnDrain
	congested     bool      // so do reading and handlers
	sendDue       bool
}

// buffer returns out, for the caller to append to and store.
func (c *conn) buffer() []byte {
	if c.out == nil {
		c.out, c.service.scratch = c.service.scratch, nil
	}
	return c.out
}

// commit gives out to the socket.
func (c *conn) commit() {
	if c.out == nil {
		return
	}
	c.committed += int64(len(c.out))
	more, err := session.Sockets.Queue(c.raw, c.out)
	if cap(c.out) <= 4*writeSize {
		c.service.scratch = c.out[:0]
	}
	c.out, c.full = nil, c.full || !more
	if !more && err == nil && !c.congested && c.raw.Buffered() > c.service.Cfg.Watermarks.High+congestion {
		c.congested = true
		c.raw.Pause()
	}
}

// commitSoon lets the replies to one read's requests be committed together.
func (c *conn) commitSoon() {
	if !c.busy || len(c.out) >= writeSize {
		c.commit()
	}
}

func (c *conn) drained() {
	c.full = false
	if c.congested {
		c.congested = false
		c.raw.Resume()
		for _, x := range c.streams {
			x.changed.Wake()
		}
	}
}

// schedule gives x a place in line, if it has something that it may send.
func (c *conn) schedule(x *stream) {
	switch {
	case x.line != nil || x.queued.Len() == 0 || x.sendWindow <= 0:
		return
	case x.queued.Len() <= http2.MaxPayload:
		x.line = &c.short
	default:
		x.line = &c.long
	}
	x.line.PushBack(&x.place)
}

func (x *stream) leaveLine() {
	if x.line != nil {
		x.line.Remove(&x.place)
		x.line = nil
	}
}

// sendLater lets a handler that is about to write more, or to return, do so in the same frame.
func (c *conn) sendLater() {
	if !c.sendDue && !c.busy {
		c.sendDue = true
		c.service.Core.Pend((*connSend)(c))
	}
}

type connSend conn

func (s *connSend) Run() {
	s.sendDue = false
	(*conn)(s).settle()
}

func (c *conn) sendQueued() {
	for !c.full && c.sendWindow > 0 {
		x := c.nextSender()
		if x == nil {
			return
		}
		x.sendFrame()
		if len(c.out) >= budget.Send(writeSize) {
			c.commit()
		}
	}
}

func (c *conn) nextSender() *stream {
	short, long := c.short.Front(), c.long.Front()
	switch {
	case short != nil && (long == nil || c.shortSent < http2.MaxPayload):
		c.shortSent = min(c.shortSent+short.Value.queued.Len(), http2.MaxPayload)
		return short.Value
	case long != nil:
		c.shortSent = 0
		return long.Value
	default:
		return nil
	}
}

// delivered returns about how many of the committed bytes have reached the client.
func (c *conn) delivered() int64 {
	return c.committed - int64(c.raw.Buffered()+session.Sockets.Unsent(c.raw))
}
