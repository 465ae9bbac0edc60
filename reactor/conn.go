package reactor

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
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
	state   state
	public  atomic.Uint32 // what other goroutines may know of state
	output  buffer.Output
	direct  int32 // bytes sent ahead of the next flush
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
	throttles bool   // reading stops while output is full
	released  func() // may be nil
	tag       int    // its listener's number, from 1
}

// coldState is the state that a healthy, idle connection does without.
type coldState struct {
	cause        error
	waiters      cond.Signal    // for drain, or for the FIN to leave
	account      budget.Account // of the output
	waitingPosts []func(error)  // posted writes that wait for drain
	detached     func(seam.Detached)
	withheld     []byte // replayed while paused
	record       *tracking.Record
	// The watch on the peer's progress.
	checkDue, progressAt time.Duration
	unsent               int
	moved                bool // output left after the last stall, so the next is timed afresh
}

type state uint32

// The flags from ended on are never cleared, except the last six.
const (
	paused       state = 1 << iota // by the user
	reading                        // what the driver was last told
	full                           // past the high watermark, and not yet down to the low one
	drainOwed                      // no longer full; the drain waits for the pending phase
	flushOwed                      // a flush will come without being asked for
	batched                        // that flush is its batch's
	sending                        // the driver will report Sent
	readRetried                    // the read deadline passed, and the read was tried again
	writeRetried                   // the same for the write timeout
	ended                          // the peer's FIN arrived
	ending                         // our FIN follows the output
	sentFIN
	closing // input is discarded
	hurried // it lingers only briefly
	closed
	marked   // free for the loop's owner to use
	leaving  // for another process, in place of a FIN
	streamed // its reader bounds its input, so full output does not
	retained // its group is not to be told yet that it has gone
	countedPaused
	countedBacklogged
)

// is reports whether any of flags is set.
func (c *Conn) is(flags state) bool { return c.state&flags != 0 }

func (c *Conn) ensureCold() *coldState {
	if c.cold == nil {
		c.cold = new(coldState)
	}
	return c.cold
}

func (l *Loop) adopt(socket driver.Socket, from *connGroup, h Handler) (*Conn, error) {
	c := &Conn{group: from, handler: h}
	var err error
	if c.stream, err = l.poller.Adopt(socket, (*connEvents)(c)); err != nil {
		return nil, err
	}
	c.node.Value = c
	l.conns.PushBack(&c.node)
	seam.Open(l.Loop).Ref(1)
	c.updateReading()
	c.track()
	return c, nil
}

// Loop returns the connection's loop. It is safe from any goroutine.
func (c *Conn) Loop() *Loop { return c.group.loop }

// Handler returns the current handler.
func (c *Conn) Handler() Handler {
	if !c.onLoop() {
		_ = seam.Open(c.Loop().Loop).LogMistake(errOffLoopRead)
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
	c.state |= paused
	c.updateReading()
}

// Resume undoes Pause.
func (c *Conn) Resume() {
	if !c.onLoop() {
		c.forward(c.Resume)
		return
	}
	if c.state &^= paused; c.withholding() {
		c.replayWithheld()
	}
	c.updateReading()
}

func (c *Conn) setStreamed(on bool) {
	if c.state &^= streamed; on {
		c.state |= streamed
	}
	c.updateReading()
}

func (c *Conn) updateReading() {
	// A closing connection always reads: a peer that is stuck writing would never take our output.
	held := c.is(paused) || c.withholding() || c.is(full) && c.group.throttles && !c.is(streamed)
	wanted := !c.is(ended|leaving|closed) && (!held || c.is(closing))
	if wanted != c.is(reading) {
		c.state ^= reading
		c.stream.SetReading(wanted)
		c.shiftReadDue()
	}
	c.recount()
}
