package reactor

import (
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/hooks"
)

// A connection plays several parts; these names keep them out of its API and
// spare each event a closure.
type (
	connEvents Conn
	connData   Conn
	connEnd    Conn
	connDrain  Conn
)

func (e *connEvents) Received(p []byte) {
	c := (*Conn)(e)
	if c.in >= inputDiscarding {
		return
	}
	l := c.Loop()
	l.received = p
	c.flags |= flushDue
	l.core.Call(c.record().Wrap((*connData)(c)))
	c.flushSoon()
}

func (c *Conn) takeReceived(p []byte) *buffer.Bytes {
	stream, ok := c.stream.(driver.Surrenderer)
	// Debug mode overwrites p afterwards, and a handler that passes on a part of it may still need the rest.
	if !ok || c.core().Debug() || len(p) != len(c.Loop().received) {
		return nil
	}
	return stream.Surrender(p)
}

func (e *connEvents) Ending() {
	c := (*Conn)(e)
	if h, ok := c.handler.(hooks.Ending); ok && c.in <= inputHeld {
		c.core().Call(c.record().Wrap(seam.Func(h.OnEnding)))
		c.Loop().flushIfDue()
	}
}

func (e *connEvents) Ended() {
	c := (*Conn)(e)
	switch c.in {
	case inputDiscarding:
		c.moveInput(inputDone)
	case inputReading, inputHeld:
		c.moveInput(inputEnded)
		c.core().Call((*connEnd)(c))
		c.Loop().flushIfDue()
	}
	if c.out == outputFINSent {
		c.finish()
	}
}

func (e *connEvents) Sent(n int) {
	c := (*Conn)(e)
	if c.closed() {
		return
	}
	c.stopSending()
	c.sent(n)
	c.flush()
}

func (e *connEvents) Failed(err error) { (*Conn)(e).fail(err) }

func (d *connData) Run() {
	c, returned := (*Conn)(d), false
	defer c.abortUnless(&returned)
	p := c.Loop().received
	c.handler.OnData(c, p)
	returned = true
	if c.core().Debug() {
		buffer.Poison(p)
	}
}

func (e *connEnd) Run() {
	c := (*Conn)(e)
	c.guarded(func() { c.handler.OnEnd(c) })
}

func (d *connDrain) Run() {
	c := (*Conn)(d)
	if c.level == levelRefilled {
		c.move(&c.level, levelFull)
		return
	}
	c.move(&c.level, levelLow)
	c.wakeWaiters()
	c.completePosts()
	if c.writable() {
		c.guarded(func() { c.handler.OnDrain(c) })
	}
}

// guarded aborts c if callback panics. The panic goes on to the scheduler, which logs it.
func (c *Conn) guarded(callback func()) {
	defer c.record().Enter().Leave()
	returned := false
	defer c.abortUnless(&returned)
	c.withoutContextValues(callback)
	returned = true
}

// withoutContextValues hides the context values of whoever caused an event, as a connection may serve many requests.
func (c *Conn) withoutContextValues(callback func()) {
	c.core().Under(context.Background(), callback)
}

func (c *Conn) abortUnless(returned *bool) {
	if !*returned {
		c.Abort(errHandlerPanicked)
	}
}
