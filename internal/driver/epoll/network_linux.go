package epoll

import (
	"context"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
	"github.com/rota/rota/internal/driver/sockets"
)

// Network implements [driver.Network].
type Network struct{}

// Listen implements [driver.Network].
func (Network) Listen(at driver.Address) (driver.Port, error) {
	if at.IsUDP() {
		return newUDPSocket(listen.BindUDP(at))
	}
	bound, err := listen.Bind(at)
	if err != nil {
		return nil, err
	}
	return newPort(bound)
}

// ImportPort implements [driver.Importer].
func (Network) ImportPort(fd int) (driver.Port, error) {
	bound, err := listen.Inherit(fd)
	if err != nil {
		return nil, err
	}
	return newPort(bound)
}

func newPort(bound *listen.Bound) (driver.Port, error) {
	defer bound.Listener.Close()
	fd, err := driver.Duplicate(bound.Listener.(syscall.Conn))
	if err != nil {
		bound.Unlink()
		return nil, err
	}
	p := &port{fd: fd, bound: bound}
	if bound.Addr().Network() == "tcp" {
		// Accepted sockets inherit these, which saves five system calls each.
		if err := setDefaults(fd, true); err != nil {
			p.Close()
			return nil, err
		}
		p.untuned = true
	}
	return p, nil
}

func setDefaults(fd int, keepAlive bool) error {
	sockets.BoundUnsent(uintptr(fd))
	if err := socket.SetNoDelay(fd, 1); err != nil || !keepAlive {
		return err
	}
	return setKeepAlive(fd, int(sockets.KeepAlivePeriod/time.Second))
}

// Dial implements [driver.Network].
func (Network) Dial(ctx context.Context, to driver.Address) (driver.Socket, error) {
	conn, err := sockets.Dial(ctx, to)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	fd, err := driver.Duplicate(conn.(syscall.Conn))
	if err != nil {
		return nil, err
	}
	return newStream(fd, socket.NetAddrToSockaddr(conn.RemoteAddr())), nil
}

// ImportSocket implements [driver.Importer].
func (Network) ImportSocket(fd int, remote netip.AddrPort) (driver.Socket, error) {
	if !remote.IsValid() {
		return unixStream(fd), nil
	}
	address, _ := sockaddrOf(remote)
	return newStream(fd, address), nil
}

func sockaddrOf(at netip.AddrPort) (address unix.Sockaddr, family int) {
	if ip := at.Addr().Unmap(); ip.Is4() {
		return &unix.SockaddrInet4{Addr: ip.As4(), Port: int(at.Port())}, unix.AF_INET
	}
	return socket.NetAddrToSockaddr(net.TCPAddrFromAddrPort(at)), unix.AF_INET6
}

func setKeepAlive(fd, seconds int) error {
	const probes = 9
	if seconds == 0 {
		return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0))
	}
	return socket.SetKeepAlive(fd, true, seconds, seconds, probes)
}
