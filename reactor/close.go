package reactor

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/scheduler"
)

// CloseWrite sends what is queued, then FIN. Reading goes on, and the connection
// closes once the peer has finished too.
func (c *Conn) CloseWrite() {
	if !c.onLoop() {
		c.forward(c.CloseWrite)
		return
	}
	c.refuseOffLoopWrites()
	if c.writable() {
		c.move(&c.out, outputFINQueued)
		c.flushLater()
		c.failWaiters()
	}
}

// Close ends the connection in order, without blocking. It sends what is queued,
// then FIN, and discards input until the peer's FIN or [Config.LingerTimeout]:
// closing sooner would answer late input with a reset, which destroys the reply.
// Only OnClose is called afterwards. Further calls do nothing.
func (c *Conn) Close() {
	if !c.onLoop() {
		c.forward(c.Close)
		return
	}
	c.CloseWrite()
	if c.closing() {
		return
	}
	c.readDue = 0
	if c.in == inputEnded {
		c.moveInput(inputDone)
	} else {
		c.moveInput(inputDiscarding) // even if paused: a peer that is stuck writing would never take our output
	}
	if c.out == outputFINSent {
		c.linger()
	}
}

// closeIdle is Close that lingers only briefly.
func (c *Conn) closeIdle() {
	c.ensureCold().idle = true
	c.Close()
}

// Abort drops queued output and resets the connection. OnClose gets cause, or
// [ErrAborted] if that is nil. Further calls do nothing.
func (c *Conn) Abort(cause error) {
	if !c.onLoop() {
		c.forward(func() { c.Abort(cause) })
		return
	}
	if !c.closed() {
		c.ensureCold().cause = cmp.Or(cause, ErrAborted)
		c.move(&c.out, outputAborted)
		c.finish()
	}
}

// awaitFIN follows CloseWrite, and reports whether all output reached the kernel.
func (c *Conn) awaitFIN(t *scheduler.Task) error {
	if err := c.mayAwait(t); err != nil {
		return err
	}
	err := c.ensureCold().waiters.Until(t, func() bool { return c.out == outputFINSent || c.closed() })
	switch {
	case c.out == outputFINSent:
		return nil
	case c.closed():
		return c.closedErr()
	default:
		return err
	}
}

func (c *Conn) fail(err error) {
	if c.lingering() {
		c.finish() // everything was sent, so a peer that left rudely cost nothing
		return
	}
	c.Abort(err)
}

// failWaiters tells those who wait for drain that none will come.
func (c *Conn) failWaiters() {
	c.wakeWaiters()
	if c.waitingPosts() > 0 {
		c.core().Pend(seam.Func(c.completePosts))
	}
}

func (c *Conn) sendFIN() {
	switch err := c.stream.CloseWrite(); {
	case errors.Is(err, driver.ErrSending):
		c.awaitSent(false)
		return
	case err != nil:
		c.Abort(err)
		return
	}
	c.wakeWaiters()
	c.move(&c.out, outputFINSent)
	switch {
	case c.peerFinished():
		c.finish()
	case c.lingering():
		c.linger()
	}
}

// finish leaves the descriptor to the close phase, so that no event of this turn meets a reused number.
func (c *Conn) finish() {
	if c.closed() {
		return
	}
	c.move(&c.life, lifeClosed)
	c.refuseOffLoopWrites()
	if !c.peerFinished() { // a stream still reports EOF after an orderly end
		c.moveInput(inputDone)
	}
	c.stopSending()
	c.output.Skip(c.output.Len())
	if c.cold != nil {
		c.cold.account.Release()
	}
	c.failWaiters()
	c.core().Disarm(&c.timer)
	c.core().Closing((*connRelease)(c))
}

type connRelease Conn

func (r *connRelease) Run() {
	c, l := (*Conn)(r), r.group.loop
	defer c.record().EnterLast().Leave()
	c.releaseStream()
	l.conns.Remove(&c.node)
	l.core.Ref(-1)
	defer func() {
		c.handler = Funcs{}
		if c.life == lifeClosed {
			c.release()
		}
		if l.emptied != nil && l.conns.Front() == nil {
			l.emptied()
		}
	}()
	c.withoutContextValues(func() { c.handler.OnClose(c, c.cause()) })
}

// release ends c's count against its listener's limit.
func (c *Conn) release() {
	c.move(&c.life, lifeReleased)
	c.group.release()
}

func (c *Conn) cause() error {
	if c.cold == nil {
		return nil
	}
	return c.cold.cause
}

func (c *Conn) closedErr() error {
	if cause := c.cause(); cause != nil && !errors.Is(cause, ErrClosed) {
		return fmt.Errorf("%w: %w", ErrClosed, cause)
	}
	return ErrClosed
}
