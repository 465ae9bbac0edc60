//go:build !linux

package sockets

import (
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// Destination returns the local address that a datagram arrived at, if its control messages tell it, and whether that is a multicast one.
func Destination(control []byte) (local netip.Addr, broadcast bool) {
	var v4 ipv4.ControlMessage
	var v6 ipv6.ControlMessage
	_, _ = v4.Parse(control), v6.Parse(control) // each skips the other's
	local, ok := netip.AddrFromSlice(v6.Dst)
	if !ok {
		local, _ = netip.AddrFromSlice(v4.Dst)
	}
	return local.Unmap(), local.IsMulticast()
}
