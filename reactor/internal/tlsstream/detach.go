package tlsstream

import (
	"bytes"
	"crypto/tls"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/wire/tlsrecord"
)

// Socket is a TLS connection between two loops.
type Socket struct {
	driver.Socket
	tls      *tls.Conn
	wire     *wire
	records  *tlsrecord.Conn
	state    *tls.ConnectionState
	unopened []byte
}

// CanDetach reports whether Detach may follow, once the owner has stopped reading and its output has left.
func (s *Stream) CanDetach() bool {
	return s.hs == nil && s.hasKeys() && !s.inputEnded && !s.peerEnded && s.out.Len() == 0
}

// Detach implements [driver.Stream]. Records that were not opened travel in the socket.
func (s *Stream) Detach() (_ driver.Socket, unread []byte) {
	loose := &Socket{tls: s.tls, wire: s.wire, records: s.records, state: s.state}
	if s.unopened != nil {
		loose.unopened = bytes.Clone(s.unopened.B)
	}
	s.events, s.tls, s.wire, s.records = nil, nil, nil, nil
	s.releaseMemory()
	loose.Socket, unread = s.Stream.Detach()
	loose.unopened = append(loose.unopened, unread...)
	return loose, nil
}

// Adopt is [driver.Poller.Adopt] for a socket from [Stream.Detach].
func (h *Host) Adopt(poller driver.Poller, socket *Socket, events driver.Events) (_ driver.Stream, err error) {
	s := &Stream{host: h, events: events, tls: socket.tls, wire: socket.wire, records: socket.records, state: socket.state, backlog: true}
	if s.Stream, err = poller.Adopt(socket.Socket, (*recordEvents)(s)); err != nil {
		return nil, err
	}
	if s.wire != nil {
		s.wire.write = s.queueRecord
	}
	s.keep(socket.unopened)
	return s, nil
}
