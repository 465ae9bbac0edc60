package server

// One task handles a whole batch of datagrams. If a handler awaits, that task is left
// to its peer, whose later datagrams queue behind it, and a new task goes on with the batch.

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/datagram"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

// udpService is one socket of a listener on one worker, and a [datagram.Service].
type udpService struct {
	*UDPHandler
	worker *cluster.Worker
	core   *core.Loop
	socket *datagram.Socket
	idle   func()

	batch      []driver.Datagram // what is left of the one at hand
	spares     session.Pool[udpRunner]
	awaiting   list.List[*udpRunner]
	peers      map[netip.AddrPort]*udpBacklog // those with a handler that awaits
	pending    udpLoad
	closed     bool
	failureLog rate.Sometimes
}

// udpLoad counts datagrams that are pending.
type udpLoad struct{ count, bytes int }

// udpBacklog is one peer's pending datagrams.
type udpBacklog struct {
	udpLoad
	waiting list.Ring[driver.Datagram]
}

func (h *UDPHandler) newService(w *cluster.Worker, socket *datagram.Socket, idle func()) datagram.Service {
	if h.ReadBuffer > 0 {
		if err := socket.SetReadBuffer(min(h.ReadBuffer, 1<<30)); err != nil {
			socket.LogFailure(err)
		}
	}
	return &udpService{
		UDPHandler: h, worker: w, core: tasks.Core(w.Loop().Loop), socket: socket, idle: idle,
		peers: map[netip.AddrPort]*udpBacklog{}, failureLog: rate.Sometimes{First: 10, Interval: time.Second},
	}
}

func (s *udpService) Pending() int     { return s.pending.count }
func (s *udpService) Ordered() bool    { return !s.Concurrent }
func (s *udpService) Failed(err error) { s.socket.LogFailure(err) }

func (s *udpService) Closed(cause error) {
	s.closed = true
	for _, r := range s.awaiting.Values() {
		tasks.Cancel(r.task.Load(), cause)
	}
}

func (s *udpService) Received(batch []driver.Datagram) {
	for s.batch = batch; len(s.batch) > 0; {
		s.core.Call(s)
	}
}

// Run handles the batch, up to a handler that awaits or panics.
func (s *udpService) Run() {
	r := s.spares.Get()
	if r == nil {
		r = &udpRunner{service: s}
		r.node.Value = r
		r.task.Store(new(scheduler.Task))
	}
	r.start()
	if r.running {
		s.detach(r)
	}
}

// next returns the next datagram of the batch that can be handled now, or nil.
func (s *udpService) next() *driver.Datagram {
	for len(s.batch) > 0 {
		d := &s.batch[0]
		s.batch = s.batch[1:]
		var backlog *udpBacklog
		if s.pending.count > 0 {
			backlog = s.peers[d.Peer]
		}
		switch {
		case len(d.Data) > s.MaxDatagram:
			s.socket.Meter.Drop(metrics.DroppedTooLarge, 1)
		case !s.hasRoom(backlog, len(d.Data)):
			s.socket.Meter.Drop(metrics.DroppedQueueFull, 1)
		case backlog != nil && !s.Concurrent:
			backlog.waiting.Push(driver.Datagram{Data: bytes.Clone(d.Data), Peer: d.Peer, Local: d.Local})
			s.count(backlog, 1, len(d.Data))
		default:
			return d
		}
	}
	return nil
}

// hasRoom lets a peer hold no more than it leaves free, so that a few cannot shut out the others. backlog may be nil.
func (s *udpService) hasRoom(backlog *udpBacklog, size int) bool {
	taken := s.pending
	if backlog != nil {
		taken.count, taken.bytes = taken.count+backlog.count, taken.bytes+backlog.bytes
	}
	return taken.count == 0 || taken.count < s.MaxPending && taken.bytes+size <= s.MaxPendingBytes
}

func (s *udpService) count(backlog *udpBacklog, datagrams, size int) {
	backlog.count, backlog.bytes = backlog.count+datagrams, backlog.bytes+size
	s.pending.count, s.pending.bytes = s.pending.count+datagrams, s.pending.bytes+size
	s.socket.Meter.Pending.Add(int64(datagrams))
}

// detach leaves r, whose handler awaits, to its peer.
func (s *udpService) detach(r *udpRunner) {
	r.backlog = s.peers[r.current.Peer]
	if r.backlog == nil {
		r.backlog = new(udpBacklog)
		s.peers[r.current.Peer] = r.backlog
	}
	s.count(r.backlog, 1, len(r.current.Data))
	s.awaiting.PushBack(&r.node)
}

// release follows the end of a runner's last task.
func (s *udpService) release(r *udpRunner) {
	if backlog := r.backlog; backlog != nil {
		s.awaiting.Remove(&r.node)
		if backlog.count == 0 {
			delete(s.peers, r.current.Peer)
		}
		if s.pending.count == 0 {
			s.idle()
		}
	}
	r.backlog, r.current = nil, driver.Datagram{}
	s.spares.Put(r)
}

// fail logs every panic, but only some errors, as any sender may be able to cause those.
func (s *udpService) fail(peer netip.AddrPort, err error) {
	s.socket.Meter.Failed.Add(1)
	log := func() { session.LogFailure(context.Background(), s.core.Logger(), net.UDPAddrFromAddrPort(peer), err) }
	if _, crashed := errors.AsType[*scheduler.PanicError](err); crashed {
		log()
	} else if !s.closed {
		s.failureLog.Do(log)
	}
}
