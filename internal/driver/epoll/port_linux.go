package epoll

import (
	"errors"
	"net"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
)

// port is a listening socket, and once watched its own listener.
type port struct {
	fd     int
	bound  *listen.Bound
	poller *poller
	slot   int32
	ready  func()
	// untuned is whether its queue may hold connections older than its options, like the one that made systemd start the service.
	untuned bool
}

func (p *port) Addr() net.Addr     { return p.bound.Addr() }
func (p *port) Shared() bool       { return p.bound.Shared() }
func (p *port) SocketPath() string { return p.bound.SocketPath() }
func (p *port) Descriptor() int    { return p.fd }

func (p *port) Accept() (driver.Socket, error) {
	var remote unix.RawSockaddrInet6 // large enough for either kind of IP address
	size := uint32(unsafe.Sizeof(remote))
	fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(p.fd), // see rawCall
		uintptr(unsafe.Pointer(&remote)), uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	switch errno {
	case 0:
		if p.untuned {
			_ = setDefaults(int(fd), true) // a broken socket fails its first read too
		}
		return acceptedStream(int(fd), &remote), nil
	case unix.EAGAIN:
		p.untuned = false
		return nil, nil
	// Linux reports here what has already gone wrong with one connection, which must not delay the next.
	case unix.ECONNABORTED, unix.EINTR, unix.EPROTO, unix.ENETDOWN, unix.ENETUNREACH, unix.EHOSTDOWN, unix.EHOSTUNREACH, unix.ENONET:
		return p.Accept()
	default:
		return nil, os.NewSyscallError("accept", errno)
	}
}

func (p *port) Waiting() int {
	if info, err := unix.GetsockoptTCPInfo(p.fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Unacked > 0 {
		return int(info.Unacked) // for a listener, that is the length of its queue
	}
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLIN}}, 0)
	if errors.Is(err, unix.EINTR) {
		return p.Waiting()
	}
	return max(n, 0)
}

func (p *port) Close() error {
	if p.poller != nil {
		p.unwatch()
	}
	p.bound.Unlink()
	return os.NewSyscallError("close", unix.Close(p.fd))
}

func (p *port) unwatch() {
	p.poller.unregister(p.fd, p.slot)
	p.ready = nil
}

func (p *port) notice(uint32) { p.poller.ready.Push(p) }

func (p *port) serve() {
	if p.ready != nil {
		p.ready()
	}
}
