package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

// tcpSession runs a connection's handler for as long as there are events for it.
type tcpSession[S any] struct {
	session.Connection
	owner    *Conn[S]
	seen     int            // bytes of the input that hold no whole frame
	expected int            // the size of the frame that they begin, or 0 if that is unknown
	stream   *connStream[S] // while Open runs, if it asked for one
	borrowed []byte         // the frame that is on loan, in debug mode
	kept     int            // the memory of a message that the handler is putting together from frames
	opening  bool

	awaitsMemory  bool          // the task is held back by the memory budget
	betweenFrames bool          // the task has frames to handle, and is in none of the handler's functions
	arrival       *movedConn    // until it has been restored
	timeLeft      time.Duration // of the idle timeout, in the process that it came from
}

// Run is the task.
func (s *tcpSession[S]) Run() {
	c := s.owner
	c.task.Store(s.Task)
	if c.closed {
		c.closeHandled, c.stopped = true, true
		if c.service.Close != nil && !c.disowned {
			c.service.Close(c, c.cause)
		}
		return
	}
	if s.arrival != nil {
		c.opened = true
		if err := s.restore(); err != nil {
			s.decline(err)
			return
		}
	}
	if err := s.handleEvents(); err != nil && !c.followsClose(err) {
		c.fail(err)
		if c.service.Close == nil {
			session.LogFailure(context.Background(), s.Loop.Logger(), c.RemoteAddr(), err)
		}
	}
}

func (s *tcpSession[S]) handleEvents() error {
	c, h := s.owner, s.owner.service
	if !c.opened {
		c.opened = true
		if h.Open != nil {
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
			session.Sockets.Dismiss(c.raw) // a silent peer will not answer a FIN either
			return err
		}
	}
	if err := s.handleFrames(); err != nil || !c.ended || c.endHandled || c.over() {
		return err
	}
	switch c.endHandled = true; {
	case s.Input.Len() > 0:
		return io.ErrUnexpectedEOF
	case h.End != nil:
		s.SetClientGone(false) // End is for peers that stay after their FIN
		return h.End(c)
	default:
		c.Close()
		return nil
	}
}

// awaitBacklog holds back the handler, whose writes cannot wait, while output fills the memory budget.
func (s *tcpSession[S]) awaitBacklog() error {
	if !budget.Backlogged() {
		return nil
	}
	s.awaitsMemory = true
	defer func() { s.awaitsMemory = false }()
	return session.AwaitMemory(s.Task, func() bool { return !budget.Backlogged() })
}

func (s *tcpSession[S]) open() error {
	if err := s.awaitBacklog(); err != nil {
		return err
	}
	s.opening = true
	defer s.endOpening()
	return s.owner.service.Open(s.owner)
}

func (s *tcpSession[S]) handleFrames() error {
	defer func() { s.betweenFrames = false }()
	for c := s.owner; s.Input.Len() > s.seen; {
		s.betweenFrames = true
		if c.moving() && seam.Open(c.service.worker).Move(c.raw, s.Input.Bytes()) {
			return nil
		}
		// After CloseWrite there is no room to wait for, and frames still arrive.
		if err := s.Pace(); s.owner.over() || err != nil && !errors.Is(err, reactor.ErrClosed) {
			return err
		}
		if err := s.awaitBacklog(); err != nil || s.owner.over() {
			return err
		}
		frame, whole, err := s.takeFrame(s.Task)
		if whole && !c.disowned { // it may have moved while it awaited memory
			s.betweenFrames, s.timeLeft = false, 0
			err = s.owner.service.Frame(s.owner, frame)
			s.endFrame()
		} else if err == nil && !c.over() {
			s.showIncomplete()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// showIncomplete lets a protocol refuse a frame before the rest of it arrives.
func (s *tcpSession[S]) showIncomplete() {
	if show := s.owner.service.layer.Incomplete; show != nil {
		s.betweenFrames = false
		show(s.owner, s.Input.Bytes()[:s.seen])
		s.Input.Recycle()
	}
}

// takeFrame lends the next frame until endFrame. Finding part of a large one, it awaits the permit to read on.
func (s *tcpSession[S]) takeFrame(t *scheduler.Task) (frame []byte, whole bool, err error) {
	if err := s.awaitPermitToKeep(t); err != nil {
		return nil, false, err
	}
	input := s.Input.Bytes()
	frame, size, err := s.split(input)
	if size > 0 {
		if s.Core.Debug() {
			s.borrowed = input[:size]
		}
		s.Input.Skip(size)
		return frame[:len(frame):len(frame)], true, nil
	}
	if err == nil && session.IsLarge(s.seen, s.expected) {
		size = s.messageSize(input)
		s.Input.Recycle()
		err = s.awaitFramePermit(t, size)
	}
	return nil, false, err
}

// fragmenting is a framing whose messages can span frames, as WebSocket's do.
type fragmenting interface {
	// Continues reports whether the frame that data begins is not its message's last.
	Continues(data []byte) bool
}

// messageSize returns the size that the message which input begins may reach.
func (s *tcpSession[S]) messageSize(input []byte) int {
	h := s.owner.service
	if f, ok := h.Framing.(fragmenting); ok && f.Continues(input) {
		return h.MaxFrame
	}
	return cmp.Or(s.expected, h.MaxFrame)
}

// awaitFramePermit waits for as long as it takes, as a frame can be refused only by closing its connection.
func (s *tcpSession[S]) awaitFramePermit(t *scheduler.Task, size int) error {
	s.awaitsMemory = true
	defer func() { s.awaitsMemory = false }()
	for conn := s.Conn; s.Conn == conn; { // a stream's task can outlive its session
		err := s.AwaitPermit(t, 2*min(size, math.MaxInt/2)) // a buffer has up to twice the room of what is in it
		if !errors.Is(err, session.ErrPermitTimeout) || t.Err() != nil {
			return err
		}
	}
	return nil
}

func (s *tcpSession[S]) awaitPermitToKeep(t *scheduler.Task) error {
	if !session.IsLarge(s.kept, 0) {
		return nil
	}
	return s.awaitFramePermit(t, s.owner.service.MaxFrame)
}

// keep counts the memory of a message that spans frames, which takes one permit for all of them. Zero ends it.
func (s *tcpSession[S]) keep(bytes int) {
	s.Hold(bytes - s.kept)
	s.kept = bytes
}

func (s *tcpSession[S]) endFrame() {
	if s.borrowed != nil {
		buffer.Poison(s.borrowed)
		s.borrowed = nil
	}
	s.Input.Recycle()
	if s.kept == 0 {
		s.EndMessage()
	}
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
	s.Running = false
	if crash != nil {
		session.LogFailure(context.Background(), s.Loop.Logger(), c.RemoteAddr(), crash)
		if s.arrival != nil {
			s.decline(crash)
		}
		c.fail(crash)
	}
	timeout := c.service.IdleTimeout
	if s.timeLeft > 0 {
		timeout, s.timeLeft = min(timeout, s.timeLeft), 0
	}
	if c.moving() {
		seam.Open(c.service.worker).MoveSoon(c.raw)
	}
	switch {
	case c.closed && !c.closeHandled:
		s.Start(s) // a new task, which is not cancelled
	case s.Input.Len()+s.kept > 0 && !c.over():
		s.WantInput()
		c.awaitInputFor(timeout)
	default:
		s.Detach()
		session.Sockets.Release(c.raw)
		s.owner, s.seen, s.kept, s.borrowed, c.session = nil, 0, 0, nil, nil
		c.service.spares.Put(s)
		c.awaitInputFor(timeout)
	}
}
