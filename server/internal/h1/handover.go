package h1

import (
	"bytes"
	"net"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

// HandOver gives the connection, and what has arrived unparsed, to the handler that
// open returns. From then on the session leaves the connection alone.
func (s *connSession) HandOver(open func(*reactor.Conn) reactor.Handler) error {
	if s.handedOver || s.Closing() {
		return reactor.ErrClosed
	}
	s.request.LiftTimeouts()
	if s.upload.stallCheck != nil {
		s.endReadingAhead()
	}
	c, unread := s.Conn, bytes.Clone(s.Input.Bytes())
	s.handedOver = true
	s.Input.Skip(len(unread))
	c.SetReadTimeout(0)
	s.Resume()

	h := s.service.Drain.TakeOver(c, open)
	if len(unread) > 0 {
		h.OnData(c, unread)
	}
	if s.ended {
		c.Handler().OnEnd(c)
	}
	return nil
}

func (s *connSession) WasHandedOver() bool { return s.handedOver }

func (s *connSession) LendSocket() net.Conn {
	if s.bodyPending() { // the loop could not tell that a client which is still sending has stopped taking the output
		return nil
	}
	return session.Sockets.Duplicate(s.Conn)
}
