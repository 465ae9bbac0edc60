package epoll

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
)

func (p *poller) Connect(to netip.AddrPort, keepAlive bool, done func(error)) (driver.Socket, error) {
	remote, family := sockaddrOf(to)
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	s := newStream(fd, remote)
	s.blocked = true
	if err := s.connect(keepAlive); err != nil {
		s.Close()
		return nil, err
	}
	if _, err := p.Adopt(s, &connecting{s, done}); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *stream) connect(keepAlive bool) error {
	if err := setDefaults(int(s.fd), keepAlive); err != nil {
		return err
	}
	if err := unix.Connect(int(s.fd), s.remote()); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return os.NewSyscallError("connect", err)
	}
	// If nobody listens on a local port, the kernel can give the socket that very port, and connect it to itself.
	local, _ := s.LocalAddr().(*net.TCPAddr)
	if local != nil && local.AddrPort() == s.RemoteAddr().(*net.TCPAddr).AddrPort() {
		return os.NewSyscallError("connect", unix.ECONNREFUSED)
	}
	return nil
}

// connecting receives a stream's events until it is writable, which means connected. It does not read.
type connecting struct {
	stream *stream
	done   func(error)
}

func (*connecting) Received([]byte) {}
func (*connecting) Ending()         {}
func (*connecting) Ended()          {}

func (c *connecting) Sent(int) {
	c.stream.events = nil // later ones wait for whoever adopts it
	c.done(nil)
}

func (c *connecting) Failed(err error) {
	c.done(os.NewSyscallError("connect", errors.Unwrap(err))) // the stream took it for a read's
}
