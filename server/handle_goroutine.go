package server

// This file passes to the loop what other goroutines do with a request's handles. They read
// the request by themselves; see read.

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/scheduler"
)

// A goroutine that waits for the loop looks at it after firstHeldLook, and then every blockedLook. It gives up once it
// has found the loop held by the request's own handler, which is probably waiting for it, or by anything, so often in a row.
const (
	firstHeldLook     = 15 * time.Millisecond
	blockedLook       = 100 * time.Millisecond
	looksAtOwnHandler = 10
	looksAtAnything   = 100
)

var errLoopBlocked = errors.New("server: a goroutine needs the request's loop, which a handler blocks: " +
	"make a call that blocks, such as http.Post or WaitGroup.Wait, inside Offload")

// editLater has the loop call edit, before any later use of the request. It never waits.
func (h *handle) editLater(edit func()) error {
	_, err := tryRead(h, func(r *request) struct{} {
		r.edits = append(r.edits, edit)
		if !r.edited.Swap(true) {
			seam.Open(r.loop).Deliver(seam.Func(r.makeEdits))
		}
		return struct{}{}
	})
	return err
}

func (r *request) makeEdits() {
	if r.editing { // each edit is a use of the request too
		return
	}
	r.mu.Lock()
	edits := r.edits
	r.edits = nil
	r.edited.Store(false)
	r.mu.Unlock()
	r.editing = true
	defer func() { r.editing = false }()
	for _, edit := range edits {
		edit()
	}
}

// loopCall is a function that a goroutine has the loop run, in a task that ends with the request.
// The goroutine may stop waiting before that, so the function must use no memory of its caller's.
type loopCall[T any] struct {
	handle  *handle
	fn      func() (T, error)
	done    chan loopResult[T]
	claimed atomic.Bool // by the function's start, or else by the goroutine, which then goes on without it
}

type loopResult[T any] struct {
	value T
	err   error
}

// callOnLoop blocks until fn has returned.
func callOnLoop[T any](h *handle, fn func() (T, error)) (T, error) {
	return (&loopCall[T]{handle: h, fn: fn}).run(func() bool { return false })
}

// run also returns once handedOver reports true, which it asks at each look.
func (c *loopCall[T]) run(handedOver func() bool) (none T, err error) {
	h, r := c.handle, c.handle.state
	handler, err := tryRead(h, func(r *request) int64 { return r.goroutine })
	if err != nil {
		return none, err
	}
	c.done = make(chan loopResult[T], 1)
	if !seam.Open(r.loop).Deliver(seam.Func(c.start)) {
		return none, r.logMistake(errLate)
	}
	look := time.NewTimer(firstHeldLook)
	defer look.Stop()
	for watch := (blockWatch{loop: r.loop, handler: handler}); !watch.blocked(); look.Reset(blockedLook) {
		select {
		case got := <-c.done:
			if errors.Is(got.err, errLate) {
				return got.value, r.logMistake(errLate) // here, where the stack is the caller's
			}
			return got.value, got.err
		case <-look.C:
			if handedOver() {
				return none, nil
			}
		}
	}
	if c.claimed.Swap(true) { // part of what it read or sent may be lost
		h.edit(func(r *request) { r.transport.abort(r.response.noteSend(errLoopBlocked)) })
	}
	return none, r.logMistake(errLoopBlocked)
}

func (c *loopCall[T]) start() {
	r := c.handle.state
	if !c.handle.isCurrent() || !r.inHandler {
		c.done <- loopResult[T]{err: errLate}
		return
	}
	scheduler.Go(r.task.Context(), r.loop, func(*scheduler.Task) (struct{}, error) {
		got := loopResult[T]{err: errLate}
		defer func() { c.done <- got }() // at once, as the next callback may wait for the goroutine
		if !c.claimed.Swap(true) && c.handle.isCurrent() {
			got.value, got.err = c.fn()
		}
		return struct{}{}, nil
	})
}

// sendOffLoop is send for another goroutine. fn sends about size bytes, which are its own. If
// the loop is held up, the caller goes on, and a failure counts against the response.
func (h *handle) sendOffLoop(size int, fn func(*response) error) error {
	call := &loopCall[struct{}]{handle: h, fn: func() (struct{}, error) { return struct{}{}, h.send(fn) }}
	var late error
	handOver := func() bool {
		r := h.state
		if !r.deferred.admit(r.service, size) {
			return false
		}
		if call.claimed.Swap(true) {
			r.deferred.release(size)
			return false
		}
		late = h.editLater(func() {
			r.deferred.release(size)
			h.noteLoss(h.send(fn))
		})
		if late != nil {
			r.deferred.release(size)
		}
		return true
	}
	if handOver() {
		return late
	}
	_, err := call.run(handOver)
	if errors.Is(err, errLoopBlocked) {
		_ = h.editLater(func() { h.noteLoss(err) }) // a mistake is logged
	}
	return cmp.Or(err, late)
}

// noteLoss keeps a response from looking whole after a send that failed, unknown to its handler.
func (h *handle) noteLoss(err error) {
	if w := h.state.response; err != nil && h.isCurrent() {
		w.lost = cmp.Or(w.lost, err)
	}
}

// blockWatch counts looks, and not time, so that a process which was suspended does not seem blocked.
type blockWatch struct {
	loop            *scheduler.Loop
	handler         int64 // its goroutine
	looks, ownLooks int
}

func (w *blockWatch) blocked() bool {
	phases := seam.Open(w.loop)
	if phases.Busy() < blockedLook {
		w.looks, w.ownLooks = 0, 0
		return false
	}
	w.looks++
	if phases.Goroutine() == w.handler {
		w.ownLooks++
	}
	return w.ownLooks >= looksAtOwnHandler || w.looks >= looksAtAnything
}

// doOnLoop is callOnLoop for a function with no value.
func doOnLoop(h *handle, fn func() error) error {
	_, err := callOnLoop(h, func() (struct{}, error) { return struct{}{}, fn() })
	return err
}

// ask returns what get finds in state that only the loop may read, or ended if the request has. It is safe from any goroutine.
func ask[T any](h *handle, ended T, get func(*request) T) T {
	if !h.onLoop() {
		return askLoop(h, ended, get)
	}
	r, err := h.live()
	if err != nil {
		return ended
	}
	return get(r)
}

func askLoop[T any](h *handle, ended T, get func(*request) T) T {
	value, err := callOnLoop(h, func() (T, error) { return ask(h, ended, get), nil })
	if err != nil {
		return ended
	}
	return value
}

// edit changes state that only the loop may touch. It is safe from any goroutine, and never waits.
func (h *handle) edit(change func(*request)) {
	if !h.onLoop() {
		_ = h.editLater(func() { h.edit(change) }) // a mistake is logged
		return
	}
	if r, err := h.inHandler(); err == nil {
		change(r)
	}
}
