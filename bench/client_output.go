package bench

import (
	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/reactor"
)

// writePiece bounds the part of a large request that a connection holds a copy of.
const writePiece = 128 << 10

// outbox is what a client has yet to write.
type outbox struct {
	unwritten list.Ring[uint16] // the scripts of requests, of which the first may be partly written
	written   int               // bytes of that one
	control   []byte            // a frame to go between two requests
	full      bool
}

func (c *client) write() {
	for !c.full {
		switch {
		case c.control != nil && c.written == 0:
			c.put(c.control)
			c.control = nil
		case c.unwritten.Len() == 0:
			return
		default:
			c.writePiece()
		}
	}
}

func (c *client) writePiece() {
	rest := c.plan.scripts[c.unwritten.At(0)].request[c.written:]
	if len(rest) > writePiece {
		c.put(rest[:writePiece])
		c.written += writePiece
		return
	}
	c.put(rest)
	c.unwritten.Pop()
	c.written = 0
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
