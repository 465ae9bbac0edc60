package server

import "github.com/rota/rota/server/internal/exchange"

// RenderErrors has render make the body of each error's response, in place of plain text. That covers what
// handlers and middleware return, panics, and under [Mux.Use] 404 and 405. Requests that reach no
// middleware, being malformed or shed, keep the plain text. The innermost RenderErrors counts.
//
// The answer's Message is never empty, and is safe to show. Its Err is what the handler returned, and is not.
// Logging and fields such as Retry-After are as without it. render must not await.
func RenderErrors(render func(r *Request, answer StatusError) (contentType string, body []byte)) Middleware {
	converted := func(h *exchange.Handle, reply exchange.ErrorReply) (string, []byte) {
		return render((*Request)(h), StatusError(reply))
	}
	set := func(r *exchange.Request) { r.Response.Render = converted }
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			r.handle().Edit(set)
			return next(w, r)
		}
	}
}
