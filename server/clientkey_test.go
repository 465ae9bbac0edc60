package server

import (
	"net"
	"net/netip"
	"testing"
)

func TestClientKey(t *testing.T) {
	for address, want := range map[string]string{
		"192.0.2.7:1":             "192.0.2.7/32",
		"[::ffff:192.0.2.7]:2":    "192.0.2.7/32",
		"[2001:db8:0:1:2::3]:4":   "2001:db8:0:1::/64",
		"[fe80::1:2:3:4%eth0]:80": "fe80::/64",
	} {
		if got := clientKey(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))); got.String() != want {
			t.Errorf("%s: got %v, want %s", address, got, want)
		}
	}
	if got := clientKey(&net.UnixAddr{}); got != (netip.Prefix{}) {
		t.Errorf("a Unix client's key is %v", got)
	}
}
