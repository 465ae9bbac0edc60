package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/rota/rota/internal/buffer"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// tcpSession runs a connection's handler for as long as there are events for it.
type tcpSession[S any] struct {
	link
	owner    *Conn[S]
	seen     int            // bytes of the input that hold no whole frame
	expected int            // the size of the frame that they begin, or 0 if that is unknown
	stream   *connStream[S] // while Open runs, if it asked for one
	borrowed []byte         // the frame that is on loan, in debug mode
	opening  bool
}

// Run is the task.
func (s *tcpSession[S]) Run() {
	c := s.owner
	c.task.Store(s.task)
	if c.closed {
		if c.closeHandled, c.stopped = true, true; c.service.Close != nil {
			c.service.Close(c, c.cause)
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
		frame, whole, err := s.takeFrame(s.task)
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
	input := s.input.Bytes()
	frame, size, err := s.split(input)
	if size > 0 {
		if seam.Open(s.loop.Loop).Debug() {
			s.borrowed = input[:size]
		}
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
	if s.borrowed != nil {
		buffer.Poison(s.borrowed)
		s.borrowed = nil
	}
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
	c.task.Store(nil)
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
		s.owner, s.seen, s.borrowed, c.session = nil, 0, nil, nil
		c.service.spares.put(s)
		c.awaitInput()
	}
}
