package stdhttp

// This file is the life of a loop handler inside middleware.

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

// nested is one call of a [Next], and the transport and flow beneath its request. It is never reused.
type nested struct {
	nestedHead
	wrapping *wrapping
	next     Next
	ctx      context.Context // the middleware's
	parts    chan *part      // to the goroutine, which has one at a time

	writerWrapped bool // by this middleware or one further out

	// The rest is the loop's own, from start on.
	session.Session
	request  exchange.Request
	response exchange.Response
	body     nestedBody
	unwatch  func() bool
	lift     func() // takes the deadline away; nil unless a Timeout is further out
	changed  cond.Signal
	err      error // why nothing more can be sent

	due             *part         // what the goroutine gets next, but for its data
	queued          buffer.Output // of the body
	held, inFlight  int           // all the output's memory, and that of the part which the goroutine has
	busy, scheduled bool          // the goroutine has a part; publish will be called
	whole           bool          // the head was that of a whole response
	roomWaiters     int
	ending          *ending // nil until the response has ended
	over            bool    // the goroutine takes no more parts
	peerFinished    bool
	hijacked        bool
}

// newNested copies what the middleware may go on to change. It may block.
func newNested(p *wrapping, next Next, w http.ResponseWriter, r *http.Request) *nested {
	n := &nested{wrapping: p, next: next, ctx: r.Context(), parts: make(chan *part, 1)}
	n.describe(r)
	n.takeBody(r)
	n.response.Header.List = sortedFields(nil, w.Header())
	n.writerWrapped, n.response.WriterEncoding = p.writerWrapped, p.heritage.WriterEncoding
	if ownWriter(w) == nil {
		// Like http.Error, this assumes that the writer applies an encoding which is named already.
		// A writer with a header of its own, such as http.TimeoutHandler's, hides one that is applied further out.
		n.writerWrapped, n.response.WriterEncoding = true, cmp.Or(w.Header().Get("Content-Encoding"), n.response.WriterEncoding)
	}
	return n
}

// onLoop is safe from any goroutine. It reports false if the loop has ended.
func (n *nested) onLoop(fn func()) bool { return n.wrapping.call.runner.core.Deliver(seam.Func(fn)) }

// outer returns the request around n's, or nil once that is over.
func (n *nested) outer() *exchange.Request { return n.wrapping.call.r }

func (n *nested) start() {
	x, r := n.wrapping.call, &n.request
	n.Init(x.service.Worker.Loop(), n)
	r.Init(x.service, n, &n.response, n.Task)
	r.Outer = n
	if x.writer.mayHijack {
		r.Owner = n
	}
	n.wrapping.running = append(n.wrapping.running, n)
	n.unwatch = context.AfterFunc(n.ctx, func() { n.onLoop(n.followContext) })
	n.Start(n)
}

// Run is the task.
func (n *nested) Run() {
	p, r := n.wrapping, &n.request
	r.Begin(n.Task, nil)
	r.Inherit(&p.heritage)
	tasks.SetLabel(r.Task, r.RootRoute)
	tasks.SetAccount(r.Task, p.account)
	if outer := n.outer(); outer != nil {
		n.peerFinished = outer.Transport.PeerFinished()
	}
	if p.call.failure != nil {
		n.fail(p.call.failure)
	}
	n.followContext()

	// The deadline is kept apart from the middleware's context, which a half-close ends.
	ctx := context.Context(withValues{r.Task.Context(), context.WithoutCancel(n.ctx)})
	if deadline, ok := n.ctx.Deadline(); ok {
		var cancel context.CancelFunc
		if p.underTimeout {
			ctx, n.lift, cancel = exchange.LiftableDeadline(ctx, deadline)
		} else {
			ctx, cancel = context.WithDeadline(ctx, deadline)
		}
		defer cancel()
	}
	n.finish(r.Task.With(ctx, func() error { return n.next(r) }))
}

// Ended follows Run, outside the task.
func (n *nested) Ended(crash error) {
	p := n.wrapping
	n.Running = false
	if crash != nil {
		n.finish(crash)
	}
	n.unwatch()
	n.changed.Wake()
	p.running = slices.DeleteFunc(slices.Clone(p.running), func(other *nested) bool { return other == n })
	if len(p.running) == 0 {
		p.permit.Release()
		p.permit = nil
	}
	n.updateHeld()
}

// finish awaits only while the task is running.
func (n *nested) finish(result error) {
	r := &n.request
	r.EndHandler()
	result = n.response.FinishSending(result, n.Running && !n.hijacked)
	switch {
	case !n.hijacked:
		n.endResponse(result)
	case result != nil && !errors.Is(result, http.ErrAbortHandler):
		_, _ = r.Report(result) // there is no response left to put it in
		fallthrough
	default:
		n.end(&ending{})
	}
	if outer := n.outer(); outer != nil {
		outer.LogScope = cmp.Or(outer.LogScope, r.LogScope)
		if pattern := r.Pattern(); pattern != "" {
			n.wrapping.call.SetPattern(pattern)
		}
	}
	r.End(result)
}

// FinishEarly lets the middleware go on while the handler runs.
func (n *nested) FinishEarly(result error) {
	n.endResponse(result)
	n.err = cmp.Or(n.err, result)
	n.changed.Wake()
}

// followContext cancels the handler if the middleware's context has ended. As for any loop
// handler, a half-close is no reason, for as long as the outer request can be answered.
func (n *nested) followContext() {
	err, cause := n.ctx.Err(), context.Cause(n.ctx)
	outer := n.outer()
	switch _, timed := n.ctx.Deadline(); {
	case err == nil || !n.Running || timed && errors.Is(err, context.DeadlineExceeded):
	case !errors.Is(cause, exchange.AsError(exchange.ReplyHalfClosed)) || outer == nil || n.hijacked:
		n.request.Cancel(cause)
	case n.wrapping.call.interrupted:
		n.request.Cancel(outer.Task.Err())
	}
}

func (n *nested) clientFinished() {
	n.peerFinished = true
	n.SetClientGone(true)
	if r := &n.request; r.InHandler && r.CancelOnHalfClose {
		r.Cancel(exchange.AsError(exchange.ReplyHalfClosed))
	} else {
		r.ClientFinished()
	}
}

// fail says that nothing more can be sent, and cancels the handler.
func (n *nested) fail(cause error) {
	n.err = cmp.Or(n.err, cause)
	n.queued.Skip(n.queued.Len())
	if n.Running {
		n.request.Cancel(cause)
	}
	n.changed.Wake()
	n.publishSoon()
}

// Abort also breaks the outer response off, as the goroutine may be stuck in a write to it.
func (n *nested) Abort(cause error) {
	n.fail(cause)
	if outer := n.outer(); outer != nil && outer.Response.Committed {
		outer.Transport.Abort(cause)
	}
}

func (n *nested) PeerFinished() bool { return n.peerFinished }

func (n *nested) IsDraining() bool {
	if outer := n.outer(); outer != nil {
		return outer.Transport.IsDraining()
	}
	return n.request.Service.Worker.Draining().Err() != nil
}

// BecomeStream implements [exchange.Outer].
func (n *nested) BecomeStream() {
	tasks.SetAccount(n.Task, nil)
	if outer := n.outer(); outer != nil {
		outer.BecomeStream()
	}
}

// Evict implements [budget.Holder].
func (n *nested) Evict() {
	n.err = cmp.Or(n.err, budget.ErrExhausted)
	n.Core.Pend(seam.Func(func() { n.Abort(budget.ErrExhausted) })) // the caller may be in the middle of changing n
}

// AwaitsPeer implements [budget.Staller]. A wait for the middleware is not the peer's fault.
func (n *nested) AwaitsPeer() bool {
	outer := n.outer()
	return outer != nil && (n.body.reading || n.busy) && outer.Transport.AwaitsPeer()
}

// PauseInput has nothing to do, as the body is read only on demand.
func (*nested) PauseInput() {}

func (*nested) ResumeInput() {}

func (n *nested) Full() bool { return !n.HasRoom() }

func (n *nested) Closing() bool { return n.err != nil }
