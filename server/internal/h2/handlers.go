package h2

// This file decides when a connection's streams get their handlers.

import (
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
)

const (
	// turnShare is how long one connection's handlers are started for, before the loop serves others.
	turnShare = time.Millisecond
	// clockEvery is how many are started between two looks at the clock.
	clockEvery = 4
	// streamCost is about what a stream takes outside the memory budget, with its handler's stack.
	streamCost = 16 << 10
	// minExtraStreams keeps a small budget from crippling HTTP/2.
	minExtraStreams = 1024
)

// handlers is a connection's streams as work. A stream is live until it has closed and its handler has returned.
// A client that resets a stream can open another at once, but that one waits until there is room for its handler.
type handlers struct {
	waiting, running           list.List[*stream]
	waitingCount, runningCount int
	live                       int
	counted                    int  // in the server's count of extra streams
	busy                       bool // input is being read or handlers started, and settle follows
	yielded                    bool // the rest wait for the next turn
	retained                   bool // OnClose has come
}

func (c *conn) mayStart() bool {
	return c.waitingCount > 0 && c.runningCount < c.service.cfg.MaxStreams && !c.congested && !c.yielded
}

// startHandlers follows all of a read, so that a short body is there when its handler starts.
func (c *conn) startHandlers() {
	loop, due := c.service.Core, time.Duration(0)
	for started := 0; c.mayStart(); started++ {
		switch {
		case started == 1:
			due = c.clock() + turnShare
		case started > 1 && (started < clockEvery || started%clockEvery == 0) && c.clock() > due:
			c.yielded = true
			loop.PendNextTurn((*connResume)(c))
			return
		}
		x := c.waiting.PopFront().Value
		c.running.PushBack(&x.node)
		c.waitingCount, c.runningCount = c.waitingCount-1, c.runningCount+1
		c.busy, x.started = true, true
		x.Start(x)
		c.busy = false
	}
}

// clock follows a handler's return or await, at which the request metrics have just read the time.
func (c *conn) clock() time.Duration {
	if c.service.Requests != nil {
		return c.service.Core.Now()
	}
	return c.service.Core.Clock()
}

type connResume conn

func (r *connResume) Run() {
	r.yielded = false
	(*conn)(r).settle()
}

// hasRoomForStream reports whether the server may keep the stream that is starting, as it always may a connection's only one.
func (c *conn) hasRoomForStream() bool {
	others := c.live - c.waitingCount - 1
	if others == 0 {
		return true
	}
	shared := c.service.Shared()
	limit := min(shared.MaxExtraStreams, max(budget.Limit()/streamCost, minExtraStreams))
	return shared.ExtraStreams.Load()+int64(others-c.counted) <= limit
}

// countStreams never counts a stream that is answered at once.
func (c *conn) countStreams() {
	if extra := max(c.live-c.waitingCount-1, 0); extra != c.counted {
		c.service.Shared().ExtraStreams.Add(int64(extra - c.counted))
		c.counted = extra
	}
}
