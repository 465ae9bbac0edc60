package server

// Many clients send all of a request before they read. If the response fills the
// output meanwhile, each side would wait for the other. So the rest of the body is
// read ahead and held, and discarded if it is too large for that and nobody wants it.

import (
	"errors"
	"math"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
)

// stallCheckInterval is how long a client must take no output before its body is discarded.
const stallCheckInterval = time.Second

var errBodyDiscarded = errors.New("server: the request's body was discarded, as its client took no more of the response " +
	"while it had some left to send; begin to read the body before writing")

// bodyPending reports whether some of the body may not have arrived yet.
func (s *http1Session) bodyPending() bool {
	u := &s.upload
	return u.left > int64(s.input.Len()) || u.chunked && !u.chunks.Done()
}

// beginReadingAhead is called whenever the output fills while some of the body is pending.
func (s *http1Session) beginReadingAhead() {
	if u := &s.upload; u.stallCheck == nil {
		seam.Open(s.loop).Streamed(s.conn, true)
		sent := int64(math.MinInt64)
		u.stallCheck = s.loop.SetInterval(stallCheckInterval, func() {
			before := sent
			sent = s.response.written - int64(s.conn.Buffered())
			if sent == before && s.paused && !s.hasRoom() && s.bodyPending() && s.bodyUnwanted() {
				s.beginDiscarding()
			}
		})
	}
	s.keepReading()
}

func (s *http1Session) endReadingAhead() {
	s.upload.stallCheck.Stop()
	s.upload.stallCheck, s.upload.discarding = nil, false
	seam.Open(s.loop).Streamed(s.conn, false)
}

// keepReading undoes the pause that follows unread input, for as long as the output is full and the body fits.
func (s *http1Session) keepReading() {
	switch u := &s.upload; {
	case u.discarding && !u.done():
		s.dropArrived()
		s.wantInput()
	case s.paused && !s.hasRoom() && s.bodyPending() && s.input.Len() < s.mostReadAhead():
		s.resume()
	}
}

func (s *http1Session) mostReadAhead() int {
	switch {
	case budget.Tight():
		return 0
	case s.upload.asked: // a handler that streams both ways is to slow its client down
		return mostDiscarded
	default:
		return max(mostDiscarded, s.service.cfg.MaxBodyBytes)
	}
}

// bodyUnwanted reports whether the handler has shown no interest in the body, or has finished with it.
func (s *http1Session) bodyUnwanted() bool {
	u, x := &s.upload, s.request.std
	if x == nil {
		return !u.asked || u.answered || !s.request.inHandler
	}
	return x.bodyUnwanted(u.asked)
}

func (s *http1Session) beginDiscarding() {
	s.upload.discarding, s.upload.err = true, errBodyDiscarded
	s.dropArrived()
	s.input.Abandon() // the handler may hold some of it
	s.wantInput()
}

// dropArrived discards as much of the body as has arrived.
func (s *http1Session) dropArrived() {
	for s.input.Len() > 0 && !s.upload.done() {
		unread := s.input.Len()
		s.takeBodyBytes(unread)
		if s.input.Len() == unread { // a malformed chunk, after which the connection is closed
			s.input.Skip(unread)
		}
	}
}
