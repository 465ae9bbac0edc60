package gnetcompat

import (
	"fmt"
	"net"
	"time"

	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"
)

// Fd has no descriptor to give: that is the driver's own.
func (*conn) Fd() int { return -1 }

func (*conn) Dup() (int, error) { return -1, gneterrors.ErrUnsupportedOp }

func (c *conn) SetReadBuffer(size int) error {
	return c.setBuffer("SetReadBuffer", size, c.raw.SetReadBuffer)
}

func (c *conn) SetWriteBuffer(size int) error {
	return c.setBuffer("SetWriteBuffer", size, c.raw.SetWriteBuffer)
}

func (c *conn) setBuffer(method string, size int, set func(int) error) error {
	if size < 0 {
		return fmt.Errorf("%s(%d): %w", method, size, gneterrors.ErrNegativeSize)
	}
	return c.setOption(method, func() error { return set(size) })
}

func (c *conn) SetNoDelay(noDelay bool) error {
	return c.setOption("SetNoDelay", func() error { return c.socket.SetNoDelay(noDelay) })
}

// SetLinger tells only zero, which makes closing a reset, from the rest.
func (c *conn) SetLinger(seconds int) error {
	if c.finished.Load() {
		return net.ErrClosed
	}
	c.resetOnClose.Store(seconds == 0)
	return nil
}

func (c *conn) SetKeepAlivePeriod(period time.Duration) error {
	return c.SetKeepAlive(true, period, period, 1)
}

// SetKeepAlive uses idle for the interval too, and leaves the count of probes as it is.
func (c *conn) SetKeepAlive(enabled bool, idle, interval time.Duration, probes int) error {
	switch _, unix := c.local.(*net.UnixAddr); {
	case unix:
		return gneterrors.ErrUnsupportedOp
	case !enabled:
		idle = 0
	case min(idle, interval) < time.Second || probes < 1:
		return fmt.Errorf("keep-alive after %v, every %v, %d times: it needs at least a second and one probe", idle, interval, probes)
	}
	return c.setOption("SetKeepAlive", func() error { return c.socket.SetKeepAlive(idle) })
}

// setOption queues set, since gnet allows it from any goroutine. So the kernel's refusal can only be logged.
func (c *conn) setOption(method string, set func() error) error {
	if c.finished.Load() {
		return net.ErrClosed
	}
	return c.post(0, func() {
		if err := set(); err != nil && !c.over() {
			c.loop.rota.Logger().Warn("a socket option was refused", "method", method, "remote", c.remote, "error", err)
		}
	})
}
