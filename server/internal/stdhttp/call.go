// Package stdhttp runs an http.Handler on a goroutine, for a request that is served on a loop.
package stdhttp

// An http.Handler runs on a goroutine while its request's task waits on the loop. The
// goroutine never touches the Request or the Response: it leaves output in a buffer, or
// has the task run a function for it. The task outlasts the goroutine whatever
// happens, so permits are held for as long as the handler runs.

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/blocking/handoff"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server/internal/exchange"
)

// gaveUpAtTimeout reports whether a Timeout answers in place of an http.Handler that has returned. With 500 or 502 it only
// reports that a call was cancelled, as httputil.ReverseProxy does.
func (x *Call) gaveUpAtTimeout() bool {
	if !x.timeout.Passed() {
		return false
	}
	writer, head := &x.writer, &x.writer.head
	if writer.beganLate {
		return head.status == http.StatusInternalServerError || head.status == http.StatusBadGateway
	}
	declaredAndMet := head.framed && writer.written == head.length
	return !declaredAndMet && head.allowsBody() && !head.streamsEvents()
}

// ServeStd runs h on a goroutine, and awaits its return.
func (rs *Runner) ServeStd(r *exchange.Request, h http.Handler) error {
	if r.Response.Committed {
		return exchange.ErrCommitted
	}
	var permit *semaphore.Permit
	if needsPermit(r, h) {
		var err error
		permit, err = r.Service.Shared().Goroutines.Acquire(r.Task, 1)
		if err != nil {
			return cmp.Or(r.Task.Err(), exchange.AsError(exchange.ReplyOverloaded))
		}
	}
	x := &Call{handler: h, service: r.Service, runner: rs, timeout: r.Timeout, r: r}
	defer func() { x.wrapping.release(permit) }()
	return x.serve()
}

// needsPermit spares most requests the semaphore, whose lock all workers share.
func needsPermit(r *exchange.Request, h http.Handler) bool {
	if r.Outer != nil { // the outer permit covers it: requests that each held one could all wait for a second
		return false
	}
	// The limits on connections and streams already bound handlers to the default. Only the loop handlers inside middleware can outlive their request.
	_, wraps := h.(*Middleware)
	return wraps || r.Service.Shared().GoroutinesSet
}

// Call is one call of an http.Handler. The handler may keep any of it, so it is never reused.
type Call struct {
	handler     http.Handler
	service     *exchange.Service
	runner      *Runner
	request     http.Request
	url         url.URL
	local       net.Addr
	parent, ctx context.Context
	cancel      context.CancelCauseFunc
	pattern     atomic.Pointer[string]
	Queueing    metrics.Queueing // in GuardHTTP
	body        *requestBody     // nil if there is none
	wrapping    *wrapping        // nil unless the handler is Middleware
	out         handoff.Outbox
	timeout     *exchange.Timeout // the innermost, or nil
	ahead       exchange.RunAhead // what out holds beyond its size
	job         *usage.Job        // nil unless admission measures it
	unwanted    atomic.Bool       // it was cancelled during an overload, and need not begin
	writer      responseWriter    // the goroutine's, until it has returned

	// The rest is the loop's own.
	r                *exchange.Request // nil once the exchange is over
	calls            []func()
	socket           net.Conn // lent to the goroutine, for sendfile
	outputDue, ended bool
	interrupted      bool  // the task was cancelled, and the handler told
	events           bool  // the response is a stream of them
	failure          error // why nothing more can be sent
}

func (x *Call) serve() error {
	r := x.r
	if err := x.prepare(); err != nil {
		return err
	}
	if _, wraps := x.handler.(*Middleware); wraps {
		x.beginWrapping()
	}
	r.Adapter = x
	defer func() {
		x.ahead.ReleaseAll()
		r.Adapter, x.r = nil, nil
	}()
	if r.Transport.PeerFinished() {
		x.ClientFinished()
	}
	r.Timeline.Delegate(&x.Queueing)
	x.job = tasks.Account(r.Task).Enqueue(usage.Goroutines)
	x.runner.start(x)
	for !x.ended || x.outputDue || len(x.calls) > 0 {
		x.step()
	}
	return x.finish()
}

// step does one thing that the goroutine asked for, or waits.
func (x *Call) step() {
	switch t := x.r.Task; {
	case x.outputDue:
		x.outputDue = false
		x.sendOutput(false)
	case len(x.calls) > 0:
		call := x.calls[0]
		x.calls = x.calls[1:]
		call()
	case !x.interrupted && t.Err() != nil:
		x.interrupt(t.Err())
	case x.socket != nil: // the goroutine is sending a file
		x.r.Timeline.AwaitClient(1)
		tasks.Park(t)
		x.r.Timeline.AwaitClient(-1)
	default:
		tasks.Park(t)
	}
}

// interrupt ends the handler's waits. Like a loop handler, it can still send what needs
// no wait, such as its answer to a deadline that middleware set.
func (x *Call) interrupt(cause error) {
	x.interrupted = true
	x.unwanted.Store(tasks.Cancelled(x.r.Task) != nil && x.r.Ticket.Overloaded())
	if x.socket != nil || !x.r.Transport.HasRoom() {
		x.Abandon(cause)
		return
	}
	x.cancelContext(cause)
	x.wrapping.each((*nested).followContext)
	if x.body != nil {
		x.body.in.End(cause)
	}
}

// cancelContext leaves it to a parent that has ended, whose error may be that of a deadline.
func (x *Call) cancelContext(cause error) {
	if x.parent.Err() == nil {
		x.cancel(asCanceled(cause))
	}
}

// asCanceled makes cause match [context.Canceled], as net/http's client fails with its context's cause.
func asCanceled(cause error) error { return core.Matching(context.Canceled, cause) }

// Abandon tells the handler that nothing more can be sent.
func (x *Call) Abandon(cause error) {
	x.failure = cause
	if x.r.Response.Committed {
		x.r.Response.SendErr = cause
	}
	x.out.Fail(cause)
	x.cancelContext(cause)
	x.wrapping.each(func(n *nested) { n.fail(cause) })
	if x.body != nil {
		x.body.in.End(io.ErrUnexpectedEOF)
	}
	if x.socket != nil {
		_ = x.socket.SetWriteDeadline(time.Now()) // Close would wait for a sendfile, and so for the disk
	}
}

// ClientFinished follows the client's FIN. As under net/http, an upload under way goes on first.
func (x *Call) ClientFinished() {
	if x.body == nil || !x.body.underWay {
		x.cancel(asCanceled(exchange.AsError(exchange.ReplyHalfClosed)))
		x.wrapping.each((*nested).clientFinished)
	}
}

// Draining ends a stream of events, whose client reconnects.
func (x *Call) Draining() {
	x.wrapping.each(func(n *nested) { n.request.Draining() })
	if x.events {
		x.cancel(cluster.ErrDraining)
	}
}

// BodyUnwanted implements [exchange.Adapter].
func (x *Call) BodyUnwanted(asked bool) bool {
	closed := errors.Is(x.body.in.Err(), http.ErrBodyReadAfterClose)
	return x.ended || closed || !asked && !x.writer.fullDuplex.Load()
}

// Hijacking implements [exchange.Adapter].
func (x *Call) Hijacking() bool { return x.writer.head.precedesHijack }

// WriteDeadline implements [exchange.Adapter].
func (x *Call) WriteDeadline() time.Time { return x.out.Deadline() }

func (x *Call) finish() error {
	r, w, result := x.r, x.r.Response, x.writer.result
	r.SetPattern(*cmp.Or(x.pattern.Load(), &x.request.Pattern))
	if deadline := x.out.Deadline(); !deadline.IsZero() {
		r.Transport.KeepWriteDeadline(deadline)
	}
	if x.body != nil {
		x.body.finish(result == nil && !x.writer.hijacked)
	}
	// What a failed handler had not flushed stays unsent, as it could make the response look whole.
	if x.writer.hijacked || result != nil {
		return result
	}
	if err := r.Task.Err(); err != nil && x.writer.silent {
		return err // not an empty 200
	}
	if x.gaveUpAtTimeout() {
		return exchange.ErrTimedOut
	}
	if err := x.wrapping.settle(); err != nil {
		return err
	}
	w.Trailer.List = append(w.Trailer.List, x.writer.trailer...)
	x.sendOutput(true)
	return x.failure
}

// inTask runs fn in the request's task, after the output that was announced, and waits for it.
func (x *Call) inTask(fn func()) {
	done := make(chan struct{})
	queued := x.runner.core.Deliver(seam.Func(func() {
		if x.ended { // the caller is a goroutine that the handler left behind
			close(done)
			return
		}
		x.calls = append(x.calls, func() { defer close(done); fn() })
		tasks.Wake(x.r.Task)
	}))
	if queued {
		<-done
	}
}

// onLoop runs fn unless the exchange is over by then.
func (x *Call) onLoop(fn func()) {
	x.runner.core.Deliver(seam.Func(func() {
		if x.r != nil {
			fn()
		}
	}))
}

// callJob is a call as its goroutine's job, which spares each request a closure.
type callJob Call

func (j *callJob) Run() {
	x, returned := (*Call)(j), false
	defer func() {
		if !returned {
			x.writer.result = tasks.Crash(recover())
		}
		x.cancel(nil)
		x.writer.finish()
		if form := x.request.MultipartForm; form != nil {
			_ = form.RemoveAll() // as in net/http, there is nobody to tell
		}
		x.job.End()
		x.runner.end(x)
	}()
	x.job.Begin()
	if x.wrapping != nil {
		x.wrapping.goroutine.Store(goid.Get())
	}
	if !x.unwanted.Load() {
		x.handler.ServeHTTP(x.writer.forHandler(), &x.request)
	}
	returned = true
}

func (x *Call) handlerEnded() {
	// The end can overtake the announcement of what was flushed before it.
	x.ended, x.outputDue = true, x.out.Announced()
	if x.writer.result != nil && x.r.Response.Committed {
		x.r.Cancel(http.ErrAbortHandler) // a broken response is not worth a wait for room
	}
	tasks.Wake(x.r.Task)
}
