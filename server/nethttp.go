package server

import (
	"net/http"
	"slices"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/stdhttp"
)

// FromHTTP returns a loop handler that runs h on a pooled goroutine, where it may
// block. h behaves as under net/http, and sees the header fields that middleware set.
// [Config.MaxGoroutines] bounds how many run at once. A nil h is [http.DefaultServeMux].
func FromHTTP(h http.Handler) HandlerFunc {
	if h == nil {
		h = http.DefaultServeMux
	}
	return func(_ *Response, r *Request) error {
		state, err := r.handle().InOwnTask()
		if err != nil {
			return err
		}
		return state.Service.Std.ServeStd(state, h)
	}
}

// FromHTTPMiddleware lets middleware for net/http wrap loop handlers, the first outermost:
//
//	mux.Use(server.FromHTTPMiddleware(cors.Default().Handler, sessions.LoadAndSave))
//
// The middleware runs as under [FromHTTP], and may block. The handler still runs on the loop. It sees the request and
// the context that the middleware passes on, and its response, or that to its error, goes through the middleware's
// writer. The route stays the one that was found before; to have a changed URL routed, wrap [Mux.Serve] itself.
//
// Each request holds a goroutine until its response ends, so give adjacent middleware to one call.
func FromHTTPMiddleware(middleware ...func(http.Handler) http.Handler) Middleware {
	return func(next HandlerFunc) HandlerFunc {
		var h http.Handler = stdhttp.Next(func(r *exchange.Request) error {
			return next((*Response)(r.Handle()), (*Request)(r.Handle()))
		})
		for _, outer := range slices.Backward(middleware) {
			h = outer(h)
		}
		return FromHTTP(&stdhttp.Middleware{Handler: h})
	}
}

// WorkerOf returns the worker that serves r, or nil if Rota does not. A handler that
// runs for long can watch its [cluster.Worker.Draining].
func WorkerOf(r *http.Request) *cluster.Worker {
	if x := stdhttp.CallOf(r); x != nil {
		return x.Worker()
	}
	return nil
}

// SetPattern reports the route that a router matched, such as "/items/{id}", for
// [Request.Pattern]. An [http.ServeMux] needs no such call. If Rota does not serve r, it does nothing.
func SetPattern(r *http.Request, pattern string) {
	if x := stdhttp.CallOf(r); x != nil {
		x.SetPattern(pattern)
	}
}
