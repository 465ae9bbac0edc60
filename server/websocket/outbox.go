package websocket

// Send never awaits, and a large message takes too long to compress at once. So it waits in an outbox while
// the loop compresses it a piece at a time, and later messages wait behind it. When that cannot go on,
// as the connection closes or moves or too much is waiting, they all leave at once, compressed or not.

import (
	"fmt"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/deflate"
	"github.com/rota/rota/server/internal/published"
)

// maxOutbox bounds the bytes in an outbox, unless they are one message's.
const maxOutbox = 16 << 20

var errOutboxFull = fmt.Errorf("%w: %d bytes of messages wait to be compressed", scheduler.ErrQueueFull, maxOutbox)

// outbox is guarded by [Conn.sending]. Only the loop gives a connection one or takes it away.
type outbox struct {
	queue   list.Ring[queued]
	bytes   int
	left    int         // how many messages have left it
	changed cond.Signal // loop-only
}

type queued struct {
	*outgoing
	published bool
}

// mustQueue needs the lock. An outbox that has been flushed is passed by, as its connection may be about to move.
func (c *Conn[S]) mustQueue() bool { return c.outbox != nil && c.outbox.queue.Len() > 0 }

// outboxBytes is loop-only.
func (c *Conn[S]) outboxBytes() int {
	if c.outbox == nil {
		return 0
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.outbox.bytes
}

// enqueue needs the lock. Off the loop, c must have an outbox already.
func (c *Conn[S]) enqueue(m queued) error {
	if !m.published { // a sender must hear now that the socket has failed or moved
		if _, err := c.tcp.Write(nil); err != nil {
			return err
		}
	}
	// Only the loop may flush: a goroutine's write can be refused, and an earlier message would then be lost.
	onLoop := c.onLoop()
	if !onLoop && c.outbox.bytes+m.memory() > maxOutbox {
		return errOutboxFull
	}
	if c.outbox == nil {
		c.outbox = new(outbox)
		c.engine().Enqueue((*outboxTurn[S])(c))
	}
	o := c.outbox
	m.hold()
	o.queue.Push(m)
	o.bytes += m.memory()
	if onLoop && (o.bytes > maxOutbox && o.queue.Len() > 1 || budget.Exhausted()) {
		return c.flushOutbox()
	}
	return nil
}

// flushOutbox needs the lock.
func (c *Conn[S]) flushOutbox() (err error) {
	for c.outbox != nil && c.outbox.queue.Len() > 0 {
		_, err = c.writeOldest() // once one fails, they all do
	}
	return err
}

// writeOldest needs the lock. A message that has not been compressed yet leaves as it is.
func (c *Conn[S]) writeOldest() (size int, err error) {
	o := c.outbox
	m := o.queue.Pop()
	o.bytes, o.left = o.bytes-m.memory(), o.left+1
	m.release()
	frame := m.frame.Load()
	if frame == nil {
		frame = m.plain
	}
	if m.published && c.onLoop() {
		err = published.Write(c.raw(), frame)
	} else {
		_, err = c.tcp.Write(frame.Bytes())
	}
	return len(frame.Bytes()), err
}

// flush writes all that waits in the outbox.
func (c *Conn[S]) flush() {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.flushOutbox() // the handler's Close hears of a failure
}

// outboxTurn is a connection in the line for its loop's compressor.
type outboxTurn[S any] Conn[S]

// Run compresses a piece of the oldest message, or writes that if it is ready.
func (t *outboxTurn[S]) Run() {
	c := (*Conn[S])(t)
	o, engine := c.outbox, c.engine()
	c.sending.Lock()
	defer c.sending.Unlock()
	if o.queue.Len() > 0 && o.queue.At(0).frame.Load() == nil {
		o.queue.At(0).step(engine)
	}
	if o.queue.Len() > 0 && o.queue.At(0).frame.Load() != nil {
		size, _ := c.writeOldest() // the handler's Close hears of a failure
		engine.Spend(deflate.PieceCost + size/deflate.CopyShare)
	}
	o.changed.Wake()
	if o.queue.Len() > 0 {
		engine.Enqueue(t)
	} else {
		c.outbox = nil
	}
}

// awaitOutbox awaits the departure of the messages that are in the outbox now, and not of later ones, which may never stop coming.
func (c *Conn[S]) awaitOutbox(t *scheduler.Task) error {
	o := c.outbox
	if o == nil {
		return nil
	}
	c.sending.Lock()
	due := o.left + o.queue.Len()
	c.sending.Unlock()
	return o.changed.Until(t, func() bool {
		c.sending.Lock()
		defer c.sending.Unlock()
		return o.left >= due
	})
}
