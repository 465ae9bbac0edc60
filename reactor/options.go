package reactor

import (
	"fmt"
	"time"

	"github.com/rota/rota/internal/driver"
)

// SetNoDelay turns Nagle's algorithm off, which is the default, or on again.
// A Unix socket ignores it.
func (c *Conn) SetNoDelay(noDelay bool) error {
	if noDelay {
		return c.setOption(driver.NoDelay, 1)
	}
	return c.setOption(driver.NoDelay, 0)
}

// SetKeepAlive sets the quiet time before TCP probes the peer, and between
// probes, rounded up to seconds. The default is 15 s, and 0 turns probes off.
// A Unix socket ignores it.
func (c *Conn) SetKeepAlive(period time.Duration) error {
	return c.setOption(driver.KeepAlive, int((max(period, 0)+time.Second-1)/time.Second))
}

// SetReadBuffer sets the size of the kernel's receive buffer.
func (c *Conn) SetReadBuffer(bytes int) error { return c.setOption(driver.ReadBuffer, bytes) }

// SetWriteBuffer sets the size of the kernel's send buffer.
func (c *Conn) SetWriteBuffer(bytes int) error { return c.setOption(driver.WriteBuffer, bytes) }

func (c *Conn) setOption(option driver.Option, value int) error {
	switch {
	case value < 0:
		return fmt.Errorf("a socket buffer cannot hold %d bytes", value)
	case !c.onLoop():
		if c.public.Load()&publicShut != 0 {
			return ErrClosed
		}
		c.forward(func() { _ = c.setOption(option, value) }) // nobody is left to hear of a failure
		return nil
	case c.closed():
		return c.closedErr()
	default:
		return c.stream.SetOption(option, value)
	}
}
