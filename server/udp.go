package server

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loopio/datagram"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// UDPHandler serves datagrams. All those of one peer, which is an address and a port, go to one worker.
type UDPHandler struct {
	_ setting.Growable

	// Datagram is called on the worker's loop for each datagram, and must not block. data is borrowed until it returns.
	// It may await on [UDPPeer.Task]; that peer's next datagrams wait meanwhile, and other peers' do not.
	// An error or a panic costs only that datagram. Both are counted and logged, errors at a limited rate.
	Datagram func(p UDPPeer, data []byte) error
	// Concurrent has a peer's next datagram handled while an earlier one awaits. The calls still begin
	// in order. It suits independent requests, such as DNS queries.
	Concurrent bool

	// MaxDatagram bounds a received datagram. A larger one is dropped and counted. By default any size passes.
	MaxDatagram int
	// MaxPending bounds, for each worker's socket, the datagrams whose handler awaits and those that wait for one.
	// A peer may hold no more than it leaves free. Further ones are dropped and counted. The default is 8,192.
	MaxPending int
	// MaxPendingBytes is MaxPending for their bytes. The default is 16 MiB.
	MaxPendingBytes int
	// ReadBuffer is the size of the kernel's queue for each socket. The default is 4 MiB. Linux caps it at net.core.rmem_max.
	ReadBuffer int
}

// UDP serves h on address: "host:port", ":port", a bare port, "[::1]:port" or "systemd:NAME". Call it
// before Start. The listener has no connections, so of its settings only the drain timeout applies.
func (s *Server) UDP(address string, h UDPHandler) *cluster.Listener {
	var problems setting.Problems
	setting.Default(&problems, "MaxDatagram", &h.MaxDatagram, datagram.MaxSize6)
	setting.Default(&problems, "MaxPending", &h.MaxPending, 8192)
	setting.Default(&problems, "MaxPendingBytes", &h.MaxPendingBytes, 16<<20)
	setting.Default(&problems, "ReadBuffer", &h.ReadBuffer, 0)
	if h.Datagram == nil {
		problems.Add(errors.New("its Datagram function is nil"))
	}
	if err := problems.Err(); err != nil {
		s.problems.Add(fmt.Errorf("the UDP listener on %q: %w", address, err))
	}
	s.listeners++
	return seam.Open(s.cluster).ListenUDP(address, h.newService)
}

// UDPPeer is the sender of a datagram. It is a value that always stands for that sender, so it can be
// kept, to reply later or to send more, for as long as its worker runs. Its methods are safe from any goroutine.
type UDPPeer struct {
	runner *udpRunner
	serial uint64 // the runner's, while it handles this datagram
	remote netip.AddrPort
	local  netip.Addr // zero unless the listener is on a wildcard
}

// Write queues a copy of data as one datagram for the peer, from the address that the peer sent to. It never awaits. It fails
// with [syscall.EMSGSIZE] if data is too long for a datagram, with [scheduler.ErrQueueFull], or with [net.ErrClosed] once the worker has stopped.
func (p UDPPeer) Write(data []byte) error {
	return p.runner.service.socket.Write(data, p.remote, p.local)
}

// WriteTo is Write for another address. The datagram leaves from the listener's port.
func (p UDPPeer) WriteTo(data []byte, to netip.AddrPort) error {
	return p.runner.service.socket.WriteTo(data, to)
}

// RemoteAddr returns the peer's address. An IPv4 one is never mapped into IPv6.
func (p UDPPeer) RemoteAddr() netip.AddrPort { return p.remote }

// LocalAddr returns the address that the datagram was sent to; for an IPv4 broadcast, that of the interface.
func (p UDPPeer) LocalAddr() netip.AddrPort {
	bound := p.runner.service.socket.Addr()
	if p.local.IsValid() {
		return netip.AddrPortFrom(p.local, bound.Port())
	}
	return bound
}

// Worker returns the worker that received the datagram.
func (p UDPPeer) Worker() *cluster.Worker { return p.runner.service.worker }

var errNoDatagramTask = errors.New("server: UDPPeer.Task was called after Datagram returned: start a task with Worker.Go")

// Task returns the task of the call of Datagram that was given p. It is cancelled when
// the drain timeout passes. Once that call has returned, its awaits fail.
func (p UDPPeer) Task() *scheduler.Task {
	r := p.runner
	// The second look shows that the runner, which may be moving on, will find the task exposed and not reuse it.
	if r.serial.Load() == p.serial {
		if t := tasks.Expose(r.task.Load()); r.serial.Load() == p.serial {
			return t
		}
	}
	_ = r.service.core.LogMistake(errNoDatagramTask)
	return tasks.Ended(p.Worker().Loop().Loop)
}
