package primary

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/cluster/internal/fdpass"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// reassignDelay is the pause before a port is offered again, after a failure or a worker's refusal.
const reassignDelay = 10 * time.Millisecond

// portSet is the ports that a primary holds, and the balancer of their connections. It is loop-only.
type portSet struct {
	loop        *reactor.Loop
	balancer    *balance.Balancer[queuedConn, *workerChannel]
	coordinator *balance.Coordinator[*workerChannel, *port]
	sharing     driver.Sharing
	ports       []*port // in the order of the balancer's
	workers     int     // how many there are to be
	closing     bool
	moves       Moves
	retiring    []*workerChannel
	moving      int // connections that have left those, and that no other worker has taken yet

	stale      bool // the sockets must be reassigned
	retry      *scheduler.Timer
	failureLog rate.Sometimes
}

func newPortSet(loop *reactor.Loop, cfg balance.Config, reusePort bool) *portSet {
	s := &portSet{loop: loop, sharing: driver.Unshared, failureLog: rate.Sometimes{Interval: 10 * time.Second}}
	if reusePort {
		s.sharing = driver.FirstShared
	}
	s.balancer = balance.New[queuedConn, *workerChannel](loop.Loop, cfg)
	s.coordinator = balance.NewCoordinator[*workerChannel, *port](loop.Loop, cfg.Policy, func() []*workerChannel { return s.balancer.Targets })
	s.retry = loop.SetTimeout(reassignDelay, s.reassign)
	return s
}

// port is an address that the primary holds, and so outlives every worker.
type port struct {
	balance.Port
	set     *portSet
	key     workerlink.ListenerKey
	sockets []*portSocket // with the kernel policy, one for each ID there has been; nil once closed
	udp     []*udpSocket  // in their place for a UDP address, under any policy
	bound   driver.Port   // the first of either

	stopKeeping func() // ends the restoring of a Unix socket's file
}

// portSocket is lent to a worker, or else the primary accepts from it.
type portSocket struct {
	master   driver.Port // never watched, or a lent socket would still wake the primary
	acceptor *acceptor.Acceptor
	lentTo   *workerChannel
}

// portsFor returns the port of each address, and binds those that the set does not hold yet.
func (s *portSet) portsFor(addresses []string) (ports []*port, err error) {
	for i, key := range workerlink.ListenerKeys(addresses) {
		at := slices.IndexFunc(s.ports, func(p *port) bool { return p.key == key })
		if at < 0 {
			if err := s.bind(addresses[i], key); err != nil {
				return nil, err
			}
			at = len(s.ports) - 1
		}
		ports = append(ports, s.ports[at])
	}
	return ports, nil
}

func (s *portSet) bind(address string, key workerlink.ListenerKey) (err error) {
	p, network := &port{set: s, key: key}, seam.Open(s.loop).Network()
	if strings.HasPrefix(address, driver.UDPScheme) {
		p.bound, err = driver.ListenUDP(network, address, driver.FirstShared)
	} else {
		p.bound, err = driver.Listen(network, address, s.sharing)
	}
	if err != nil {
		return err
	}
	p.Port = balance.Port{Addr: p.bound.Addr(), Resume: func() { p.eachAcceptor((*acceptor.Acceptor).Resume) }}
	p.keepFile()
	s.ports, s.balancer.Ports = append(s.ports, p), append(s.balancer.Ports, &p.Port)
	if !key.IsUDP() {
		p.sockets = []*portSocket{{master: p.bound}}
		return nil
	}
	p.addUDP(p.bound)
	return p.growUDP() // now, as a socket that joins later takes peers from the others
}

// keepFile puts a new socket in the place of a Unix one whose file has gone. Such a socket is never lent.
func (p *port) keepFile() {
	loop := p.set.loop
	var ctx context.Context
	ctx, p.stopKeeping = context.WithCancel(context.Background())
	post := func(fn func()) bool { return tasks.Core(loop.Loop).Deliver(seam.Func(fn)) }
	listen.KeepOnLoop(ctx, p.bound, seam.Open(loop).Network(), loop.Logger(), post, func(fresh driver.Port) error {
		p.eachAcceptor((*acceptor.Acceptor).Sweep)
		p.sockets[0].stopAccepting()
		p.bound.Close()
		p.bound, p.sockets[0] = fresh, &portSocket{master: fresh}
		p.set.reassignSoon()
		return nil
	})
}

// keepPorts closes all others, as when a new release has dropped a listener.
func (s *portSet) keepPorts(wanted []*port) {
	s.ports = slices.DeleteFunc(s.ports, func(p *port) bool {
		unwanted := !slices.Contains(wanted, p)
		if unwanted {
			p.giveBack()
			p.close()
			s.balancer.Ports = slices.DeleteFunc(s.balancer.Ports, func(other *balance.Port) bool { return other == &p.Port })
		}
		return unwanted
	})
}

// reassignSoon waits for the end of this turn, in which a whole generation of workers may change.
func (s *portSet) reassignSoon() {
	s.stale = true
	tasks.Core(s.loop.Loop).Pend(seam.Func(s.reassign))
}

func (s *portSet) reassignLater() {
	s.stale = true
	s.retry.Reset(reassignDelay)
}

func (s *portSet) reassign() {
	if !s.stale {
		return
	}
	s.stale = false
	for _, p := range s.ports {
		if err := p.reassign(); err != nil {
			s.failureLog.Do(func() {
				s.loop.Logger().Error("cannot accept connections; retrying", "address", p.Addr.String(), "error", err)
			})
			s.reassignLater()
		}
	}
	s.balancer.Advance()
}

// close accepts the clients that are already waiting, and closes the ports.
func (s *portSet) close() {
	s.closing = true
	for _, p := range s.ports {
		p.eachAcceptor((*acceptor.Acceptor).Sweep)
		p.close()
	}
}

// reassign lends each socket to the worker of its number, and accepts from the rest.
func (p *port) reassign() error {
	if p.udp != nil {
		return p.reassignUDP()
	}
	if p.sockets == nil {
		return nil
	}
	borrowers := map[int]*workerChannel{}
	for _, s := range p.set.balancer.Targets {
		if driver.Shared(p.bound) && s.listener(p) >= 0 {
			borrowers[s.id] = s
		}
		for borrowers[s.id] != nil && len(p.sockets) <= s.id {
			sibling, err := seam.Open(p.set.loop).Network().Listen(driver.Sibling(p.bound, p.key.Family))
			if err != nil {
				return err
			}
			p.sockets = append(p.sockets, &portSocket{master: sibling})
		}
	}
	for id, socket := range p.sockets {
		if err := p.assign(socket, borrowers[id]); err != nil {
			return err
		}
	}
	return nil
}

// assign gives socket to a worker, or to the primary if that is nil.
func (p *port) assign(socket *portSocket, to *workerChannel) error {
	if socket.lentTo == to && (to != nil || socket.acceptor != nil) {
		return nil
	}
	fd, err := driver.Dup(socket.master.(driver.Exporter).Descriptor())
	if err != nil {
		return err
	}
	socket.stopAccepting()
	socket.lentTo = to
	if to != nil {
		to.channel.Send(fdpass.Socket{FD: fd, Kind: fdpass.Listening, Listener: to.listener(p)})
		return nil
	}
	loop := seam.Open(p.set.loop)
	watched, err := loop.Network().(driver.Importer).ImportPort(fd)
	if err == nil {
		socket.acceptor, err = loop.Accept(watched, p)
	}
	return err
}

func (s *portSocket) stopAccepting() {
	if s.acceptor != nil {
		s.acceptor.Close()
		s.acceptor = nil
	}
}

func (p *port) eachAcceptor(do func(*acceptor.Acceptor)) {
	for _, socket := range p.sockets {
		if socket.acceptor != nil {
			do(socket.acceptor)
		}
	}
}

// giveBack keeps a socket from systemd for a later release, as after a rollback.
func (p *port) giveBack() {
	if p.sockets == nil && p.udp == nil {
		return
	}
	if err := listen.GiveBack(p.bound.(driver.Exporter).Descriptor()); err != nil {
		p.set.loop.Logger().Warn("cannot keep systemd's socket for a later release", "address", p.Addr.String(), "error", err)
	}
}

func (p *port) close() {
	p.stopKeeping()
	p.closeUDP()
	for _, socket := range p.sockets {
		socket.stopAccepting()
		socket.master.Close()
	}
	p.sockets = nil
}

// HasRoom does not limit the final sweep, which has a bound of its own.
func (p *port) HasRoom() bool { return p.set.closing || p.set.balancer.HasRoom(queuedConn{port: p}) }

// MakeRoom does nothing for workers that are only behind, and not full.
func (p *port) MakeRoom(clients int) {
	hasRoom := func(w *workerChannel) bool { return w.allowance(p, fdpass.Accepted) > 0 }
	if !slices.ContainsFunc(p.set.balancer.Targets, hasRoom) {
		p.set.coordinator.MakeRoom(p, clients, p.Resume)
	}
}

func (p *port) Take(socket driver.Socket) {
	p.set.coordinator.Admitted(p)
	fd := socket.(driver.Exporter).Descriptor()
	p.set.balancer.Place(queuedConn{fdpass.Socket{FD: fd, Remote: balance.AddrPort(socket.RemoteAddr())}, p})
}

// roomForMigration returns how many more of this port's connections the workers could take from a retiring one.
func (p *port) roomForMigration() int {
	if p.set.closing {
		return 0
	}
	room := 0
	for _, w := range p.set.balancer.Targets {
		room += w.allowance(p, fdpass.Moved)
	}
	return min(room, balance.QueueSize) - p.set.balancer.Queued()
}
