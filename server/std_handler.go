package server

// An http.Handler runs on a goroutine while its request's task waits on the loop. The
// goroutine never touches the Request or the Response: it leaves output in a box, or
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

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/blocking/handoff"
	"github.com/rota/rota/internal/metrics"
)

// FromHTTP returns a loop handler that runs h on a pooled goroutine, where it may
// block. h behaves as under net/http, and sees the header fields that middleware set.
// [Config.MaxGoroutines] bounds how many run at once. A nil h is [http.DefaultServeMux].
func FromHTTP(h http.Handler) HandlerFunc {
	if h == nil {
		h = http.DefaultServeMux
	}
	return func(_ *Response, r *Request) error {
		state, err := r.handle().inOwnTask()
		if err != nil {
			return err
		}
		return state.service.std.serveStd(state, h)
	}
}

// serveStd runs h on a goroutine, and awaits its return.
func (rs *stdRunners) serveStd(r *request, h http.Handler) error {
	if r.response.committed {
		return errCommitted
	}
	permit, err := r.service.shared().goroutines.Acquire(r.task, 1)
	if err != nil {
		return cmp.Or(r.task.Err(), asError(errOverloaded))
	}
	defer permit.Release()
	return (&stdExchange{handler: h, service: r.service, runners: rs, stream: r.stream, timeout: r.timeout, r: r}).serve()
}

// stdExchange is one call of an http.Handler. The handler may keep any of it, so it is never reused.
type stdExchange struct {
	handler     http.Handler
	service     *service
	runners     *stdRunners
	request     http.Request
	url         url.URL
	local       net.Addr
	parent, ctx context.Context
	cancel      context.CancelCauseFunc
	pattern     atomic.Pointer[string]
	queueing    metrics.Queueing // in GuardHTTP
	body        *stdBody         // nil if there is none
	stream      stream           // nil on HTTP/1
	out         handoff.Outbox
	timeout     *timeout  // the innermost, or nil
	ahead       runAhead  // what out holds beyond its size
	writer      stdWriter // the goroutine's, until it has returned

	// The rest is the loop's own.
	r                *request // nil once the exchange is over
	calls            []func()
	socket           net.Conn // lent to the goroutine, for sendfile
	outputDue, ended bool
	interrupted      bool  // the task was cancelled, and the handler told
	events           bool  // the response is a stream of them
	failure          error // why nothing more can be sent
}

func (x *stdExchange) serve() error {
	r := x.r
	if err := x.prepare(); err != nil {
		return err
	}
	r.std = x
	defer func() {
		x.ahead.releaseAll()
		r.std, x.r = nil, nil
	}()
	if r.transport.peerFinished() {
		x.clientFinished()
	}
	r.timeline.Delegate(&x.queueing)
	x.runners.start(x)
	for !x.ended || x.outputDue || len(x.calls) > 0 {
		x.attend()
	}
	return x.finish()
}

// attend does one thing that the goroutine asked for, or waits.
func (x *stdExchange) attend() {
	switch t := x.r.task; {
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
		x.r.timeline.AwaitClient(1)
		seam.Open(x.runners.loop).Park(t)
		x.r.timeline.AwaitClient(-1)
	default:
		seam.Open(x.runners.loop).Park(t)
	}
}

// interrupt ends the handler's waits. Like a loop handler, it can still send what needs
// no wait, such as its answer to a deadline that middleware set.
func (x *stdExchange) interrupt(cause error) {
	if x.interrupted = true; x.socket != nil || !x.r.transport.hasRoom() {
		x.abandon(cause)
		return
	}
	if x.cancelContext(cause); x.body != nil {
		x.body.in.End(cause)
	}
}

// cancelContext leaves it to a parent that has ended, whose error may be that of a deadline.
func (x *stdExchange) cancelContext(cause error) {
	if x.parent.Err() == nil {
		x.cancel(cause)
	}
}

// abandon tells the handler that nothing more can be sent.
func (x *stdExchange) abandon(cause error) {
	if x.failure = cause; x.r.response.committed {
		x.r.response.sendErr = cause
	}
	x.out.Fail(cause)
	x.cancelContext(cause)
	if x.body != nil {
		x.body.in.End(io.ErrUnexpectedEOF)
	}
	if x.socket != nil {
		_ = x.socket.SetWriteDeadline(time.Now()) // Close would wait for a sendfile, and so for the disk
	}
}

// clientFinished follows the client's FIN. As under net/http, an upload under way goes on first.
func (x *stdExchange) clientFinished() {
	if x.body == nil || !x.body.underWay {
		x.cancel(asError(errHalfClosed))
	}
}

func (x *stdExchange) draining() {
	if x.events {
		x.cancel(cluster.ErrDraining)
	}
}

func (x *stdExchange) bodyUnwanted(asked bool) bool {
	closed := errors.Is(x.body.in.Err(), http.ErrBodyReadAfterClose)
	return x.ended || closed || !asked && !x.writer.fullDuplex.Load()
}

func (x *stdExchange) hijacking() bool          { return x.writer.head.precedesHijack }
func (x *stdExchange) writeDeadline() time.Time { return x.out.Deadline() }

func (x *stdExchange) finish() error {
	r, w, result := x.r, x.r.response, x.writer.result
	r.setPattern(*cmp.Or(x.pattern.Load(), &x.request.Pattern))
	if deadline := x.out.Deadline(); !deadline.IsZero() && r.owner != nil {
		r.owner.keepWriteDeadline(deadline)
	}
	if x.body != nil {
		x.body.finish(result == nil && !x.writer.hijacked)
	}
	// What a failed handler had not flushed stays unsent, as it could make the response look whole.
	if x.writer.hijacked || result != nil {
		return result
	}
	if err := r.task.Err(); err != nil && x.writer.silent {
		return err // not an empty 200
	}
	if x.gaveUpAtTimeout() {
		return errTimedOut
	}
	x.sendOutput(true)
	w.trailer.fields = append(w.trailer.fields, x.writer.trailer...)
	return x.failure
}

// call runs fn in the request's task, after the output that was announced, and waits for it.
func (x *stdExchange) call(fn func()) {
	done := make(chan struct{})
	queued := seam.Open(x.runners.loop).Deliver(seam.Func(func() {
		if x.ended { // the caller is a goroutine that the handler left behind
			close(done)
			return
		}
		x.calls = append(x.calls, func() { defer close(done); fn() })
		seam.Open(x.runners.loop).Wake(x.r.task)
	}))
	if queued {
		<-done
	}
}

// onLoop runs fn unless the exchange is over by then.
func (x *stdExchange) onLoop(fn func()) {
	seam.Open(x.runners.loop).Deliver(seam.Func(func() {
		if x.r != nil {
			fn()
		}
	}))
}

// stdJob is an exchange as its goroutine's job, which spares each request a closure.
type stdJob stdExchange

func (j *stdJob) Run() {
	x, returned := (*stdExchange)(j), false
	defer func() {
		if !returned {
			x.writer.result = seam.Open(x.runners.loop).Crash(recover())
		}
		x.cancel(nil)
		x.writer.finish()
		if form := x.request.MultipartForm; form != nil {
			_ = form.RemoveAll() // as in net/http, there is nobody to tell
		}
		x.runners.end(x)
	}()
	x.handler.ServeHTTP(x.writer.forHandler(), &x.request)
	returned = true
}

func (x *stdExchange) handlerEnded() {
	// The end can overtake the announcement of what was flushed before it.
	x.ended, x.outputDue = true, x.out.Announced()
	if x.writer.result != nil && x.r.response.committed {
		x.r.cancel(http.ErrAbortHandler) // a broken response is not worth a wait for room
	}
	seam.Open(x.runners.loop).Wake(x.r.task)
}
