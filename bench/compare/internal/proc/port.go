//go:build linux

package proc

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// ReservePort is for a server that cannot say which free port it got. Until release, the
// kernel gives the port to nobody else, and a listener with SO_REUSEADDR can still bind it.
func ReservePort() (port int, release func(), err error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, fmt.Errorf("reserve a port: %w", err)
	}
	release = func() { _ = unix.Close(fd) }
	bindErr := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	reuseErr := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	name, err := unix.Getsockname(fd)
	if err := errors.Join(bindErr, reuseErr, err); err != nil {
		release()
		return 0, nil, fmt.Errorf("reserve a port: %w", err)
	}
	return name.(*unix.SockaddrInet4).Port, release, nil
}
