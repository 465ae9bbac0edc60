package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/seam"
)

// timeoutGrace lets a handler that heeds its context return, or send an answer of its own, and so keep its connection.
const timeoutGrace = 20 * time.Millisecond

var errTimedOut = fmt.Errorf("%w: %w", http.ErrHandlerTimeout, context.DeadlineExceeded)

// Timeout gives each request d to be answered in. Then its context ends and its awaits fail, and a handler that
// returns such an error answers 503, as under [http.TimeoutHandler]. That is logged.
//
// If the handler is still running 20 ms later, the client gets the 503 without it, or a response that has
// begun is cut off, and further writes fail with [http.ErrHandlerTimeout]. The handler keeps its
// permits until it returns. An upgrade or a hijack ends the timeout.
func Timeout(d time.Duration) Middleware {
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			state, err := r.inOwnTask()
			if err != nil {
				return err
			}
			limit := startTimeout(state, d)
			ctx, cancel := context.WithCancel(limit)
			defer func() {
				cancel()
				limit.end()
			}()
			err = next.ServeContext(ctx, w, r)
			gaveUp := limit.expired.Load() && errors.Is(err, context.DeadlineExceeded)
			if gaveUp || limit.overdue() && !state.response.committed {
				return timeoutAnswer(err)
			}
			return err
		}
	}
}

func timeoutAnswer(cause error) error {
	if cause == nil {
		cause = errTimedOut
	}
	return &StatusError{Status: http.StatusServiceUnavailable, Message: "the request took too long", Err: cause}
}

// timeout is a context with a deadline that, unlike the standard one, can be lifted.
type timeout struct {
	context.Context // which cancel ends
	cancel          context.CancelFunc
	parent          context.Context
	deadline        time.Time
	timer           *time.Timer // not the loop's, so that the context also ends for a call that blocks the loop
	expired, lifted atomic.Bool

	// The rest is the loop's own.
	request *request
	outer   *timeout
}

func startTimeout(r *request, d time.Duration) *timeout {
	t := &timeout{parent: r.task.Context(), deadline: time.Now().Add(d), request: r, outer: r.timeout}
	t.Context, t.cancel = context.WithCancel(t.parent)
	t.timer = time.AfterFunc(d, t.expire)
	r.timeout = t
	if d <= 0 { // as with the standard context, the handler finds it ended
		t.expired.Store(true)
		t.cancel()
	}
	return t
}

func (t *timeout) Deadline() (time.Time, bool) {
	earlier, ok := t.parent.Deadline()
	if t.lifted.Load() || ok && earlier.Before(t.deadline) {
		return earlier, ok
	}
	return t.deadline, true
}

func (t *timeout) Err() error {
	err := t.Context.Err()
	if err != nil && t.expired.Load() {
		return context.DeadlineExceeded
	}
	return err
}

// Value skips the embedded context. If package context found that, children would take its error and not Err's.
func (t *timeout) Value(key any) any { return t.parent.Value(key) }

// AfterFunc spares each child a goroutine.
func (t *timeout) AfterFunc(fn func()) (stop func() bool) { return context.AfterFunc(t.Context, fn) }

func (t *timeout) expire() {
	t.expired.Store(true)
	t.cancel()
	loop := t.request.loop
	seam.Open(loop).Deliver(seam.Func(func() {
		if !t.lifted.Load() {
			loop.SetTimeout(timeoutGrace, t.answer).Unref()
		}
	}))
}

// overdue reports whether the grace has passed too. The loop may have been held up, and unable to answer.
func (t *timeout) overdue() bool {
	return t.expired.Load() && !t.lifted.Load() && time.Since(t.deadline) > timeoutGrace
}

// answer concludes the response of a handler that is still running.
func (t *timeout) answer() {
	r, w := t.request, t.request.response
	if t.lifted.Load() || w.concluded || w.committed && (w.written == w.length || !w.hasBody()) {
		return
	}
	r.transport.concludeEarly(timeoutAnswer(nil))
	w.concluded = true
	if r.std != nil {
		r.std.abandon(errTimedOut)
	}
}

func (t *timeout) lift() {
	t.lifted.Store(true)
	t.timer.Stop()
}

func (t *timeout) end() {
	t.lift()
	t.cancel()
	t.request.timeout = t.outer
}

// liftTimeouts follows an upgrade, after which the connection is no longer a request's.
func (r *request) liftTimeouts() {
	for t := r.timeout; t != nil; t = t.outer {
		t.lift()
	}
}

// timedOut reports whether a Timeout has answered for the handler, or is about to.
func (r *request) timedOut() bool {
	for t := r.timeout; t != nil && !r.response.committed; t = t.outer {
		if t.overdue() {
			return true
		}
	}
	return r.response.concluded
}
