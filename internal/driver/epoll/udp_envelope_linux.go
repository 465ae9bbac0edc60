package epoll

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
)

// controlRoom also holds what a systemd unit may have asked for, such as a time stamp.
const controlRoom = 128

// envelope is a datagram's address and control messages in the kernel's format. Package unix would allocate for each.
type envelope struct {
	_       [0]uintptr // aligns control
	control [controlRoom]byte
	address unix.RawSockaddrInet6 // large enough for either family
}

func (e *envelope) name() *byte { return (*byte)(unsafe.Pointer(&e.address)) }

// port is at the same place in both families.
func (e *envelope) port() []byte { return (*[2]byte)(unsafe.Pointer(&e.address.Port))[:] }

func (e *envelope) as4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(&e.address))
}

func (e *envelope) peer() netip.AddrPort {
	port := binary.BigEndian.Uint16(e.port())
	if e.address.Family == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4(e.as4().Addr), port)
	}
	ip := netip.AddrFrom16(e.address.Addr).Unmap()
	if e.address.Scope_id != 0 {
		ip = ip.WithZone(strconv.Itoa(int(e.address.Scope_id)))
	}
	return netip.AddrPortFrom(ip, port)
}

// setPeer returns the address's size. The kernel refuses an IPv6 one on an IPv4 socket.
func (e *envelope) setPeer(to netip.AddrPort, is6 bool) (size uint32) {
	if ip := to.Addr(); ip.Is4() && !is6 {
		*e.as4(), size = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: ip.As4()}, unix.SizeofSockaddrInet4
	} else {
		e.address, size = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: ip.As16(), Scope_id: scopeOf(ip.Zone())}, unix.SizeofSockaddrInet6
	}
	binary.BigEndian.PutUint16(e.port(), to.Port())
	return size
}

func scopeOf(zone string) uint32 {
	if zone == "" {
		return 0
	}
	if index, err := strconv.ParseUint(zone, 10, 32); err == nil {
		return uint32(index)
	}
	if named, err := net.InterfaceByName(zone); err == nil {
		return uint32(named.Index)
	}
	return 0
}

// setControl asks for d's source address, and for segments of its size. It returns the bytes that it used.
func (e *envelope) setControl(d *driver.Datagram, segments int) (size int) {
	switch {
	case d.Local.Is4():
		size = putControl(e, size, unix.IPPROTO_IP, unix.IP_PKTINFO, unix.Inet4Pktinfo{Spec_dst: d.Local.As4()})
	case d.Local.Is6():
		size = putControl(e, size, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, unix.Inet6Pktinfo{Addr: d.Local.As16()})
	}
	if segments > 1 {
		size = putControl(e, size, unix.IPPROTO_UDP, unix.UDP_SEGMENT, uint16(len(d.Data)))
	}
	return size
}

func putControl[T any](e *envelope, at int, level, kind int32, value T) (end int) {
	size := int(unsafe.Sizeof(value))
	h := (*unix.Cmsghdr)(unsafe.Pointer(&e.control[at]))
	h.Level, h.Type = level, kind
	h.SetLen(unix.CmsgLen(size))
	*(*T)(unsafe.Pointer(&e.control[at+unix.CmsgLen(0)])) = value
	return at + unix.CmsgSpace(size)
}
