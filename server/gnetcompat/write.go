package gnetcompat

import (
	"bytes"
	"io"
	"net"

	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/reactor"
)

// Write ends the connection if it fails, as under gnet, so that no stream goes on with a gap in it.
func (c *conn) Write(p []byte) (int, error) {
	if !c.loop.onLoop() {
		return c.writeOffLoop(p)
	}
	if !c.finished.Load() && c.writeDeadline.passed() {
		c.fail(reactor.ErrWriteTimeout)
		return 0, reactor.ErrWriteTimeout
	}
	if _, err := c.socket.Write(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *conn) Writev(parts [][]byte) (total int, err error) {
	if !c.loop.onLoop() {
		return c.writeOffLoop(bytes.Join(parts, nil))
	}
	for _, p := range parts {
		if _, err := c.Write(p); err != nil {
			return total, err
		}
		total += len(p)
	}
	return total, nil
}

// writeOffLoop goes behind any asynchronous calls that are queued.
func (c *conn) writeOffLoop(p []byte) (n int, err error) {
	if c.finished.Load() || c.closeQueued.Load() {
		return 0, net.ErrClosed
	}
	if c.queued.Load() > 0 {
		err = c.AsyncWrite(p, nil)
	} else {
		_, err = c.socket.Write(p) // which the loop takes before its own next write or close
	}
	if err != nil {
		c.closeLater(err)
		return 0, err
	}
	return len(p), nil
}

func (c *conn) ReadFrom(r io.Reader) (int64, error) { return buffer.Copy(c, r) }

func (c *conn) Flush() error {
	if c.loop.onLoop() { // otherwise the loop sends each write as it takes it
		c.raw.Flush()
	}
	if c.finished.Load() || c.loop.onLoop() && c.closing() {
		return net.ErrClosed
	}
	return nil
}

func (c *conn) OutboundBuffered() int { return c.raw.Buffered() }

func (*conn) SendTo([]byte, net.Addr) (int, error) { return 0, gneterrors.ErrUnsupportedOp }
