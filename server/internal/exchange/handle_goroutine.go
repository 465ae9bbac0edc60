package exchange

// This file passes to the loop what other goroutines do with a request's handles. They read
// the request by themselves; see read.

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/scheduler"
)

// A goroutine that waits for the loop polls it after firstPoll, and then every pollInterval. It gives up once it
// has found the loop held by the request's own handler, which is probably waiting for it, or by anything, this many times in a row.
const (
	firstPoll          = 15 * time.Millisecond
	pollInterval       = 100 * time.Millisecond
	maxOwnHandlerPolls = 10
	maxPolls           = 100
)

var errLoopBlocked = errors.New("server: a goroutine needs the request's loop, which a handler blocks: " +
	"make a call that blocks, such as http.Post or WaitGroup.Wait, inside Offload")

// EditLater has the loop call edit, before any later use of the request. It never waits.
func (h *Handle) EditLater(edit func()) error {
	_, err := TryRead(h, func(r *Request) struct{} {
		r.edits = append(r.edits, edit)
		if !r.edited.Swap(true) {
			r.Core.Deliver(seam.Func(r.makeEdits))
		}
		return struct{}{}
	})
	return err
}

func (r *Request) makeEdits() {
	if r.editing { // each edit is a use of the request too
		return
	}
	r.mu.Lock()
	edits := r.edits
	r.edits = nil
	r.edited.Store(false)
	r.mu.Unlock()
	r.runEdits(edits)
}

func (r *Request) runEdits(edits []func()) {
	defer func(was bool) { r.editing = was }(r.editing)
	r.editing = true
	for _, edit := range edits {
		edit()
	}
}

// sendInTurn calls send, which is an edit, now or else as soon as the send that is under way ends.
func (r *Request) sendInTurn(send func()) {
	if r.Response.sending {
		r.queuedSends = append(r.queuedSends, send)
		return
	}
	send()
}

func (r *Request) makeQueuedSends() {
	sends := r.queuedSends
	r.queuedSends = nil
	r.runEdits(sends)
}

// loopCall is a function that a goroutine has the loop run, in a task that ends with the request.
// The goroutine may stop waiting before that, so the function must use no memory of its caller's.
type loopCall[T any] struct {
	handle  *Handle
	fn      func() (T, error)
	done    chan loopResult[T]
	claimed atomic.Bool // by the function's start, or else by the goroutine, which then goes on without it
}

type loopResult[T any] struct {
	value T
	err   error
}

// CallOnLoop blocks until fn has returned.
func CallOnLoop[T any](h *Handle, fn func() (T, error)) (T, error) {
	return (&loopCall[T]{handle: h, fn: fn}).run(func() bool { return false })
}

// run also returns once handedOver reports true, which it asks at each poll.
func (c *loopCall[T]) run(handedOver func() bool) (none T, err error) {
	h, r := c.handle, c.handle.state
	handler, err := TryRead(h, func(r *Request) int64 { return r.goroutine })
	if err != nil {
		return none, err
	}
	c.done = make(chan loopResult[T], 1)
	if !r.Core.Deliver(seam.Func(c.start)) {
		return none, r.logMistake(errLate)
	}
	poll := time.NewTimer(firstPoll)
	defer poll.Stop()
	for watch := (blockWatch{loop: r.Core, handler: handler}); !watch.blocked(); poll.Reset(pollInterval) {
		select {
		case got := <-c.done:
			if errors.Is(got.err, errLate) {
				return got.value, r.logMistake(errLate) // here, where the stack is the caller's
			}
			return got.value, got.err
		case <-poll.C:
			if handedOver() {
				return none, nil
			}
		}
	}
	if c.claimed.Swap(true) { // part of what it read or sent may be lost
		h.Edit(func(r *Request) { r.Transport.Abort(r.Response.NoteSend(errLoopBlocked)) })
	}
	return none, r.logMistake(errLoopBlocked)
}

func (c *loopCall[T]) start() {
	r := c.handle.state
	if !c.handle.IsCurrent() || !r.InHandler {
		c.done <- loopResult[T]{err: errLate}
		return
	}
	scheduler.Go(r.Task.Context(), r.Loop, func(*scheduler.Task) (struct{}, error) {
		got := loopResult[T]{err: errLate}
		defer func() { c.done <- got }() // at once, as the next callback may wait for the goroutine
		if !c.claimed.Swap(true) && c.handle.IsCurrent() {
			got.value, got.err = c.fn()
		}
		return struct{}{}, nil
	})
}

// SendOffLoop is send for another goroutine. fn sends about size bytes, which are its own. If
// the loop is held up, the caller goes on, and a failure counts against the response.
func (h *Handle) SendOffLoop(size int, fn func(*Response) error) error {
	call := &loopCall[struct{}]{handle: h, fn: func() (struct{}, error) { return struct{}{}, h.Send(fn) }}
	var late error
	handOver := func() bool {
		r := h.state
		if !r.deferred.Admit(r.Service, size) {
			return false
		}
		if call.claimed.Swap(true) {
			r.deferred.release(size)
			return false
		}
		late = h.EditLater(func() {
			r.sendInTurn(func() {
				r.deferred.release(size)
				h.noteLoss(h.Send(fn))
			})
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
		_ = h.EditLater(func() { h.noteLoss(err) }) // a mistake is logged
	}
	return cmp.Or(err, late)
}

// noteLoss keeps a response from looking whole after a send that failed, unknown to its handler.
func (h *Handle) noteLoss(err error) {
	if w := h.state.Response; err != nil && h.IsCurrent() {
		w.lost = cmp.Or(w.lost, err)
	}
}

// blockWatch counts polls, and not time, so that a process which was suspended does not seem blocked.
type blockWatch struct {
	loop            *core.Loop
	handler         int64 // its goroutine
	polls, ownPolls int
}

func (w *blockWatch) blocked() bool {
	if w.loop.Busy() < pollInterval {
		w.polls, w.ownPolls = 0, 0
		return false
	}
	w.polls++
	if w.loop.Goroutine() == w.handler {
		w.ownPolls++
	}
	return w.ownPolls >= maxOwnHandlerPolls || w.polls >= maxPolls
}

// DoOnLoop is CallOnLoop for a function with no value.
func DoOnLoop(h *Handle, fn func() error) error {
	_, err := CallOnLoop(h, func() (struct{}, error) { return struct{}{}, fn() })
	return err
}

// Query returns what get finds in state that only the loop may read, or ended if the request has. It is safe from any goroutine.
func Query[T any](h *Handle, ended T, get func(*Request) T) T {
	if !h.OnLoop() {
		return queryLoop(h, ended, get)
	}
	r, err := h.Live()
	if err != nil {
		return ended
	}
	return get(r)
}

func queryLoop[T any](h *Handle, ended T, get func(*Request) T) T {
	value, err := CallOnLoop(h, func() (T, error) { return Query(h, ended, get), nil })
	if err != nil {
		return ended
	}
	return value
}

// Edit changes state that only the loop may touch. It is safe from any goroutine, and never waits.
func (h *Handle) Edit(change func(*Request)) {
	if !h.OnLoop() {
		_ = h.EditLater(func() { h.Edit(change) }) // a mistake is logged
		return
	}
	if r, err := h.InHandler(); err == nil {
		change(r)
	}
}
