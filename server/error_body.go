package server

import (
	"github.com/rota/rota/internal/base/seam"
)

// RenderErrors has render make the body of each error's response, in place of plain text. That covers what
// handlers and middleware return, panics, and under [Mux.Use] 404 and 405. Requests that reach no
// middleware, being malformed or shed, keep the plain text. The innermost RenderErrors counts.
//
// The answer's Message is never empty, and is safe to show. Its Err is what the handler returned, and is not.
// Logging and fields such as Retry-After are as without it. render must not await.
func RenderErrors(render func(r *Request, answer StatusError) (contentType string, body []byte)) Middleware {
	converted := func(h *handle, reply errorReply) (string, []byte) { return render((*Request)(h), StatusError(reply)) }
	set := func(r *request) { r.response.render = converted }
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			r.handle().edit(set)
			return next(w, r)
		}
	}
}

// errorBody falls back on plain text if the renderer panics.
func (w *response) errorBody(answer *errorReply, cause error) (contentType string, body []byte) {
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
	return w.render(r.current.Load(), errorReply{Status: answer.Status, Message: answer.text(), Err: cause})
}
