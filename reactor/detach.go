package reactor

import (
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
)

// detach is Close that sends no FIN: once the output has left, the socket goes to then, just before
// OnClose. If the connection fails first, then is not called. It reports false if c cannot be detached.
func (c *Conn) detach(then func(seam.Detached)) bool {
	if _, ok := c.socket().(driver.Detacher); !ok || c.in == inputEnded || !c.writable() {
		return false
	}
	c.refuseOffLoopWrites()
	if c.closed() { // those writes overflowed
		return false
	}
	c.move(&c.out, outputDetaching)
	c.moveInput(inputDone)
	c.ensureCold().detached = then
	c.flushLater()
	c.failWaiters()
	return true
}

func (c *Conn) releaseStream() {
	if c.out != outputDetaching {
		c.Loop().offLoop.mu.Lock()
		defer c.Loop().offLoop.mu.Unlock()
		c.stream.Release(c.out == outputAborted)
		return
	}
	d := seam.Detached{Remote: c.RemoteAddr(), ReadTimeout: c.readDue}
	if r, ok := c.stream.(*relayed); ok {
		d.Local = r.local
	}
	c.Loop().offLoop.mu.Lock()
	d.FD, d.Unread, c.cold.cause = c.socket().(driver.Detacher).Detach()
	c.Loop().offLoop.mu.Unlock()
	if c.cold.cause == nil {
		c.cold.detached(d)
	}
}
