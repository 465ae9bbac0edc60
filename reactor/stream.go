package reactor

import (
	"io"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// Stream is a connection for tasks, and a [backpressure.Duplex] of bytes. It stops
// reading while nobody takes its input, and for no other reason.
//
// The connection closes once End has been called, and the peer has finished too
// or Stop was called. A cause given to either aborts it. Stop alone leaves it open
// for a reply, so defer Close where a stream is only read.
type Stream struct {
	conn     *Conn
	input    buffer.Input
	lent     []byte // what Next last returned
	account  budget.Account
	arrivals cond.Signal
	stopped  bool
	timedOut bool
}

// Stream makes c a stream, which replaces its handler. In a listener's function, return nil afterwards.
func (c *Conn) Stream() *Stream {
	if !c.onLoop() {
		s := &Stream{conn: c}
		c.forward(s.attach)
		return s
	}
	if s, ok := c.handler.(*streamEvents); ok {
		return (*Stream)(s)
	}
	s := &Stream{conn: c}
	s.attach()
	return s
}

func (s *Stream) attach() {
	s.conn.SetHandler((*streamEvents)(s))
	s.conn.setStreamed(true)
}

// DialStream awaits a connection to address, as [Loop.Dial] makes one. If it
// fails, or t is cancelled, nothing is left open.
func (l *Loop) DialStream(t *scheduler.Task, address string) (*Stream, error) {
	if err := tasks.MayAwait(t); err != nil {
		return nil, err
	}
	s := new(Stream)
	return s.awaitDial(t, l.Dial(t.Context(), address, (*streamEvents)(s)))
}

func (s *Stream) awaitDial(t *scheduler.Task, dialled *scheduler.Future[*Conn]) (*Stream, error) {
	c, err := dialled.Await(t)
	if err != nil {
		dialled.OnSettled(func(late *Conn, _ error) {
			if late != nil {
				late.Abort(err)
			}
		})
		return nil, err
	}
	s.conn = c
	return s, nil
}

// Conn returns the connection, for its addresses, options and read timeout.
func (s *Stream) Conn() *Conn { return s.conn }

// Next awaits the next bytes, which are borrowed until Next or Stop is called
// again. It returns [io.EOF] after the peer's last, and [ErrReadTimeout] when a
// read timeout passes. If t is cancelled, nothing is consumed.
func (s *Stream) Next(t *scheduler.Task) ([]byte, error) {
	c := s.conn
	if err := c.mayAwait(t); err != nil {
		return nil, err
	}
	s.endLoan()
	s.input.Recycle()
	s.charge()
	c.Resume()
	err := s.arrivals.Until(t, func() bool { return s.input.Len() > 0 || s.stopped || s.timedOut || c.in >= inputEnded })
	switch {
	case err != nil:
		return nil, err
	case s.input.Len() > 0:
		data := s.input.Bytes()
		s.input.Skip(len(data))
		s.account.Moved(len(data))
		s.lent = data
		return data, nil
	case s.timedOut:
		s.timedOut = false
		return nil, ErrReadTimeout
	case c.in == inputEnded && !s.stopped:
		return nil, io.EOF
	default:
		return nil, c.closedErr()
	}
}

// Stop discards all further input.
func (s *Stream) Stop(t *scheduler.Task, cause error) {
	if !s.conn.onLoop() {
		s.conn.forward(func() { s.Stop(t, cause) })
		return
	}
	s.endLoan()
	s.discard()
	if cause != nil {
		s.conn.Abort(cause)
		return
	}
	s.conn.Resume()
	if !s.conn.writable() {
		s.conn.Close()
	}
}

func (s *Stream) endLoan() {
	if s.conn.core().Debug() {
		buffer.Poison(s.lent)
	}
	s.lent = nil
}

func (s *Stream) discard() {
	s.stopped, s.input = true, buffer.Input{}
	s.account.Release()
	s.arrivals.Wake()
}

// Send queues a copy of p, a piece at a time as there is room. If it fails, part of p may have been sent.
func (s *Stream) Send(t *scheduler.Task, p []byte) error { return s.conn.writePaced(t, p) }

// Close is [Conn.Close]. It does nothing if the stream has closed already.
func (s *Stream) Close() { s.conn.Close() }

// End half-closes the connection, and awaits the moment when all output has reached the kernel.
func (s *Stream) End(t *scheduler.Task, cause error) error {
	if cause != nil {
		s.conn.Abort(cause)
		return nil
	}
	if err := s.conn.mayAwait(t); err != nil {
		return err
	}
	if s.stopped {
		s.conn.Close()
	} else {
		s.conn.CloseWrite()
	}
	return s.conn.awaitFIN(t)
}

func (s *Stream) charge() {
	if !s.conn.closed() {
		s.account.Set(s.conn.core().Ledger(), (*streamEvents)(s), s.input.Cap())
	}
}

type streamEvents Stream

func (e *streamEvents) OnData(c *Conn, p []byte) {
	e.conn = c
	if e.stopped {
		return
	}
	e.input.Add(p)
	e.timedOut = false
	if e.input.Len() >= budget.Piece(c.Loop().cfg.Watermarks.High) {
		c.Pause()
	}
	(*Stream)(e).charge()
	e.arrivals.Wake()
}

func (e *streamEvents) OnEnd(*Conn) { e.arrivals.Wake() }
func (*streamEvents) OnDrain(*Conn) {}

func (e *streamEvents) OnTimeout(*Conn) {
	e.timedOut = true
	e.arrivals.Wake()
}

// OnClose keeps the input for Next, but uncounted: nobody may ever come for it.
func (e *streamEvents) OnClose(*Conn, error) {
	e.account.Release()
	e.arrivals.Wake()
}

func (e *streamEvents) Evict() {
	(*Stream)(e).discard()
	e.conn.Abort(budget.ErrExhausted)
}
