package exchange

import (
	"net"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

// ForwardedClient returns the client that a trusted proxy named, or nil.
func (r *Request) ForwardedClient() *net.TCPAddr {
	proxies := &r.Service.Cfg.Proxies
	if proxies.Empty() || !proxies.Has(r.Transport.RemoteAddr()) {
		return nil
	}
	if client := proxies.Client(r.Transport.HeaderList("X-Forwarded-For")); client.IsValid() {
		return net.TCPAddrFromAddrPort(client)
	}
	return nil
}

// SetForwardedAddr gives a connection that leaves HTTP the address of its forwarded client, if it has one.
func SetForwardedAddr(c *reactor.Conn, client *net.TCPAddr) {
	if client != nil {
		session.Sockets.Relay(c, c.LocalAddr(), client)
	}
}
