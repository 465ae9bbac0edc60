package epoll

import (
	"cmp"
	"net"
	"os"
	"slices"
	"unsafe"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/sockets"
)

// stream is a socket before it is adopted and a stream after, in one allocation of 64 bytes.
type stream struct {
	poller      *poller
	events      driver.Events  // nil once nothing more may be reported
	early       *transfer      // read with its batch, and not yet reported
	otherRemote *unix.Sockaddr // nil if it is ipv4
	fd, slot    int32
	ipv4        ipv4Address
	isUnix      bool

	reading, blocked   bool // what the owner waits for
	readable, writable bool // what the kernel has signalled
	exhaustive, broken bool
	finUnreported      bool
	sendWasReset       bool // the kernel says so only once, and a read then ends as at a FIN
	queued             bool
	held               bool // early is a copy, from an earlier turn
}

func (s *stream) notice(events uint32) {
	const hangUp = unix.EPOLLHUP | unix.EPOLLERR
	if events&(unix.EPOLLIN|unix.EPOLLRDHUP|hangUp) != 0 {
		s.readable = true
	}
	if events&(unix.EPOLLOUT|hangUp) != 0 {
		s.writable = true
	}
	if events&(unix.EPOLLRDHUP|unix.EPOLLPRI|hangUp) != 0 {
		// A short read stops before a FIN or urgent data, and no further edge will come.
		s.exhaustive = true
	}
	if events&unix.EPOLLRDHUP != 0 {
		s.finUnreported = true
	}
	if events&unix.EPOLLERR != 0 {
		s.broken = true
	}
	s.schedule()
}

func (s *stream) schedule() {
	if !s.queued && (s.reading && s.readable || s.blocked && s.writable || s.broken || s.finUnreported) && s.events != nil {
		s.queued = true
		s.poller.ready.Push(s)
	}
}

func (s *stream) serve() {
	if s.early != nil && !s.held && !s.mayRead() {
		s.hold()
	}
	if s.mayRead() {
		s.read()
	} else if s.events != nil && s.broken {
		code, _ := unix.GetsockoptInt(int(s.fd), unix.SOL_SOCKET, unix.SO_ERROR)
		s.fail("read", cmp.Or(unix.Errno(code), unix.ECONNRESET))
	} else if s.events != nil && s.finUnreported {
		s.finUnreported = false
		s.events.Ending()
	}
	if s.events != nil && s.blocked && s.writable {
		s.blocked = false
		s.events.Sent(0)
	}
	s.queued = false
	s.schedule()
}

func (s *stream) fail(op string, errno unix.Errno) {
	events := s.events
	s.events = nil
	events.Failed(os.NewSyscallError(op, errno))
}

func (s *stream) SetEvents(events driver.Events) { s.events = events }

func (s *stream) SetReading(on bool) {
	s.reading = on
	s.schedule()
}

func (s *stream) Send(bufs [][]byte) (int, error) {
	return s.noteSend(s.send(bufs))
}

func (s *stream) noteSend(n, size int, errno unix.Errno) (int, error) {
	if isFailure(errno) && s.reading && s.HasInput() {
		// What the peer said before it left, such as a refusal of an upload, is reported before the failure.
		s.sendWasReset = errno != unix.EPIPE
		s.notice(unix.EPOLLERR)
		return 0, nil
	}
	if isFailure(errno) {
		return 0, os.NewSyscallError("write", errno)
	}
	if n < size {
		// Only EAGAIN promises an edge, so anything else is tried again on the next turn.
		s.blocked, s.writable = true, errno != unix.EAGAIN
		s.schedule()
	}
	return n, nil
}

func (s *stream) send(bufs [][]byte) (n, size int, errno unix.Errno) {
	if len(bufs) == 1 {
		write := transfer{fd: s.fd, buf: bufs[0]}
		write.perform(outward)
		return int(write.n), len(write.buf), write.errno
	}
	vectors := s.poller.vectors[:0]
	for _, p := range bufs {
		vector := unix.Iovec{Base: unsafe.SliceData(p)}
		vector.SetLen(len(p))
		vectors, size = append(vectors, vector), size+len(p)
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(vectors))
	sent, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	clear(vectors)
	s.poller.vectors = vectors
	return max(int(sent), 0), size, errno
}

func (s *stream) CloseWrite() error {
	return rawCall("shutdown", unix.SYS_SHUTDOWN, s.fd, unix.SHUT_WR)
}

func (s *stream) Unsent() int { return sockets.Unsent(uintptr(s.fd)) }

func (s *stream) HasInput() bool {
	return s.early != nil && s.early.n > 0 || sockets.Unread(uintptr(s.fd)) > 0
}

func (s *stream) Retry() { s.notice(unix.EPOLLIN | unix.EPOLLOUT) }

func (s *stream) SetOption(option driver.Option, value int) error {
	switch fd := int(s.fd); {
	case option == driver.ReadBuffer:
		return socket.SetRecvBuffer(fd, value)
	case option == driver.WriteBuffer:
		return socket.SetSendBuffer(fd, value)
	case s.isUnix:
		return nil
	case option == driver.NoDelay:
		return socket.SetNoDelay(fd, value)
	default:
		return setKeepAlive(fd, value)
	}
}

func (s *stream) LocalAddr() net.Addr {
	local, _ := unix.Getsockname(int(s.fd)) // nil once closed
	return socket.SockaddrToTCPOrUnixAddr(local)
}

func (s *stream) RemoteAddr() net.Addr { return socket.SockaddrToTCPOrUnixAddr(s.remote()) }

func (s *stream) Duplicate() (net.Conn, error) {
	fd, err := driver.Dup(int(s.fd))
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	return net.FileConn(file)
}

func (s *stream) Descriptor() int { return int(s.fd) }

// Detach returns a new stream, as other goroutines can still ask this one for its addresses.
func (s *stream) Detach() (_ driver.Socket, unread []byte) {
	loose := &stream{fd: s.fd, ipv4: s.ipv4, otherRemote: s.otherRemote, isUnix: s.isUnix}
	s.poller.unregister(int(s.fd), s.slot)
	s.fd, s.events = -1, nil
	if s.early != nil {
		unread = slices.Clone(s.early.buf[:s.early.n])
	}
	return loose, unread
}

func (s *stream) Release(reset bool) {
	if reset {
		_ = socket.SetLinger(int(s.fd), 0) // failing that, the peer gets a FIN
	}
	s.Close()
}

func (s *stream) Close() error {
	if s.poller != nil {
		s.poller.slots.remove(s.slot)
	}
	fd := s.fd
	s.fd, s.events = -1, nil
	return rawCall("close", unix.SYS_CLOSE, fd, 0)
}

// rawCall is for a call that does not block. An ordinary one wakes the runtime's monitor
// thread, which took a sixth of the time of a server with short connections.
func rawCall(name string, call uintptr, fd int32, argument uintptr) error {
	if _, _, errno := unix.RawSyscall(call, uintptr(fd), argument, 0); errno != 0 {
		return os.NewSyscallError(name, errno)
	}
	return nil
}
