package cluster

// A UDP listener has a socket for each worker, among which the kernel spreads peers by their addresses.
// Only one worker reads a socket at a time, which keeps each peer's datagrams in order.

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/datagram"
	"github.com/rota/rota/scheduler"
)

// udpOpener returns the service for a socket. That calls idle whenever its last pending datagram has been handled.
type udpOpener = func(w *Worker, socket *datagram.Socket, idle func()) datagram.Service

// udpLookEvery is how often a worker looks at the kernel's queue of a socket that it is giving up.
const udpLookEvery = time.Millisecond

// udpSocket is one of a listener's sockets on a worker. It stays open until the loop ends, for late replies.
type udpSocket struct {
	*datagram.Socket
	service  datagram.Service
	worker   *Worker
	listener *Listener
	number   int // among the listener's
	state    udpState
	watch    *scheduler.Timer // while it is leaving
}

type udpState uint8

const (
	udpIdle udpState = iota
	udpReading
	udpLeaving // it is being swept, or given back to the primary
)

// bindUDP gives the one socket of an address that cannot be shared, such as systemd's, to one worker.
func (c *Cluster) bindUDP(ln *Listener, network driver.Network) error {
	sharing := driver.Unshared
	if len(c.workers) > 1 {
		sharing = driver.FirstShared
	}
	first, err := driver.ListenUDP(network, ln.address, sharing)
	if err != nil {
		return err
	}
	ln.bound.Store(new(first.Addr()))
	workers := c.workers
	if !driver.Shared(first) {
		workers = workers[ln.index%len(workers):][:1]
	}
	for i, w := range workers {
		var port driver.Port = first
		if i > 0 {
			if port, err = network.Listen(driver.Sibling(first, ln.family())); err != nil {
				return err
			}
		}
		s, err := w.openUDP(ln, i, port.(driver.DatagramPort))
		if err != nil {
			return err
		}
		s.CountKernelDrops()
	}
	return nil
}

// openUDP takes over port, even if it fails.
func (w *Worker) openUDP(ln *Listener, number int, port driver.DatagramPort) (*udpSocket, error) {
	socket, err := w.sockets.UDP().Open(port, ln.Addr().String())
	if err != nil {
		return nil, err
	}
	s := &udpSocket{Socket: socket, service: ln.serveUDP(w, socket, w.advance), worker: w, listener: ln, number: number}
	socket.Receiver, socket.SkipBroadcasts = s.service, number > 0
	w.udp = append(w.udp, s)
	return s, nil
}

// startUDP follows the OnStart of every worker. A worker process has no sockets yet.
func (w *Worker) startUDP() {
	for _, s := range w.udp {
		s.start()
	}
}

func (s *udpSocket) start() {
	if s.worker.drainBegun {
		return
	}
	if s.state == udpLeaving { // the primary gave up waiting for it, and has lent it again
		s.watch.Stop()
	}
	s.state = udpReading
	s.SetReading(true)
}

// drainUDP ends the reading of every socket.
func (w *Worker) drainUDP() {
	for _, s := range w.udp {
		if w.stopping.Load() {
			s.sweep()
		} else {
			s.giveBack()
		}
	}
}

// sweep reads on until the kernel's queue is empty, as nobody else will read it.
func (s *udpSocket) sweep() {
	s.leave(func(overdue bool) bool {
		if s.KernelQueue().Used > 0 && !overdue {
			return false
		}
		s.SetReading(false)
		return true
	})
}

// giveBack stops reading, and lets the primary lend the socket to another worker once the handlers here have returned.
// Losing datagrams is worse than overtaking some, so it does not wait once the kernel's queue is half full.
func (s *udpSocket) giveBack() {
	if s.state == udpReading {
		s.SetReading(false)
	}
	s.leave(func(overdue bool) bool {
		queue := s.KernelQueue()
		overtakable := s.Holding() || s.service.Ordered() && s.service.Pending() > 0
		if overtakable && !overdue && queue.Used <= queue.Size/2 {
			return false
		}
		s.worker.primary.returnUDP(s.listener.index, s.number)
		return true
	})
}

// leave tries done until it succeeds, which it must once the listener's grace has passed.
func (s *udpSocket) leave(done func(overdue bool) bool) {
	if s.state != udpReading {
		return
	}
	w := s.worker
	due := w.core.After(s.listener.grace())
	try := func() {
		if done(w.core.Clock() >= due) {
			s.watch.Stop()
			s.state = udpIdle
			w.advance()
		}
	}
	s.state, s.watch = udpLeaving, w.loop.SetInterval(udpLookEvery, try)
	try()
}

// udpDrained reports whether no datagram is being read or handled. It looks again soon while a driver holds some.
func (w *Worker) udpDrained() bool {
	if slices.ContainsFunc(w.udp, func(s *udpSocket) bool { return s.state != udpIdle || s.service.Pending() > 0 }) {
		return false
	}
	if slices.ContainsFunc(w.udp, (*udpSocket).Holding) {
		w.loop.SetTimeout(udpLookEvery, w.advance)
		return false
	}
	return true
}

// abortUDP follows the listener's drain timeout.
func (w *Worker) abortUDP(ln *Listener) {
	for _, s := range w.udp {
		if s.listener != ln {
			continue
		}
		if n := s.service.Pending(); n > 0 {
			w.err = errors.Join(w.err, fmt.Errorf("worker %d: %w: %d datagrams were still being handled", w.id, ErrDrainTimeout, n))
		}
		s.Close(ErrDrainTimeout)
	}
}
