package fdpass

import (
	"errors"
	"net/netip"
	"time"

	"github.com/rota/rota/internal/wire/packed"
)

// A packet is a type byte, a serial number, and the fields of package packed. Readers ignore
// what follows the fields that they know, and packets of other types.
const (
	// A batch has a string for each socket, whose descriptors come with it in order.
	batchType = 'B'
	// A piece has an offset and a string: part of the state of the next batch's first socket.
	pieceType = 'P'
	// An ack answers a batch or a piece. It has how many sockets were taken, and the report as a string.
	ackType = 'R'
)

const (
	maxPacket = 128 << 10
	// pieceSize is the most of one socket's state that a packet holds.
	pieceSize = 96 << 10
	// MaxState bounds a socket's state.
	MaxState = 64 << 20
)

// Kind says what a socket's descriptor is.
type Kind uint8

// The kinds.
const (
	Accepted  Kind = iota // a connection that nobody has read from
	Moved                 // one that a worker has served
	Listening             // a port
	Datagrams             // a UDP socket
)

// Socket is a socket on its way to another process. Whoever holds it closes it.
type Socket struct {
	FD       int
	Kind     Kind
	Listener int            // by the numbers of the worker at one end
	Remote   netip.AddrPort // the zero value for a Unix socket
	// Rebalanced says that it left a busy worker, and not one that retires.
	Rebalanced bool
	// Secret says that State holds keys, with which only one process may ever write.
	Secret bool
	// State is what a worker needs to carry a moved connection on. The primary does not read it.
	State []byte
	// Number tells a listener's UDP sockets apart. It travels only with those.
	Number int
	// Queued is the sender's own note of how long it has kept the socket waiting. It does not travel.
	Queued time.Duration
}

// Report is the state of a worker, which comes with each ack. A primary sets only Connections, for a worker
// that retires: how many moving connections it holds for each worker that serves.
type Report struct {
	Connections int
	Room        []int // by listener
	// Closed counts the connections that ended there while it retired, and Declined those that came to it and could not be restored.
	Closed, Declined int
}

// appendTo leaves out the first sent bytes of the state, which went ahead in pieces.
func (s Socket) appendTo(b []byte, sent int) []byte {
	var scratch [64]byte
	remote, _ := s.Remote.AppendBinary(scratch[:0]) // it never fails
	b = packed.AppendNumbers(b, int(s.Kind), s.Listener, sent)
	b = packed.AppendStrings(packed.AppendBools(b, s.Rebalanced, s.Secret), remote, s.State[sent:])
	if s.Kind == Datagrams {
		b = packed.AppendNumbers(b, s.Number)
	}
	return b
}

var errPieces = errors.New("pieces of a socket's state are missing")

// parseSocket is given the pieces that came just before.
func parseSocket(b, pieces []byte) (Socket, error) {
	r := packed.Reader{Rest: b}
	s := Socket{Kind: Kind(r.Int()), Listener: r.Int()}
	sent := r.Int()
	s.Rebalanced, s.Secret = r.Bool(), r.Bool()
	err := s.Remote.UnmarshalBinary(r.Bytes())
	if sent > 0 {
		if sent != len(pieces) {
			return s, errPieces
		}
		s.State = pieces
	}
	s.State = append(s.State, r.Bytes()...)
	if s.Kind == Datagrams {
		s.Number = r.Int()
	}
	return s, errors.Join(err, r.Err)
}

func (r Report) append(b []byte) []byte {
	b = packed.AppendNumbers(packed.AppendNumbers(b, r.Connections, len(r.Room)), r.Room...)
	return packed.AppendNumbers(b, r.Closed, r.Declined)
}

func parseReport(b []byte) (Report, error) {
	f := packed.Reader{Rest: b}
	r := Report{Connections: f.Int(), Room: make([]int, f.Count())}
	for i := range r.Room {
		r.Room[i] = f.Int()
	}
	r.Closed, r.Declined = f.Int(), f.Int()
	return r, f.Err
}
