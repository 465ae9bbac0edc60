package server

// This file passes to the loop what other goroutines do with a request's handles. They read
// the request by themselves; see read.

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/scheduler"
)

// A goroutine that waits for the loop looks at it every blockedLook. It gives up once it has found the loop
// held by the request's own handler, which is probably waiting for it, or by anything, so often in a row.
const (
	blockedLook       = 100 * time.Millisecond
	looksAtOwnHandler = 10
	looksAtAnything   = 100
)

var errLoopBlocked = errors.New("server: a goroutine needs the request's loop, which a handler blocks: " +
	"make a call that blocks, such as http.Post or WaitGroup.Wait, inside Offload")

// editLater has the loop call edit, before any later use of the request. It never waits.
func (h *Request) editLater(edit func()) error {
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

// callOnLoop calls fn in a task that ends with the request, and blocks until it has returned. It may
// stop waiting before that, so fn must use no memory of its caller's.
func callOnLoop[T any](h *Request, fn func() (T, error)) (none T, err error) {
	handler, err := tryRead(h, func(r *request) int64 { return r.goroutine })
	if err != nil {
		return none, err
	}
	type result struct {
		value T
		err   error
	}
	r, done := h.state, make(chan result, 1)
	var claimed atomic.Bool // by fn's start, or else by the caller who gives up
	start := func() {
		if r.current.Load() != h || !r.inHandler {
			done <- result{err: errLate}
			return
		}
		scheduler.Go(r.task.Context(), r.loop, func(*scheduler.Task) (T, error) {
			switch {
			case claimed.Swap(true):
				return none, context.Canceled
			case r.current.Load() != h:
				return none, errLate
			}
			return fn()
		}).OnSettled(func(value T, err error) { done <- result{value, err} })
	}
	if !seam.Open(r.loop).Deliver(seam.Func(start)) {
		return none, r.logMistake(errLate)
	}
	looks := time.NewTicker(blockedLook)
	defer looks.Stop()
	watch := blockWatch{loop: r.loop, handler: handler}
	for blocked := false; !blocked; {
		select {
		case got := <-done:
			if errors.Is(got.err, errLate) {
				return got.value, r.logMistake(errLate) // here, where the stack is the caller's
			}
			return got.value, got.err
		case <-looks.C:
			blocked = watch.blocked()
		}
	}
	if claimed.Swap(true) { // part of what it read or sent may be lost
		h.edit(func(r *request) { r.transport.abort(r.response.noteSend(errLoopBlocked)) })
	}
	return none, r.logMistake(errLoopBlocked)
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
func doOnLoop(h *Request, fn func() error) error {
	_, err := callOnLoop(h, func() (struct{}, error) { return struct{}{}, fn() })
	return err
}

// ask returns what get finds in state that only the loop may read, or ended if the request has. It is safe from any goroutine.
func ask[T any](h *Request, ended T, get func(*request) T) T {
	if !h.onLoop() {
		return askLoop(h, ended, get)
	}
	r, err := h.live()
	if err != nil {
		return ended
	}
	return get(r)
}

func askLoop[T any](h *Request, ended T, get func(*request) T) T {
	value, err := callOnLoop(h, func() (T, error) { return ask(h, ended, get), nil })
	if err != nil {
		return ended
	}
	return value
}

// edit changes state that only the loop may touch. It is safe from any goroutine, and never waits.
func (h *Request) edit(change func(*request)) {
	if !h.onLoop() {
		_ = h.editLater(func() { h.edit(change) }) // a mistake is logged
		return
	}
	if r, err := h.inHandler(); err == nil {
		change(r)
	}
}
