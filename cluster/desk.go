package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// letterHandler returns the body of the answer. w is nil in the primary.
type letterHandler = func(t *scheduler.Task, w *Worker, letter bus.Letter) ([]byte, error)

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
	bus.Letter
	done func(bus.Answer)
}

var stoppedAnswer = bus.Nobody("it has stopped")

// take is a [bus.Carrier].
func (d *desk) take(letter bus.Letter, done func(bus.Answer)) {
	if d == nil || d.channels[letter.Channel] == nil {
		done(bus.Nobody("it has no such channel"))
	} else if !seam.Open(d.loop).Deliver(seam.Func(func() { d.file(pendingLetter{letter, done}) })) {
		done(stoppedAnswer)
	}
}

// takeOrPass is take for a letter from another process, which may be for a resident.
func (d *desk) takeOrPass(letter bus.Letter, done func(bus.Answer)) {
	if resident := bus.Resident(letter.Channel); resident != nil {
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
		return t.handle(task, d.worker, letter.Letter)
	}).OnSettled(func(body []byte, err error) {
		letter.done(d.answer(letter.Letter, body, err))
		t.busy = false
		if d.letters--; d.isIdle() {
			d.idle()
		}
		d.handleNext(t)
	})
}

func (d *desk) answer(letter bus.Letter, body []byte, err error) bus.Answer {
	if err == nil {
		return bus.Answer{Body: body}
	}
	if letter.Quiet { // the loop has logged a panic's stack
		d.loop.Logger().Error("a message's handler failed", "channel", letter.Channel, "error", err)
	}
	return bus.Answer{Problem: cmp.Or(err.Error(), "its handler failed")}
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
func (c *Cluster) carry(letter bus.Letter, done func(bus.Answer)) {
	switch {
	case c.role != Standalone:
		c.uplink(letter, done)
	case letter.To == bus.Primary:
		c.desk.take(letter, done)
	case letter.To == bus.Everyone:
		all := make([]bus.Carrier, len(c.workers))
		for i, w := range c.workers {
			all[i] = w.desk.take
		}
		bus.Spread(all, letter, done)
	default:
		c.workers[letter.To].desk.take(letter, done)
	}
}
