// Package datagram is a UDP socket on a loop: it reports batches of datagrams, sends from a bounded
// queue, and counts both. Its functions are loop-only unless they say otherwise.
package datagram

import (
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/metrics"
)

// Receiver is the owner of a socket.
type Receiver interface {
	// Received lends whole datagrams until it returns. It is called outside any callback, and so runs users' code through the loop.
	Received(batch []driver.Datagram)
	// Failed reports an error that leaves the socket usable. It may come during a Write, and so must not run users' code.
	Failed(err error)
	// Closed is last, and must not run users' code either.
	Closed(cause error)
}

// Service is the [Receiver] that runs a server's handler for one socket. Closed cancels those that await.
type Service interface {
	Receiver
	// Pending returns how many of the datagrams that were read have not been handled to the end.
	Pending() int
	// Ordered reports whether a peer's next datagram has to wait for those.
	Ordered() bool
}

// Host is one loop's sockets.
type Host struct {
	core    *core.Loop
	poller  driver.Poller
	sockets list.List[*Socket]
}

// Init precedes any other call.
func (h *Host) Init(loop *core.Loop, poller driver.Poller) { h.core, h.poller = loop, poller }

// Abort closes every socket.
func (h *Host) Abort(cause error) {
	for _, s := range h.sockets.Values() {
		s.Close(cause)
	}
}

// Socket keeps its loop running until it is closed.
type Socket struct {
	// Receiver must be set before the socket reads or writes.
	Receiver Receiver
	// SkipBroadcasts is for all but one of the sockets that share a port, as each gets a copy.
	SkipBroadcasts bool
	// Meter is safe from any goroutine.
	Meter *metrics.UDPMeter

	host       *Host
	core       *core.Loop
	node       list.Node[*Socket]
	conn       driver.DatagramSocket
	addr       netip.AddrPort
	unwatch    func() // the kernel's drops; may be nil
	reading    bool
	closed     atomic.Bool
	failureLog rate.Sometimes
	output
}

// Open takes over port, even if it fails. The socket starts out not reading. name is that of its metrics.
func (h *Host) Open(port driver.DatagramPort, name string) (_ *Socket, err error) {
	if stopped := h.core.Stopped(); stopped != nil {
		port.Close()
		return nil, stopped
	}
	at := port.Addr().(*net.UDPAddr).AddrPort()
	s := &Socket{host: h, core: h.core, Meter: metrics.UDPNamed(name), addr: Unmap(at), failureLog: rate.Sometimes{Interval: 10 * time.Second}}
	if s.conn, err = h.poller.AdoptUDP(port, (*events)(s)); err != nil {
		return nil, err
	}
	s.node.Value = s
	h.sockets.PushBack(&s.node)
	h.core.Ref(1)
	return s, nil
}

// Unmap returns at with an IPv4 address in its own form.
func Unmap(at netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(at.Addr().Unmap(), at.Port()) }

// CountKernelDrops adds the kernel's drops to the metrics. For a socket that a primary has lent, the primary does that.
func (s *Socket) CountKernelDrops() {
	s.unwatch = s.Meter.WatchKernel(func() uint32 { return s.conn.KernelQueue().Drops })
}

// Addr returns the bound address. It is safe from any goroutine.
func (s *Socket) Addr() netip.AddrPort { return s.addr }

// SetReading starts or stops the reading. After a stop, one more batch may still be reported.
func (s *Socket) SetReading(on bool) {
	if s.reading != on && !s.closed.Load() {
		s.reading = on
		s.conn.SetReading(on)
	}
}

// SetReadBuffer sets the size of the kernel's receive buffer.
func (s *Socket) SetReadBuffer(bytes int) error {
	if s.closed.Load() {
		return net.ErrClosed
	}
	return s.conn.SetReadBuffer(bytes)
}

// KernelQueue returns the state of that buffer.
func (s *Socket) KernelQueue() driver.KernelQueue {
	if s.closed.Load() {
		return driver.KernelQueue{}
	}
	return s.conn.KernelQueue()
}

// Holding reports whether datagrams are on their way between the kernel and the receiver, in either direction.
func (s *Socket) Holding() bool {
	return !s.closed.Load() && (len(s.queue) > 0 || s.posted.Load() > 0 || s.conn.Holding())
}

// Close sends what the kernel has room for, and drops the rest.
func (s *Socket) Close(cause error) {
	if s.closed.Load() {
		return
	}
	s.flushLast()
	s.closed.Store(true)
	if s.unwatch != nil {
		s.unwatch()
	}
	s.conn.Close()
	s.host.sockets.Remove(&s.node)
	s.core.Ref(-1)
	s.Receiver.Closed(cause)
}

// LogFailure logs an error of the socket, at a limited rate.
func (s *Socket) LogFailure(err error) {
	s.failureLog.Do(func() { s.core.Logger().Warn("a UDP socket had an error", "address", s.addr.String(), "error", err) })
}

// events keeps the driver's calls out of a socket's methods.
type events Socket

func (e *events) Received(batch []driver.Datagram) {
	s := (*Socket)(e)
	batch = s.filter(batch)
	s.flushDue, s.flushBy = true, s.core.After(batchTime) // the replies leave together, just below
	s.Receiver.Received(batch)
	if s.core.Debug() {
		for _, d := range batch {
			buffer.Poison(d.Data)
		}
	}
	s.flush()
}

// filter counts a batch, and returns the datagrams that are for the receiver.
func (s *Socket) filter(batch []driver.Datagram) []driver.Datagram {
	if s.SkipBroadcasts {
		batch = slices.DeleteFunc(batch, func(d driver.Datagram) bool { return d.Broadcast })
	}
	s.Meter.Received.Add(int64(len(batch)))
	whole := slices.DeleteFunc(batch, func(d driver.Datagram) bool { return d.Truncated })
	if len(whole) < len(batch) {
		s.Meter.Drop(metrics.DroppedTooLarge, len(batch)-len(whole))
	}
	return whole
}

func (e *events) Writable() {
	e.blocked = false
	(*Socket)(e).flush()
}

func (e *events) Failed(err error) { e.Receiver.Failed(err) }

func (e *events) SendFailed(err error) {
	e.Meter.Drop(metrics.DroppedSendFailed, 1)
	e.Receiver.Failed(err)
}

type flusher Socket

func (f *flusher) Run() { (*Socket)(f).flush() }
