package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// connEvents is a Conn as the reactor's handler. Events are only noted here; the session's task acts on them.
type connEvents[S any] Conn[S]

func (e *connEvents[S]) OnData(_ *reactor.Conn, p []byte) {
	e.idles = 0
	s := (*Conn[S])(e).attach()
	s.wakeStream()
	s.receive(p, s)
}

func (e *connEvents[S]) OnEnd(*reactor.Conn) {
	e.ended = true
	e.OnEnding()
	(*Conn[S])(e).work()
}

// OnEnding precedes OnEnd while reading is paused.
func (e *connEvents[S]) OnEnding() {
	if e.session != nil && e.session.running {
		e.session.setDeserted(true)
		e.session.wakeStream()
	}
}

func (*connEvents[S]) OnDrain(*reactor.Conn) {}

func (e *connEvents[S]) OnTimeout(raw *reactor.Conn) {
	c := (*Conn[S])(e)
	if c.session != nil && c.session.running {
		c.session.timeOutStream()
		return // the timeout starts again when the task ends
	}
	if c.ended && raw.Buffered() > 0 {
		c.awaitInput() // it is still being answered, and the write timeout watches that
		return
	}
	if c.idle = c.service.Idle != nil && !c.windingDown(); c.idle {
		c.work()
		return
	}
	if !c.windingDown() {
		c.reason = cmp.Or(c.reason, reactor.ErrReadTimeout)
	}
	c.stop()
	seam.Open(raw.Loop()).Dismiss(raw)
}

func (e *connEvents[S]) OnDraining(raw *reactor.Conn) {
	c := (*Conn[S])(e)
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

func (e *connEvents[S]) OnClose(raw *reactor.Conn, err error) {
	c := (*Conn[S])(e)
	c.closed, c.reason = true, joinReasons(c.reason, err)
	c.stopQuietTimer()
	c.subscriptions.clear()
	s := c.attach()
	s.wakeStream()
	if s.running && err == nil && c.outlivesSocket() {
		seam.Open(s.loop).Retain(raw)
		return
	}
	c.stopped = true
	if s.cancelTask(c.reason); !s.running {
		// Not at once: the reactor must first see that the connection is retained.
		s.running = true
		seam.Open(s.loop.Loop).Pend(seam.Func(func() { s.start(s) }))
	}
}

// joinReasons keeps both why a connection was closed, and that its output was then lost.
func joinReasons(first, then error) error {
	if first == nil || then == nil || errors.Is(first, then) {
		return cmp.Or(first, then)
	}
	return errors.Join(first, then)
}

func (c *Conn[S]) attach() *tcpSession[S] {
	if c.session == nil {
		if c.session = c.service.spares.get(); c.session == nil {
			c.session = new(tcpSession[S])
		}
		c.session.owner, c.session.conn, c.session.loop = c, c.raw, c.raw.Loop()
	}
	return c.session
}

func (c *Conn[S]) work() {
	if s := c.attach(); !s.running {
		s.start(s)
	}
}

func (c *Conn[S]) fail(reason error) {
	c.reason = cmp.Or(c.reason, reason)
	c.Close()
}

// outlivesSocket reports whether both sides have half-closed. The reactor then
// releases the socket, though frames and End may still be waiting their turn.
func (c *Conn[S]) outlivesSocket() bool { return c.halfClosed && c.ended && !c.stopped }

// over reports whether nothing is left to call but Close.
func (c *Conn[S]) over() bool {
	return c.stopped || seam.Open(c.raw.Loop()).Closing(c.raw) && !c.outlivesSocket()
}

func (c *Conn[S]) stop() {
	if c.closed && !c.stopped {
		c.session.cancelTask(c.reason) // OnClose has passed, and spared it
	}
	c.stopped = true
	c.subscriptions.clear()
}

// isAftermath reports whether err only says that the connection had already ended.
func (c *Conn[S]) isAftermath(err error) bool {
	return c.over() && (errors.Is(err, reactor.ErrClosed) || errors.Is(err, context.Canceled))
}

// windingDown reports whether a stop is waiting for this connection to fall quiet.
func (c *Conn[S]) windingDown() bool {
	return c.service.worker.Draining().Err() != nil && c.service.Draining == nil &&
		(c.session == nil || c.session.input.Len() == 0)
}

func (c *Conn[S]) awaitInput() {
	timeout := c.service.IdleTimeout
	if c.windingDown() {
		timeout = c.service.cfg.drainGrace()
	}
	c.timeOutAfter(timeout)
}

func (c *Conn[S]) timeOutAfter(timeout time.Duration) {
	if !c.ended {
		c.raw.SetReadTimeout(timeout)
		return
	}
	// Reading is over, so the reactor's read timeout would stand still for ever.
	if c.stopQuietTimer(); timeout > 0 && !c.closed && !c.over() {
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

// tcpSession runs a connection's handler for as long as there are events for it.
type tcpSession[S any] struct {
	link
	owner    *Conn[S]
	seen     int            // bytes of the input that hold no whole frame
	expected int            // the size of the frame that they begin, or 0 if that is unknown
	stream   *connStream[S] // while Open runs, if it asked for one
	opening  bool
}

// Run is the task.
func (s *tcpSession[S]) Run() {
	c := s.owner
	if c.closed {
		if c.closeHandled, c.stopped = true, true; c.service.Close != nil {
			c.service.Close(c, c.reason)
		}
		return
	}
	if err := s.handleEvents(); err != nil && !c.isAftermath(err) {
		if c.fail(err); c.service.Close == nil {
			logFailure(s.loop.Logger(), c.RemoteAddr(), err)
		}
	}
}

func (s *tcpSession[S]) handleEvents() error {
	c, h := s.owner, s.owner.service
	if !c.opened {
		if c.opened = true; h.Open != nil {
			if err := s.open(); err != nil {
				return err
			}
		}
		if h.Frame == nil {
			c.Close()
			return nil
		}
	}
	if c.idle {
		c.idle, c.idles = false, c.idles+1
		if err := h.Idle(c, time.Duration(c.idles)*h.IdleTimeout); err != nil {
			seam.Open(s.loop).Dismiss(c.raw) // a silent peer will not answer a FIN either
			return err
		}
	}
	if err := s.handleFrames(); err != nil || !c.ended || c.endHandled || c.over() {
		return err
	}
	switch c.endHandled = true; {
	case s.input.Len() > 0:
		return io.ErrUnexpectedEOF
	case h.End != nil:
		s.setDeserted(false) // End is for peers that stay after their FIN
		return h.End(c)
	default:
		c.Close()
		return nil
	}
}

func (s *tcpSession[S]) open() error {
	s.opening = true
	defer s.endOpening()
	return s.owner.service.Open(s.owner)
}

func (s *tcpSession[S]) handleFrames() error {
	for s.input.Len() > s.seen {
		// After CloseWrite there is no room to wait for, and frames still arrive.
		if err := s.pace(); s.owner.over() || err != nil && !errors.Is(err, reactor.ErrClosed) {
			return err
		}
		frame, whole, err := s.takeFrame(&s.task)
		if whole {
			err = s.owner.service.Frame(s.owner, frame)
			s.endFrame()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeFrame lends the next frame until endFrame. Finding part of a large one, it awaits the turn to read on.
func (s *tcpSession[S]) takeFrame(t *scheduler.Task) (frame []byte, whole bool, err error) {
	frame, size, err := s.split(s.input.Bytes())
	if size > 0 {
		s.input.Skip(size)
		return frame[:len(frame):len(frame)], true, nil
	}
	if err == nil && isLarge(s.seen, s.expected) {
		s.input.Recycle()
		// A buffer has up to twice the room of what is in it.
		err = s.awaitTurn(t, 2*min(cmp.Or(s.expected, s.owner.service.MaxFrame), math.MaxInt/2))
	}
	return nil, false, err
}

func (s *tcpSession[S]) endFrame() {
	s.input.Recycle()
	s.endMessage()
}

// split returns a size of 0 unless there is a whole frame.
func (s *tcpSession[S]) split(data []byte) (frame []byte, size int, err error) {
	h := s.owner.service
	if h.Framing == nil {
		size = min(len(data), h.MaxFrame)
		return data[:size], size, nil
	}
	frame, size, err = h.Framing.Split(data, s.seen)
	switch {
	case err != nil:
		return nil, 0, err
	case size > h.MaxFrame || size <= 0 && len(data) >= h.MaxFrame:
		return nil, 0, fmt.Errorf("%w: the limit is %d bytes", ErrFrameTooLarge, h.MaxFrame)
	case size <= 0 || size > len(data):
		s.seen, s.expected = len(data), max(size, 0)
		return nil, 0, nil
	default:
		s.seen = 0
		return frame, size, nil
	}
}

// Ended follows Run, outside the task.
func (s *tcpSession[S]) Ended(crash error) {
	c := s.owner
	if s.running = false; crash != nil {
		logFailure(s.loop.Logger(), c.RemoteAddr(), crash)
		c.fail(crash)
	}
	switch {
	case c.closed && !c.closeHandled:
		s.start(s) // a new task, which is not cancelled
	case s.input.Len() > 0 && !c.over():
		s.wantInput()
		c.awaitInput()
	default:
		s.detach()
		seam.Open(s.loop).Release(c.raw)
		s.owner, s.seen, c.session = nil, 0, nil
		c.service.spares.put(s)
		c.awaitInput()
	}
}
