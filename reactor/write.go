package reactor

import (
	"slices"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/scheduler"
)

const (
	// directSize is the size from which a write is worth its own system call, to save the copy.
	directSize = 16 << 10
	// maxVectors bounds one send to about 256 KiB of queued output.
	maxVectors = 64
	// pacedPiece is the most of a stream's value that is queued at once.
	pacedPiece = 64 << 10
)

// Write queues a copy of p. It never blocks or awaits. more is false once the
// output has passed the high watermark: p was still accepted, but the caller
// should wait for drain. One that does not gets [backpressure.ErrOverflow] at the
// hard limit, which aborts the connection.
//
// Accepted bytes reach the kernel in order, or OnClose reports the loss.
func (c *Conn) Write(p []byte) (more bool, err error) {
	if !c.onLoop() {
		return c.writeOffLoop(p)
	}
	if c.public.Load()&publicPending != 0 {
		c.takePending()
	}
	return c.write(p)
}

func (c *Conn) write(p []byte) (more bool, err error) {
	if c.full() && c.writable() && c.output.Len()+len(p) > c.Loop().cfg.Watermarks.Max {
		c.Abort(backpressure.ErrOverflow)
		return false, backpressure.ErrOverflow
	}
	return c.queue(p)
}

// queue is write without the hard limit.
func (c *Conn) queue(p []byte) (more bool, err error) {
	if !c.writable() {
		return false, c.closedErr()
	}
	if len(p) >= directSize && !c.is(sending) {
		p = c.sendDirect(p)
	}
	if c.output.Len()+len(p) > budget.Allowance {
		c.charge(len(p))
	}
	if c.closed() {
		return false, c.closedErr()
	}
	c.output.Add(p)
	return c.queued(), nil
}

// queueShared is queue without the copy.
func (c *Conn) queueShared(s *buffer.Shared) (more bool, err error) {
	if c.public.Load()&publicPending != 0 {
		c.takePending()
	}
	if !c.writable() {
		return false, c.closedErr()
	}
	c.output.AddShared(s)
	c.charge(0)
	if c.closed() {
		return false, c.closedErr()
	}
	return c.queued(), nil
}

// queued follows an addition to the output, and reports whether there is room for more.
func (c *Conn) queued() (more bool) {
	c.flushLater()
	// Bytes that were sent early count until the flush, or the producer of a
	// fast reader would never give the loop back.
	if !c.full() && (c.output.Len()+int(c.direct) >= c.Loop().cfg.Watermarks.High || c.backedUpUnderPressure() || c.pastAllowance()) {
		c.becomeFull()
	}
	return !c.full()
}

// pastAllowance reports whether a further write would take memory that the budget does not have.
func (c *Conn) pastAllowance() bool {
	return c.output.Len() >= budget.SmallestPiece && budget.Exhausted()
}

// backedUpUnderPressure reports whether the kernel takes no more while memory is tight. Queueing more would gain nothing.
func (c *Conn) backedUpUnderPressure() bool { return c.is(sending) && budget.Tight() }

// charge counts the output, with n more bytes, against the memory budget. That may abort c.
func (c *Conn) charge(n int) {
	if !c.closed() {
		c.ensureCold().account.SetOutput(c.core().Ledger(), (*connOutput)(c), c.output.CapWith(n), c.output.Len()+n)
	}
}

type connOutput Conn

func (o *connOutput) Evict() { (*Conn)(o).Abort(budget.ErrExhausted) }

// AwaitsPeer also asks the kernel, from which a slow reader can take much before the socket is writable again.
func (o *connOutput) AwaitsPeer() bool {
	c := (*Conn)(o)
	if !c.is(sending) {
		return false
	}
	if unsent := c.stream.Unsent(); unsent != c.cold.unsent {
		c.cold.account.Moved(max(c.cold.unsent-unsent, 0))
		c.cold.unsent = unsent
		c.noteProgress()
	}
	return true
}

// blocked reports whether the peer has taken nothing for a second, of output that is too little to have an account.
func (c *Conn) blocked() bool {
	return c.is(sending) && c.cold.account.Bytes() == 0 && c.core().Clock()-c.cold.progressAt >= time.Second
}

// Buffered returns how many accepted bytes have not reached the kernel.
func (c *Conn) Buffered() int {
	if !c.onLoop() {
		_ = c.core().LogMistake(errOffLoopRead)
		return 0
	}
	return c.output.Len()
}

// WaitDrain awaits room to write, and returns at once if there is some. It fails
// if the connection can no longer be written to, or if t is cancelled.
func (c *Conn) WaitDrain(t *scheduler.Task) error {
	if !c.onLoop() || !c.hasRoom() {
		return c.awaitDrain(t)
	}
	return nil
}

func (c *Conn) awaitDrain(t *scheduler.Task) error {
	if err := c.mayAwait(t); err != nil {
		return err
	}
	err := c.ensureCold().waiters.Until(t, func() bool { return !c.writable() || c.level == levelLow })
	if err == nil && !c.writable() {
		return c.closedErr()
	}
	return err
}

func (c *Conn) writePaced(t *scheduler.Task, p []byte) error {
	for piece := range slices.Chunk(p, budget.Piece(pacedPiece)) {
		if err := c.WaitDrain(t); err != nil {
			return err
		}
		if _, err := c.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) wakeWaiters() {
	if c.cold != nil {
		c.cold.waiters.Wake()
	}
}

// Flush hands queued output to the kernel now, as far as there is room. The loop
// does that anyway before it polls, so it is only for code that is about to compute for long, or
// for output that must not wait for another connection's callback.
func (c *Conn) Flush() {
	if !c.onLoop() {
		c.forward(c.Flush)
		return
	}
	queued := c.output.Len()
	c.sendQueued()
	if !c.full() {
		c.direct += int32(queued - c.output.Len()) // see queued
	}
}

func (c *Conn) flushLater() {
	if !c.is(flushDue) {
		c.flags |= flushDue
		c.Loop().unflushed.Push(c)
	}
}

func (c *Conn) flushWrites() {
	c.flags &^= flushDue
	c.flush()
}

// flush sends what it can and acts on the new level. It runs no callbacks.
func (c *Conn) flush() {
	c.sendQueued()
	c.direct = 0
	if !c.full() && c.writable() || c.closed() {
		return
	}
	if c.full() && c.output.Len() <= c.Loop().cfg.Watermarks.Low && !c.backedUpUnderPressure() {
		c.becomeDrained()
	}
	switch {
	case c.output.Len() > 0:
	case c.out == outputFINQueued:
		c.sendFIN()
	case c.out == outputDetaching:
		c.finish()
	}
}

func (c *Conn) becomeFull() {
	if c.level == levelDrainDue {
		c.move(&c.level, levelRefilled)
	} else {
		c.move(&c.level, levelFull)
	}
	c.public.Or(publicFull)
	c.updateReading()
}

func (c *Conn) becomeDrained() {
	if c.level == levelFull { // otherwise the last drain is still queued
		c.core().Pend((*connDrain)(c))
	}
	c.move(&c.level, levelDrainDue)
	c.public.And(^publicFull)
	c.updateReading()
}

// awaitSent follows a send that the kernel did not take whole.
func (c *Conn) awaitSent(moved bool) {
	if c.closed() { // another connection of its batch had it evicted
		return
	}
	if !c.is(sending) {
		c.flags |= sending
		c.Loop().counts.backlogged.Add(1)
	}
	c.watchProgress(moved)
}

func (c *Conn) stopSending() {
	if c.is(sending) {
		c.flags &^= sending
		c.Loop().counts.backlogged.Add(-1)
	}
}

func (c *Conn) sendQueued() {
	for c.output.Len() > 0 && !c.is(sending) && !c.closed() {
		bufs, size := c.output.Peek(c.Loop().vectors[:0:maxVectors])
		c.sent(c.send(bufs, size))
	}
}

// sendDirect sends the queue and p together, and returns what is left of p.
func (c *Conn) sendDirect(p []byte) (rest []byte) {
	const mostAtOnce = 1 << 20 // bounds the time in the kernel
	vectors := c.Loop().vectors
	bufs, queued := c.output.Peek(vectors[:0:maxVectors])
	if queued < c.output.Len() || c.full() {
		return p
	}
	first := p[:min(len(p), mostAtOnce)]
	n := c.send(append(vectors[:len(bufs)], first), queued+len(first))
	c.sent(min(n, queued))
	c.direct += int32(n)
	return p[max(n-queued, 0):]
}

func (c *Conn) send(bufs [][]byte, size int) int {
	n, err := c.stream.Send(bufs)
	clear(bufs)
	return c.noteSend(n, size, err)
}

func (c *Conn) noteSend(n, size int, err error) int {
	switch {
	case err != nil:
		c.fail(err)
		return 0
	case n < size:
		c.awaitSent(n > 0)
	}
	return n
}

func (c *Conn) sent(n int) {
	c.output.Skip(n)
	if n == 0 || c.cold == nil {
		return
	}
	if !c.is(sending) {
		c.cold.moved = true
	}
	if c.cold.account.Bytes() > 0 {
		c.cold.account.Moved(n)
		c.charge(0)
	}
}
