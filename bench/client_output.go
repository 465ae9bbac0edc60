package bench

import (
	"github.com/gobwas/ws"

	"github.com/rota/rota/reactor"
)

// writePiece bounds the part of a large request that a connection holds a copy of.
const writePiece = 128 << 10

// outbox is what a client has yet to write.
type outbox struct {
	unwritten int    // requests, of which the first may be partly written
	written   int    // bytes of that one
	control   []byte // a frame to go between two requests
	full      bool
}

func (c *client) write() {
	for request := c.plan.request; !c.full; {
		switch {
		case c.control != nil && c.written == 0:
			c.put(c.control)
			c.control = nil
		case c.unwritten == 0:
			return
		case len(request)-c.written > writePiece:
			c.put(request[c.written:][:writePiece])
			c.written += writePiece
		default:
			c.put(request[c.written:])
			c.unwritten, c.written = c.unwritten-1, 0
		}
	}
}

func (c *client) put(p []byte) { c.full = !c.writeTo(c.conn, p) }

func (w *worker) writeTo(conn *reactor.Conn, p []byte) (more bool) {
	more, err := conn.Write(p)
	if err == nil { // OnClose reports an error
		w.counters.bytesSent += int64(len(p))
	}
	return more
}

// pong replaces one that is still waiting, as RFC 6455 allows.
func (c *client) pong(payload []byte) {
	c.control = clientFrame(ws.OpPong, payload)
	c.write()
}

func (c *client) OnDrain(*reactor.Conn) {
	if _, running := c.clock(); running {
		c.full = false
		c.write()
	}
}
