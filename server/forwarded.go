package server

import (
	"net"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/reactor"
)

// forwardedClient returns the client that a trusted proxy named, or nil.
func (r *request) forwardedClient() *net.TCPAddr {
	proxies := &r.service.cfg.Proxies
	if proxies.Empty() || !proxies.Has(r.transport.remoteAddr()) {
		return nil
	}
	if client := proxies.Client(r.transport.headerList("X-Forwarded-For")); client.IsValid() {
		return net.TCPAddrFromAddrPort(client)
	}
	return nil
}

// dedicate gives a connection that leaves HTTP the address of its forwarded client, if it has one.
func dedicate(c *reactor.Conn, client *net.TCPAddr) {
	if client != nil {
		seam.Open(c.Loop()).Relay(c, c.LocalAddr(), client)
	}
}
