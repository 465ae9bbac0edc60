package sockets

import (
	"cmp"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ReusePort lets several sockets listen on one address.
func ReusePort(raw syscall.RawConn) (err error) {
	controlErr := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	return cmp.Or(controlErr, os.NewSyscallError("setsockopt", err))
}
