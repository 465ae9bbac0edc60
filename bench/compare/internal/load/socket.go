//go:build linux

package load

import (
	"errors"
	"fmt"
	"io"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket is a connected, non-blocking descriptor that Go's own poller does not
// watch: a second epoll set would cost something on every packet.
type socket int

// detach closes c and returns its socket.
func (c Conn) detach() (socket, error) {
	defer c.Close()
	raw, err := c.tcp.SyscallConn()
	if err != nil {
		return -1, err
	}
	var fd int
	var dupErr error
	err = raw.Control(func(original uintptr) {
		fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
	})
	if err := errors.Join(err, dupErr); err != nil {
		return -1, err
	}
	return socket(fd), nil
}

// Read returns unix.EAGAIN if nothing has arrived.
func (s socket) Read(p []byte) (int, error) {
	n, errno := transfer(unix.SYS_RECVFROM, int(s), p, 0)
	switch {
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// Write expects all of p to fit: the last batch was answered, so the socket's
// buffer is empty.
func (s socket) Write(p []byte) (int, error) {
	n, errno := transfer(unix.SYS_SENDTO, int(s), p, unix.MSG_NOSIGNAL)
	switch {
	case errno != 0:
		return 0, errno
	case n < len(p):
		return n, fmt.Errorf("a batch of %d bytes does not fit the socket's buffer", len(p))
	}
	return n, nil
}

// readFailure returns nil for a read that merely came too early.
func readFailure(err error) error {
	switch {
	case errors.Is(err, unix.EAGAIN):
		return nil
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%w: closed by the server", ErrLost)
	}
	return fmt.Errorf("%w: %w", ErrLost, err)
}

// transfer calls recvfrom or sendto, which skip the file layer that read and
// write pass through. It cannot block, so the Go scheduler need not be told.
func transfer(call uintptr, fd int, p []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

func threadCPUTime() time.Duration {
	var used unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used); err != nil {
		panic(fmt.Sprintf("load: no CPU clock for this thread: %v", err))
	}
	return time.Duration(used.Nano())
}
