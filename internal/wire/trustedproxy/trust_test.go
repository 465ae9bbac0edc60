package trustedproxy

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
)

func mustParse(t *testing.T, lists ...string) *Proxies {
	t.Helper()
	p, err := Parse(lists)
	if err != nil {
		t.Fatal(err)
	}
	return &p
}

func peer(ip string) net.Addr {
	if ip == "unix" {
		return &net.UnixAddr{Net: "unix"}
	}
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(ip), 1))
}

func TestEntriesAreReadAsPeopleWriteThem(t *testing.T) {
	for list, peers := range map[string]struct{ in, out string }{
		"10.0.0.0/8":                    {"10.255.0.1 ::ffff:10.0.0.1", "11.0.0.1 ::a00:1 unix"},
		" 10.1.2.3 / 8\n":               {"10.0.0.1", "11.1.2.3"},
		"192.0.2.1":                     {"192.0.2.1", "192.0.2.2"},
		"192.0.2.1,[::1], UNIX ,":       {"192.0.2.1 ::1 unix", "::2"},
		"192.0.2.1\t192.0.2.3":          {"192.0.2.1 192.0.2.3", "192.0.2.2"},
		"[2001:DB8::1]/32 [ FE80::/10]": {"2001:db8:1:: fe80::1%eth0", "2001:db9::"},
		"::ffff:10.0.0.0/104":           {"10.0.0.1", "11.0.0.1"},
		"::ffff:10.0.0.1":               {"10.0.0.1", "10.0.0.2"},
		"::/0":                          {"::1", "10.0.0.1 ::ffff:10.0.0.1"},
		" , ":                           {"", "127.0.0.1 unix"},
	} {
		p := mustParse(t, list)
		for want, ips := range map[bool]string{true: peers.in, false: peers.out} {
			for ip := range strings.FieldsSeq(ips) {
				if p.Has(peer(ip)) != want {
					t.Errorf("%q has %s: want %v", list, ip, want)
				}
			}
		}
		if p.Empty() != (peers.in == "") {
			t.Errorf("%q is empty: %v", list, p.Empty())
		}
	}
}

func TestEveryBadEntryIsNamed(t *testing.T) {
	bad := []string{"proxy.test", "10.0.0.0/33", "10.0.0.0/", "/8", "10.0.0", "010.0.0.1", "10.0.0.1:80", "[::1", "fe80::1%eth0", "*"}
	_, err := Parse([]string{"::1", strings.Join(bad, ", ")})
	for _, entry := range bad {
		if err == nil || !strings.Contains(err.Error(), strconv.Quote(entry)) {
			t.Errorf("%s is missing from %v", entry, err)
		}
	}
}

func TestClientIsTheLastEntryThatIsNoProxy(t *testing.T) {
	p := mustParse(t, "10.0.0.0/8")
	nobody := netip.AddrPort{}.String()
	for list, want := range map[string]string{
		"192.0.2.1":                         "192.0.2.1:0",
		"198.51.100.1, 192.0.2.1,10.0.0.1":  "192.0.2.1:0",
		"10.0.0.9, 192.0.2.1, 10.0.0.1":     "192.0.2.1:0",
		"10.0.0.3, 10.0.0.2, 10.0.0.1":      "10.0.0.3:0",
		"junk,\t192.0.2.1:81 , 10.0.0.1:82": "192.0.2.1:81",
		"2001:db8::1, ::ffff:10.0.0.1":      "[2001:db8::1]:0",
		"[2001:DB8::1]":                     "[2001:db8::1]:0",
		"[fe80::1%any text]:81":             "[fe80::1]:81",
		"192.0.2.1, unknown, 10.0.0.1":      "10.0.0.1:0",
		"192.0.2.1,, 10.0.0.1":              "10.0.0.1:0",
		"192.0.2.1, 192.0.2.2:65536":        nobody,
		"192.0.2.1 192.0.2.2":               nobody,
		"192.0.2.1,":                        nobody,
		"":                                  nobody,
	} {
		if got := p.Client(list); got.String() != want {
			t.Errorf("%q gave %v, want %s", list, got, want)
		}
	}
}
