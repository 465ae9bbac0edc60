package cluster

import (
	"slices"

	"github.com/rota/rota/cluster/internal/fdpass"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/acceptor"
)

// portKey identifies a listener in every release of a program, whatever their order.
type portKey struct {
	driver.Address
	repeat int // several can ask for port 0
}

func portKeys(addresses []string) []portKey {
	keys := make([]portKey, len(addresses))
	for i, address := range addresses {
		keys[i].Address, _ = driver.ParseAddress(address) // binding reports it
		for slices.Contains(keys[:i], keys[i]) {
			keys[i].repeat++
		}
	}
	return keys
}

func (c *Cluster) addresses() (addresses []string) {
	for _, ln := range c.listeners {
		addresses = append(addresses, ln.address)
	}
	return addresses
}

// port is an address that the primary holds, and so outlives every worker.
type port struct {
	broker  *broker
	key     portKey
	sockets []*portSocket // with the kernel policy, one for each ID there has been; nil once closed
	bound   driver.Port   // the first of those
	turn    int
}

// portSocket is lent to a worker, or else the primary accepts from it.
type portSocket struct {
	master   driver.Port // never watched, or a lent socket would still wake the primary
	acceptor *acceptor.Acceptor
	lentTo   *seat
}

// portsFor binds those of the addresses that it does not hold yet.
func (b *broker) portsFor(addresses []string) (ports []*port, err error) {
	sharing := driver.Unshared
	if b.policy == Kernel {
		sharing = driver.FirstShared
	}
	for i, key := range portKeys(addresses) {
		at := slices.IndexFunc(b.ports, func(p *port) bool { return p.key == key })
		if at < 0 {
			master, err := driver.Listen(seam.Open(b.loop).Network(), addresses[i], sharing)
			if err != nil {
				return nil, err
			}
			at, b.ports = len(b.ports), append(b.ports, &port{broker: b, key: key, bound: master, sockets: []*portSocket{{master: master}}})
		}
		ports = append(ports, b.ports[at])
	}
	return ports, nil
}

// keepPorts closes all others, as when a new release has dropped a listener.
func (b *broker) keepPorts(wanted []*port) {
	b.ports = slices.DeleteFunc(b.ports, func(p *port) bool {
		unwanted := !slices.Contains(wanted, p)
		if unwanted {
			p.close()
		}
		return unwanted
	})
}

// arrange lends each socket to the worker of its number, and accepts from the rest.
func (p *port) arrange() error {
	if p.sockets == nil {
		return nil
	}
	borrowers := map[int]*seat{}
	for _, s := range p.broker.seats {
		if driver.Shared(p.bound) && s.listener(p) >= 0 {
			borrowers[s.id] = s
		}
		for borrowers[s.id] != nil && len(p.sockets) <= s.id {
			sibling, err := seam.Open(p.broker.loop).Network().Listen(driver.Sibling(p.bound))
			if err != nil {
				return err
			}
			p.sockets = append(p.sockets, &portSocket{master: sibling})
		}
	}
	for id, socket := range p.sockets {
		if err := p.entrust(socket, borrowers[id]); err != nil {
			return err
		}
	}
	return nil
}

// entrust gives socket to a worker, or to the primary if that is nil.
func (p *port) entrust(socket *portSocket, to *seat) error {
	if socket.lentTo == to && (to != nil || socket.acceptor != nil) {
		return nil
	}
	fd, err := driver.Dup(socket.master.(driver.Exporter).Descriptor())
	if err != nil {
		return err
	}
	if socket.stopAccepting(); to != nil {
		socket.lentTo = to
		to.channel.Send(fdpass.Socket{FD: fd, Kind: fdpass.Listening, Listener: to.listener(p)})
		return nil
	}
	loop := seam.Open(p.broker.loop)
	watched, err := loop.Network().(driver.Importer).ImportPort(fd)
	if socket.lentTo = nil; err == nil {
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

func (p *port) close() {
	for _, socket := range p.sockets {
		socket.stopAccepting()
		socket.master.Close()
	}
	p.sockets = nil
}

func (p *port) HasRoom() bool { return p.broker.wantsClients(p) }

func (p *port) Take(socket driver.Socket) {
	p.broker.place(ticket{port: p, Socket: fdpass.Socket{FD: socket.(driver.Exporter).Descriptor(), Remote: addrPort(socket.RemoteAddr())}})
}
