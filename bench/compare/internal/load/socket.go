//go:build linux

package load

import (
	"context"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dialRaw returns a connected, non-blocking descriptor that Go's own poller
// does not watch: a second epoll set would cost something on every packet.
func dialRaw(ctx context.Context, port int) (int, error) {
	conn, err := Dial(ctx, port)
	if err != nil {
		return -1, err
	}
	defer conn.Close()
	raw, err := conn.tcp.SyscallConn()
	if err != nil {
		return -1, err
	}
	var fd int
	var dupErr error
	if err := raw.Control(func(original uintptr) {
		fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
	}); err != nil {
		return -1, err
	}
	return fd, dupErr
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
