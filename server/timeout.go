package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/seam"
)

// timeoutGrace lets a handler that heeds its context return, or send an answer of its own, and so keep its connection.
const timeoutGrace = 20 * time.Millisecond

var errTimedOut = fmt.Errorf("%w: %w", http.ErrHandlerTimeout, context.DeadlineExceeded)

// Timeout gives each request d to be answered in. Then its context ends and its awaits fail, and the
// client gets 503, as under [http.TimeoutHandler], unless the handler begins an answer of its own. That is logged.
//
// If the handler is still running 20 ms later, the client gets the 503 without it, or a response that has
// begun is cut off, and further writes fail with [http.ErrHandlerTimeout]. The handler keeps its
// permits until it returns. An upgrade or a hijack ends the timeout.
func Timeout(d time.Duration) Middleware {
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			state, err := r.handle().inOwnTask()
			if err != nil {
				return err
			}
			limit := startTimeout(state, d)
			ctx, cancel := context.WithCancel(limit)
			defer func() {
				cancel()
				limit.end()
			}()
			return limit.result(next.ServeContext(ctx, w, r))
		}
	}
}

// result returns the handler's result, or the timeout's error in its place.
func (t *timeout) result(err error) error {
	if t.expired.Load() && t.overrides(err) {
		return timeoutAnswer(err)
	}
	return err
}

// overrides reports whether result, from a handler that ran past the deadline, gives way to the timeout's answer.
// A handler that just stops there must not pass what it has written off as whole.
func (t *timeout) overrides(result error) bool {
	w := t.request.response
	_, meant := replyIn(result)
	switch {
	case errors.Is(result, context.DeadlineExceeded):
		return true
	case t.lifted.Load() || errors.Is(result, http.ErrAbortHandler):
		return false
	case w.committed:
		return result == nil && !w.isWhole() && !w.answersTimeout && !w.streamsEvents()
	default:
		return t.overdue() || !meant && (result != nil || w.status == http.StatusOK)
	}
}

func (w *response) isWhole() bool { return w.committed && (w.written == w.length || !w.hasBody()) }

// streamsEvents is true of a response that may end anywhere, as its client drops an unfinished event.
func (w *response) streamsEvents() bool {
	return w.endEvents != nil || strings.HasPrefix(strings.ToLower(w.header.Get("Content-Type")), eventStreamType)
}

// gaveUpAtTimeout is overrides for an http.Handler that has returned. With 500 or 502 it only
// reports that a call was cancelled, as httputil.ReverseProxy does.
func (x *stdExchange) gaveUpAtTimeout() bool {
	if !x.timeout.passed() {
		return false
	}
	writer, head := &x.writer, &x.writer.head
	if writer.beganLate {
		return head.status == http.StatusInternalServerError || head.status == http.StatusBadGateway
	}
	declaredAndMet := head.framed && writer.written == head.length
	return !declaredAndMet && head.allowsBody() && !head.streamsEvents()
}

// passed reports whether t, which may be nil, or one around it has expired. It is safe from any goroutine.
func (t *timeout) passed() bool {
	for ; t != nil; t = t.outer {
		if t.expired.Load() && !t.lifted.Load() {
			return true
		}
	}
	return false
}

func timeoutAnswer(cause error) error {
	if cause == nil {
		cause = errTimedOut
	}
	return asError(&errorReply{Status: http.StatusServiceUnavailable, Message: "the request took too long", Err: cause})
}

// timeout is a context with a deadline that, unlike the standard one, can be lifted.
type timeout struct {
	context.Context // which cancel ends
	cancel          context.CancelFunc
	parent          context.Context
	deadline        time.Time
	timer           *time.Timer // not the loop's, so that the context also ends for a call that blocks the loop
	expired, lifted atomic.Bool
	outer           *timeout

	// The rest is the loop's own.
	request *request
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
	if t.lifted.Load() || w.concluded || w.isWhole() {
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
