package server

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/server/internal/route"
)

// WorkerOf returns the worker that serves r, or nil if Rota does not. A handler that
// runs for long can watch its [cluster.Worker.Draining].
func WorkerOf(r *http.Request) *cluster.Worker {
	if x := stdExchangeOf(r); x != nil {
		return x.worker()
	}
	return nil
}

// SetPattern reports the route that a router matched, such as "/items/{id}", for
// [Request.Pattern]. An [http.ServeMux] needs no such call. If Rota does not serve r, it does nothing.
func SetPattern(r *http.Request, pattern string) {
	if x := stdExchangeOf(r); x != nil {
		x.setPattern(pattern)
	}
}

type exchangeKey struct{}

// stdExchangeOf returns the call that r, or the request that it was derived from, was made for. It is nil if Rota does not serve r.
func stdExchangeOf(r *http.Request) *stdExchange {
	x, _ := r.Context().Value(exchangeKey{}).(*stdExchange)
	return x
}

// worker is safe from any goroutine.
func (x *stdExchange) worker() *cluster.Worker { return x.service.worker }

// setPattern is safe from any goroutine.
func (x *stdExchange) setPattern(pattern string) { x.pattern.Store(&pattern) }

// stdValues is an exchange as the parent of its request's context.
type stdValues stdExchange

func (v *stdValues) Deadline() (time.Time, bool) { return v.parent.Deadline() }
func (v *stdValues) Done() <-chan struct{}       { return v.parent.Done() }
func (v *stdValues) Err() error                  { return v.parent.Err() }

func (v *stdValues) Value(key any) any {
	switch key {
	case exchangeKey{}:
		return (*stdExchange)(v)
	case http.LocalAddrContextKey:
		return v.local
	case http.ServerContextKey: // without it, httputil.ReverseProxy passes a cut body off as whole
		return v.runners.server
	default:
		return v.parent.Value(key)
	}
}

// prepare makes what the handler is given.
func (x *stdExchange) prepare() (err error) {
	r := x.r
	// The task's own context is worth making only if middleware put something in it.
	if x.parent = x.runners.loop.Context(); x.parent != context.Background() {
		x.parent = r.task.Context()
	}
	x.local, err = r.transport.fillRequest(&x.request, &x.url)
	if err != nil {
		return err
	}
	if r.routed && r.outcome == route.Found {
		x.describeRoute()
	}
	if client := r.forwardedClient(); client != nil {
		x.request.RemoteAddr = client.String()
	}
	x.ctx, x.cancel = context.WithCancelCause((*stdValues)(x))
	x.request = *x.request.WithContext(x.ctx)
	if x.request.Body = http.NoBody; r.contentLength != 0 {
		x.body = newStdBody(x)
		x.request.Body = x.body
	}
	x.out.Reader, x.out.Overflow, x.out.Quiet = (*stdOutput)(x), (*stdOutput)(x), heldBack
	x.writer.exchange, x.writer.header = x, r.response.header.std()
	x.writer.isHead, x.writer.mayHijack = r.isHead(), r.owner != nil
	return nil
}

// describeRoute gives the handler what the Mux matched, spelled so that a router in it would match the same.
func (x *stdExchange) describeRoute() {
	request, match, path := &x.request, &x.r.match, x.r.path
	request.Pattern, request.Host = match.Pattern, match.SpellHost(request.Method, request.Host)
	for name := range match.Wildcards() {
		request.SetPathValue(name, match.Value(name, path))
	}
	switch target := request.URL; {
	case target.Path == "": // an absolute target
		target.Path = "/"
	case target.RawPath != "":
		target.RawPath = rawPathFor(match.SpellLiterals(path), target.Path)
	}
}

// rawPathFor is empty, as in package url, if escaped is the usual spelling of path.
func rawPathFor(escaped []byte, path string) string {
	switch {
	case route.ServeMuxMisreads(escaped):
		return route.Escape(escaped)
	case string(escaped) == (&url.URL{Path: path}).EscapedPath():
		return ""
	default:
		return string(escaped)
	}
}
