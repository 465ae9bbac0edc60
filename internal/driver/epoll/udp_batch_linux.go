package epoll

// This file reads and writes batches of datagrams, each with one system call.

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/sockets"
)

const (
	// sendBatch is also the most segments that older kernels take in one packet.
	sendBatch = 64
	// longestSegment fits an Ethernet frame over IPv4, and mostSegmented any packet.
	longestSegment = 1472
	mostSegmented  = 63 << 10
	// udpStride is no power of two; see earlySize.
	udpStride = driver.DatagramRoom + 192
)

// message is the kernel's struct mmsghdr.
type message struct {
	unix.Msghdr
	size uint32
}

// udpScratch is the room that a poller's UDP sockets share. Only the pages that datagrams reach become resident.
type udpScratch struct {
	in       [driver.Batch]message
	inVector [driver.Batch]unix.Iovec
	from     [driver.Batch]envelope
	received [driver.Batch]driver.Datagram
	input    []byte

	out       [sendBatch]message
	outVector [sendBatch]unix.Iovec
	to        [sendBatch]envelope
}

func newUDPScratch() *udpScratch {
	u := &udpScratch{input: make([]byte, driver.Batch*udpStride)}
	for i := range u.in {
		u.inVector[i].Base = &u.input[i*udpStride]
		u.inVector[i].SetLen(driver.DatagramRoom)
		m := &u.in[i]
		m.Iov, m.Iovlen = &u.inVector[i], 1
		m.Name, m.Control = u.from[i].name(), &u.from[i].control[0]
		m.Namelen, m.Controllen = unix.SizeofSockaddrInet6, controlRoom
	}
	return u
}

func (s *udpSocket) transfer(call uintptr, messages []message) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(s.fd), uintptr(unsafe.Pointer(&messages[0])), uintptr(len(messages)), unix.MSG_DONTWAIT, 0, 0)
	return max(int(n), 0), errno
}

// receive reports one batch or one error, and whether more may be waiting.
func (s *udpSocket) receive() (more bool) {
	u := s.poller.udp
	n, errno := s.transfer(unix.SYS_RECVMMSG, u.in[:])
	if errno != 0 {
		if isFailure(errno) {
			s.events.Failed(os.NewSyscallError("read", errno))
		}
		return errno != unix.EAGAIN
	}
	for i := range n {
		m, d := &u.in[i], &u.received[i]
		d.Data = u.input[i*udpStride:][:m.size:m.size]
		d.Peer, d.Truncated = u.from[i].peer(), m.Flags&unix.MSG_TRUNC != 0
		d.Local, d.Broadcast = sockets.Destination(u.from[i].control[:m.Controllen])
		m.Namelen, m.Controllen = unix.SizeofSockaddrInet6, controlRoom
	}
	s.events.Received(u.received[:n])
	return n == driver.Batch || s.connected // there, an ICMP error can also cut a batch short
}

func (s *udpSocket) Send(batch []driver.Datagram) (done int) {
	for done < len(batch) && !s.blocked {
		rest := batch[done:min(done+sendBatch, len(batch))]
		n, errno := s.sendSome(rest)
		if isFailure(errno) {
			n, errno = s.resend(rest, errno)
		}
		if errno == unix.EAGAIN {
			s.blocked = true
			s.watch()
		}
		done += n
	}
	return done
}

// sendSome makes one system call. An error is that of the first message.
func (s *udpSocket) sendSome(batch []driver.Datagram) (sent int, errno unix.Errno) {
	u := s.poller.udp
	for i := range batch {
		u.outVector[i].Base = unsafe.SliceData(batch[i].Data)
		u.outVector[i].SetLen(len(batch[i].Data))
	}
	messages := u.out[:0]
	for i := 0; i < len(batch); {
		segments, e := s.segments(batch[i:]), &u.to[len(messages)]
		m := message{Msghdr: unix.Msghdr{Iov: &u.outVector[i], Control: &e.control[0]}}
		m.SetIovlen(segments)
		if !s.connected {
			m.Name, m.Namelen = e.name(), e.setPeer(batch[i].Peer, s.is6)
		}
		m.SetControllen(e.setControl(&batch[i], segments))
		messages, i = append(messages, m), i+segments
	}
	n, errno := s.transfer(unix.SYS_SENDMMSG, messages)
	for i := range n {
		sent += int(messages[i].Iovlen)
	}
	clear(u.outVector[:len(batch)])
	return sent, errno
}

// segments returns how many of the first datagrams can pass through the kernel as one packet, which
// is cut apart on its way out (UDP_SEGMENT). They need the same addresses and the same size.
func (s *udpSocket) segments(batch []driver.Datagram) int {
	first, size, n := &batch[0], len(batch[0].Data), 1
	if size == 0 || size > s.longestSegment {
		return 1
	}
	for n < len(batch) && (n+1)*size <= mostSegmented && len(batch[n].Data) == size && batch[n].Peer == first.Peer && batch[n].Local == first.Local {
		n++
	}
	return n
}

// resend tries the first datagram again by itself, after errno, and gives up on it if that fails too.
func (s *udpSocket) resend(batch []driver.Datagram, errno unix.Errno) (done int, _ unix.Errno) {
	first := [1]driver.Datagram{batch[0]}
	unsegmentable := s.segments(batch) > 1 && (errno == unix.EINVAL || errno == unix.EMSGSIZE || errno == unix.EIO)
	n, again := s.sendSome(first[:])
	switch {
	case unsegmentable && again == 0: // the path's MTU is smaller, or the device cannot do it
		s.longestSegment = len(first[0].Data) / 2
	case s.connected: // the error was about an earlier datagram, and the kernel reports it only once
		s.events.Failed(os.NewSyscallError("write", errno))
	case isFailure(again) && first[0].Local.IsValid(): // nothing can leave from a multicast address, or from one that was removed
		first[0] = driver.Datagram{Data: first[0].Data, Peer: first[0].Peer}
		n, again = s.sendSome(first[:])
	}
	if isFailure(again) {
		s.events.SendFailed(os.NewSyscallError("write", again))
		return 1, 0
	}
	return n, again
}
