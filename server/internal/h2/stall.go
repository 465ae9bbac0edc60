package h2

// This file decides when a client has kept one stream waiting for too long. A stream
// that only waits for its siblings, on a link that is moving, has not stalled.

import (
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
)

// progressChecks is how often in a write timeout a stream is looked at.
const progressChecks = 4

// writeWait is a stream's wait for its client to take output.
type writeWait struct {
	since    time.Duration
	lastEnd  int64 // where its last frame ends in the connection's output
	deadline time.Time
	extended bool
	// What the connection had carried at the last look, by the write timeout and by the memory budget.
	delivered, carried int64
}

// beginQueueing precedes an addition to the queue.
func (x *stream) beginQueueing() {
	if x.queued.Len() == 0 {
		x.stall.since, x.stall.extended = x.Core.Now(), false
	}
	if !x.writeTimer.Armed() {
		x.Core.Arm(&x.writeTimer, x.Core.Now()+x.conn.service.Cfg.WriteTimeout/progressChecks, (*writeCheck)(x))
	}
}

func (x *stream) noteSent(size int) {
	x.Progress(size)
	x.stall.since, x.stall.extended, x.stall.lastEnd = x.Core.Now(), false, x.conn.committed+int64(len(x.conn.out))
}

// behindSiblings reports whether x's output waits for the link, and not for its client to read what it has.
func (x *stream) behindSiblings(delivered int64) bool {
	return x.sendWindow > 0 || delivered < x.stall.lastEnd
}

// progress is delivered, less what follows the frame that shut the connection's window. A client could otherwise hold its streams with PINGs.
func (c *conn) progress() int64 {
	if c.sendWindow <= 0 {
		return min(c.delivered(), c.dataEnd)
	}
	return c.delivered()
}

type writeCheck stream

func (check *writeCheck) Run() {
	x := (*stream)(check)
	if x.queued.Len() == 0 {
		return
	}
	c, w, now := x.conn, &x.stall, x.Core.Clock()
	timeout, delivered := c.service.Cfg.WriteTimeout, c.progress()
	if delivered != w.delivered && x.behindSiblings(delivered) {
		w.since, w.extended = now, false
	}
	w.delivered = delivered
	next := min(w.since+timeout-now, timeout/progressChecks)
	if next <= 0 && time.Now().Before(x.writeDeadline()) {
		next = min(timeout/progressChecks, time.Until(x.writeDeadline()))
	} else if next <= 0 {
		next, w.extended = x.Core.StallGrace(w.extended), true
	}
	if next > 0 {
		x.Core.Arm(&x.writeTimer, x.Core.After(next), check)
		return
	}
	x.reset(http2.InternalError, reactor.ErrWriteTimeout)
	c.settle()
}

// writeDeadline returns an http.Handler's, until which the write timeout does not apply.
func (x *stream) writeDeadline() time.Time {
	if adapter := x.request.Adapter; adapter != nil {
		return adapter.WriteDeadline()
	}
	return x.stall.deadline
}

func (x *stream) KeepWriteDeadline(deadline time.Time) {
	x.stall.deadline, x.conn.writeDeadline = deadline, exchange.LaterOf(x.conn.writeDeadline, deadline)
}

// WriteDeadline is for package reactor.
func (c *conn) WriteDeadline(*reactor.Conn) time.Time {
	latest := c.writeDeadline
	for _, x := range c.streams {
		latest = exchange.LaterOf(latest, x.writeDeadline())
	}
	return latest
}

// readWait is a stream's wait for more of its body.
type readWait struct {
	since, due time.Duration
	received   int64 // by the connection, at that time
	extended   bool
}

func (x *stream) SetReadTimeout(d time.Duration) {
	if d == 0 {
		x.Core.Disarm(&x.readTimer)
		return
	}
	due := x.Core.After(d)
	x.upload.wait = readWait{since: x.Core.Now(), due: due, received: x.conn.received}
	x.Core.Arm(&x.readTimer, due, (*readCheck)(x))
}

func (x *stream) ReadTimeLeft() time.Duration { return max(x.upload.wait.due-x.Core.Clock(), 0) }

type readCheck stream

func (check *readCheck) Run() {
	x := (*stream)(check)
	c, w, cfg := x.conn, &x.upload.wait, &x.conn.service.Cfg
	if rate := float64(c.received-w.received) / (x.Core.Clock() - w.since).Seconds(); rate >= float64(cfg.MinBodyRate) || c.congested {
		x.SetReadTimeout(cfg.BodyTimeout)
	} else if grace := x.Core.StallGrace(w.extended); grace > 0 {
		w.due, w.extended = x.Core.After(grace), true
		x.Core.Arm(&x.readTimer, w.due, check)
	} else {
		x.request.ExpireBody()
	}
}

// AwaitsPeer implements [budget.Staller].
func (x *stream) AwaitsPeer() bool {
	c := x.conn
	carried, excusable := c.received, true
	switch {
	case x.queued.Len() > 0:
		carried = c.progress()
		excusable = x.behindSiblings(carried)
	case !x.AwaitsInput || c.congested:
		return false
	}
	if moved := carried - x.stall.carried; moved < 0 || moved >= budget.Stride {
		x.stall.carried = carried
		return !excusable
	}
	return true
}
