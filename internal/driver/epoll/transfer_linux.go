package epoll

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// transfer is one read or one write that does not block, and then its result.
type transfer struct {
	buf   []byte
	fd    int32
	n     int32
	errno unix.Errno
	// corked keeps a short segment back until the next write or the FIN.
	corked bool
}

// direction is how to ask for a transfer, of the kernel directly or through a ring.
type direction struct {
	call   uintptr
	opcode uint8
	flags  uint32
}

var (
	inward  = direction{unix.SYS_RECVFROM, opReceive, unix.MSG_DONTWAIT}
	outward = direction{unix.SYS_SENDTO, opSend, unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL}
)

func (t *transfer) perform(d direction) {
	n, _, errno := unix.RawSyscall6(d.call, uintptr(t.fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(t.buf))), uintptr(len(t.buf)), uintptr(t.flags(d)), 0, 0)
	t.n, t.errno = max(int32(n), 0), errno
}

func (t *transfer) flags(d direction) uint32 {
	if t.corked {
		return d.flags | unix.MSG_MORE
	}
	return d.flags
}

func (t *transfer) filled() bool { return int(t.n) == len(t.buf) }

// failed tells a broken socket from one that is only to be tried again.
func (t *transfer) failed() bool { return isFailure(t.errno) }

func isFailure(errno unix.Errno) bool {
	return errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR
}
