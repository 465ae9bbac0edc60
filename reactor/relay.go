package reactor

import (
	"net"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/secure"
)

// relayed is a stream from a proxy, with the addresses of the connection that the proxy accepted.
type relayed struct {
	driver.Stream
	local, remote net.Addr
}

func (r *relayed) LocalAddr() net.Addr  { return r.local }
func (r *relayed) RemoteAddr() net.Addr { return r.remote }

// socket returns the stream with its optional methods in view.
func (c *Conn) socket() driver.Stream {
	if r, ok := c.stream.(*relayed); ok {
		return r.Stream
	}
	return c.stream
}

// replay gives the handler, or the handshake that was begun, bytes that were read before its time.
func (c *Conn) replay(p []byte) {
	switch encrypted, isTLS := c.stream.(*secure.Stream); {
	case len(p) == 0 || c.is(closing|closed):
	case isTLS:
		encrypted.Replay(p)
	default:
		c.guarded(func() { c.handler.OnData(c, p) })
	}
}
