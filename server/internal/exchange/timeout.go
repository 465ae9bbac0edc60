package exchange

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/wire/http1"
)

// timeoutGrace lets a handler that heeds its context return, or send an answer of its own, and so keep its connection.
const timeoutGrace = 20 * time.Millisecond

// ErrTimedOut is what a send fails with after a [Timeout].
var ErrTimedOut = fmt.Errorf("%w: %w", http.ErrHandlerTimeout, context.DeadlineExceeded)

// Result returns the handler's result, or the timeout's error in its place.
func (t *Timeout) Result(err error) error {
	if t.expired.Load() && t.overrides(err) {
		return timeoutError(err)
	}
	return err
}

// overrides reports whether result, from a handler that ran past the deadline, gives way to the timeout's answer.
// A handler that just stops there must not pass what it has written off as whole.
func (t *Timeout) overrides(result error) bool {
	w := t.request.Response
	_, meant := ReplyIn(result)
	switch {
	case errors.Is(result, context.DeadlineExceeded):
		return true
	case t.lifted.Load() || errors.Is(result, http.ErrAbortHandler):
		return false
	case w.Committed:
		return result == nil && !w.isWhole() && !w.answersTimeout && !w.streamsEvents()
	default:
		return t.overdue() || !meant && (result != nil || w.Status == http.StatusOK)
	}
}

func (w *Response) isWhole() bool { return w.Committed && (w.Written == w.Length || !w.HasBody()) }

// streamsEvents is true of a response that may end anywhere, as its client drops an unfinished event.
func (w *Response) streamsEvents() bool {
	return w.EndEvents != nil || http1.IsEventStream(w.Header.Get("Content-Type"))
}

// Passed reports whether t, which may be nil, or one around it has expired. It is safe from any goroutine.
func (t *Timeout) Passed() bool {
	for ; t != nil; t = t.outer {
		if t.expired.Load() && !t.lifted.Load() {
			return true
		}
	}
	return false
}

func timeoutError(cause error) error {
	if cause == nil {
		cause = ErrTimedOut
	}
	return AsError(&ErrorReply{Status: http.StatusServiceUnavailable, Message: "the request took too long", Err: cause})
}

// Timeout is a context with a deadline that, unlike the standard one, can be lifted.
type Timeout struct {
	context.Context // which cancel ends
	cancel          context.CancelFunc
	parent          context.Context
	deadline        time.Time
	timer           *time.Timer // not the loop's, so that the context also ends for a call that blocks the loop
	expired, lifted atomic.Bool
	outer           *Timeout

	// The rest is the loop's own.
	request *Request
}

// StartTimeout gives r a deadline. End must follow.
func StartTimeout(r *Request, d time.Duration) *Timeout {
	t := &Timeout{parent: r.Task.Context(), deadline: time.Now().Add(d), request: r, outer: r.Timeout}
	t.start(d, t.expire)
	r.Timeout = t
	return t
}

// LiftableDeadline is [context.WithDeadline] for a nested handler, whose deadline may be that of a Timeout further out.
func LiftableDeadline(parent context.Context, deadline time.Time) (ctx context.Context, lift, cancel func()) {
	t := &Timeout{parent: parent, deadline: deadline}
	t.start(time.Until(deadline), t.expireContext)
	ctx, end := context.WithCancel(t)
	return ctx, t.lift, func() {
		end()
		t.lift()
		t.cancel()
	}
}

func (t *Timeout) start(d time.Duration, expire func()) {
	t.Context, t.cancel = context.WithCancel(t.parent)
	t.timer = time.AfterFunc(d, expire)
	if d <= 0 { // as with the standard context, the handler finds it ended
		t.expireContext()
	}
}

// Deadline implements [context.Context].
func (t *Timeout) Deadline() (time.Time, bool) {
	earlier, ok := t.parent.Deadline()
	if t.lifted.Load() || ok && earlier.Before(t.deadline) {
		return earlier, ok
	}
	return t.deadline, true
}

// Err implements [context.Context].
func (t *Timeout) Err() error {
	err := t.Context.Err()
	if err != nil && t.expired.Load() {
		return context.DeadlineExceeded
	}
	return err
}

// Value skips the embedded context. If package context found that, children would take its error and not Err's.
func (t *Timeout) Value(key any) any { return t.parent.Value(key) }

// AfterFunc spares each child a goroutine.
func (t *Timeout) AfterFunc(fn func()) (stop func() bool) { return context.AfterFunc(t.Context, fn) }

func (t *Timeout) expireContext() {
	t.expired.Store(true)
	t.cancel()
}

func (t *Timeout) expire() {
	t.expireContext()
	r := t.request
	r.Core.Deliver(seam.Func(func() {
		if !t.lifted.Load() {
			r.Loop.SetTimeout(timeoutGrace, t.answer).Unref()
		}
	}))
}

// overdue reports whether the grace has passed too. The loop may have been held up, and unable to answer.
func (t *Timeout) overdue() bool {
	return t.expired.Load() && !t.lifted.Load() && time.Since(t.deadline) > timeoutGrace
}

// answer ends the response of a handler that is still running.
func (t *Timeout) answer() {
	r, w := t.request, t.request.Response
	if t.lifted.Load() || w.FinishedEarly || w.isWhole() {
		return
	}
	r.Transport.FinishEarly(timeoutError(nil))
	w.FinishedEarly = true
	if r.Adapter != nil {
		r.Adapter.Abandon(ErrTimedOut)
	}
}

func (t *Timeout) lift() {
	t.lifted.Store(true)
	t.timer.Stop()
}

// End follows the return of the handler that it limits.
func (t *Timeout) End() {
	t.lift()
	t.cancel()
	t.request.Timeout = t.outer
}

// LiftTimeouts follows an upgrade, after which the connection is no longer a request's.
func (r *Request) LiftTimeouts() {
	for t := r.Timeout; t != nil; t = t.outer {
		t.lift()
	}
}

// timedOut reports whether a Timeout has answered for the handler, or is about to.
func (r *Request) timedOut() bool {
	for t := r.Timeout; t != nil && !r.Response.Committed; t = t.outer {
		if t.overdue() {
			return true
		}
	}
	return r.Response.FinishedEarly
}
