package sockets

import (
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Destination returns the local address that a datagram arrived at, if its control messages tell it, and whether
// it was sent to a broadcast or multicast address. control must be aligned. Package unix would allocate for this.
func Destination(control []byte) (local netip.Addr, broadcast bool) {
	for len(control) >= unix.CmsgLen(0) {
		h := (*unix.Cmsghdr)(unsafe.Pointer(&control[0]))
		if int(h.Len) < unix.CmsgLen(0) || int(h.Len) > len(control) {
			break
		}
		switch data := control[unix.CmsgLen(0):h.Len]; {
		case h.Level == unix.IPPROTO_IP && h.Type == unix.IP_PKTINFO && len(data) >= unix.SizeofInet4Pktinfo:
			info := (*unix.Inet4Pktinfo)(unsafe.Pointer(&data[0]))
			if info.Spec_dst == [4]byte{} { // it arrived before the option was set
				return netip.AddrFrom4(info.Addr), false
			}
			return netip.AddrFrom4(info.Spec_dst), info.Spec_dst != info.Addr
		case h.Level == unix.IPPROTO_IPV6 && h.Type == unix.IPV6_PKTINFO && len(data) >= unix.SizeofInet6Pktinfo:
			local = netip.AddrFrom16((*unix.Inet6Pktinfo)(unsafe.Pointer(&data[0])).Addr).Unmap()
		}
		control = control[min(unix.CmsgSpace(int(h.Len)-unix.CmsgLen(0)), len(control)):]
	}
	return local, local.IsMulticast()
}
