package server

import "context"

// Handler answers an HTTP request on a loop. It may await and must not block.
//
// If it returns an error before anything was sent, the client gets the status of
// a [StatusError], or else 500 with no detail, and the error is logged. After
// that, the connection is closed in a way that shows the response to be incomplete.
type Handler interface {
	Serve(w *Response, r *Request) error
}

// HandlerFunc is a function as a [Handler].
type HandlerFunc func(w *Response, r *Request) error

// Serve calls f.
func (f HandlerFunc) Serve(w *Response, r *Request) error { return f(w, r) }

// ServeContext calls f with ctx as the request's context, which is how middleware passes
// a value or a deadline on. Derive ctx from [Request.Context].
func (f HandlerFunc) ServeContext(ctx context.Context, w *Response, r *Request) error {
	state, err := r.handle().InOwnTask()
	if err != nil {
		return err
	}
	return state.Task.With(ctx, func() error { return f(w, r) })
}

// Middleware wraps a handler in another.
type Middleware func(next HandlerFunc) HandlerFunc
