package websocket

import (
	"bytes"

	"github.com/gobwas/ws"
	"github.com/valyala/bytebufferpool"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/deflate"
	"github.com/rota/rota/server/internal/published"
)

// Send queues a copy of m. It never awaits. more is false once the output has passed the high watermark,
// or while a large message is being compressed: m was still accepted, but the caller should wait for drain.
// Text that is not UTF-8 is refused with [server.ErrBadFrame], and the connection stays open. Once a
// Close frame has been sent, the error is [reactor.ErrClosed].
func (c *Conn[S]) Send(m Message) (more bool, err error) {
	op, err := m.opCode()
	if err != nil {
		return false, err
	}
	f := c.formatFor(op, len(m.Data))
	if f.windowBits == 0 {
		return c.send(op, m.Data)
	}
	var compressor *deflate.Compressor
	if !c.onLoop() {
		compressor = spareCompressors.Get().(*deflate.Compressor)
		defer spareCompressors.Put(compressor)
	} else if engine := c.engine(); f.compressesAtOnce(len(m.Data), engine) {
		engine.Spend(f.cost(len(m.Data)))
		compressor = &engine.Compressor
	} else {
		return c.sendLater(f, m.Data)
	}
	buf := frameBuffers.Get()
	defer frameBuffers.Put(buf)
	buf.B = f.appendCompressed(buf.B, compressor, m.Data)
	if frame := f.finish(buf.B, len(m.Data)); frame != nil {
		return c.sendFrame(frame)
	}
	return c.send(op, m.Data)
}

func (c *Conn[S]) formatFor(op ws.OpCode, size int) format {
	// A connection that agreed on compression may have moved to a release that has it off.
	if size < minCompressed || !c.endpoint.Compression {
		return format{op: op}
	}
	return format{op, c.windowBits}
}

func (c *Conn[S]) engine() *deflate.Engine { return deflate.Engines.Get(c.Worker()) }

// maySend needs the lock.
func (c *Conn[S]) maySend() bool { return !c.closeSent && !c.closeQueued.Load() }

// send does not compress.
func (c *Conn[S]) send(op ws.OpCode, payload []byte) (more bool, err error) {
	c.sending.Lock()
	defer c.sending.Unlock()
	switch {
	case !c.maySend():
		return false, reactor.ErrClosed
	case c.mustQueue() && !op.IsControl():
		return false, c.enqueue(queued{outgoing: newOutgoing(format{op: op}, payload)})
	default:
		return c.writeFrame(op, payload)
	}
}

func (c *Conn[S]) sendFrame(frame []byte) (more bool, err error) {
	c.sending.Lock()
	defer c.sending.Unlock()
	switch {
	case !c.maySend():
		return false, reactor.ErrClosed
	case c.mustQueue():
		return false, c.enqueue(queued{outgoing: outgoingFrom(format{}, buffer.Share(bytes.Clone(frame)), 0)})
	default:
		return c.tcp.Write(frame)
	}
}

// sendLater is loop-only.
func (c *Conn[S]) sendLater(f format, payload []byte) (more bool, err error) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !c.maySend() {
		return false, reactor.ErrClosed
	}
	return false, c.enqueue(queued{outgoing: newOutgoing(f, payload)})
}

var frameBuffers bytebufferpool.Pool

// writeFrame needs the lock.
func (c *Conn[S]) writeFrame(op ws.OpCode, payload []byte) (more bool, err error) {
	if !c.onLoop() { // in one write, or the loop could put a published message after the header
		buf := frameBuffers.Get()
		defer frameBuffers.Put(buf)
		buf.B = appendFrame(buf.B, op, payload)
		return c.tcp.Write(buf.B)
	}
	if err := writeHeader((*output[S])(c), op, len(payload)); err != nil {
		return false, err
	}
	return c.tcp.Write(payload)
}

type output[S any] Conn[S]

func (o *output[S]) Write(p []byte) (int, error) {
	_, err := o.tcp.Write(p)
	return len(p), err
}

// writePublished queues a topic's message. Only the first subscriber with each format checks, frames and compresses it.
func (c *Conn[S]) writePublished(message []byte, frames *published.Frames) error {
	op := ws.OpText
	if c.endpoint.BinaryTopics {
		op = ws.OpBinary
	}
	m, err := c.framePublished(c.formatFor(op, len(message)), message, frames)
	if err != nil {
		return err
	}
	if frame := m.frame.Load(); frame != nil && c.outbox == nil {
		return published.Write(c.raw(), frame)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.enqueue(queued{outgoing: m, published: true})
}

func (c *Conn[S]) framePublished(f format, message []byte, frames *published.Frames) (*outgoing, error) {
	return published.Frame(frames, f, func() (*outgoing, error) {
		if f.windowBits == 0 {
			frame, err := framing{binary: f.op == ws.OpBinary}.Append(make([]byte, 0, ws.MaxHeaderSize+len(message)), message)
			if err != nil {
				return nil, err
			}
			return outgoingFrom(f, buffer.Share(frame), len(message)), nil
		}
		plain, err := c.framePublished(format{op: f.op}, message, frames)
		if err != nil {
			return nil, err
		}
		m := outgoingFrom(f, plain.plain, len(message))
		if len(message) <= f.stepSize() && f.compressesAtOnce(len(message), c.engine()) {
			m.step(c.engine())
		}
		return m, nil
	})
}
