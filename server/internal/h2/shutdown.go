package h2

// A graceful end takes two GOAWAY frames (RFC 9113, section 6.8). The first tells the client to open no more streams. A PING
// follows it, whose answer shows that no request is still on its way. The second then names the last stream that is served.

import (
	"time"

	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

var shutdownPing = [8]byte([]byte("shutdown"))

type shutdown struct {
	grace       *scheduler.Timer // runs while the answer is awaited
	finalStream uint32           // the one that the second GOAWAY named
	sentFinal   bool
	heard       bool // input has come since the grace began
	answered    bool
}

func (c *conn) OnDraining(*reactor.Conn) {
	c.beginShutdown()
	for _, x := range c.running.Values() {
		x.request.Draining()
	}
	c.settle()
}

func (c *conn) beginShutdown() {
	if c.phase != serving {
		return
	}
	c.phase, c.heard = notified, false
	c.out = http2.AppendPing(http2.AppendGoAway(c.buffer(), http2.MaxStream, http2.NoError, ""), shutdownPing, false)
	loop, grace := c.service.Core, c.service.Drain.Grace(c.raw)
	noticeEnd, lastDelivered, extended := c.committed+int64(len(c.out)), c.delivered(), false
	c.grace = c.raw.Loop().SetTimeout(grace, func() {
		// The PING or its answer may be behind other frames, on a link that is moving.
		delivered := c.delivered()
		if c.heard || lastDelivered < delivered && delivered < noticeEnd {
			c.heard, lastDelivered = false, delivered
			c.grace.Reset(grace)
		} else if more := loop.StallGrace(extended); more > 0 {
			extended = true
			c.grace.Reset(more)
		} else {
			c.sendFinalGoAway()
			c.settle()
		}
	})
}

func (c *conn) sendFinalGoAway() {
	if c.phase == notified {
		c.phase, c.finalStream, c.sentFinal = finishing, c.lastStream, true
		c.out = http2.AppendGoAway(c.buffer(), c.finalStream, http2.NoError, "")
	}
	c.stopGrace()
}

func (c *conn) stopGrace() {
	if c.grace != nil {
		c.grace.Stop()
	}
}

// lastAccepted returns the stream that a GOAWAY names, which must not be above that of an earlier one.
func (c *conn) lastAccepted() uint32 {
	if c.sentFinal {
		return c.finalStream
	}
	return c.lastStream
}

// finishShutdown waits for the FIN of a client that is still there, since a reset could destroy replies that it has not read.
func (c *conn) finishShutdown() {
	c.phase = closed
	if c.answered || c.heard {
		c.raw.Close()
	} else {
		session.Sockets.Dismiss(c.raw)
	}
}

// IdleFor implements [hooks.KeepAlive].
func (c *conn) IdleFor(raw *reactor.Conn) (d time.Duration, idle bool) {
	if c.timeout != idleTimeout || c.lastStream == 0 {
		return 0, false
	}
	return c.service.IdleTime(raw), true
}

// OnMakeWay has no time for two GOAWAY frames. One tells the client that a request which crosses it can be sent again.
func (c *conn) OnMakeWay(*reactor.Conn) {
	c.out = http2.AppendGoAway(c.buffer(), c.lastAccepted(), http2.NoError, "")
	c.commit()
}
