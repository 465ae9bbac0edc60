package trustedproxy

import (
	"net/netip"
	"strings"
)

// Client finds the client in an X-Forwarded-For list that a trusted peer sent. Each proxy
// appends its own peer, so an entry is believed only if all to its right are proxies. At a malformed
// one the walk ends with the last that it believed; if there is none, the result is not valid.
func (p *Proxies) Client(forwardedFor string) (client netip.AddrPort) {
	for {
		comma := strings.LastIndexByte(forwardedFor, ',')
		hop := parseHop(strings.TrimSpace(forwardedFor[comma+1:]))
		if !hop.IsValid() {
			return client
		}
		if comma < 0 || !p.hasIP(hop.Addr()) {
			return hop
		}
		client, forwardedFor = hop, forwardedFor[:comma]
	}
}

func parseHop(entry string) netip.AddrPort {
	if ip, err := netip.ParseAddr(unbracket(entry)); err == nil {
		return netip.AddrPortFrom(plain(ip), 0)
	}
	hop, _ := netip.ParseAddrPort(entry) // a failure leaves it invalid
	return netip.AddrPortFrom(plain(hop.Addr()), hop.Port())
}
