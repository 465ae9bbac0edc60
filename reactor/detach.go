package reactor

import (
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/reactor/internal/tlsstream"
)

func (c *Conn) canDetach() bool {
	encrypted, isTLS := c.socket().(*tlsstream.Stream)
	return c.in != inputEnded && c.writable() && (!isTLS || encrypted.CanDetach())
}

// detachWithOutput is detach that does not wait for the peer to read: what is unsent goes with the socket.
func (c *Conn) detachWithOutput(then func(driver.Detached)) bool {
	var unsent []byte
	if !c.detach(func(d driver.Detached) {
		d.Unsent = unsent
		then(d)
	}) {
		return false
	}
	c.output.Skip(driver.InterruptSend(c.stream))
	unsent = c.output.MoveTo(nil, c.output.Len())
	c.finish()
	return true
}

// detach is Close that sends no FIN: once the output has left, the socket goes to then, just before
// OnClose. If the connection fails first, then is not called. It reports false if c cannot be detached.
func (c *Conn) detach(then func(driver.Detached)) bool {
	if !c.canDetach() {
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
	d := driver.Detached{Remote: c.RemoteAddr(), ReadTimeout: c.readDue}
	if c.isRelayed() {
		d.Local = c.LocalAddr()
	}
	c.Loop().offLoop.mu.Lock()
	d.Socket, d.Unread = c.stream.Detach()
	c.Loop().offLoop.mu.Unlock()
	c.cold.detached(d)
}

// watch has the poller adopt a socket, which may be one that was detached with its TLS.
func (l *Loop) watch(socket driver.Socket, events driver.Events) (driver.Stream, error) {
	if encrypted, isTLS := socket.(*tlsstream.Socket); isTLS {
		return l.tlsHost.Adopt(l.poller, encrypted, events)
	}
	return l.poller.Adopt(socket, events)
}
