package server

import (
	"net"

	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
)

// forwardedClient returns the client that a trusted proxy named, or nil. It looks
// only once, since an http.Handler may change the fields of an HTTP/2 request.
func (r *Request) forwardedClient() *net.TCPAddr {
	if proxies := &r.service.cfg.proxies; !proxies.Empty() && !r.soughtClient {
		if r.soughtClient = true; proxies.Has(r.transport.remoteAddr()) {
			if client := proxies.Client(r.transport.headerList("X-Forwarded-For")); client.IsValid() {
				r.client = net.TCPAddrFromAddrPort(client)
			}
		}
	}
	return r.client
}

// dedicate gives a connection that leaves HTTP the address of its forwarded client, if it has one.
func dedicate(c *reactor.Conn, client *net.TCPAddr) {
	if client != nil {
		seam.Open(c.Loop()).Relay(c, c.LocalAddr(), client)
	}
}
