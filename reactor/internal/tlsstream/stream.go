package tlsstream

import (
	"crypto/tls"
	"net"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/tlsrecord"
)

// Stream is a [driver.Stream] of plain bytes, over one of TLS records. It is loop-only.
type Stream struct {
	driver.Stream
	host   *Host
	events driver.Events // nil once nothing more may be reported
	wire   *wire
	// One of these has the keys. With neither, the handshake has failed, and input is discarded.
	tls     *tls.Conn
	records *tlsrecord.Conn
	hs      *handshake           // nil once that is over
	state   *tls.ConnectionState // made on first use

	unopened *buffer.Bytes   // usually the start of one record; nil if there is nothing
	account  *budget.Account // nil while it holds little

	reading    bool // what the owner asked for
	backlog    bool // there may be something to report, and no event will say so
	inputEnded bool // the inner stream's has
	peerEnded  bool // and the owner was told

	out      buffer.Output // records
	owed     int           // the plain bytes in out
	blocked  bool          // the owner waits for Sent
	sending  bool          // so does this stream, for the inner one
	shutting bool          // close_notify is in out, or has left
}

// Wrap takes over inner, and begins the handshake of the connection that role
// makes. done gets its result, unless the stream is closed first. Until then nothing
// may be sent; after a failure, only CloseWrite and Release.
func (h *Host) Wrap(inner driver.Stream, events driver.Events, role Role, done func(error)) *Stream {
	s := &Stream{Stream: inner, host: h, events: events, reading: true}
	s.wire = &wire{local: inner.LocalAddr(), remote: inner.RemoteAddr()}
	s.tls = role.conn(s.wire)
	inner.SetEvents((*recordEvents)(s))
	s.hs = newHandshake(s, done)
	if role.Client {
		h.enqueue(s.hs)
	}
	s.updateReading()
	return s
}

// Role is one side of a handshake.
type Role struct {
	Config *tls.Config
	Client bool
}

func (r Role) conn(inner net.Conn) *tls.Conn {
	if r.Client {
		return tls.Client(inner, r.Config)
	}
	return tls.Server(inner, r.Config)
}

// State returns what the handshake agreed, or nil if it has not succeeded.
func (s *Stream) State() *tls.ConnectionState {
	if s.state == nil && s.hs == nil && s.tls != nil {
		s.state = new(s.tls.ConnectionState())
	}
	return s.state
}

func (s *Stream) hasKeys() bool { return s.tls != nil || s.records != nil }

// Handshaking reports whether the handshake is under way.
func (s *Stream) Handshaking() bool { return s.hs != nil }

// AwaitsPeer reports whether the next move in the handshake is the peer's.
func (s *Stream) AwaitsPeer() bool { return s.hs != nil && s.hs.stage == awaitingPeer }

// SetEvents implements [driver.Stream].
func (s *Stream) SetEvents(events driver.Events) { s.events = events }

// Release implements [driver.Stream].
func (s *Stream) Release(reset bool) {
	s.events = nil
	s.giveUpHandshake()
	s.releaseMemory()
	s.Stream.Release(reset)
}

func (s *Stream) fail(err error) {
	if events := s.events; events != nil {
		s.events = nil
		events.Failed(err)
	}
}

func (s *Stream) later(fn func()) { s.host.core.Pend(seam.Func(fn)) }

// recordEvents is a Stream as the owner of the inner one.
type recordEvents Stream

func (e *recordEvents) Failed(err error) {
	s := (*Stream)(e)
	if s.shutting && s.blocked { // only close_notify was lost; see CloseWrite
		s.out.Skip(s.out.Len())
		e.Sent(0)
		if s.peerEnded {
			return
		}
	}
	s.fail(err)
}
