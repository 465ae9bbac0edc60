package h1

// Many clients send all of a request before they read. If the response fills the
// output meanwhile, each side would wait for the other. So the rest of the body is
// read ahead and held, and discarded if it is too large for that and nobody wants it.

import (
	"errors"
	"math"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/server/internal/session"
)

// stallCheckInterval is how long a client must take no output before its body is discarded.
const stallCheckInterval = time.Second

var errBodyDiscarded = errors.New("server: the request's body was discarded, as its client took no more of the response " +
	"while it had some left to send; begin to read the body before writing")

// bodyPending reports whether some of the body may not have arrived yet.
func (s *connSession) bodyPending() bool {
	u := &s.upload
	return u.left > int64(s.Input.Len()) || u.chunked && !u.chunks.Done()
}

// beginReadingAhead is called whenever the output fills while some of the body is pending.
func (s *connSession) beginReadingAhead() {
	if u := &s.upload; u.stallCheck == nil {
		session.Sockets.Streamed(s.Conn, true)
		sent := int64(math.MinInt64)
		u.stallCheck = s.Loop.SetInterval(stallCheckInterval, func() {
			before := sent
			sent = s.response.Written - int64(s.Conn.Buffered())
			if sent == before && s.Paused && !s.HasRoom() && s.bodyPending() && s.bodyUnwanted() {
				s.beginDiscarding()
			}
		})
	}
	s.keepReading()
}

func (s *connSession) endReadingAhead() {
	s.upload.stallCheck.Stop()
	s.upload.stallCheck, s.upload.discarding = nil, false
	session.Sockets.Streamed(s.Conn, false)
}

// keepReading undoes the pause that follows unread input, for as long as the output is full and the body fits.
func (s *connSession) keepReading() {
	switch u := &s.upload; {
	case u.discarding && !u.done():
		s.dropArrived()
		s.WantInput()
	case s.Paused && !s.HasRoom() && s.bodyPending() && s.Input.Len() < s.maxReadAhead():
		s.Resume()
	}
}

func (s *connSession) maxReadAhead() int {
	switch {
	case budget.Tight():
		return 0
	case s.upload.asked: // a handler that streams both ways is to slow its client down
		return maxDiscarded
	default:
		return max(maxDiscarded, s.service.Cfg.MaxBodyBytes)
	}
}

// bodyUnwanted reports whether the handler has shown no interest in the body, or has finished with it.
func (s *connSession) bodyUnwanted() bool {
	u, x := &s.upload, s.request.Adapter
	if x == nil {
		return !u.asked || u.answered || !s.request.InHandler
	}
	return x.BodyUnwanted(u.asked)
}

func (s *connSession) beginDiscarding() {
	s.upload.discarding, s.upload.err = true, errBodyDiscarded
	s.dropArrived()
	s.Input.Abandon() // the handler may hold some of it
	s.WantInput()
}

// dropArrived discards as much of the body as has arrived.
func (s *connSession) dropArrived() {
	for s.Input.Len() > 0 && !s.upload.done() {
		unread := s.Input.Len()
		s.takeBodyBytes(unread)
		if s.Input.Len() == unread { // a malformed chunk, after which the connection is closed
			s.Input.Skip(unread)
		}
	}
}
