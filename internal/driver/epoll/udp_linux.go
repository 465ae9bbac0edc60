package epoll

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
	"github.com/rota/rota/internal/driver/sockets"
)

// readsPerTurn bounds the batches that one UDP socket delivers while others wait.
const readsPerTurn = 8

// udpSocket is a UDP port, and once adopted its own [driver.DatagramSocket].
type udpSocket struct {
	fd                    int
	addr                  net.Addr
	is6                   bool
	shared, connected     bool
	poller                *poller
	slot                  int32
	events                driver.DatagramEvents // nil once closed
	reading, blocked, due bool
	// longestSegment bounds the datagrams that are sent as segments of one packet. It falls when the kernel refuses.
	longestSegment int
}

// DialUDP implements [driver.Network].
func (Network) DialUDP(to netip.AddrPort) (driver.DatagramPort, error) {
	return newUDPSocket(listen.DialUDP(to))
}

// ImportUDP implements [driver.Importer].
func (Network) ImportUDP(fd int) (driver.DatagramPort, error) {
	return newUDPSocket(listen.InheritUDP(fd))
}

func newUDPSocket(u *listen.UDP, err error) (driver.DatagramPort, error) {
	if err != nil {
		return nil, err
	}
	defer u.Close()
	fd, err := driver.Duplicate(u)
	if err != nil {
		return nil, err
	}
	ip := u.Addr().(*net.UDPAddr).IP
	s := &udpSocket{fd: fd, addr: u.Addr(), is6: len(ip) == net.IPv6len, shared: u.Shared(), connected: u.RemoteAddr() != nil}
	// A kernel that does not know the option would ignore it in a send, and join the datagrams.
	if _, err := unix.GetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT); err == nil {
		s.longestSegment = longestSegment
	}
	return s, nil
}

func (p *poller) AdoptUDP(port driver.DatagramPort, events driver.DatagramEvents) (_ driver.DatagramSocket, err error) {
	s := port.(*udpSocket)
	if s.slot, err = p.register(s.fd, 0, s); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if p.udp == nil {
		p.udp = newUDPScratch()
	}
	s.poller, s.events = p, events
	return s, nil
}

func (s *udpSocket) Addr() net.Addr                  { return s.addr }
func (s *udpSocket) Shared() bool                    { return s.shared }
func (s *udpSocket) Descriptor() int                 { return s.fd }
func (s *udpSocket) KernelQueue() driver.KernelQueue { return sockets.KernelQueue(uintptr(s.fd)) }
func (*udpSocket) Holding() bool                     { return false }

func (s *udpSocket) SetReadBuffer(bytes int) error {
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, bytes))
}

func (s *udpSocket) SetReading(on bool) {
	s.reading = on
	s.watch()
}

// watch asks only for the events that are needed now. Otherwise each datagram that left
// would wake the loop, and so would each that arrived for another process's copy of the socket.
func (s *udpSocket) watch() {
	event := unix.EpollEvent{Events: unix.EPOLLET, Fd: s.slot, Pad: s.poller.slots.at(s.slot).serial}
	if s.reading {
		event.Events |= unix.EPOLLIN
	}
	if s.blocked {
		event.Events |= unix.EPOLLOUT
	}
	_ = unix.EpollCtl(s.poller.fd, unix.EPOLL_CTL_MOD, s.fd, &event) // it cannot fail for a registered socket
}

func (s *udpSocket) notice(uint32) {
	if !s.due {
		s.due = true
		s.poller.ready.Push(s)
	}
}

func (s *udpSocket) serve() {
	s.due = false
	if s.blocked && s.events != nil {
		s.blocked = false
		s.watch()
		s.events.Writable()
	}
	for range readsPerTurn {
		if !s.reading || !s.receive() {
			return
		}
	}
	s.notice(0)
}

func (s *udpSocket) Close() error {
	if s.poller != nil {
		s.poller.unregister(s.fd, s.slot)
		s.events, s.reading = nil, false
	}
	return os.NewSyscallError("close", unix.Close(s.fd))
}
