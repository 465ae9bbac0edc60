package driver

import (
	"cmp"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Dup returns a copy of fd that child processes do not inherit.
func Dup(fd int) (int, error) {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return copied, os.NewSyscallError("dup", err)
}

// Duplicate returns a descriptor that outlives c and that Go's poller does not watch.
func Duplicate(c syscall.Conn) (fd int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(original uintptr) { fd, err = Dup(int(original)) })
	return fd, cmp.Or(controlErr, err)
}

// Export turns a socket of the system into a descriptor for another process. It takes over s, even if it fails.
func Export(s Socket) (fd int, err error) {
	if plain, ok := s.(Exporter); ok {
		return plain.Descriptor(), nil
	}
	defer s.Close()
	return Duplicate(s.(syscall.Conn))
}
