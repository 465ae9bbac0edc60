package stdhttp

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/server/internal/route"
)

type callKey struct{}

// CallOf returns the call that r, or the request that it was derived from, was made for. It is nil if Rota does not serve r.
func CallOf(r *http.Request) *Call {
	x, _ := r.Context().Value(callKey{}).(*Call)
	return x
}

// Worker is safe from any goroutine.
func (x *Call) Worker() *cluster.Worker { return x.service.Worker }

// SetPattern is safe from any goroutine.
func (x *Call) SetPattern(pattern string) { x.pattern.Store(&pattern) }

// callContext is a call as the parent of its request's context.
type callContext Call

func (v *callContext) Deadline() (time.Time, bool) { return v.parent.Deadline() }

func (v *callContext) Done() <-chan struct{} { return v.parent.Done() }

func (v *callContext) Err() error { return v.parent.Err() }

func (v *callContext) Value(key any) any {
	switch key {
	case callKey{}:
		return (*Call)(v)
	case http.LocalAddrContextKey:
		return v.local
	case http.ServerContextKey: // without it, httputil.ReverseProxy passes a cut body off as whole
		return v.runner.server
	default:
		return v.parent.Value(key)
	}
}

// prepare makes what the handler is given.
func (x *Call) prepare() (err error) {
	r := x.r
	// The task's own context is worth making only if middleware put something in it.
	x.parent = x.runner.loop.Context()
	if x.parent != context.Background() {
		x.parent = r.Task.Context()
	}
	x.local, err = r.Transport.FillRequest(&x.request, &x.url)
	if err != nil {
		return err
	}
	if r.Routed && r.Outcome == route.Found {
		x.describeRoute()
	}
	if client := r.ForwardedClient(); client != nil {
		x.request.RemoteAddr = client.String()
	}
	x.ctx, x.cancel = context.WithCancelCause((*callContext)(x))
	x.request = *x.request.WithContext(x.ctx)
	x.request.Body = http.NoBody
	if r.ContentLength != 0 {
		x.body = newRequestBody(x)
		x.request.Body = x.body
	}
	x.out.Reader, x.out.Overflow, x.out.Quiet = (*callOutput)(x), (*callOutput)(x), heldBack
	r.Response.Header.DropProvisional()
	x.writer.call, x.writer.header = x, r.Response.Header.HTTPHeader()
	x.writer.isHead, x.writer.mayHijack = r.IsHead(), r.Owner != nil
	return nil
}

// describeRoute gives the handler what the Mux matched, spelled so that a router in it would match the same.
func (x *Call) describeRoute() {
	request, match, path := &x.request, &x.r.Match, x.r.RoutedPath()
	request.Pattern, request.Host = match.Pattern, match.SpellHost(request.Method, request.Host)
	for name := range match.Wildcards() {
		request.SetPathValue(name, match.Value(name, path))
	}
	switch target := request.URL; {
	case x.r.Outer != nil: // it was respelled for the middleware, which may have changed it since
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
