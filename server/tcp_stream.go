package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

var (
	errStreamOver        = fmt.Errorf("%w: a connection's stream ends when Open returns", reactor.ErrClosed)
	errStreamOutsideOpen = errors.New("server: Conn.Stream was called outside Open")
)

// Stream returns the connection as a stream of frames, for any task on its loop.
// Only Open may call it, and the stream lasts until Open returns; frames that it
// left then go to Frame.
//
// Ending it half-closes the connection, and a cause given to End or Stop aborts it.
// [TCPHandler.IdleTimeout] counts the time in which nothing moves either way. It fails
// Next, or aborts the connection if the peer has finished sending. A graceful stop
// waits for Open, so set [TCPHandler.Draining] to end it sooner.
func (c *Conn[S]) Stream() backpressure.Duplex[[]byte] {
	if !c.onLoop() || c.session == nil || !c.session.opening {
		_ = c.service.core.LogMistake(errStreamOutsideOpen)
		return &connStream[S]{conn: c}
	}
	s := c.session
	if s.stream == nil {
		s.stream = &connStream[S]{conn: c, session: s}
		session.Sockets.Streamed(c.raw, true)
	}
	return s.stream
}

type connStream[S any] struct {
	conn       *Conn[S]
	session    *tcpSession[S] // nil once Open has returned
	arrivals   cond.Signal
	lent       bool
	timedOut   bool
	wasSending bool // at the last timeout, so the quiet since may be short
	finished   bool // Next has reported the end
}

func (s *tcpSession[S]) wakeStream() {
	if s.stream != nil {
		s.stream.arrivals.Wake()
	}
}

func (s *tcpSession[S]) timeOutStream() {
	switch st := s.stream; {
	case st == nil || !st.mayIdle():
	case s.Conn.Buffered() > 0 || st.wasSending: // the write timeout watches that
		st.wasSending = s.Conn.Buffered() > 0
		st.restartIdle()
	case st.finished:
		s.owner.Abort(reactor.ErrReadTimeout) // there is no Next to fail
	default:
		st.timedOut = true
		s.wakeStream()
	}
}

// mayIdle reports whether the stream has nothing left to hand out.
func (st *connStream[S]) mayIdle() bool { return st.finished || st.arrivals.Awaited() }

func (st *connStream[S]) restartIdle() { st.conn.timeOutAfter(st.conn.service.IdleTimeout) }

func (s *tcpSession[S]) endOpening() {
	s.opening = false
	if s.stream == nil {
		return
	}
	s.wakeStream()
	if s.stream.lent {
		s.Input.Abandon() // another task may still be using the frame
		s.borrowed = nil
		s.EndMessage()
	}
	s.stream.session, s.stream = nil, nil
	session.Sockets.Streamed(s.Conn, false)
}

func (st *connStream[S]) Next(t *scheduler.Task) ([]byte, error) {
	if err := st.mayAwait(t); err != nil {
		return nil, err
	}
	st.endLoan()
	for {
		switch s, c := st.session, st.conn; {
		case s == nil:
			return nil, errStreamOver
		case c.over():
			return nil, cmp.Or(t.Err(), c.cause, reactor.ErrClosed)
		case s.Input.Len() > s.seen:
			frame, whole, err := s.takeFrame(t)
			st.lent = whole
			if whole || err != nil {
				return frame, err
			}
		case c.ended && s.Input.Len() > 0:
			return nil, io.ErrUnexpectedEOF
		case c.ended:
			st.finished = true
			st.restartIdle()
			return nil, io.EOF
		default:
			if err := st.awaitInput(t); err != nil {
				return nil, err
			}
		}
	}
}

func (st *connStream[S]) mayAwait(t *scheduler.Task) error {
	return session.Sockets.MayAwaitConn(t, st.conn.raw)
}

func (st *connStream[S]) endLoan() {
	if st.lent && st.session != nil {
		st.session.endFrame()
	}
	st.lent = false
}

func (st *connStream[S]) awaitInput(t *scheduler.Task) error {
	s, c := st.session, st.conn
	s.WantInput()
	st.restartIdle()
	st.timedOut = false
	err := st.arrivals.Until(t, func() bool {
		return st.session == nil || st.timedOut || c.ended || c.over() || s.Input.Len() > s.seen
	})
	if err == nil && st.timedOut {
		return reactor.ErrReadTimeout
	}
	return err
}

func (st *connStream[S]) Stop(t *scheduler.Task, cause error) {
	if !st.conn.onLoop() {
		st.conn.forward(func() { st.Stop(t, cause) })
		return
	}
	st.endLoan()
	if cause != nil {
		st.conn.Abort(cause)
	}
}

func (st *connStream[S]) Send(t *scheduler.Task, frame []byte) error {
	c := st.conn
	if err := c.WaitDrain(t); err != nil {
		return err
	}
	if st.mayIdle() {
		st.restartIdle()
	}
	if c.service.Framing == nil {
		return session.Sockets.Send(t, c.raw, frame)
	}
	_, err := c.WriteFrame(frame)
	return err
}

func (st *connStream[S]) End(t *scheduler.Task, cause error) error {
	c := st.conn
	if cause != nil {
		c.Abort(cause)
		return nil
	}
	if err := st.mayAwait(t); err != nil {
		return err
	}
	c.CloseWrite()
	return session.Sockets.AwaitFIN(t, c.raw)
}
