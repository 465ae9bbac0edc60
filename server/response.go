package server

import (
	"bytes"

	"github.com/rota/rota/server/internal/exchange"
)

// Response is the answer to a request. A whole reply, or the first Write, is queued without an await, up to
// Watermarks.Max and while the memory budget has room. Otherwise the methods that send await while the
// client is behind, and fail once the task is cancelled. All fail once the client has gone.
//
// Any goroutine may use it until its handler returns; there, sending blocks. After that, sending
// fails and changes are dropped, so nothing reaches another client, and the mistake is logged.
//
// A handler that sends nothing answers 200, or the status it set, with no body.
type Response exchange.Handle

func (w *Response) handle() *exchange.Handle { return (*exchange.Handle)(w) }

// Header returns the fields to send. Changes after the response has begun have no effect.
func (w *Response) Header() *Header { return &Header{of: section{handle: w.handle()}} }

// Trailer returns the fields to send after a streamed body, which needs HTTP/1.1
// and no Content-Length. Those set before the body begins are announced in the header.
func (w *Response) Trailer() *Header { return &Header{of: section{handle: w.handle(), trailer: true}} }

// SetStatus sets the status, from 200 to 999, unless the response has begun.
func (w *Response) SetStatus(status int) {
	h := w.handle()
	if !h.OnLoop() {
		_ = h.EditLater(func() { w.SetStatus(status) }) // a mistake is logged
		return
	}
	if r, err := h.InHandler(); err == nil && !r.Response.Committed {
		r.Response.Status = status
	}
}

// Status returns the status that was set or sent. [Response.StatusFor] also knows what an error becomes.
func (w *Response) Status() int {
	return exchange.Query(w.handle(), 0, func(r *exchange.Request) int { return r.Response.Status })
}

// Committed reports whether the response has begun, after which its status and header are fixed.
func (w *Response) Committed() bool {
	return exchange.Query(w.handle(), true, func(r *exchange.Request) bool { return r.Response.Committed })
}

// Write streams p as part of the body, which is chunked unless Content-Length is
// set, and plain text unless Content-Type is. What is written leaves when the
// handler next awaits or returns.
//
// A response to HEAD, or of status 204 or 304, has no body. Write discards
// the first 64 KiB of one, then returns [http.ErrBodyNotAllowed] to spare the
// work; a handler that returns this error has not failed.
func (w *Response) Write(p []byte) (int, error) {
	if !w.handle().OnLoop() {
		own := bytes.Clone(p)
		if err := w.handle().SendOffLoop(len(own), func(w *exchange.Response) error { _, err := w.Write(own); return err }); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	state, err := w.handle().BeginSend()
	if err != nil {
		return 0, err
	}
	defer state.EndSend()
	return state.Write(p)
}

// WriteString is Write for a string.
func (w *Response) WriteString(s string) (int, error) { return w.Write(exchange.BytesOf(s)) }

// Flush begins the response, if it has not begun, and sends what was written without waiting for an await.
func (w *Response) Flush() error { return w.handle().Send((*exchange.Response).Flush) }

// Inform sends an interim response, such as 103 Early Hints, with the header
// fields set so far. An HTTP/1.0 client gets nothing.
func (w *Response) Inform(status int) error {
	return w.handle().Send(func(w *exchange.Response) error { return w.InformChecked(status) })
}

// StatusFor returns the status that the client gets if the handler now returns result. It is
// for middleware that logs, counts or traces; for a panic, pass any error of your own.
//
// A hijacked connection that was sent no status has 101. Two numbers stand for no answer:
// 499 if the connection or stream ended before the response began, or the handler gave up
// because its client half-closed; and 444 for [http.ErrAbortHandler].
func (w *Response) StatusFor(result error) int {
	h := w.handle()
	if !h.OnLoop() {
		return exchange.Query(h, 0, func(r *exchange.Request) int { return r.Response.StatusFor(result) })
	}
	r, err := h.Live()
	if err != nil {
		return 0
	}
	return r.Response.StatusFor(result)
}
