package sim

import (
	"bytes"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/rota/rota/internal/driver"
)

const (
	udpCapacity = 4 << 20
	// udpOverhead is what a datagram takes of that, beyond its bytes.
	udpOverhead = 512
)

// udpSocket is a UDP port, and once adopted its own [driver.DatagramSocket]. The network's lock guards the first two groups.
type udpSocket struct {
	network      *Network
	addr, remote netip.AddrPort // remote is zero unless it was dialled
	shared       bool
	random       *rand.Rand

	input   []driver.Datagram
	queue   driver.KernelQueue
	refused bool
	changed func()

	notice           *driver.Notice
	events           driver.DatagramEvents // nil once closed
	reading, blocked bool
}

func (n *Network) listenUDP(at driver.Address) (driver.Port, error) {
	tcp, ok := n.resolve(driver.Address{Network: "tcp", Name: at.Name}).(*net.TCPAddr)
	if !ok {
		return nil, &net.OpError{Op: "listen", Net: at.Network, Err: syscall.EADDRNOTAVAIL}
	}
	addr := tcp.AddrPort()
	if host, _, _ := net.SplitHostPort(at.Name); host == "" {
		addr = netip.AddrPortFrom(netip.IPv6Unspecified(), addr.Port())
	}
	if len(n.udpPorts[addr.Port()]) > 0 && at.Sharing != driver.FurtherShared {
		return nil, &net.OpError{Op: "listen", Net: "udp", Addr: net.UDPAddrFromAddrPort(addr), Err: syscall.EADDRINUSE}
	}
	s := n.newUDPSocket(addr)
	s.shared = at.Sharing != driver.Unshared
	return s, nil
}

// DialUDP implements [driver.Network].
func (n *Network) DialUDP(to netip.AddrPort) (driver.DatagramPort, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.serial++
	s := n.newUDPSocket(netip.AddrPortFrom(netip.IPv6Unspecified(), n.serial))
	s.remote = netip.AddrPortFrom(loopbackFor(to.Addr(), to.Addr()), to.Port())
	return s, nil
}

// loopbackFor returns ip or, for a wildcard, the loopback address of like's family.
func loopbackFor(ip, like netip.Addr) netip.Addr {
	switch {
	case !ip.IsUnspecified():
		return ip.Unmap()
	case like.Is4():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	default:
		return netip.IPv6Loopback()
	}
}

func (n *Network) newUDPSocket(addr netip.AddrPort) *udpSocket {
	n.serial++
	n.open++
	s := &udpSocket{network: n, addr: addr, random: rand.New(rand.NewPCG(n.seed, uint64(n.serial))), changed: func() {}}
	s.queue.Size = udpCapacity
	n.udpPorts[addr.Port()] = append(n.udpPorts[addr.Port()], s)
	return s
}

func (p *poller) AdoptUDP(port driver.DatagramPort, events driver.DatagramEvents) (driver.DatagramSocket, error) {
	s := port.(*udpSocket)
	defer s.lock()()
	s.notice, s.events = p.Notice(s.report), events
	s.changed = s.notice.Post
	return s, nil
}

func (s *udpSocket) lock() (unlock func()) {
	s.network.mu.Lock()
	return s.network.mu.Unlock
}

func (s *udpSocket) chance(p float64) bool { return p > 0 && s.random.Float64() < p }

func (s *udpSocket) Addr() net.Addr { return net.UDPAddrFromAddrPort(s.addr) }
func (s *udpSocket) Shared() bool   { return s.shared }
func (*udpSocket) Holding() bool    { return false }

func (s *udpSocket) KernelQueue() driver.KernelQueue {
	defer s.lock()()
	return s.queue
}

func (s *udpSocket) SetReadBuffer(bytes int) error {
	defer s.lock()()
	s.queue.Size = bytes
	return nil
}

func (s *udpSocket) SetReading(on bool) {
	s.reading = on
	s.notice.Post()
}

func (s *udpSocket) report() {
	if s.events != nil && s.blocked {
		s.blocked = false
		s.events.Writable()
	}
	if !s.reading {
		return
	}
	unlock := s.lock()
	limit := driver.Batch
	if s.chance(s.network.faults.Short) {
		limit = 1 + s.random.IntN(limit)
	}
	batch, refused := s.take(limit), s.refused
	s.refused = false
	unlock()
	if len(batch) > 0 {
		s.notice.Post()
		s.events.Received(batch)
		for _, d := range batch {
			clear(d.Data) // shows up whoever kept the borrowed bytes
		}
	}
	if refused && s.events != nil {
		s.events.Failed(syscall.ECONNREFUSED)
	}
}

func (s *udpSocket) take(limit int) (batch []driver.Datagram) {
	n := min(limit, len(s.input))
	batch, s.input = s.input[:n], s.input[n:]
	for _, d := range batch {
		s.queue.Used -= len(d.Data) + udpOverhead
	}
	return batch
}

func (s *udpSocket) Send(batch []driver.Datagram) int {
	defer s.lock()()
	if len(batch) > 1 && s.chance(s.network.faults.Short) {
		batch, s.blocked = batch[:1+s.random.IntN(len(batch)-1)], true
		s.notice.Post()
	}
	for _, d := range batch {
		s.send(d)
	}
	return len(batch)
}

func (s *udpSocket) send(d driver.Datagram) {
	to, source := d.Peer, d.Local
	if s.remote.IsValid() {
		to = s.remote
	}
	if !source.IsValid() {
		source = loopbackFor(s.addr.Addr(), to.Addr())
	}
	from, data := netip.AddrPortFrom(source, s.addr.Port()), bytes.Clone(d.Data)
	switch faults := s.network.faults; {
	case s.chance(faults.Loss):
	case s.chance(faults.Reorder):
		time.AfterFunc(time.Duration(s.random.Int64N(int64(faults.MaxDelay)+1)), func() {
			defer s.lock()()
			s.deliver(data, from, to)
		})
	default:
		s.deliver(data, from, to)
	}
}

// deliver gives a peer's datagrams to one socket of a group, as the kernel does.
func (s *udpSocket) deliver(data []byte, from, to netip.AddrPort) {
	var target *udpSocket
	if group := s.network.udpPorts[to.Port()]; len(group) > 0 {
		target = group[int(from.Port()/2)%len(group)] // a dial takes two serial numbers
	}
	switch {
	case target == nil || !target.accepts(from, to):
		s.refused = s.remote.IsValid()
		s.changed()
	case target.queue.Used >= target.queue.Size:
		target.queue.Drops++
	default:
		d := driver.Datagram{Data: data, Peer: from}
		if target.addr.Addr().IsUnspecified() {
			d.Local = to.Addr()
		}
		target.input = append(target.input, d)
		target.queue.Used += len(data) + udpOverhead
		target.changed()
	}
}

func (s *udpSocket) accepts(from, to netip.AddrPort) bool {
	return (s.addr.Addr().IsUnspecified() || s.addr == to) && (!s.remote.IsValid() || s.remote == from)
}

func (s *udpSocket) Close() error {
	defer s.lock()()
	n, port := s.network, s.addr.Port()
	if i := slices.Index(n.udpPorts[port], s); i >= 0 {
		n.udpPorts[port] = slices.Delete(n.udpPorts[port], i, i+1)
		n.open--
	}
	s.events, s.reading, s.changed = nil, false, func() {}
	return nil
}
