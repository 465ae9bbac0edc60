package reactor

// Short outputs are sent in batches: the callbacks that make them then run one after another,
// with warm caches, and a driver can hand them all to the kernel at once.

import (
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/buffer"
)

// batchTime bounds the wait for a batch to fill: if the last flush was longer ago, output leaves at once.
// That is so for a slow callback, and for the first after a rest.
const batchTime = 250 * time.Microsecond

type batch struct {
	conns   []*Conn
	due     time.Duration
	writes  [driver.Batch]driver.Write
	senders [driver.Batch]*Conn
	joined  [driver.Batch]*buffer.Bytes // copies of outputs of several chunks, which cost less than a system call each
}

// flushSoon flushes c with its loop's batch, or at once if it would gain nothing by that.
func (c *Conn) flushSoon() {
	l := c.Loop()
	b := &l.batch
	switch {
	case c.is(batched):
	case c.batchable():
		c.flags |= batched
		b.conns = append(b.conns, c)
	default:
		c.flushWrites()
	}
	l.flushIfDue()
}

// flushIfDue follows each callback of the poll, so that output waits for one slow callback at most.
func (l *Loop) flushIfDue() {
	if n := len(l.batch.conns); n == driver.Batch || n > 0 && l.core.Clock() > l.batch.due {
		l.flushBatch()
	}
}

func (c *Conn) batchable() bool { return c.output.IsShort(directSize) && !c.is(sending) && !c.closed() }

func (l *Loop) flushBatch() {
	b := &l.batch
	if len(b.conns) == 0 {
		return
	}
	if batcher, ok := l.poller.(driver.Batcher); ok && len(b.conns) > 1 {
		b.send(batcher)
	}
	for _, c := range b.conns {
		c.flags &^= batched
		c.flushWrites()
	}
	clear(b.conns)
	b.conns, b.due = b.conns[:0], l.core.After(batchTime)
}

func (b *batch) send(batcher driver.Batcher) {
	n := 0
	for _, c := range b.conns {
		if c.batchable() {
			b.senders[n], b.writes[n].To = c, c.stream
			b.writes[n].Last = c.out == outputFINQueued
			b.writes[n].Bytes[0], b.joined[n] = c.output.PeekAll()
			n++
		}
	}
	batcher.SendEach(b.writes[:n])
	for i, c := range b.senders[:n] {
		p := &b.writes[i]
		c.sent(c.noteSend(p.Sent, len(p.Bytes[0]), p.Err))
		if b.joined[i] != nil {
			b.joined[i].Put()
		}
	}
	clear(b.joined[:n])
	clear(b.senders[:n])
	clear(b.writes[:n])
}

// flushAll sends what every connection has queued.
func (l *Loop) flushAll() {
	for l.unflushed.Len() > 0 {
		l.unflushed.Pop().flushSoon()
	}
	l.flushBatch()
}
