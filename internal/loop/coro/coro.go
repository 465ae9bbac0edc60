// Package coro pools the coroutines that tasks run on.
package coro

import (
	"iter"
	"runtime"

	"github.com/petermattis/goid"

	"github.com/rota/rota/internal/base/seam"
)

// keptIdle bounds a pool: an idle coroutine keeps its stack, and the garbage
// collector never frees one that was not stopped.
const keptIdle = 256

type state uint8

const (
	inBody state = iota // → idle when the body returns, → exiting on runtime.Goexit
	idle                // → inBody
	exiting
)

// Coro runs one body at a time on its own stack.
type Coro struct {
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
	body  seam.Runner
	state state
	id    int64
}

// Goroutine returns the id of c's goroutine.
func (c *Coro) Goroutine() int64 { return c.id }

// Yield returns control to whoever resumed c. Only c's body may call it.
func (c *Coro) Yield() {
	if Locked() {
		unlocked(c.Yield)
		return
	}
	c.yield(struct{}{})
}

func (c *Coro) resume() {
	if Locked() {
		unlocked(c.resume)
		return
	}
	c.next()
}

// create runs the new goroutine up to its first pause, so that its id is known.
func (c *Coro) create() {
	if Locked() {
		unlocked(c.create)
		return
	}
	c.next, c.stop = iter.Pull(c.serve)
	c.next()
}

func (c *Coro) end() {
	if Locked() {
		unlocked(c.stop)
		return
	}
	c.stop()
}

// UnlockThread undoes every call of [runtime.LockOSThread], and reports whether there was one. A body
// must call it last: a coroutine cannot end while it is locked, and the next body did not ask for a lock.
func UnlockThread() (wasLocked bool) {
	for Locked() {
		runtime.UnlockOSThread()
		wasLocked = true
	}
	return wasLocked
}

func (c *Coro) serve(yield func(struct{}) bool) {
	c.yield, c.id, c.state = yield, goid.Get(), idle
	defer func() {
		// iter.Pull hands a Goexit on to the resumer, which is the loop. Pause
		// it here, so that it can be handed to a throwaway goroutine instead.
		if c.state == inBody {
			c.state = exiting
			c.Yield()
		}
	}()
	for yield(struct{}{}) {
		c.body.Run()
		c.body, c.state = nil, idle
	}
}

// Pool belongs to one goroutine, which must call Close. Its zero value is ready.
type Pool struct{ idle []*Coro }

// Get returns a coroutine that starts body when first resumed. The body must recover its own panics.
func (p *Pool) Get(body seam.Runner) *Coro {
	var c *Coro
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	} else {
		c = new(Coro)
		c.create()
	}
	c.body, c.state = body, inBody
	return c
}

// Resume runs c until its body yields or ends. Once it has ended, c is the pool's again.
func (p *Pool) Resume(c *Coro) (ended bool) {
	c.resume()
	switch {
	case c.state == inBody:
		return false
	case c.state == exiting:
		go c.stop()
	case len(p.idle) < keptIdle:
		p.idle = append(p.idle, c)
	default:
		c.end()
	}
	return true
}

// Close ends the idle coroutines.
func (p *Pool) Close() {
	for _, c := range p.idle {
		c.end()
	}
	p.idle = nil
}
