package datagram

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/metrics"
)

const (
	// MaxSize4 is the most that a datagram can hold over IPv4.
	MaxSize4 = 65507
	// MaxSize6 is the same for IPv6.
	MaxSize6 = 65527

	// Output leaves at the end of its batch or turn, or once there is this much.
	flushCount = 64
	flushBytes = 64 << 10
	// batchTime bounds a reply's wait for the handlers of the rest of its batch.
	batchTime = 250 * time.Microsecond
)

var errSendQueueFull = fmt.Errorf("the datagram was dropped, as the network is not taking them fast enough: %w", core.ErrQueueFull)

// output is a socket's send queue.
type output struct {
	queue    []driver.Datagram
	queued   int    // their bytes
	chunk    []byte // holds the newest of them
	blocked  bool   // until the driver reports room
	flushDue bool
	flushBy  time.Duration
	posted   atomic.Int64 // the bytes on their way from other goroutines, and one more for each datagram
}

// Write queues a copy of p. from may be zero. It is safe from any goroutine.
func (s *Socket) Write(p []byte, to netip.AddrPort, from netip.Addr) error {
	limit := MaxSize6
	if to.Addr().Is4() {
		limit = MaxSize4
	}
	switch {
	case s.closed.Load():
		return net.ErrClosed
	case len(p) > limit:
		return fmt.Errorf("a datagram of %d bytes is over the limit of %d: %w", len(p), limit, syscall.EMSGSIZE)
	case !s.core.OnLoop():
		return s.post(bytes.Clone(p), to, from)
	case len(s.queue) >= driver.MaxUnsentDatagrams || s.queued >= driver.MaxUnsentBytes:
		s.Meter.Drop(metrics.DroppedSendQueueFull, 1)
		return errSendQueueFull
	}
	s.queue, s.queued = append(s.queue, driver.Datagram{Data: s.store(p), Peer: to, Local: from}), s.queued+len(p)
	if len(s.queue) >= flushCount || s.queued >= flushBytes {
		s.send()
	}
	if !s.flushDue {
		s.flushDue = true
		s.core.Closing((*flusher)(s))
	}
	return nil
}

// WriteTo is Write for an address that a user gave.
func (s *Socket) WriteTo(p []byte, to netip.AddrPort) error {
	if !to.IsValid() || to.Port() == 0 {
		return fmt.Errorf("cannot send a datagram to %v: it needs an IP address and a port", to)
	}
	to = Unmap(to)
	if own := s.addr.Addr(); own != netip.IPv6Unspecified() && own.Is4() != to.Addr().Is4() {
		return fmt.Errorf("cannot send a datagram from %v to %v: one is IPv4 and the other IPv6", s.addr, to)
	}
	return s.Write(p, to, netip.Addr{})
}

// store copies p. A chunk that is outgrown is left to the datagrams in it.
func (o *output) store(p []byte) []byte {
	if len(p) > cap(o.chunk)-len(o.chunk) {
		o.chunk = make([]byte, 0, max(len(p), min(2*cap(o.chunk), 2*flushBytes)))
	}
	o.chunk = append(o.chunk, p...)
	return o.chunk[len(o.chunk)-len(p):]
}

func (s *Socket) post(p []byte, to netip.AddrPort, from netip.Addr) error {
	weight, err := int64(len(p)+1), errSendQueueFull
	if s.posted.Add(weight) <= driver.MaxUnsentBytes {
		err = s.core.Post(seam.Func(func() {
			s.posted.Add(-weight)
			if errors.Is(s.Write(p, to, from), net.ErrClosed) { // it has counted any other failure
				s.Meter.Drop(metrics.DroppedAtStop, 1)
			}
		}))
	}
	if err == nil {
		return nil
	}
	s.posted.Add(-weight)
	if !errors.Is(err, core.ErrQueueFull) {
		return net.ErrClosed
	}
	s.Meter.Drop(metrics.DroppedSendQueueFull, 1)
	return err
}

// FlushIfDue follows each handler of a batch, so that a reply waits for one slow handler at most.
func (s *Socket) FlushIfDue() {
	if len(s.queue) > 0 && s.core.Clock() > s.flushBy {
		s.send()
		s.flushBy = s.core.After(batchTime)
	}
}

func (s *Socket) flush() {
	s.flushDue = false
	s.send()
}

func (s *Socket) send() {
	if s.blocked || len(s.queue) == 0 {
		return
	}
	n := s.conn.Send(s.queue)
	s.Meter.Sent.Add(int64(n))
	for _, d := range s.queue[:n] {
		s.queued -= len(d.Data)
	}
	s.queue = slices.Delete(s.queue, 0, n)
	s.blocked = len(s.queue) > 0
	if !s.blocked {
		s.chunk = s.chunk[:0]
	}
}

func (s *Socket) flushLast() {
	for before := -1; len(s.queue) != before; {
		before, s.blocked = len(s.queue), false
		s.send()
	}
	s.Meter.Drop(metrics.DroppedAtStop, len(s.queue))
	s.queue, s.chunk = nil, nil
}
