package server

import (
	"bytes"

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
	s.handedOver, s.paused = true, false
	s.input.Skip(len(unread))
	c.SetReadTimeout(0)
	c.Resume()

	h := seam.Open(s.service.worker).TakeOver(c, open)
	if len(unread) > 0 {
		h.OnData(c, unread)
	}
	if s.ended {
		c.Handler().OnEnd(c)
	}
	return nil
}
