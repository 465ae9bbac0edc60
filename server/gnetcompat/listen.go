package gnetcompat

import (
	"net/netip"
	"strings"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/server"
)

// Listen serves the handler on one of gnet's addresses: "tcp://host:port", "udp://host:port", their forms with
// a 4 or a 6 such as "udp4://:9000", or "unix://PATH". Call it before Run, which reports what is wrong with the address.
func (a *Adapter) Listen(srv *server.Server, address string) *cluster.Listener {
	address = withFamily(strings.TrimSpace(address))
	if scheme, _, found := strings.Cut(strings.ToLower(address), "://"); found && strings.HasPrefix(scheme, "udp") {
		return srv.UDP(address, a.UDPHandler())
	}
	return srv.TCP(address, a.Service())
}

// withFamily keeps "0.0.0.0" to IPv4 and "[::]" to IPv6, as gnet does. Package net would serve both on either.
func withFamily(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	at, err := netip.ParseAddrPort(rest)
	switch ip := at.Addr().Unmap(); {
	case err != nil || !ip.IsUnspecified() || !strings.EqualFold(scheme, "tcp") && !strings.EqualFold(scheme, "udp"):
		return address
	case ip.Is4():
		return scheme + "4://" + rest
	default:
		return scheme + "6://" + rest
	}
}
