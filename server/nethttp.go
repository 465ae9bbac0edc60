package server

import (
	"net/http"

	"github.com/rota/rota/cluster"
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
