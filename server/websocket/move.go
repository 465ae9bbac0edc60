package websocket

import (
	"errors"

	"github.com/gobwas/ws"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/wire/packed"
	"github.com/rota/rota/server"
)

// withMoves passes the handler's Save and Restore, of which it may have either or none, on to h.
func (e *endpoint[S]) withMoves(h server.TCPHandler[Conn[S]]) server.TCPHandler[Conn[S]] {
	h.Name = e.Name
	if e.Save != nil {
		h.Save = func(tcp *server.Conn[Conn[S]]) (server.SavedState, error) {
			defer connOf(tcp).flush()
			return e.Save(connOf(tcp))
		}
	}
	if e.Restore != nil {
		h.Restore = func(tcp *server.Conn[Conn[S]], saved server.SavedState) error { return connOf(tcp).restore(saved) }
	}
	return h
}

// carryOwnState has what this package knows of a connection move with it.
func (e *endpoint[S]) carryOwnState() {
	layer := seam.Open(e.protocol)
	layer.Farewell = ws.MustCompileFrame(ws.NewCloseFrame(ws.NewCloseFrameBody(ws.StatusGoingAway, cluster.ErrDraining.Error())))
	layer.CanMove = func(tcp *server.Conn[Conn[S]]) bool { return !tcp.State.closeSent && !tcp.State.closeQueued.Load() }
	layer.Save = func(tcp *server.Conn[Conn[S]]) []byte { return connOf(tcp).encode() }
	layer.Restore = func(tcp *server.Conn[Conn[S]], state []byte) error {
		tcp.State.endpoint = e
		defer connOf(tcp).keep(0)
		return connOf(tcp).decode(state)
	}
}

// encode is read by other releases, so fields are only ever added, at the end. Compressed fragments have fields
// of their own: a release without compression must refuse the rest of their message, and not take them for plain.
func (c *Conn[S]) encode() []byte {
	var plain, compressed []byte
	if c.compressed {
		compressed = c.fragments()
	} else {
		plain = c.fragments()
	}
	fragmented := c.partial != nil
	b := packed.AppendBools(packed.AppendStrings(nil, c.subprotocol), fragmented && !c.compressed, fragmented && c.binary)
	b = packed.AppendNumbers(packed.AppendStrings(b, plain), c.windowBits)
	return packed.AppendStrings(packed.AppendBools(b, fragmented && c.compressed), compressed)
}

func (c *Conn[S]) decode(state []byte) error {
	r := packed.Reader{Rest: state}
	c.subprotocol = string(r.Bytes())
	fragmented := r.Bool()
	c.binary = r.Bool()
	fragments := r.Bytes()
	if len(r.Rest) > 0 {
		bits := r.Int()
		if bits != 0 && (bits < minWindowBits || bits > maxWindowBits) {
			return packed.ErrMalformed
		}
		c.windowBits, c.compressed = uint8(bits), r.Bool()
		if compressed := r.Bytes(); c.compressed {
			fragmented, fragments = true, compressed
		}
	}
	if fragmented {
		c.partial = &fragments
	}
	return r.Err
}

func (c *Conn[S]) restore(saved server.SavedState) error {
	err := c.endpoint.Restore(c, saved)
	if answer, meant := errors.AsType[*CloseError](err); meant {
		c.fail(answer)
	}
	return err
}
