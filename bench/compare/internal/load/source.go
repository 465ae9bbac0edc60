//go:build linux

package load

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// Source is the N of a client address 127.0.0.N. Each has its own ephemeral
// ports. Zero leaves the choice to the kernel.
type Source byte

// manySources spreads the connections of a client that opens them without pause.
const manySources = 16

func nthSource(n int) Source { return Source(2 + n%manySources) }

// bind leaves the port for connect to choose, which is far quicker among many sockets.
func (s Source) bind(fd int) error {
	if s == 0 {
		return nil
	}
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1); err != nil {
		return err
	}
	return unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, byte(s)}})
}

// control is bind for a net.Dialer.
func (s Source) control(_, _ string, raw syscall.RawConn) error {
	var bindErr error
	err := raw.Control(func(fd uintptr) { bindErr = s.bind(int(fd)) })
	return errors.Join(err, bindErr)
}
