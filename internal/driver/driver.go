// Package driver is the interface between a loop and the network. It deals in
// finished operations (bytes arrived, bytes left), so that readiness polling,
// goroutines and a simulator all fit behind it.
package driver

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/rota/rota/internal/loop/buffer"
)

// ReadSize is the most that one connection delivers in one turn, so that a fast
// sender cannot starve the others.
const ReadSize = 64 << 10

// MaxEvents bounds the new work of one turn. The rest is handed out in rotation.
const MaxEvents = 1024

// Batch is the most connections that are read, or written to, together.
const Batch = 32

// Network opens sockets and pollers. It is safe from any goroutine.
type Network interface {
	NewPoller() (Poller, error)
	// Listen returns a [DatagramPort] for a UDP address.
	Listen(Address) (Port, error)
	// Dial blocks until the connection is made or ctx ends.
	Dial(ctx context.Context, to Address) (Socket, error)
	// DialUDP returns a socket that exchanges datagrams with one peer. It does not block.
	DialUDP(to netip.AddrPort) (DatagramPort, error)
}

// Checker is a [Network] for tests, on which a loop asserts the states of its connections.
type Checker interface {
	// Violated reports a failed assertion. A panic would not do, as a loop recovers from those.
	Violated(err error)
}

// Port is a bound listening socket.
type Port interface {
	Addr() net.Addr
	Close() error
}

// Socket is a connection that no loop has adopted yet.
type Socket interface {
	RemoteAddr() net.Addr
	Close() error
}

// Poller is one loop's share of a network. Only Wake is safe from other goroutines.
type Poller interface {
	// Wait gathers events for at most timeout, and runs no callbacks.
	Wait(timeout time.Duration)
	// Dispatch reports the events that Wait gathered.
	Dispatch()
	Wake()
	Close()
	// Adopt takes over s, even if it fails. The stream starts out not reading.
	Adopt(s Socket, events Events) (Stream, error)
	// Watch takes over p. Dispatch calls ready when a connection may be waiting,
	// at the start and after each time that Accept or Waiting found none.
	Watch(p Port, ready func()) (Listener, error)
	// AdoptUDP takes over p, even if it fails. The socket starts out not reading.
	AdoptUDP(p DatagramPort, events DatagramEvents) (DatagramSocket, error)
}

// Connector is a [Poller] that can make a TCP connection without blocking.
type Connector interface {
	// Connect returns a socket at once. Unless that is closed first, Dispatch
	// calls done with the outcome. After a success, this poller can adopt it.
	Connect(to netip.AddrPort, keepAlive bool, done func(error)) (Socket, error)
}

// Batcher is a [Poller] that sends on many streams for less than it costs one by one.
type Batcher interface {
	// SendEach is [Write.Send] for up to Batch writes, each for another stream.
	SendEach(writes []Write)
	// NoRing returns why batches do not go through an io_uring, or nil if they do. It is safe from any goroutine.
	NoRing() error
}

// Write is the argument of a [Stream.Send], and then its result.
type Write struct {
	To    Stream
	Bytes [1][]byte
	Last  bool // CloseWrite follows at once, so its FIN can travel with the bytes
	Sent  int
	Err   error
}

// Send sends w by itself.
func (w *Write) Send() {
	whole := w.Bytes[0]
	w.Sent, w.Err = w.To.Send(w.Bytes[:])
	w.Bytes[0] = whole
}

// Listener is a port that a loop accepts from.
type Listener interface {
	// Accept never blocks: it returns nil, nil if nobody is waiting.
	Accept() (Socket, error)
	// Waiting returns how many clients wait to be accepted, or fewer if it cannot tell, but not 0 if any does.
	Waiting() int
	// Close closes the port.
	Close() error
}

// Prefetcher is a [Listener] that accepts ahead of its loop.
type Prefetcher interface {
	// TakePending is Close that returns those connections, and does not drop them.
	TakePending() []Socket
}

// Stream is an adopted connection. No method blocks or reports an event itself.
type Stream interface {
	// SetEvents sends all later events to another owner.
	SetEvents(events Events)
	SetReading(on bool)
	// Send returns how many bytes left at once. It may reslice bufs, and keeps none of them.
	// If not all left, the caller waits for [Events.Sent] before it sends again.
	Send(bufs [][]byte) (int, error)
	// CloseWrite sends FIN. No Send may be outstanding. After [ErrSending], call it again.
	CloseWrite() error
	// Unsent returns the bytes that the kernel still holds, or 0 if it will not say.
	Unsent() int
	// HasInput reports whether bytes have arrived that are not yet reported. The stream must be reading.
	HasInput() bool
	// Retry tries to read and write in the next Dispatch, event or no event.
	Retry()
	SetOption(option Option, value int) error
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
	// Release closes the socket, with a reset if asked. No event follows.
	Release(reset bool)
	// Detach is Release that leaves the socket open, for any poller of its network to adopt. It also returns
	// what was read and not reported. The stream must be neither reading nor sending, and not have ended.
	Detach() (s Socket, unread []byte)
}

// ErrSending means that a stream has bytes of its own to send first, and will report [Events.Sent].
var ErrSending = errors.New("the stream is still sending")

// Interrupter is a [Stream] whose Send goes on after it has returned.
type Interrupter interface {
	// InterruptSend ends the Send that is outstanding, if any, ahead of Detach. It returns what [Events.Sent] would have reported.
	InterruptSend() (sent int)
}

// InterruptSend is [Interrupter.InterruptSend] for any stream.
func InterruptSend(s Stream) (sent int) {
	if sender, ok := s.(Interrupter); ok {
		return sender.InterruptSend()
	}
	return 0
}

// Surrenderer is a [Stream] that can give its read buffer away, which saves the copy of a large read.
type Surrenderer interface {
	// Surrender returns the buffer that holds p, which [Events.Received] is lending, or nil if a copy would be smaller.
	Surrender(p []byte) *buffer.Bytes
}

// Duplicator is a [Stream] whose socket a goroutine can also write to, as for sendfile.
type Duplicator interface {
	// Duplicate returns a second handle on the socket. The caller closes it.
	Duplicate() (net.Conn, error)
}

// Events receives what happened to a stream, during Dispatch.
type Events interface {
	// Received lends p until it returns.
	Received(p []byte)
	// Ending reports that the peer's FIN waits behind bytes that are not being read. Not every driver can tell.
	Ending()
	// Ended reports the peer's FIN, after all its bytes.
	Ended()
	// Sent reports that n more bytes of the last Send left, and that Send may be called again.
	Sent(n int)
	Failed(err error)
}

// Option names a socket option.
type Option uint8

// The options and their values.
const (
	NoDelay     Option = iota // 1 or 0
	KeepAlive                 // seconds between probes; 0 for none
	ReadBuffer                // bytes
	WriteBuffer               // bytes
)
