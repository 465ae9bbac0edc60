package reactor

import (
	"bytes"
	"net"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/reactor/internal/tlsstream"
)

// relayed is a stream from a proxy, with the addresses of the connection that the proxy accepted.
type relayed struct {
	driver.Stream
	local, remote net.Addr
}

func (r *relayed) LocalAddr() net.Addr  { return r.local }
func (r *relayed) RemoteAddr() net.Addr { return r.remote }
func (r *relayed) InterruptSend() int   { return driver.InterruptSend(r.Stream) }

// socket returns the stream with its optional methods in view.
func (c *Conn) socket() driver.Stream {
	if r, ok := c.stream.(*relayed); ok {
		return r.Stream
	}
	return c.stream
}

// isRelayed reports whether a proxy gave c's addresses, before or after its handshake.
func (c *Conn) isRelayed() bool {
	stream := c.stream
	if encrypted, isTLS := stream.(*tlsstream.Stream); isTLS {
		stream = encrypted.Stream
	}
	_, ok := stream.(*relayed)
	return ok
}

// replay gives the handler, or the handshake that was begun, bytes that were read before its time.
func (c *Conn) replay(p []byte) {
	switch encrypted, isTLS := c.socket().(*tlsstream.Stream); {
	case len(p) == 0 || c.closing():
	case isTLS && encrypted.Handshaking():
		encrypted.Replay(p)
	case c.is(paused):
		c.ensureCold().withheld = bytes.Clone(p)
	default:
		c.guarded(func() { c.handler.OnData(c, p) })
	}
}

// withholding reports whether replayed bytes wait for Resume. Nothing is read meanwhile, or it would overtake them.
func (c *Conn) withholding() bool { return c.cold != nil && c.cold.withheld != nil }

func (c *Conn) replayWithheld() {
	c.core().Pend(seam.Func(func() {
		p := c.cold.withheld
		c.cold.withheld = nil
		c.replay(p)
		c.updateReading()
	}))
}
