package server

import (
	"bytes"
	"net"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/reactor"
)

// handOver gives the connection, and what has arrived unparsed, to the handler that
// open returns. From then on the session leaves the connection alone.
func (s *http1Session) handOver(open func(*reactor.Conn) reactor.Handler) error {
	if s.handedOver || s.closing() {
		return reactor.ErrClosed
	}
	s.request.liftTimeouts()
	if s.upload.stallCheck != nil {
		s.endReadingAhead()
	}
	c, unread := s.conn, bytes.Clone(s.input.Bytes())
	s.handedOver = true
	s.input.Skip(len(unread))
	c.SetReadTimeout(0)
	s.resume()

	h := seam.Open(s.service.worker).TakeOver(c, open)
	if len(unread) > 0 {
		h.OnData(c, unread)
	}
	if s.ended {
		c.Handler().OnEnd(c)
	}
	return nil
}

func (s *http1Session) wasHandedOver() bool { return s.handedOver }

func (s *http1Session) lendSocket() net.Conn {
	if s.bodyPending() { // the loop could not tell that a client which is still sending has stopped taking the output
		return nil
	}
	return seam.Open(s.loop).Duplicate(s.conn)
}
