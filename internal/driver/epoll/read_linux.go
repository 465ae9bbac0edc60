package epoll

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/buffer"
)

func (s *stream) mayRead() bool { return s.events != nil && s.reading && s.readable }

func (s *stream) read() {
	input := s.poller.input.B[:s.poller.readSize]
	last, had := transfer{fd: s.fd, buf: input}, 0
	switch early, held := s.early, s.held; {
	case early == nil:
		last.perform(inward)
	case held || early.filled(): // there may be more, and what arrived together is reported together
		had = copy(input, early.buf[:early.n])
		last.buf = input[had:]
		last.perform(inward)
	default:
		last, input = *early, early.buf
	}
	s.early, s.held = nil, false

	n := had + int(last.n)
	switch {
	case last.errno != 0:
		s.readable = last.errno != unix.EAGAIN
	case n == 0 && s.sendWasReset:
		s.readable = false
	case n == 0:
		s.reading, s.readable, s.finUnreported = false, false, false
		s.events.Ended()
	default:
		// A short read emptied a TCP socket, which saves the read that would say so.
		s.readable = last.filled() || last.n == 0 || s.exhaustive || s.isUnix
	}
	if n > 0 {
		s.events.Received(input[:n:n])
	}
	if last.failed() && s.events != nil {
		s.fail("read", last.errno)
	}
}

func (s *stream) Surrender(p []byte) *buffer.Bytes {
	held := s.poller.input
	if len(p) <= driver.ReadSize/2 || &p[0] != &held.B[:1][0] {
		return nil
	}
	held.B, s.poller.input = held.B[:len(p)], buffer.Get(driver.ReadSize)
	return held
}

// hold keeps what was read for a stream that an earlier callback of its batch then paused.
func (s *stream) hold() {
	early := s.early
	switch s.early = nil; {
	case s.events == nil:
	case early.failed(): // the kernel reports it only once
		s.fail("read", early.errno)
	case early.n > 0:
		s.early, s.held = &transfer{buf: slices.Clone(early.buf[:early.n]), n: early.n}, true
	}
}
