package gnetcompat

import (
	"net"
	"sync/atomic"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/internal/session"
)

// conn is the [gnet.Conn] that a handler sees. Its atomic fields, and those that
// onOpen sets, are for any goroutine. The others are loop-only.
type conn struct {
	socket        *server.Conn[conn]
	raw           *reactor.Conn
	local, remote net.Addr // kept, since OnClose may ask after the socket has gone
	userContext

	inbound
	held                        []gnet.AsyncCallback // of accepted writes, until there is room for more
	readDeadline, writeDeadline deadline

	queued       atomic.Int32 // asynchronous calls that have not run
	closeQueued  atomic.Bool
	resetOnClose atomic.Bool
	yielding     bool // input waits for queued calls

	// Each of these follows the one before.
	finishing bool        // OnClose has been called
	finished  atomic.Bool // and has returned
	gone      bool        // the socket is released

	owesOutput bool // some was unsent when OnClose returned
}

// userContext is the value that a handler attaches to a connection.
type userContext struct{ context atomic.Pointer[any] }

func (u *userContext) Context() any {
	if context := u.context.Load(); context != nil {
		return *context
	}
	return nil
}

func (u *userContext) SetContext(context any) { u.context.Store(&context) }

func (c *conn) LocalAddr() net.Addr       { return c.local }
func (c *conn) RemoteAddr() net.Addr      { return c.remote }
func (c *conn) EventLoop() gnet.EventLoop { return c.loop }

// over reports whether nothing is left to call but OnClose, if that.
func (c *conn) over() bool { return c.finishing || c.closing() }

// closing reports whether the socket was closed or aborted.
func (c *conn) closing() bool { return session.Sockets.Closing(c.raw) }

// full reports whether the output has no room, or takes no more at all.
func (c *conn) full() bool { return session.Sockets.Full(c.raw) }
