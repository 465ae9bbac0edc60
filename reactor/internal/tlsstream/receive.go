package tlsstream

import (
	"errors"
	"io"
	"slices"
)

const (
	recordSize = 16 << 10
	// maxUnsent bounds the answers to a peer that asks for new keys, and reads nothing.
	maxUnsent = 256 << 10
)

var errUnread = errors.New("tls: the peer sends requests and reads none of the answers")

// SetReading implements [driver.Stream].
func (s *Stream) SetReading(on bool) {
	s.reading = on
	if on && s.backlog {
		s.later(s.catchUp)
	}
	s.updateReading()
}

func (s *Stream) updateReading() {
	if s.hs != nil {
		s.Stream.SetReading(s.AwaitsPeer())
	} else {
		s.Stream.SetReading(s.reading && !s.backlog && !s.peerEnded)
	}
}

func (s *Stream) catchUp() {
	if s.events != nil && s.reading && s.backlog {
		s.backlog = false
		s.updateReading()
		s.open()
	}
}

// Replay takes records that were read before Wrap.
func (s *Stream) Replay(p []byte) { (*recordEvents)(s).Received(p) }

func (e *recordEvents) Received(p []byte) {
	switch s := (*Stream)(e); {
	case s.events == nil:
	case s.hs != nil:
		s.hs.receive(p)
	case s.tls != nil:
		s.wire.in = p
		s.open()
	}
}

func (e *recordEvents) Ending() {
	if e.events != nil {
		e.events.Ending()
	}
}

func (e *recordEvents) Ended() {
	s := (*Stream)(e)
	if s.hs != nil {
		s.hs.fail(io.EOF)
	}
	switch {
	case s.events == nil:
	case s.tls == nil:
		s.reportEnd()
	default:
		s.wire.ended = true
		s.open()
	}
}

// open reports every whole record at once, so that a pause leaves none inside crypto/tls.
func (s *Stream) open() {
	plain, err := s.host.opened[:0], error(nil)
	for err == nil {
		var n int
		plain = slices.Grow(plain, recordSize)
		n, err = s.tls.Read(plain[len(plain):cap(plain)])
		plain = plain[:len(plain)+n]
	}
	s.host.opened, s.wire.in = plain, nil
	if s.out.Len() > maxUnsent {
		err = errUnread
	}
	if len(plain) > 0 {
		s.events.Received(plain[:len(plain):len(plain)])
	}
	s.sendOwnRecords()
	switch {
	case err == errNoInput || s.events == nil: //nolint:errorlint // it is the wire's own, and this is the hot path
	case !errors.Is(err, io.EOF):
		s.fail(err)
	case s.reading:
		s.reportEnd()
	default:
		s.backlog = true
		s.events.Ending()
	}
}

func (s *Stream) reportEnd() {
	s.peerEnded = true
	s.events.Ended()
}
