package epoll

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
)

func (Network) Connect(to netip.AddrPort) (driver.Socket, error) {
	remote, family := sockaddrOf(to)
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	s := &stream{fd: int32(fd), remote: remote, blocked: true}
	if err := s.connect(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *stream) connect() error {
	if err := s.SetOption(driver.NoDelay, 1); err != nil {
		return err
	}
	if err := unix.Connect(int(s.fd), s.remote); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return os.NewSyscallError("connect", err)
	}
	// If nobody listens on a local port, the kernel can give the socket that very port, and connect it to itself.
	local, _ := s.LocalAddr().(*net.TCPAddr)
	if local != nil && local.AddrPort() == s.RemoteAddr().(*net.TCPAddr).AddrPort() {
		return os.NewSyscallError("connect", unix.ECONNREFUSED)
	}
	return nil
}
