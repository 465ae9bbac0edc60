package exchange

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
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// handleBatch is how many handles are allocated together.
const handleBatch = 64

var (
	errLate           = errors.New("server: a request or its response was used after its handler returned: copy what a goroutine needs before starting it")
	errOtherLoop      = errors.New("server: a task cannot await a request or connection of another loop")
	errUnfinishedSend = errors.New("server: the handler returned while another task or goroutine was sending its response: wait for that first")
	errSendUnderWay   = errors.New("server: a callback cannot send while another task is sending")
	errInCallback     = errors.New("server: a callback cannot await, as reading a body does: start a task with scheduler.Go")
)

// Handle is the one word behind a server.Request and its server.Response.
type Handle struct{ state *Request }

// Worker returns the request's worker. It is safe from any goroutine, also after the request.
func (h *Handle) Worker() *cluster.Worker { return h.state.Service.Worker }

// Task returns the handler's task, or after the request one that has ended. It is safe from any goroutine.
func (h *Handle) Task() *scheduler.Task {
	task, err := TryRead(h, func(r *Request) *scheduler.Task { return tasks.Expose(r.Task) })
	if err != nil {
		return tasks.Ended(h.state.Loop)
	}
	return task
}

// Context is task for its context.
func (h *Handle) Context() context.Context {
	ctx, err := TryRead(h, func(r *Request) context.Context { return r.Task.Context() })
	if err != nil {
		return tasks.Ended(h.state.Loop).Context()
	}
	return ctx
}

// SetRouteName labels the handler's task for stall reports, if that is the caller. It is safe from any goroutine.
func (h *Handle) SetRouteName(name *string) {
	if r := h.state; h.OnLoop() && r.caller() == r.Task {
		tasks.SetLabel(r.Task, name)
	}
}

// access is the part of a request's state that says who may use it.
type access struct {
	// mu guards the next fields, and the state that a handler can change and any goroutine
	// can read. Where only the loop writes, it reads without the lock.
	mu           sync.Mutex
	goroutine    int64    // the handler's
	edits        []func() // from other goroutines, for the loop to make
	arrived      []byte   // the start of the body, until the loop reads any
	arrivedTaken int      // by other goroutines

	current  atomic.Pointer[Handle] // between requests, the next one's
	readers  atomic.Int32           // other goroutines that hold mu or are about to
	deferred RunAhead               // the sends among edits
	edited   atomic.Bool            // edits is not empty

	// The rest is the loop's own.
	unused      []Handle
	batch       int // the size of the last allocation of handles
	editing     bool
	senders     cond.Signal
	queuedSends []func() // edits that found another send under way, and cannot await its end
}

func (r *Request) newHandle() *Handle {
	if len(r.unused) == 0 {
		r.batch = min(4*r.batch+2, handleBatch)
		r.unused = make([]Handle, r.batch)
	}
	h := &r.unused[0]
	h.state, r.unused = r, r.unused[1:]
	return h
}

// revokeHandles waits for a read that another goroutine has begun. Nobody has the new
// handle yet, so the next request can be set up without the lock.
func (r *Request) revokeHandles() {
	r.current.Store(r.newHandle())
	if r.readers.Load() > 0 { // one that comes later sees the new handle
		r.mu.Lock()
		defer r.mu.Unlock()
	}
	r.arrived = nil
}

// Read returns get's result, or after the handler's return the zero value. It is safe from any goroutine.
func Read[T any](h *Handle, get func(*Request) T) (value T) {
	value, _ = TryRead(h, get)
	return value
}

// TryRead is [Read] that reports the handler's return as an error.
func TryRead[T any](h *Handle, get func(*Request) T) (value T, err error) {
	r := h.state
	if !h.OnLoop() {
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

func (r *Request) logMistake(mistake error) error { return r.Core.LogMistake(mistake) }

// OnLoop reports whether the caller runs on the request's loop.
func (h *Handle) OnLoop() bool { return h.state.Core.OnLoop() }

// Live returns the state, unless the request has ended. It is loop-only.
func (h *Handle) Live() (*Request, error) {
	r := h.state
	if r.current.Load() != h {
		return nil, r.logMistake(errLate)
	}
	if r.edited.Load() {
		r.makeEdits()
	}
	return r, nil
}

// InHandler is live for a change, which is too late once the handler has returned.
func (h *Handle) InHandler() (*Request, error) {
	r, err := h.Live()
	if err == nil && !r.InHandler {
		return nil, r.logMistake(errLate)
	}
	return r, err
}

// InOwnTask is InHandler for middleware that awaits on the handler's task. It is safe from any goroutine.
func (h *Handle) InOwnTask() (*Request, error) {
	if h.OnLoop() {
		r, err := h.InHandler()
		if err != nil {
			return nil, err
		}
		return r, tasks.MayAwait(r.Task)
	}
	return nil, tasks.MayAwait(h.Task())
}

// beginAwaiting is InHandler for a call that may await, on whichever task makes it. endAwaiting must follow.
func (h *Handle) beginAwaiting() (*Request, error) {
	r, err := h.InHandler()
	if err != nil {
		return nil, err
	}
	if r.caller() == nil {
		return nil, r.logMistake(errInCallback)
	}
	r.awaiting++
	return r, nil
}

func (r *Request) endAwaiting() { r.awaiting-- }

// caller returns the task that is running, which need not be the handler's.
func (r *Request) caller() *scheduler.Task { return tasks.Current(r.Loop) }

// mayAwait reports whether the running code can. What cannot has its sends queued whole.
func (r *Request) mayAwait() bool { return r.caller() != nil && !r.editing }

// BeginSend is InHandler that also awaits the end of another task's send. EndSend must follow.
func (h *Handle) BeginSend() (*Response, error) {
	r := h.state
	w := r.Response
	unusual := w.sending || w.FinishedEarly || r.Timeout != nil || r.edited.Load()
	if unusual || !r.InHandler || !h.IsCurrent() {
		return h.awaitSend()
	}
	r.awaiting++
	w.sending = true
	return w, nil
}

func (h *Handle) awaitSend() (*Response, error) {
	r, err := h.InHandler()
	if err != nil {
		return nil, err
	}
	w := r.Response
	r.awaiting++
	switch {
	case !w.sending:
	case r.mayAwait():
		err = r.senders.Until(r.caller(), func() bool { return !w.sending || !r.InHandler })
	default:
		err = r.logMistake(errSendUnderWay)
		w.lost = cmp.Or(w.lost, err)
	}
	switch {
	case !r.InHandler:
		err = r.logMistake(errLate)
	case err == nil && r.timedOut():
		err = ErrTimedOut
	}
	if err != nil {
		r.endAwaiting()
		return nil, err
	}
	w.sending = true
	return w, nil
}

// Send calls fn, which may await, between BeginSend and EndSend. It is safe from any goroutine.
func (h *Handle) Send(fn func(*Response) error) error {
	if !h.OnLoop() {
		return h.SendOffLoop(0, fn)
	}
	w, err := h.BeginSend()
	if err != nil {
		return err
	}
	defer w.EndSend()
	return fn(w)
}

// EndSend lets the next sender in.
func (w *Response) EndSend() {
	w.sending = false
	if w.Request.queuedSends != nil {
		w.Request.makeQueuedSends()
	}
	w.Request.endAwaiting()
	w.Request.wakeSenders()
}

func (r *Request) wakeSenders() {
	if r.senders.Awaited() {
		r.senders.Wake()
	}
}

// IsCurrent reports whether the request has not ended. It is safe from any goroutine.
func (h *Handle) IsCurrent() bool {
	return h.state.current.Load() == h
}

// Handle returns the one that the handler is given.
func (r *Request) Handle() *Handle { return r.current.Load() }
