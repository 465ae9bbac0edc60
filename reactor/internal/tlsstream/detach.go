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
	unsent   []byte // records
}

// CanDetach reports whether Detach may follow, once the owner has stopped reading and sending.
func (s *Stream) CanDetach() bool {
	return s.hs == nil && s.hasKeys() && !s.inputEnded && !s.peerEnded
}

// InterruptSend implements [driver.Interrupter]. What has been sealed counts as sent, since it leaves with the socket.
func (s *Stream) InterruptSend() (sent int) {
	s.out.Skip(driver.InterruptSend(s.Stream))
	sent, s.owed, s.blocked = s.owed, 0, false
	return sent
}

// Detach implements [driver.Stream]. Records that were not opened, or not sent, travel in the socket.
func (s *Stream) Detach() (_ driver.Socket, unread []byte) {
	loose := &Socket{tls: s.tls, wire: s.wire, records: s.records, state: s.state}
	s.InterruptSend()
	loose.unsent = s.out.MoveTo(nil, s.out.Len())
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
	if len(socket.unsent) > 0 {
		s.out.Add(socket.unsent)
		s.later(s.sendOwnRecords)
	}
	return s, nil
}
