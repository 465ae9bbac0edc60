package sockets

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
)

func FuzzDestination(f *testing.F) {
	f.Add(unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: [4]byte{127, 0, 0, 1}, Addr: [4]byte{127, 255, 255, 255}}))
	f.Add(append(unix.UnixRights(1), unix.PktInfo6(&unix.Inet6Pktinfo{Addr: netip.IPv6Loopback().As16()})...))
	f.Fuzz(func(t *testing.T, input []byte) {
		control := append(make([]byte, 0, len(input)+64), input...) // which aligns it
		local, _ := Destination(control)
		messages, err := unix.ParseSocketControlMessage(control)
		if err != nil {
			return
		}
		told := false
		for _, m := range messages {
			told = told || m.Header.Level == unix.IPPROTO_IP && m.Header.Type == unix.IP_PKTINFO && len(m.Data) >= unix.SizeofInet4Pktinfo ||
				m.Header.Level == unix.IPPROTO_IPV6 && m.Header.Type == unix.IPV6_PKTINFO && len(m.Data) >= unix.SizeofInet6Pktinfo
		}
		if local.IsValid() != told || local.Is4In6() {
			t.Errorf("got %v from %+v", local, messages)
		}
	})
}
