package tlsstream

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/rota/rota/internal/wire/tlsrecord"
)

const (
	recordSize = 16 << 10
	headerSize = tlsrecord.HeaderSize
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
		s.open(nil)
	}
}

// Replay takes records that were read before Wrap.
func (s *Stream) Replay(p []byte) { (*recordEvents)(s).Received(p) }

func (e *recordEvents) Received(p []byte) {
	switch s := (*Stream)(e); {
	case s.events == nil:
	case s.hs != nil:
		s.hs.receive(p)
	case s.hasKeys():
		if s.account != nil {
			s.account.Moved(len(p))
		}
		if len(p) < s.missing() {
			s.keep(p)
		} else {
			s.open(p)
		}
	}
}

// missing returns how many bytes the first unopened record lacks, or 0 if its header is not there to say.
func (s *Stream) missing() int {
	if s.unopened.Len() < headerSize {
		return 0
	}
	return headerSize + int(binary.BigEndian.Uint16(s.unopened.B[headerSize-2:])) - s.unopened.Len()
}

// HasInput implements [driver.Stream].
func (s *Stream) HasInput() bool {
	return s.hs != nil || s.unopened != nil || s.backlog || s.peerEnded || s.Stream.HasInput()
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
	case !s.hasKeys():
		s.reportEnd()
	default:
		s.inputEnded = true
		s.open(nil)
	}
}

// decrypt lends the plain bytes of every whole record in what was kept and in p, and keeps the rest.
func (s *Stream) decrypt(p []byte) (plain []byte, err error) {
	if s.records != nil {
		return s.openOwn(p)
	}
	kept := s.unopened
	s.unopened, s.wire.in, s.wire.ended = nil, p, s.inputEnded
	if kept != nil {
		defer kept.Put()
		s.wire.in, s.wire.next = kept.B, p
	}
	s.host.lendBuffer(s.tls)
	for plain = s.host.opened[:0]; err == nil; {
		var n int
		plain = slices.Grow(plain, recordSize)
		n, err = s.tls.Read(plain[len(plain):cap(plain)])
		plain = plain[:len(plain)+n]
	}
	s.host.opened, s.wire.in, s.wire.next = plain, nil, nil
	rest := s.host.takeBuffer(s.tls)
	if err != errNoInput { //nolint:errorlint // it is the wire's own, and this is the hot path
		rest = nil // nothing more will be opened
	}
	s.keep(rest)
	return plain, err
}

// open reports every whole record at once, so that a pause leaves none inside crypto/tls.
func (s *Stream) open(p []byte) {
	plain, err := s.decrypt(p)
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
