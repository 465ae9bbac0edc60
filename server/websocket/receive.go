package websocket

import (
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/reactor"
)

var (
	errTooLarge = &CloseError{int(ws.StatusMessageTooBig), "the message is too large"}
	errBadText  = &CloseError{int(ws.StatusInvalidFramePayloadData), "the text is not valid UTF-8"}
)

func (c *Conn[S]) open() error {
	if c.endpoint.Open != nil {
		c.handle(func() error { return c.endpoint.Open(c) })
	}
	return nil
}

func (c *Conn[S]) receive(frame []byte) error {
	header, size, err := readHeader(frame)
	if err != nil {
		c.fail(&CloseError{int(ws.StatusProtocolError), err.Error()})
		return nil
	}
	if !c.admit(header) {
		return nil
	}
	payload := frame[size:]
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

// receiveIncomplete fails the connection if the start of a frame is bad already.
func (c *Conn[S]) receiveIncomplete(input []byte) {
	header, size, err := readHeader(input)
	if err == nil && c.admit(header) && !header.OpCode.IsControl() {
		c.checkUnfinished(received{earlier: c.fragments(), masked: input[size:], mask: header.Mask})
	}
}

// admit fails the connection if a frame may not come next. It notes the kind of a message that the frame begins.
func (c *Conn[S]) admit(h ws.Header) bool {
	if err := checkHeader(h, c.partial != nil, c.windowBits != 0); err != nil {
		c.fail(&CloseError{int(ws.StatusProtocolError), err.Error()})
		return false
	}
	if h.OpCode.IsControl() {
		return true
	}
	if c.partial == nil {
		c.binary, c.compressed = h.OpCode == ws.OpBinary, h.Rsv == compressedBit
	}
	limit := c.endpoint.MaxMessage
	if c.compressed {
		limit = compressedLimit(limit)
	}
	if h.Length > int64(limit-len(c.fragments())) {
		c.fail(errTooLarge)
		return false
	}
	return true
}

func (c *Conn[S]) fragments() []byte {
	if c.partial == nil {
		return nil
	}
	return *c.partial
}

func (c *Conn[S]) receiveData(header ws.Header, payload []byte) {
	if !header.Fin && c.partial == nil {
		c.partial = new([]byte)
	}
	if c.partial != nil {
		*c.partial = append(*c.partial, payload...)
		payload = *c.partial
		c.keep(0)
	}
	if !header.Fin {
		c.checkUnfinished(received{earlier: payload})
		return
	}
	switch {
	case c.ignoring():
	case c.compressed:
		c.deliverCompressed(received{earlier: payload})
	case c.binary || utf8.Valid(payload[c.checked:]):
		c.deliver(Message{payload, c.binary})
	default:
		c.fail(errBadText)
	}
	c.endMessage()
	if c.outbox != nil { // replies that wait to be compressed hold back the next message, as a full output does
		_ = c.awaitOutbox(c.Task()) // it fails only once the connection has closed
	}
}

func (c *Conn[S]) checkUnfinished(r received) {
	switch {
	case c.ignoring():
	case c.compressed:
		c.checkCompressed(r)
	case !c.binary:
		var valid bool
		if c.checked, valid = r.validTextFrom(c.checked); !valid {
			c.fail(errBadText)
		}
	}
}

// keep counts against the memory budget the fragments so far, and this much besides.
func (c *Conn[S]) keep(inflated int) { seam.Open(c.tcp).Keep(cap(c.fragments()) + inflated) }

func (c *Conn[S]) endMessage() {
	if c.partial != nil && c.debug() {
		buffer.Poison(*c.partial) // the TCP handler sees to a message of one frame
	}
	if c.partial != nil || c.compressed {
		seam.Open(c.tcp).Keep(0)
	}
	c.partial, c.checked, c.checkCost = nil, 0, 0
}

// ignoring reports whether no further message is handled.
func (c *Conn[S]) ignoring() bool { return c.discarding || c.closeQueued.Load() }

func (c *Conn[S]) deliver(m Message) {
	switch {
	case c.ignoring():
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
