package websocket

import (
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
)

var errTooLarge = &CloseError{int(ws.StatusMessageTooBig), "the message is too large"}

func (c *Conn[S]) open() error {
	if c.endpoint.Open != nil {
		c.handle(func() error { return c.endpoint.Open(c) })
	}
	return nil
}

func (c *Conn[S]) receive(frame []byte) error {
	header, size, err := readHeader(frame)
	state, payload := ws.StateServerSide, frame[size:]
	if c.partial != nil {
		state |= ws.StateFragmented
	}
	if err == nil {
		err = ws.CheckHeader(header, state)
	}
	switch {
	case err != nil:
		c.fail(&CloseError{int(ws.StatusProtocolError), err.Error()})
		return nil
	case header.Length > int64(len(payload)):
		c.fail(errTooLarge)
		return nil
	}
	ws.Cipher(payload, header.Mask, 0)
	switch header.OpCode {
	case ws.OpPing:
		_, _ = c.send(ws.OpPong, payload) // it fails only once the connection is closing
	case ws.OpPong:
	case ws.OpClose:
		c.receiveClose(payload)
	default:
		c.receiveData(header, payload)
		if c.awaitingAnswer() {
			c.awaitAnswer(answerTime, c.backlog(), false)
		}
	}
	return nil
}

func (c *Conn[S]) receiveData(header ws.Header, payload []byte) {
	m := Message{payload, header.OpCode == ws.OpBinary}
	if header.Fin && c.partial == nil {
		c.deliver(m)
		return
	}
	if c.partial == nil {
		c.partial = &Message{Binary: m.Binary}
	}
	p := c.partial
	if len(p.Data)+len(payload) > c.endpoint.MaxMessage {
		c.fail(errTooLarge)
		return
	}
	p.Data = append(p.Data, payload...)
	seam.Open(c.tcp).Keep(cap(p.Data))
	if header.Fin {
		c.deliver(*p)
		c.dropPartial()
	}
}

func (c *Conn[S]) dropPartial() {
	if c.partial == nil {
		return
	}
	if tasks.Core(c.raw().Loop().Loop).Debug() {
		buffer.Poison(c.partial.Data) // the TCP handler sees to a message of one frame
	}
	seam.Open(c.tcp).Keep(0)
	c.partial = nil
}

func (c *Conn[S]) deliver(m Message) {
	switch {
	case c.discarding || c.closeQueued.Load():
	case !m.Binary && !utf8.Valid(m.Data):
		c.fail(&CloseError{int(ws.StatusInvalidFramePayloadData), "the text is not valid UTF-8"})
	case c.endpoint.Message == nil:
		c.fail(&CloseError{int(ws.StatusUnsupportedData), "this WebSocket takes no messages"})
	default:
		c.handle(func() error { return c.endpoint.Message(c, m) })
	}
}

// handle runs one of the user's functions. A panic goes on to the server, which logs it and closes.
func (c *Conn[S]) handle(call func() error) {
	c.handling = true
	if c.awaitingAnswer() {
		c.awaitAnswer(handlerGrace, c.backlog(), false)
	}
	defer func() {
		if c.handling {
			c.handling = false
			c.sendClose(errInternal)
		}
	}()
	err := call()
	c.handling = false
	if err != nil {
		c.handlerFailed(err)
	}
	if c.draining {
		c.goAway()
	}
}

func (c *Conn[S]) idle(quiet time.Duration) error {
	switch {
	case c.closeSent: // answerTime is running
	case quiet < c.endpoint.IdleTimeout:
		_, _ = c.send(ws.OpPing, nil) // it fails only once the connection is closing
	default:
		c.sendClose(&CloseError{int(ws.StatusGoingAway), "no answer to a ping"})
		return reactor.ErrReadTimeout
	}
	return nil
}
