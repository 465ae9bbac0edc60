package server

// A request's state is pooled, and a handler's goroutines can outlive it. So a handler gets only
// handles: a Request and its Response are one word that points to the state, at an address
// that no other request is given. The state knows which address is its current one.

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/scheduler"
)

// mostHandles is how many handles are allocated together.
const mostHandles = 64

var (
	errLate           = errors.New("server: a request or its response was used after its handler returned: copy what a goroutine needs before starting it")
	errOtherLoop      = errors.New("server: a task cannot await a request or connection of another loop")
	errUnfinishedSend = errors.New("server: the handler returned while another task or goroutine was sending its response: wait for that first")
	errSendUnderWay   = errors.New("server: a callback, or a goroutine that the loop waits for, cannot send while another task is sending")
	errInCallback     = errors.New("server: a callback cannot await, as reading a body does: start a task with scheduler.Go")
)

// handle is the one word behind a server.Request and its server.Response.
type handle struct{ state *request }

// worker returns the request's worker. It is safe from any goroutine, also after the request.
func (h *handle) worker() *cluster.Worker { return h.state.service.worker }

// task returns the handler's task, or after the request one that has ended. It is safe from any goroutine.
func (h *handle) task() *scheduler.Task {
	phases := seam.Open(h.state.loop)
	task, err := tryRead(h, func(r *request) *scheduler.Task { return phases.Expose(r.task) })
	if err != nil {
		return phases.EndedTask()
	}
	return task
}

// context is task for its context.
func (h *handle) context() context.Context {
	ctx, err := tryRead(h, func(r *request) context.Context { return r.task.Context() })
	if err != nil {
		return seam.Open(h.state.loop).EndedTask().Context()
	}
	return ctx
}

// setRouteName labels the handler's task for stall reports, if that is the caller. It is safe from any goroutine.
func (h *handle) setRouteName(name *string) {
	if r := h.state; h.onLoop() && r.caller() == r.task {
		seam.Open(r.loop).SetRoute(r.task, name)
	}
}

// handles is the part of a request's state that says who may use it.
type handles struct {
	// mu guards the next fields, and the state that a handler can change and any goroutine
	// can read. Where only the loop writes, it reads without the lock.
	mu           sync.Mutex
	goroutine    int64    // the handler's
	edits        []func() // from other goroutines, for the loop to make
	arrived      []byte   // the start of the body, until the loop reads any
	arrivedTaken int      // by other goroutines

	current  atomic.Pointer[handle] // between requests, the next one's
	readers  atomic.Int32           // other goroutines that hold mu or are about to
	deferred runAhead               // the sends among edits
	edited   atomic.Bool            // edits is not empty

	// The rest is the loop's own.
	unused   []handle
	batch    int // the size of the last allocation of handles
	editing  bool
	sendTurn cond.Signal
}

func (r *request) newHandle() *handle {
	if len(r.unused) == 0 {
		r.batch = min(4*r.batch+2, mostHandles)
		r.unused = make([]handle, r.batch)
	}
	h := &r.unused[0]
	h.state, r.unused = r, r.unused[1:]
	return h
}

// revokeHandles waits for a read that another goroutine has begun. Nobody has the new
// handle yet, so the next request can be set up without the lock.
func (r *request) revokeHandles() {
	r.current.Store(r.newHandle())
	if r.readers.Load() > 0 { // one that comes later sees the new handle
		r.mu.Lock()
		defer r.mu.Unlock()
	}
	r.arrived = nil
}

// read returns get's result, or after the handler's return the zero value. It is safe from any goroutine.
func read[T any](h *handle, get func(*request) T) (value T) {
	value, _ = tryRead(h, get)
	return value
}

func tryRead[T any](h *handle, get func(*request) T) (value T, err error) {
	r := h.state
	if !h.onLoop() {
		r.readers.Add(1)
		defer r.readers.Add(-1)
	}
	r.mu.Lock()
	if r.current.Load() != h {
		r.mu.Unlock()
		return value, r.logMistake(errLate)
	}
	defer r.mu.Unlock()
	return get(r), nil
}

func (r *request) logMistake(mistake error) error { return seam.Open(r.loop).LogMistake(mistake) }

func (h *handle) onLoop() bool { return seam.Open(h.state.loop).OnLoop() }

// live returns the state, unless the request has ended. It is loop-only.
func (h *handle) live() (*request, error) {
	r := h.state
	if r.current.Load() != h {
		return nil, r.logMistake(errLate)
	}
	if r.edited.Load() {
		r.makeEdits()
	}
	return r, nil
}

// inHandler is live for a change, which is too late once the handler has returned.
func (h *handle) inHandler() (*request, error) {
	r, err := h.live()
	if err == nil && !r.inHandler {
		return nil, r.logMistake(errLate)
	}
	return r, err
}

// inOwnTask is inHandler for middleware that awaits on the handler's task. It is safe from any goroutine.
func (h *handle) inOwnTask() (*request, error) {
	if h.onLoop() {
		r, err := h.inHandler()
		if err != nil {
			return nil, err
		}
		return r, seam.Open(r.loop).MayAwait(r.task)
	}
	return nil, seam.Open(h.state.loop).MayAwait(h.task())
}

// beginAwaiting is inHandler for a call that may await, on whichever task makes it. endAwaiting must follow.
func (h *handle) beginAwaiting() (*request, error) {
	r, err := h.inHandler()
	if err != nil {
		return nil, err
	}
	if r.caller() == nil {
		return nil, r.logMistake(errInCallback)
	}
	r.awaiting++
	return r, nil
}

func (r *request) endAwaiting() { r.awaiting-- }

// caller returns the task that is running, which need not be the handler's.
func (r *request) caller() *scheduler.Task { return seam.Open(r.loop).Current() }

// mayAwait reports whether the running code can. What cannot has its sends queued whole.
func (r *request) mayAwait() bool { return r.caller() != nil && !r.editing }

// beginSend is inHandler that also awaits the end of another task's send. endSend must follow.
func (h *handle) beginSend() (*response, error) {
	r := h.state
	w := r.response
	unusual := w.sending || w.concluded || r.timeout != nil || r.edited.Load()
	if unusual || !r.inHandler || !h.isCurrent() {
		return h.awaitSend()
	}
	r.awaiting++
	w.sending = true
	return w, nil
}

func (h *handle) awaitSend() (*response, error) {
	r, err := h.inHandler()
	if err != nil {
		return nil, err
	}
	w := r.response
	r.awaiting++
	switch {
	case !w.sending:
	case r.mayAwait():
		err = r.sendTurn.Until(r.caller(), func() bool { return !w.sending || !r.inHandler })
	default:
		err = r.logMistake(errSendUnderWay)
		w.lost = cmp.Or(w.lost, err)
	}
	switch {
	case !r.inHandler:
		err = r.logMistake(errLate)
	case err == nil && r.timedOut():
		err = errTimedOut
	}
	if err != nil {
		r.endAwaiting()
		return nil, err
	}
	w.sending = true
	return w, nil
}

// send calls fn, which may await, between beginSend and endSend. It is safe from any goroutine.
func (h *handle) send(fn func(*response) error) error {
	if !h.onLoop() {
		return h.sendOffLoop(0, fn)
	}
	w, err := h.beginSend()
	if err != nil {
		return err
	}
	defer w.endSend()
	return fn(w)
}

func (w *response) endSend() {
	w.sending = false
	w.request.endAwaiting()
	w.request.wakeSenders()
}

func (r *request) wakeSenders() {
	if r.sendTurn.Awaited() {
		r.sendTurn.Wake()
	}
}

// isCurrent reports whether the request has not ended. It is safe from any goroutine.
func (h *handle) isCurrent() bool {
	return h.state.current.Load() == h
}

// handle returns the one that the handler is given.
func (r *request) handle() *handle { return r.current.Load() }
