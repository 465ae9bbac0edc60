package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/loopio/hooks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

// connEvents is a Conn as the reactor's handler. Events are only noted here; the session's task acts on them.
type connEvents[S any] Conn[S]

var (
	_ hooks.Ending                 = (*connEvents[int])(nil)
	_ drain.Lingering              = (*connEvents[int])(nil)
	_ drain.Handler[*reactor.Conn] = (*connEvents[int])(nil)
)

func (e *connEvents[S]) OnData(_ *reactor.Conn, p []byte) {
	e.idles = 0
	s := (*Conn[S])(e).attach()
	s.timeLeft = 0
	s.wakeStream()
	s.Receive(p, s)
}

func (e *connEvents[S]) OnEnd(*reactor.Conn) {
	e.ended = true
	e.OnEnding()
	(*Conn[S])(e).work()
}

// OnEnding precedes OnEnd while reading is paused.
func (e *connEvents[S]) OnEnding() {
	if e.session != nil && e.session.Running {
		e.session.SetClientGone(true)
		e.session.wakeStream()
	}
}

func (*connEvents[S]) OnDrain(*reactor.Conn) {}

func (e *connEvents[S]) OnTimeout(raw *reactor.Conn) {
	c := (*Conn[S])(e)
	if c.session != nil && c.session.Running {
		c.session.timeOutStream()
		return // the timeout starts again when the task ends
	}
	if c.ended && raw.Buffered() > 0 {
		c.awaitInput() // it is still being answered, and the write timeout watches that
		return
	}
	c.idle = c.service.Idle != nil && !c.windingDown()
	if c.idle {
		c.work()
		return
	}
	if !c.windingDown() {
		c.cause = cmp.Or(c.cause, reactor.ErrReadTimeout)
	}
	c.stop()
	session.Sockets.Dismiss(raw)
}

func (e *connEvents[S]) OnDraining(raw *reactor.Conn) {
	c := (*Conn[S])(e)
	if c.moving() {
		return // if it cannot move in time, there is another notice
	}
	if c.service.Draining == nil {
		if c.session == nil || c.session.stream == nil { // a stream's quiet may be a wait for another peer
			c.awaitInput()
		}
		return
	}
	if c.drained {
		return
	}
	c.drained = true
	// A task of its own contains a Goexit too.
	scheduler.Go(context.Background(), raw.Loop().Loop, func(*scheduler.Task) (struct{}, error) {
		c.service.Draining(c)
		return struct{}{}, nil
	}).OnSettled(func(_ struct{}, crash error) {
		if crash != nil {
			c.fail(crash)
		}
	})
}

func (e *connEvents[S]) OnStayOver() {
	if e.service.Draining == nil {
		e.OnDraining(e.raw)
	}
}

func (e *connEvents[S]) OnClose(raw *reactor.Conn, err error) {
	c := (*Conn[S])(e)
	c.closed, c.cause = true, joinCauses(c.cause, err)
	c.stopQuietTimer()
	c.subscriptions.clear()
	s := c.attach()
	s.wakeStream()
	if s.Running && err == nil && c.outlivesSocket() {
		session.Sockets.Retain(raw)
		return
	}
	c.stopped = true
	s.CancelTask(c.cause)
	if !s.Running {
		// Not at once: the reactor must first see that the connection is retained.
		s.Running = true
		s.Core.Pend(seam.Func(func() { s.Start(s) }))
	}
}

// joinCauses keeps both why a connection was closed, and that its output was then lost.
func joinCauses(first, then error) error {
	if first == nil || then == nil || errors.Is(first, then) {
		return cmp.Or(first, then)
	}
	return errors.Join(first, then)
}

func (c *Conn[S]) attach() *tcpSession[S] {
	if c.session == nil {
		c.session = c.service.spares.Get()
		if c.session == nil {
			c.session = new(tcpSession[S])
			c.session.Init(c.raw.Loop(), &c.session.Connection)
		}
		c.session.owner, c.session.Conn = c, c.raw
	}
	return c.session
}

func (c *Conn[S]) work() {
	if s := c.attach(); !s.Running {
		s.Start(s)
	}
}

func (c *Conn[S]) fail(cause error) {
	c.cause = cmp.Or(c.cause, cause)
	c.Close()
}

// outlivesSocket reports whether both sides have half-closed. The reactor then
// releases the socket, though frames and End may still be waiting their turn.
func (c *Conn[S]) outlivesSocket() bool { return c.halfClosed && c.ended && !c.stopped }

// over reports whether nothing is left to call but Close.
func (c *Conn[S]) over() bool {
	return c.stopped || session.Sockets.Closing(c.raw) && !c.outlivesSocket()
}

func (c *Conn[S]) stop() {
	if c.closed && !c.stopped {
		c.session.CancelTask(c.cause) // OnClose has passed, and spared it
	}
	c.stopped = true
	c.subscriptions.clear()
}

// followsClose reports whether err only says that the connection had already ended.
func (c *Conn[S]) followsClose(err error) bool {
	return c.over() && (errors.Is(err, reactor.ErrClosed) || errors.Is(err, context.Canceled))
}

// windingDown reports whether a stop is waiting for this connection to fall quiet.
func (c *Conn[S]) windingDown() bool {
	worker := seam.Open(c.service.worker)
	return worker.DrainNotified(c.raw) && !worker.Staying(c.raw) && c.service.Draining == nil &&
		(c.session == nil || c.session.Input.Len() == 0) && !c.moving()
}

func (c *Conn[S]) awaitInput() { c.awaitInputFor(c.service.IdleTimeout) }

func (c *Conn[S]) awaitInputFor(timeout time.Duration) {
	if c.windingDown() {
		timeout = seam.Open(c.service.worker).Grace(c.raw)
	}
	c.timeOutAfter(timeout)
}

func (c *Conn[S]) timeOutAfter(timeout time.Duration) {
	if !c.ended {
		c.raw.SetReadTimeout(timeout)
		return
	}
	// Reading is over, so the reactor's read timeout would stand still for ever.
	c.stopQuietTimer()
	if timeout > 0 && !c.closed && !c.over() {
		c.quiet = c.raw.Loop().SetTimeout(timeout, c.onQuiet)
	}
}

func (c *Conn[S]) onQuiet() {
	if !c.over() {
		(*connEvents[S])(c).OnTimeout(c.raw)
	}
}

func (c *Conn[S]) stopQuietTimer() {
	if c.quiet != nil {
		c.quiet.Stop()
		c.quiet = nil
	}
}
