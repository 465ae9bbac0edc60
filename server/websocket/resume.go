package websocket

import (
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// Resume is [Conn.Subscribe] for a client that keeps its place in a topic with a
// history; see [server.Conn.Resume]. It is loop-only, and never awaits.
func (c *Conn[S]) Resume(topics *server.Topics, topic, after string) error {
	if c.onLoop() && c.closeSent {
		return reactor.ErrClosed
	}
	return c.tcp.Resume(topics, topic, after)
}
