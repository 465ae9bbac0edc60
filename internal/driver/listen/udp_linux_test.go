package listen_test

import (
	"net"
	"testing"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
)

func bindUDP(t *testing.T, at driver.Address) *listen.UDP {
	t.Helper()
	u, err := listen.BindUDP(at)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { u.Close() })
	_ = u.SetDeadline(time.Now().Add(10 * time.Second))
	return u
}

// Every socket on a broadcast address gets a copy of each datagram, which each worker would then handle.
func TestUDPIsSharedAmongWorkersUnlessItsAddressIsABroadcastOne(t *testing.T) {
	for address, want := range map[string]bool{"127.255.255.255:0": false, "127.0.0.255:0": true, "127.0.0.1:0": true, ":0": true} {
		if got := bindUDP(t, driver.Address{Network: "udp", Name: address, Sharing: driver.FirstShared}).Shared(); got != want {
			t.Errorf("%s: shared is %v", address, got)
		}
	}
}

func TestUDPOnAMulticastAddressJoinsTheGroup(t *testing.T) {
	// The group's scope is one interface, so nothing leaves the machine.
	group := &net.UDPAddr{IP: net.ParseIP("ff01::114"), Zone: multicastInterface()}
	if group.Zone == "" {
		t.Skip("this machine has no IPv6 multicast")
	}
	u := bindUDP(t, driver.Address{Network: "udp", Name: group.String(), Sharing: driver.FirstShared})
	group.Port = u.Addr().(*net.UDPAddr).Port
	if _, err := bindUDP(t, driver.Address{Network: "udp", Name: ":0"}).WriteTo([]byte("anybody?"), group); err != nil {
		t.Fatal(err)
	}
	if _, err := u.Read(make([]byte, 16)); err != nil {
		t.Errorf("bound to %v: %v", u.Addr(), err)
	}
}

// multicastInterface returns the name of one that has IPv6, or "".
func multicastInterface() string {
	all, _ := net.Interfaces()
	for _, i := range all {
		if probe, err := net.Dial("udp6", "[ff01::114%"+i.Name+"]:9"); err == nil { // this sends nothing
			probe.Close()
			return i.Name
		}
	}
	return ""
}
