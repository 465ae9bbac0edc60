package gnetcompat

import (
	"fmt"
	"io"
	"math"
	"os"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/server"
)

// errPeerFinished is what gnet gives OnClose after the peer's FIN.
var errPeerFinished = os.NewSyscallError("read", io.EOF)

func (c *conn) onOpen(socket *server.Conn[conn], loop *eventLoop) {
	c.socket, c.raw, c.loop = socket, seam.Open(socket).Raw, loop
	c.local, c.remote = socket.LocalAddr(), socket.RemoteAddr()
	greeting, action := loop.adapter.handler.OnOpen(c)
	if len(greeting) > 0 {
		_, _ = c.Write(greeting) // OnClose reports a failure
	}
	c.act(action)
}

func (c *conn) onData(p []byte) error {
	// A handler that answers with AsyncWrite would otherwise fill the queue from many connections in one turn.
	for c.loop.crowded() {
		if err := c.yield(); err != nil {
			return err
		}
	}
	if c.over() {
		return nil
	}
	c.receive(p)
	if c.InboundBuffered() > 0 {
		if err := c.catchUp(); err != nil {
			return err
		}
	}
	if limit := c.loop.adapter.cfg.MaxInbound; c.InboundBuffered() > limit {
		c.close(fmt.Errorf("%w: OnTraffic left more than MaxInbound, %d bytes", server.ErrFrameTooLarge, limit))
		c.keepInput()
	}
	return nil
}

func (c *conn) receive(p []byte) {
	defer c.keepInput() // p is only borrowed, even if the handler panics
	c.add(p)
	c.traffic()
}

func (c *conn) traffic() {
	if !c.over() {
		c.act(c.loop.adapter.handler.OnTraffic(c))
	}
}

func (c *conn) act(action gnet.Action) {
	switch action {
	case gnet.Close:
		c.close(nil)
	case gnet.Shutdown:
		c.loop.adapter.shutDown()
	}
}

func (c *conn) onEnd() error {
	if err := c.catchUp(); err != nil {
		return err
	}
	c.close(errPeerFinished)
	c.keepInput()
	return nil
}

// catchUp awaits the calls that are queued, and their successors for as long as they
// consume input. Some handlers take one message at a time and Wake themselves for the next.
func (c *conn) catchUp() error {
	for before := math.MaxInt; c.queued.Load() > 0 && c.InboundBuffered() < before; {
		before = c.InboundBuffered()
		if err := c.yield(); err != nil {
			return err
		}
	}
	return nil
}

// yield holds back further input until the calls now queued on the loop have run.
func (c *conn) yield() error {
	c.yielding = true
	defer func() { c.yielding = false }()
	return c.loop.awaitQueued(c.socket.Task())
}
