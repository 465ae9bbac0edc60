// Package dispatch runs the handlers of the messages that reach one
// recipient: a worker or the primary. Each channel's run one at a time, in order.
package dispatch

import (
	"cmp"
	"context"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// Handler runs as a task, and returns the body of the reply.
type Handler func(t *scheduler.Task, m bus.Message) ([]byte, error)

// Dispatcher queues messages for their handlers. It is loop-only, but for Deliver and DeliverRemote.
type Dispatcher struct {
	loop    *scheduler.Loop
	queues  map[string]*channelQueue // fixed once made
	onIdle  func()
	pending int // messages without a reply
	started bool
	closed  bool
}

type channelQueue struct {
	handle  Handler
	waiting list.Ring[delivery]
	busy    bool
}

type delivery struct {
	bus.Message
	done func(bus.Reply)
}

var stoppedReply = bus.NoRecipient("it has stopped")

// New returns a dispatcher for handlers, by channel. onIdle is called whenever the last pending message has its reply.
func New(loop *scheduler.Loop, handlers map[string]Handler, onIdle func()) *Dispatcher {
	d := &Dispatcher{loop: loop, queues: map[string]*channelQueue{}, onIdle: onIdle}
	for channel, handle := range handlers {
		d.queues[channel] = &channelQueue{handle: handle}
	}
	return d
}

// Deliver is a [bus.Handler]. A nil dispatcher has no channels.
func (d *Dispatcher) Deliver(m bus.Message, done func(bus.Reply)) {
	if d == nil || d.queues[m.Channel] == nil {
		done(bus.NoRecipient("it has no such channel"))
		return
	}
	if queued := tasks.Core(d.loop).Deliver(seam.Func(func() { d.enqueue(delivery{m, done}) })); !queued {
		done(stoppedReply)
	}
}

// DeliverRemote is Deliver for a message from another process, which may be for one of this process's local handlers.
func (d *Dispatcher) DeliverRemote(m bus.Message, done func(bus.Reply)) {
	if local := process.Self.Bus.HandlerFor(m); local != nil {
		local(m, done)
	} else {
		d.Deliver(m, done)
	}
}

// Start begins to run handlers. Until then messages wait.
func (d *Dispatcher) Start() {
	d.started = true
	for _, q := range d.queues {
		d.handleNext(q)
	}
}

// Close refuses further messages. Those that are queued are still handled.
func (d *Dispatcher) Close() { d.closed = true }

// Closed reports whether Close was called.
func (d *Dispatcher) Closed() bool { return d.closed }

// Idle reports whether every message has its reply.
func (d *Dispatcher) Idle() bool { return d.pending == 0 }

func (d *Dispatcher) enqueue(m delivery) {
	if d.closed {
		m.done(stoppedReply)
		return
	}
	q := d.queues[m.Channel]
	d.pending++
	q.waiting.Push(m)
	d.handleNext(q)
}

func (d *Dispatcher) handleNext(q *channelQueue) {
	if q.busy || !d.started || q.waiting.Len() == 0 {
		return
	}
	q.busy = true
	m := q.waiting.Pop()
	scheduler.Go(context.Background(), d.loop, func(t *scheduler.Task) ([]byte, error) {
		return q.handle(t, m.Message)
	}).OnSettled(func(body []byte, err error) {
		m.done(d.reply(m.Message, body, err))
		q.busy = false
		d.pending--
		if d.Idle() {
			d.onIdle()
		}
		d.handleNext(q)
	})
}

func (d *Dispatcher) reply(m bus.Message, body []byte, err error) bus.Reply {
	if err == nil {
		return bus.Reply{Body: body}
	}
	if m.Quiet { // no sender will see the error
		d.loop.Logger().Error("a message's handler failed", "channel", m.Channel, "error", err)
	}
	return bus.Reply{Problem: cmp.Or(err.Error(), "its handler failed")}
}
