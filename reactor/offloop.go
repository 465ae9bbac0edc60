package reactor

// This file lets other goroutines use a connection. None of their calls waits for the loop,
// which may itself be waiting for a lock that the caller holds.

import (
	"errors"
	"fmt"
	"sync"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// The bits of Conn.public.
const (
	publicPending uint32 = 1 << iota // other goroutines have written, and the loop has yet to take that
	publicFull                       // the output has passed the high watermark
	publicShut                       // nothing more can be written
)

var (
	errOffLoopRead = errors.New("reactor: only a connection's own loop can read its state: use Loop.Post")
	errWritesAhead = fmt.Errorf("%w: other goroutines have written more than the loop has taken; pace them with PostWrite", scheduler.ErrQueueFull)
)

// offLoop is what other goroutines share with a loop's connections.
type offLoop struct {
	mu      sync.Mutex // also guards each connection's stream against being replaced or released
	pending map[*Conn][]byte
	posted  map[*Conn][]*postedWrite // the oldest first
}

func (c *Conn) onLoop() bool { return c.core().OnLoop() }

// forward has the loop make a call that came from another goroutine.
func (c *Conn) forward(call func()) { c.core().Deliver(seam.Func(call)) }

// writeOffLoop keeps a copy of p. The loop takes it before its own next write or close, so order is kept.
func (c *Conn) writeOffLoop(p []byte) (more bool, err error) {
	l := c.Loop()
	l.offLoop.mu.Lock()
	defer l.offLoop.mu.Unlock()
	public := c.public.Or(publicPending)
	if public&publicShut != 0 {
		return false, ErrClosed
	}
	if public&publicPending == 0 {
		c.forward(c.takePending)
	}
	if l.postedBytes.Load() > int64(l.cfg.Watermarks.Max) {
		return false, errWritesAhead
	}
	if l.offLoop.pending == nil {
		l.offLoop.pending = map[*Conn][]byte{}
	}
	for _, w := range l.offLoop.posted[c] {
		l.offLoop.pending[c] = append(l.offLoop.pending[c], w.data...)
		w.data, w.taken = nil, true
	}
	delete(l.offLoop.posted, c)
	l.postedBytes.Add(int64(len(p)))
	l.offLoop.pending[c] = append(l.offLoop.pending[c], p...)
	return public&publicFull == 0 && len(l.offLoop.pending[c]) < l.cfg.Watermarks.High, nil
}

// takePending queues what other goroutines have written.
func (c *Conn) takePending() {
	l := c.Loop()
	l.offLoop.mu.Lock()
	p := l.offLoop.pending[c]
	delete(l.offLoop.pending, c)
	c.public.And(^publicPending)
	l.offLoop.mu.Unlock()
	l.postedBytes.Add(-int64(len(p)))
	if len(p) > 0 {
		_, _ = c.write(p) // a failure aborts c, and OnClose reports the loss
	}
}

// refuseOffLoopWrites refuses other goroutines' further writes, and takes those that were accepted.
func (c *Conn) refuseOffLoopWrites() {
	if c.public.Or(publicShut)&(publicPending|publicShut) == publicPending {
		c.takePending()
	}
}

// setStream replaces c's stream, which other goroutines read for its addresses.
func (c *Conn) setStream(stream driver.Stream) {
	c.Loop().offLoop.mu.Lock()
	defer c.Loop().offLoop.mu.Unlock()
	c.stream = stream
}

// mayAwait fails unless the caller is t's own code, on c's loop.
func (c *Conn) mayAwait(t *scheduler.Task) error {
	if err := tasks.MayAwait(t); err != nil {
		return err
	}
	if t.Loop() != c.Loop().Loop {
		return tasks.Core(t.Loop()).LogMistake(errOtherLoop)
	}
	return nil
}

var errOtherLoop = errors.New("reactor: a task cannot await a connection of another loop: use PostWrite, or a topic")
