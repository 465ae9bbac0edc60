package fdpass

import (
	"encoding/binary"
	"errors"
	"math"
	"net/netip"
	"time"
)

// A packet is a type byte and unsigned varints; a string has its length before it. A batch has a
// serial number and then a string for each socket, whose descriptors come with it in order. An ack
// has the serial number, how many were taken, and the report as a string. Readers ignore what follows
// the fields that they know, and packets of other types.
const (
	batchType = 'B'
	ackType   = 'R'
)

const (
	maxPacket = 128 << 10
	// MaxUnread leaves room in a packet for what a driver has read ahead.
	MaxUnread = 32 << 10
)

// Kind says what a socket's descriptor is.
type Kind uint8

// The kinds.
const (
	Accepted  Kind = iota // a connection that nobody has read from
	Moved                 // one that a worker has served
	Listening             // a port
)

// Socket is a socket on its way to another process. Whoever holds it closes FD.
type Socket struct {
	FD       int
	Kind     Kind
	Listener int // by the numbers of the worker at one end
	// Remote is the zero value for a Unix socket. Local is set only if a proxy gave both.
	Remote, Local netip.AddrPort
	ReadTimeout   time.Duration
	Unread        []byte
	// Rebalanced says that it left a busy worker, and not one that retires. It is left out when false.
	Rebalanced bool
	// Queued is the sender's own note of how long it has kept the socket waiting. It does not travel.
	Queued time.Duration
}

// Report is the state of a worker, which comes with each ack.
type Report struct {
	Connections int
	Room        []int // by listener
}

var errMalformed = errors.New("a malformed packet")

func appendNumbers(b []byte, numbers ...int) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func appendString(b, s []byte) []byte { return append(appendNumbers(b, len(s)), s...) }

func (p *Socket) append(b []byte) []byte {
	var scratch [64]byte
	b = appendNumbers(b, int(p.Kind), p.Listener, int((p.ReadTimeout+time.Millisecond-1)/time.Millisecond))
	for _, address := range [...]netip.AddrPort{p.Remote, p.Local} {
		text, _ := address.AppendBinary(scratch[:0]) // it never fails
		b = appendString(b, text)
	}
	b = appendString(b, p.Unread)
	if p.Rebalanced {
		b = appendNumbers(b, 1)
	}
	return b
}

func (r Report) append(b []byte) []byte {
	return appendNumbers(appendNumbers(b, r.Connections, len(r.Room)), r.Room...)
}

// fields reads a packet. After an error it gives zeros.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) number() int {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 || int(n) < 0 {
		f.rest, f.err = nil, errMalformed
		return 0
	}
	f.rest = f.rest[size:]
	return int(n)
}

func (f *fields) milliseconds() time.Duration {
	const most = math.MaxInt64/time.Millisecond - 1 // more would turn negative, which means no timeout
	return min(time.Duration(f.number()), most) * time.Millisecond
}

// length reads the number of things that follow, each of a byte or more.
func (f *fields) length() int {
	n := f.number()
	if n > len(f.rest) {
		f.rest, f.err = nil, errMalformed
		return 0
	}
	return n
}

func (f *fields) string() (s []byte) {
	n := f.length()
	s, f.rest = f.rest[:n], f.rest[n:]
	return s
}

func parseSocket(b []byte) (Socket, error) {
	f := fields{rest: b}
	p := Socket{Kind: Kind(f.number()), Listener: f.number(), ReadTimeout: f.milliseconds()}
	err := errors.Join(p.Remote.UnmarshalBinary(f.string()), p.Local.UnmarshalBinary(f.string()))
	p.Unread = append(p.Unread, f.string()...)
	p.Rebalanced = len(f.rest) > 0 && f.rest[0] == 1
	return p, errors.Join(err, f.err)
}

func parseReport(b []byte) (Report, error) {
	f := fields{rest: b}
	r := Report{Connections: f.number(), Room: make([]int, f.length())}
	for i := range r.Room {
		r.Room[i] = f.number()
	}
	return r, f.err
}
