package server

import (
	"github.com/rota/rota/internal/base/seam"
)

type renderer = func(r *Request, answer StatusError) (contentType string, body []byte)

// RenderErrors has render make the body of each error's response, in place of plain text. That covers what
// handlers and middleware return, panics, and under [Mux.Use] 404 and 405. Requests that reach no
// middleware, being malformed or shed, keep the plain text. The innermost RenderErrors counts.
//
// The answer's Message is never empty, and is safe to show. Its Err is what the handler returned, and is not.
// Logging and fields such as Retry-After are as without it. render must not await.
func RenderErrors(render func(r *Request, answer StatusError) (contentType string, body []byte)) Middleware {
	set := func(r *request) { r.response.render = render }
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			r.edit(set)
			return next(w, r)
		}
	}
}

// errorBody falls back on plain text if the renderer panics.
func (w *response) errorBody(answer *StatusError, cause error) (contentType string, body []byte) {
	contentType, body = plainText, bytesOf(answer.text()+"\n")
	if w.render == nil {
		return contentType, body
	}
	r := w.request
	defer func() {
		if v := recover(); v != nil {
			_, _ = r.report(seam.Open(r.task.Loop()).Crash(v)) // the first error is still the answer
		}
	}()
	return w.render(r.current.Load(), StatusError{Status: answer.Status, Message: answer.text(), Err: cause})
}
