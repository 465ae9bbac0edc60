package reactor

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loopio/cond"
)

// Conn is a TCP or Unix connection on one loop. A Conn is never reused, so one
// that is kept after it closed only gives errors.
//
// Another goroutine can write to it, close it, change its settings and read its addresses. The loop
// acts on that later, in order, and the caller never waits. Only a task on its loop can await it.
type Conn struct {
	group   *connGroup
	stream  driver.Stream
	handler Handler
	output  buffer.Output

	in, out, level, life state // see state.go
	flags                flags

	public atomic.Uint32 // what other goroutines may know of the output
	direct int32         // bytes sent ahead of the next flush
	// readDue is the read deadline on the loop's clock, or the time left while
	// not reading. Zero means none.
	readDue time.Duration
	timer   timerwheel.Timer
	node    list.Node[*Conn]
	cold    *coldState
}

// connGroup is what connections from one place share, which keeps each one small.
type connGroup struct {
	loop      *Loop
	core      *core.Loop // loop.core, one load nearer
	throttles bool       // reading stops while output is full
	released  func()     // may be nil
	tag       int        // its listener's number, from 1
}

// coldState is the state that a healthy, idle connection does without.
type coldState struct {
	cause        error
	waiters      cond.Signal    // for drain, or for the FIN to leave
	account      budget.Account // of the output
	waitingPosts []func(error)  // posted writes that wait for drain
	detached     func(driver.Detached)
	withheld     []byte // replayed while paused
	record       *tracking.Record
	// The watch on the peer's progress.
	checkDue, progressAt time.Duration
	unsent               int
	moved                bool // output left after the last stall, so the next is timed afresh
	writeRetried         bool // the write timeout passed, and the write was tried again
	idle                 bool // it was closed as idle, so it lingers only briefly
}

func (c *Conn) ensureCold() *coldState {
	if c.cold == nil {
		c.cold = new(coldState)
	}
	return c.cold
}

func (l *Loop) adopt(socket driver.Socket, from *connGroup, h Handler) (*Conn, error) {
	c := &Conn{group: from, handler: h, in: inputReading, out: outputOpen, level: levelLow, life: lifeOpen}
	var err error
	if c.stream, err = l.watch(socket, (*connEvents)(c)); err != nil {
		return nil, err
	}
	c.node.Value = c
	l.conns.PushBack(&c.node)
	l.core.Ref(1)
	c.stream.SetReading(true)
	c.track()
	return c, nil
}

// Loop returns the connection's loop. It is safe from any goroutine.
func (c *Conn) Loop() *Loop { return c.group.loop }

func (c *Conn) core() *core.Loop { return c.group.core }

// Handler returns the current handler.
func (c *Conn) Handler() Handler {
	if !c.onLoop() {
		_ = c.core().LogMistake(errOffLoopRead)
		return Funcs{}
	}
	return c.handler
}

// SetHandler sends all later events to h.
func (c *Conn) SetHandler(h Handler) {
	if !c.onLoop() {
		c.forward(func() { c.SetHandler(h) })
		return
	}
	c.handler = h
}

// LocalAddr returns this end's address. It may be nil once the connection has closed.
func (c *Conn) LocalAddr() net.Addr {
	c.Loop().offLoop.mu.Lock()
	defer c.Loop().offLoop.mu.Unlock()
	return c.stream.LocalAddr()
}

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr {
	c.Loop().offLoop.mu.Lock()
	defer c.Loop().offLoop.mu.Unlock()
	return c.stream.RemoteAddr()
}

// Pause stops reading, so that the peer's writes back up. No OnData or OnEnd
// comes, and the read timeout stands still, until Resume.
func (c *Conn) Pause() {
	if !c.onLoop() {
		c.forward(c.Pause)
		return
	}
	c.flags |= paused
	c.updateReading()
}

// Resume undoes Pause.
func (c *Conn) Resume() {
	if !c.onLoop() {
		c.forward(c.Resume)
		return
	}
	c.flags &^= paused
	if c.withholding() {
		c.replayWithheld()
	}
	c.updateReading()
}

func (c *Conn) setStreamed(on bool) {
	c.flags &^= streamed
	if on {
		c.flags |= streamed
	}
	c.updateReading()
}

// holdsInput reports whether there is a reason not to read.
func (c *Conn) holdsInput() bool {
	return c.is(paused) || c.withholding() || c.full() && c.group.throttles && !c.is(streamed)
}

// updateReading follows any change to what holdsInput looks at.
func (c *Conn) updateReading() {
	switch held := c.holdsInput(); {
	case c.in == inputReading && held:
		c.moveInput(inputHeld)
	case c.in == inputHeld && !held:
		c.moveInput(inputReading)
	}
}

// moveInput also tells the driver, the read deadline and the loop's counts.
func (c *Conn) moveInput(to state) {
	from := c.in
	c.move(&c.in, to)
	if from == inputHeld {
		c.Loop().counts.paused.Add(-1)
	} else if to == inputHeld {
		c.Loop().counts.paused.Add(1)
	}
	reads := func(s state) bool { return s == inputReading || s == inputDiscarding }
	if reads(from) != reads(to) {
		c.stream.SetReading(reads(to))
		c.shiftReadDue()
	}
}
