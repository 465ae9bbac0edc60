package primary

// The primary holds every UDP socket, so that its queue outlives any worker, and lends it to one worker at
// a time. It never closes one of a group, as that would lose its queue and move the peers of the others.

import (
	"errors"
	"slices"
	"time"

	"github.com/rota/rota/cluster/internal/fdpass"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

// recallTimeout is how long a worker has to return a socket. One that is not stuck takes a second at most.
const recallTimeout = 2 * time.Second

// udpSocket is one of a port's.
type udpSocket struct {
	master  driver.DatagramPort
	unwatch func() // the kernel's drops

	lentTo   *workerChannel
	arrived  bool             // lentTo has acknowledged it, so a recall cannot overtake it
	recalled bool             // the order was sent
	deadline *scheduler.Timer // nil unless it is wanted back
}

func (p *port) addUDP(master driver.Port) {
	s := &udpSocket{master: master.(driver.DatagramPort)}
	s.unwatch = metrics.UDPNamed(p.Addr.String()).WatchKernel(func() uint32 { return s.master.KernelQueue().Drops })
	p.udp = append(p.udp, s)
}

// growUDP binds a socket for each worker, if the address can be shared.
func (p *port) growUDP() error {
	for driver.Shared(p.bound) && len(p.udp) < p.set.workers {
		sibling, err := seam.Open(p.set.loop).Network().Listen(driver.Sibling(p.bound, p.key.Family))
		if err != nil {
			return err
		}
		p.addUDP(sibling)
	}
	return nil
}

// reassignUDP moves each socket towards the worker of its number or, while there is none, towards another.
func (p *port) reassignUDP() error {
	err := p.growUDP()
	readers := slices.DeleteFunc(slices.Clone(p.set.balancer.Targets), func(w *workerChannel) bool { return w.listener(p) < 0 })
	for number, s := range p.udp {
		wanted := p.readerOf(number, readers)
		switch {
		case s.lentTo == nil && wanted != nil:
			err = errors.Join(err, s.lend(wanted, wanted.listener(p), number))
		case s.lentTo != wanted || s.deadline != nil:
			s.recall(p, number)
		}
	}
	return err
}

func (p *port) readerOf(number int, readers []*workerChannel) *workerChannel {
	if len(readers) == 0 {
		return nil
	}
	if !driver.Shared(p.bound) {
		number = readers[0].listener(p) // spreads such listeners over the workers
	}
	if own := slices.IndexFunc(readers, func(w *workerChannel) bool { return w.id == number }); own >= 0 {
		return readers[own]
	}
	return readers[number%len(readers)]
}

func (s *udpSocket) lend(to *workerChannel, listener, number int) error {
	fd, err := driver.Dup(s.master.(driver.Exporter).Descriptor())
	if err == nil {
		s.lentTo = to
		to.channel.Send(fdpass.Socket{FD: fd, Kind: fdpass.Datagrams, Listener: listener, Number: number})
	}
	return err
}

func (s *udpSocket) recall(p *port, number int) {
	if s.deadline == nil {
		s.deadline = p.set.loop.SetTimeout(recallTimeout, func() {
			s.endLoan()
			p.set.reassignSoon()
		})
	}
	if s.arrived && !s.recalled {
		s.recalled = true
		s.lentTo.link.Send(workerlink.Message{RecallUDP: &workerlink.UDPSocket{Listener: s.lentTo.listener(p), Number: number}})
	}
}

func (s *udpSocket) endLoan() {
	if s.deadline != nil {
		s.deadline.Stop()
	}
	s.lentTo, s.arrived, s.recalled, s.deadline = nil, false, false, nil
}

func (p *port) closeUDP() {
	for _, s := range p.udp {
		s.endLoan()
		s.unwatch()
		s.master.Close()
	}
	p.udp = nil
}

// borrowed returns that socket if it is lent to w, or else nil.
func (w *workerChannel) borrowed(listener, number int) *udpSocket {
	if uint(listener) >= uint(len(w.ports)) || uint(number) >= uint(len(w.ports[listener].udp)) {
		return nil
	}
	if s := w.ports[listener].udp[number]; s.lentTo == w {
		return s
	}
	return nil
}

func (w *workerChannel) noteUDPArrived(lent fdpass.Socket) {
	if s := w.borrowed(lent.Listener, lent.Number); s != nil {
		s.arrived = true
		w.set.reassignSoon()
	}
}

func (w *workerChannel) noteUDPReturned(listener, number int) {
	if s := w.borrowed(listener, number); s != nil {
		s.endLoan()
		w.set.reassignSoon()
	}
}

func (w *workerChannel) noteUDPDeclined(lent fdpass.Socket) {
	if s := w.borrowed(lent.Listener, lent.Number); s != nil {
		s.endLoan()
		w.set.reassignLater()
	}
	lent.Close()
}

// takeBackUDP follows the worker's exit.
func (w *workerChannel) takeBackUDP() {
	for listener, p := range w.ports {
		for number := range p.udp {
			w.noteUDPReturned(listener, number)
		}
	}
}
