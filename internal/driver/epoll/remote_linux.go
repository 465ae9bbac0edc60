package epoll

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ipv4Address is the usual kind of remote address, which a stream holds without an allocation.
type ipv4Address struct {
	ip   [4]byte
	port uint16
}

func newStream(fd int, remote unix.Sockaddr) *stream {
	s := &stream{fd: int32(fd)}
	if address, ok := remote.(*unix.SockaddrInet4); ok {
		s.ipv4 = ipv4Address{address.Addr, uint16(address.Port)}
		return s
	}
	_, isIPv6 := remote.(*unix.SockaddrInet6)
	s.otherRemote, s.isUnix = new(remote), !isIPv6
	return s
}

// acceptedStream decodes the address that accept gave, as a TCP socket that was reset no longer knows its peer.
func acceptedStream(fd int, raw *unix.RawSockaddrInet6) *stream {
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&raw.Port))[:])
	switch ip := netip.AddrFrom16(raw.Addr); {
	case raw.Family == unix.AF_INET:
		return &stream{fd: int32(fd), ipv4: ipv4Address{(*unix.RawSockaddrInet4)(unsafe.Pointer(raw)).Addr, port}}
	case raw.Family != unix.AF_INET6:
		return unixStream(fd)
	case ip.Is4In6():
		return &stream{fd: int32(fd), ipv4: ipv4Address{ip.As4(), port}}
	default:
		return newStream(fd, &unix.SockaddrInet6{Port: int(port), Addr: raw.Addr, ZoneId: raw.Scope_id})
	}
}

func unixStream(fd int) *stream {
	peer, _ := unix.Getpeername(fd) // a Unix socket never forgets it
	return newStream(fd, peer)
}

func (s *stream) remote() unix.Sockaddr {
	if s.otherRemote != nil {
		return *s.otherRemote
	}
	return &unix.SockaddrInet4{Addr: s.ipv4.ip, Port: int(s.ipv4.port)}
}
