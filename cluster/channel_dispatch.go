package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// letterHandler returns the body of the answer. w is nil in the primary.
type letterHandler = func(t *scheduler.Task, w *Worker, letter bus.Message) ([]byte, error)

// desk handles the letters to a worker or to the primary. All but taking is loop-only.
type desk struct {
	loop     *scheduler.Loop
	worker   *Worker // nil for the primary
	channels map[string]letterHandler
	idle     func() // called when the last letter has been answered

	trays   map[string]*tray
	letters int
	opened  bool
	closed  bool // to further letters
}

// tray is one channel's letters.
type tray struct {
	handle  letterHandler
	waiting list.Ring[pendingLetter]
	busy    bool
}

type pendingLetter struct {
	bus.Message
	done func(bus.Reply)
}

var stoppedAnswer = bus.NoRecipient("it has stopped")

// take is a [bus.Handler].
func (d *desk) take(letter bus.Message, done func(bus.Reply)) {
	if d == nil || d.channels[letter.Channel] == nil {
		done(bus.NoRecipient("it has no such channel"))
	} else if !seam.Open(d.loop).Deliver(seam.Func(func() { d.file(pendingLetter{letter, done}) })) {
		done(stoppedAnswer)
	}
}

// takeOrPass is take for a letter from another process, which may be for a resident.
func (d *desk) takeOrPass(letter bus.Message, done func(bus.Reply)) {
	if resident := process.Self.Bus.LocalHandler(letter.Channel); resident != nil {
		resident(letter, done)
	} else {
		d.take(letter, done)
	}
}

func (d *desk) file(letter pendingLetter) {
	if d.closed {
		letter.done(stoppedAnswer)
		return
	}
	t := d.trays[letter.Channel]
	if t == nil {
		t = &tray{handle: d.channels[letter.Channel]}
		d.trays[letter.Channel] = t
	}
	d.letters++
	t.waiting.Push(letter)
	d.handleNext(t)
}

func (d *desk) open() {
	d.opened = true
	for _, t := range d.trays {
		d.handleNext(t)
	}
}

func (d *desk) isIdle() bool { return d.letters == 0 }

func (d *desk) handleNext(t *tray) {
	if t.busy || !d.opened || t.waiting.Len() == 0 {
		return
	}
	t.busy = true
	letter := t.waiting.Pop()
	scheduler.Go(context.Background(), d.loop, func(task *scheduler.Task) ([]byte, error) {
		return t.handle(task, d.worker, letter.Message)
	}).OnSettled(func(body []byte, err error) {
		letter.done(d.answer(letter.Message, body, err))
		t.busy = false
		if d.letters--; d.isIdle() {
			d.idle()
		}
		d.handleNext(t)
	})
}

func (d *desk) answer(letter bus.Message, body []byte, err error) bus.Reply {
	if err == nil {
		return bus.Reply{Body: body}
	}
	if letter.Quiet { // the loop has logged a panic's stack
		d.loop.Logger().Error("a message's handler failed", "channel", letter.Channel, "error", err)
	}
	return bus.Reply{Problem: cmp.Or(err.Error(), "its handler failed")}
}

// openDesk gives the primary's handlers a loop of their own, where they cannot hold up accepting.
func (c *Cluster) openDesk() (stopper, error) {
	if len(c.channels) == 0 {
		return nothing, nil
	}
	loop, err := reactor.New(c.cfg.Loop)
	if err != nil {
		return nil, err
	}
	d := newDesk(c, loop, nil, func() {})
	c.desk, d.opened = d, true
	abandon, ended := runLoop(loop)
	return func() error {
		defer abandon()
		seam.Open(d.loop).Deliver(seam.Func(func() {
			if d.closed, d.idle = true, abandon; d.isIdle() {
				abandon()
			}
		}))
		select {
		case <-ended:
			return nil
		case <-time.After(longestStopGrace):
			return fmt.Errorf("%w, and the primary is still handling messages", ErrDrainTimeout)
		}
	}, nil
}

func newDesk(c *Cluster, loop *reactor.Loop, w *Worker, idle func()) *desk {
	return &desk{loop: loop.Loop, worker: w, channels: c.channels, idle: idle, trays: map[string]*tray{}}
}

// carry takes a letter from this process's program to its recipient.
func (c *Cluster) carry(letter bus.Message, done func(bus.Reply)) {
	switch {
	case c.role != Standalone:
		c.uplink(letter, done)
	case letter.To == bus.Primary:
		c.desk.take(letter, done)
	case letter.To == bus.Everyone:
		all := make([]bus.Handler, len(c.workers))
		for i, w := range c.workers {
			all[i] = w.desk.take
		}
		bus.Broadcast(all, letter, done)
	default:
		c.workers[letter.To].desk.take(letter, done)
	}
}
