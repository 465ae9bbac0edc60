package server

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/route"
)

// Mux routes requests by the patterns of [http.ServeMux], such as
// "GET /items/{id}" or "example.com/files/{path...}". The most specific pattern
// wins, and GET also matches HEAD. It answers 404, 405 with Allow, and redirects
// a path that is not clean or lacks a subtree's final slash. A path whose escapes hide
// that it belongs to another route, as "/admin%2Fx" does beside "/admin/", gets 400.
//
// Set a Mux up before it serves. Its zero value is ready.
type Mux struct {
	table      route.Table[exchange.RouteHandler]
	middleware []Middleware
	chain      HandlerFunc // the middleware around dispatch; nil if there is none
	serving    atomic.Bool
}

// NewMux returns a router with no routes.
func NewMux() *Mux { return new(Mux) }

// Handle adds a route. It panics if the pattern is malformed or conflicts with another.
func (m *Mux) Handle(pattern string, h HandlerFunc) {
	m.mustNotBeServing()
	if h == nil {
		panic(fmt.Sprintf("server: the handler for %q is nil", pattern))
	}
	if err := m.table.Add(pattern, h); err != nil {
		panic("server: " + err.Error())
	}
}

// Mount is Handle for an [http.Handler], which sees the whole path, the pattern and its path values; see [FromHTTP].
func (m *Mux) Mount(pattern string, h http.Handler) { m.Handle(pattern, FromHTTP(h)) }

// Use wraps every request in middleware, the first outermost, whether it has a
// route or not. Routing comes first, so middleware can read the pattern and path values.
func (m *Mux) Use(middleware ...Middleware) {
	m.mustNotBeServing()
	m.middleware = append(m.middleware, middleware...)
	m.chain = wrap(m.dispatch, m.middleware)
}

// With returns a group whose routes are wrapped in further middleware.
func (m *Mux) With(middleware ...Middleware) Group { return Group{mux: m}.With(middleware...) }

// Group returns a group whose routes are under a path prefix; see [Group.Group].
func (m *Mux) Group(prefix string) Group { return Group{mux: m}.Group(prefix) }

// Serve routes r.
func (m *Mux) Serve(w *Response, r *Request) error {
	name, err := exchange.TryRead(r.handle(), m.takeOver)
	if err != nil {
		return err
	}
	r.handle().SetRouteName(name)
	if m.chain != nil {
		return m.chain(w, r)
	}
	return m.dispatch(w, r)
}

// rootMux is a Mux as a listener's own handler.
type rootMux Mux

// Route needs no lock, as no other goroutine can have r yet.
func (m *rootMux) Route(r *exchange.Request) *string {
	name := (*Mux)(m).route(r)
	tasks.SetLabel(r.Task, name)
	return name
}

// ServeRequest is the rest of [Mux.Serve].
func (m *rootMux) ServeRequest(r *exchange.Request) error {
	serve, h := m.chain, r.Handle()
	if serve == nil {
		serve = routedHandler(r)
	}
	return serve((*Response)(h), (*Request)(h))
}

// route returns the route's name.
func (m *Mux) route(r *exchange.Request) *string {
	if !m.serving.Load() {
		m.serving.Store(true)
	}
	return r.FindRoute(&m.table)
}

// takeOver is route for a request that another Mux may have routed.
func (m *Mux) takeOver(r *exchange.Request) *string {
	r.RoutedBy = &m.table
	return m.route(r)
}

func (m *Mux) mustNotBeServing() {
	if m.serving.Load() {
		panic("server: a Mux cannot be changed once it serves, as every worker reads it")
	}
}

var (
	errNotFound         = Error(http.StatusNotFound, "")
	errMethodNotAllowed = Error(http.StatusMethodNotAllowed, "")
	errAmbiguousPath    = Error(http.StatusBadRequest, "the path belongs to another route once it is decoded and cleaned")
	errNoPath           = Error(http.StatusBadRequest, "the target * is not a path")
)

func (m *Mux) dispatch(w *Response, r *Request) error {
	h, err := exchange.TryRead(r.handle(), func(r *exchange.Request) HandlerFunc {
		if r.RoutedBy != nil && r.RoutedBy != &m.table { // middleware tried another Mux, or is calling next again
			m.takeOver(r)
		}
		return routedHandler(r)
	})
	if err != nil {
		return err
	}
	return h(w, r)
}

func routedHandler(r *exchange.Request) HandlerFunc {
	switch r.Outcome {
	case route.Found:
		return r.Match.Handler.(HandlerFunc)
	case route.MethodNotAllowed:
		allow := r.Match.Allow
		return func(w *Response, _ *Request) error {
			w.Header().Set("Allow", allow)
			return errMethodNotAllowed
		}
	case route.Redirect:
		location := r.Match.Location
		if len(r.RawQuery) > 0 {
			location += "?" + string(r.RawQuery)
		}
		return func(w *Response, _ *Request) error { return w.Redirect(http.StatusTemporaryRedirect, location) }
	case route.Ambiguous:
		return failWith(errAmbiguousPath)
	}
	if string(r.Path) == "*" {
		return failWith(errNoPath)
	}
	return failWith(errNotFound)
}

func failWith(err error) HandlerFunc {
	return func(*Response, *Request) error { return err }
}

// Group adds routes that share middleware or a path prefix to a [Mux].
type Group struct {
	mux        *Mux
	prefix     string
	middleware []Middleware
}

// Handle is [Mux.Handle], with the group's prefix before the pattern's path, and h wrapped in its middleware.
// A pattern that is empty, or only a method such as "GET", stands for the prefix itself.
func (g Group) Handle(pattern string, h HandlerFunc) {
	if h != nil {
		h = wrap(h, g.middleware)
	}
	g.mux.Handle(g.withPrefix(pattern), h)
}

// withPrefix leaves a malformed pattern as it is, for the Mux to refuse.
func (g Group) withPrefix(pattern string) string {
	slash, prefix := strings.IndexByte(pattern, '/'), strings.TrimSuffix(g.prefix, "/")
	switch {
	case slash >= 0:
		return pattern[:slash] + prefix + pattern[slash:]
	case g.prefix != "" && pattern == strings.ToUpper(pattern):
		return pattern + " " + cmp.Or(prefix, "/{$}")
	}
	return pattern
}

// Mount is [Group.Handle] for an [http.Handler], which sees the whole path.
func (g Group) Mount(pattern string, h http.Handler) { g.Handle(pattern, FromHTTP(h)) }

// With returns a group with further middleware, inside g's.
func (g Group) With(middleware ...Middleware) Group {
	g.middleware = slices.Concat(g.middleware, middleware)
	return g
}

// Group returns a group whose routes are under a further prefix, such as "/api" or "/users/{id}".
// It panics unless that begins with a slash. Handlers still see the whole path.
func (g Group) Group(prefix string) Group {
	if !strings.HasPrefix(prefix, "/") {
		panic(fmt.Sprintf("server: the prefix %q does not begin with a slash", prefix))
	}
	g.prefix = strings.TrimSuffix(g.prefix, "/") + prefix
	return g
}

func wrap(h HandlerFunc, middleware []Middleware) HandlerFunc {
	for _, outer := range slices.Backward(middleware) {
		h = outer(h)
	}
	return h
}
