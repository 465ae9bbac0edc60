package stdhttp

// Middleware for net/http runs as any http.Handler does. When it calls next, the loop handler starts in a task of
// its own, with a nested request, and the goroutine that called writes its response to the middleware's writer.

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/petermattis/goid"

	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server/internal/exchange"
)

// wrapping is the part of a [Call] whose handler is middleware.
type wrapping struct {
	io.ReadCloser // is nil; it lets a wrapping pass for a body, in marker

	call     *Call
	heritage exchange.Heritage
	account  *usage.Account
	marker   http.Response // leads from a copy of the request to here, even if that has another context

	// These are the request as the middleware was given it.
	path, rawPath, remoteAddr   string
	peer                        net.Addr
	bodyReplaced, writerWrapped bool // by middleware further out
	underTimeout                bool

	goroutine atomic.Int64            // the one that the middleware was called on
	outcome   atomic.Pointer[outcome] // of the last response that was relayed

	// The rest is the loop's own.
	running []*nested
	permit  *semaphore.Permit // set if some of those outlive the middleware
}

// outcome is what an http.ResponseWriter cannot be told about a response.
type outcome struct {
	status    int // 0 if it had no head
	cut       bool
	upgradeTo func(*reactor.Conn) reactor.Handler
}

// Middleware is a handler that has a [Next] inside.
type Middleware struct{ http.Handler }

func (x *Call) beginWrapping() {
	r, request := x.r, &x.request
	x.wrapping = &wrapping{
		call: x, heritage: r.Heritage(), account: tasks.Account(r.Task),
		path: request.URL.Path, rawPath: request.URL.RawPath, remoteAddr: request.RemoteAddr, peer: r.Transport.RemoteAddr(),
		bodyReplaced: r.BodyReplaced, underTimeout: r.Timeout != nil,
	}
	if outer, ok := r.Outer.(*nested); ok {
		x.wrapping.writerWrapped = outer.writerWrapped
		x.wrapping.underTimeout = x.wrapping.underTimeout || outer.wrapping.underTimeout
	}
	x.wrapping.marker.Body, request.Response = x.wrapping, &x.wrapping.marker
}

// each calls fn for the loop handlers that are running. Like release and settle, it accepts a nil p.
func (p *wrapping) each(fn func(*nested)) {
	if p != nil {
		for _, n := range p.running {
			fn(n)
		}
	}
}

// release gives the call's permit back once the loop handlers have returned too, so that it bounds those as well.
func (p *wrapping) release(permit *semaphore.Permit) {
	if p == nil || len(p.running) == 0 {
		permit.Release()
		return
	}
	p.permit = permit
	p.each((*nested).followContext)
}

// settle applies the loop handler's outcome to the outer response, unless the middleware has answered with an error of its own.
func (p *wrapping) settle() error {
	if p == nil {
		return nil
	}
	last, writer := p.outcome.Load(), &p.call.writer
	switch {
	case last == nil || writer.head.status != last.status && writer.head.status >= http.StatusBadRequest:
	case last.cut:
		return http.ErrAbortHandler
	case writer.head.status == http.StatusSwitchingProtocols:
		p.call.r.Response.UpgradeTo = last.upgradeTo
	}
	return nil
}

// Next is a loop handler as the http.Handler that [Middleware] calls. It blocks until the response has ended.
type Next func(*exchange.Request) error

func (next Next) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p := wrappingOf(w, r)
	if p == nil {
		slog.ErrorContext(r.Context(), "server: middleware called a loop handler with a request and a writer that "+
			"Rota did not make: derive the request, or its context, from the one that was given")
		http.Error(w, http.StatusText(http.StatusInternalServerError), http.StatusInternalServerError)
		return
	}
	ctx := r.Context()
	result, failure := newNested(p, next, w, r).relay(w)
	p.outcome.Store(&result)
	// This is how net/http's middleware learns of a broken response. Another goroutine may have nothing that recovers.
	if result.cut && failure == nil && ctx.Err() == nil && goid.Get() == p.goroutine.Load() {
		panic(http.ErrAbortHandler)
	}
}

// wrappingOf needs the middleware to have kept the context, or the rest of the request, or a writer that unwraps.
func wrappingOf(w http.ResponseWriter, r *http.Request) *wrapping {
	if x := CallOf(r); x != nil && x.wrapping != nil {
		return x.wrapping
	}
	if r.Response != nil {
		if p, ok := r.Response.Body.(*wrapping); ok {
			return p
		}
	}
	for {
		if own := ownWriter(w); own != nil {
			return own.call.wrapping
		}
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return nil
		}
		w = wrapper.Unwrap()
	}
}

// ownWriter returns nil if w is not Rota's own.
func ownWriter(w http.ResponseWriter) *responseWriter {
	if h, ok := w.(hijacker); ok {
		return h.responseWriter
	}
	own, _ := w.(*responseWriter)
	return own
}

// withValues is a task's context with the values of another.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if own := c.Context.Value(key); own != nil { // package context finds a cancellation's cause in this way
		return own
	}
	return c.values.Value(key)
}
