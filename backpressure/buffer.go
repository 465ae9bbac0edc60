package backpressure

import (
	"cmp"
	"errors"
	"io"
	"reflect"
	"sync/atomic"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// ErrClosed is the result of writing to a stream that was closed, or whose reader stopped with no cause.
var ErrClosed = errors.New("backpressure: the stream is closed")

var errOffLoop = errors.New("backpressure: another goroutine wrote to a stream, and the value was lost: use Loop.Post, or an io.Pipe with FromReader")

// Buffer is a queue with watermarks, and a [Duplex]. Tasks feed it with Send, and
// callbacks with Write and OnDrain. A Write from another goroutine fails, and ends the stream
// with that error. What it holds counts against the memory budget until it is read or stopped.
//
// Its level counts the bytes of []byte and string values. Other values count as
// one each, and then High is by default 64, and Max 65,536.
type Buffer[T any] struct {
	loop           *scheduler.Loop
	marks          Watermarks
	values         list.Ring[T]
	level, bytes   int
	account        budget.Account
	unreadChecks   int // by the budget, since the last value was read
	full           bool
	end            error // what follows the values; nil while more may come
	refusal        error // why writes fail
	arrivals, room cond.Signal
	onDrain        func()
	misused        atomic.Bool // by another goroutine's Write
	lent           []byte      // in debug mode, what Next last returned
}

// NewBuffer returns an empty buffer on l, or what is wrong with marks.
func NewBuffer[T any](l *scheduler.Loop, marks Watermarks) (*Buffer[T], error) {
	if _, sized := length(*new(T)); !sized {
		marks.High = cmp.Or(marks.High, 64)
		marks.Max = cmp.Or(marks.Max, max(1<<16, 2*marks.High))
	}
	marks, err := marks.withDefaults()
	if err != nil {
		return nil, err
	}
	return &Buffer[T]{loop: l, marks: marks}, nil
}

// Write queues v, and never awaits. more is false once the high watermark is
// reached: v was still taken, but the caller should wait for drain. One that does
// not gets [ErrOverflow] at the hard limit, which also ends the stream for its reader.
func (b *Buffer[T]) Write(v T) (more bool, err error) {
	if !b.onLoop() {
		if !b.misused.Swap(true) {
			b.Close(errOffLoop)
		}
		return false, tasks.Core(b.loop).LogMistake(errOffLoop)
	}
	size, _ := length(v)
	if b.refusal == nil && b.full && b.level+max(size, 1) > b.marks.Max {
		b.Close(ErrOverflow)
	}
	if b.refusal != nil {
		return false, b.refusal
	}
	b.values.Push(owned(v))
	b.level, b.bytes = b.level+max(size, 1), b.bytes+size
	b.full = b.full || b.level >= b.marks.High || b.bytes > budget.Piece(b.bytes)
	b.arrivals.Wake()
	b.charge()
	return !b.full && b.refusal == nil, b.refusal
}

// OnDrain sets a function to call, in a pending phase, after a Write that reported
// false: when the level is down to the low watermark, or when the reader has
// stopped, so that the next Write tells the producer why.
// fn has the context values of this call, not the reader's.
func (b *Buffer[T]) OnDrain(fn func()) {
	if !b.onLoop() {
		b.forward(func() { b.OnDrain(fn) })
		return
	}
	b.onDrain = nil
	if fn != nil {
		values := b.loop.Context()
		b.onDrain = func() { tasks.Core(b.loop).Under(values, fn) }
	}
}

// Close says that no more values will come. The reader gets those that are
// queued, then cause, or [io.EOF] if that is nil. Further calls do nothing.
func (b *Buffer[T]) Close(cause error) {
	if !b.onLoop() {
		b.forward(func() { b.Close(cause) })
		return
	}
	if cause == nil && b.misused.Load() {
		cause = errOffLoop
	}
	if b.end == nil {
		b.end, b.refusal = cmp.Or(failure(cause), io.EOF), cmp.Or(cause, ErrClosed)
		b.arrivals.Wake()
		b.room.Wake()
	}
}

// Send awaits room, and then queues v. If it fails, v was not taken.
func (b *Buffer[T]) Send(t *scheduler.Task, v T) error {
	if err := b.room.Until(t, func() bool { return !b.full || b.refusal != nil }); err != nil {
		return err
	}
	_, err := b.Write(v)
	return err
}

// End is Close.
func (b *Buffer[T]) End(_ *scheduler.Task, cause error) error {
	b.Close(cause)
	return nil
}

// Next awaits the oldest value. If t is cancelled, nothing is consumed.
func (b *Buffer[T]) Next(t *scheduler.Task) (v T, err error) {
	if err := mayAwait(t); err != nil {
		return v, err
	}
	b.endLoan()
	if err := b.arrivals.Until(t, func() bool { return b.values.Len() > 0 || b.end != nil }); err != nil {
		return v, err
	}
	if b.values.Len() == 0 {
		return v, b.end
	}
	v, b.unreadChecks = b.values.Pop(), 0
	if p, borrowed := any(&v).(*[]byte); borrowed && tasks.Core(b.loop).Debug() {
		b.lent = *p
	}
	size, _ := length(v)
	b.level, b.bytes = b.level-max(size, 1), b.bytes-size
	b.account.Moved(size + b.slotSize())
	b.charge()
	if b.level <= b.marks.Low {
		b.drain()
	}
	return v, nil
}

// Stop drops what is queued. Writes then fail with cause, or with [ErrClosed] if that is nil.
func (b *Buffer[T]) Stop(t *scheduler.Task, cause error) {
	if !b.onLoop() {
		b.forward(func() { b.Stop(t, cause) })
		return
	}
	b.endLoan()
	b.drop(cause)
}

func (b *Buffer[T]) onLoop() bool { return tasks.Core(b.loop).OnLoop() }

// forward has the loop make a call that came from another goroutine.
func (b *Buffer[T]) forward(call func()) { tasks.Core(b.loop).Deliver(seam.Func(call)) }

func (b *Buffer[T]) endLoan() {
	buffer.Poison(b.lent)
	b.lent = nil
}

func (b *Buffer[T]) drop(cause error) {
	b.end = nil
	b.Close(cmp.Or(cause, ErrClosed))
	b.values, b.level, b.bytes = list.Ring[T]{}, 0, 0
	b.account.Release()
	b.drain()
}

func (b *Buffer[T]) drain() {
	if !b.full {
		return
	}
	b.full = false
	b.room.Wake()
	if b.onDrain != nil {
		tasks.Core(b.loop).Pend(seam.Func(b.onDrain))
	}
}

func (*Buffer[T]) slotSize() int { return int(reflect.TypeFor[T]().Size()) }

func (b *Buffer[T]) charge() {
	b.account.Set(tasks.Core(b.loop).Ledger(), (*bufferHolder[T])(b), b.bytes+b.values.Len()*b.slotSize())
}

type bufferHolder[T any] Buffer[T]

func (h *bufferHolder[T]) Evict() { (*Buffer[T])(h).drop(ErrMemoryBudget) }

// AwaitsPeer takes a buffer that has gone unread for a minute to be forgotten, as nothing else would free it.
func (h *bufferHolder[T]) AwaitsPeer() bool {
	const patience = 60
	h.unreadChecks++
	return h.unreadChecks > patience
}
