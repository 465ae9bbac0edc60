package websocket

// At a stop or a reload, the client goes on sending until it sees the Close frame. So
// messages are handled until its answer arrives. The FIN waits for that answer too, as
// a proxy may take a FIN for the end of both directions.

import (
	"cmp"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

// handlerGrace is how long a stop waits for one call of a handler, unless messages wait behind it.
const handlerGrace = 5 * time.Second

func (c *Conn[S]) drain() {
	c.draining = true
	switch {
	case c.closeSent:
	case c.handling:
		c.after(handlerGrace, c.goAway)
	default:
		c.goAway()
	}
}

func (c *Conn[S]) goAway() {
	if !c.closeSent {
		c.awaitAnswer(answerTime, c.backlog(), false)
		c.sendClose(&CloseError{int(ws.StatusGoingAway), cluster.ErrDraining.Error()})
	}
}

// awaitingAnswer reports whether messages are still handled, though the Close frame was sent.
func (c *Conn[S]) awaitingAnswer() bool { return c.closeSent && !c.discarding }

// backlog is the bytes that are under way in each direction.
type backlog struct {
	unsent, unhandled int
	awaitsMemory      bool
}

func (c *Conn[S]) backlog() backlog {
	return backlog{
		unsent:       c.raw().Buffered() + session.Sockets.Unsent(c.raw()),
		unhandled:    len(skipControlFrames(seam.Open(c.tcp).Unhandled())),
		awaitsMemory: seam.Open(c.tcp).AwaitsMemory(),
	}
}

// awaitAnswer gives up after d, unless something has moved since before or the delay is on this
// side. The drain timeout bounds it all.
func (c *Conn[S]) awaitAnswer(d time.Duration, before backlog, hadGrace bool) {
	c.after(d, func() {
		if c.discarding { // it has answered
			c.dismiss()
			return
		}
		now := c.backlog()
		moved := now.unsent < before.unsent || now.unhandled != before.unhandled
		if moved || before.awaitsMemory || now.awaitsMemory || c.raw().Buffered() > 0 || c.handling && now.unhandled > 0 {
			c.awaitAnswer(answerTime, now, false)
			return
		}
		if grace := tasks.Core(c.raw().Loop().Loop).StallGrace(hadGrace); grace > 0 {
			c.awaitAnswer(grace, now, true)
			return
		}
		if now.unhandled > 0 || c.partial != nil && !c.handling {
			c.cause = cmp.Or(c.cause, reactor.ErrReadTimeout) // a message was cut short
		}
		c.dismiss()
	})
}

// skipControlFrames returns input from its first frame of a message on. Nothing counts after a Close frame.
func skipControlFrames(input []byte) []byte {
	for {
		header, size, err := readHeader(input)
		switch {
		case err != nil || header.OpCode == ws.OpClose:
			return nil
		case !header.OpCode.IsControl():
			return input
		case header.Length > int64(len(input)-size):
			return nil
		}
		input = input[size+int(header.Length):]
	}
}
