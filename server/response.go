package server

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unsafe"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/reactor"
)

const (
	plainText = "text/plain; charset=utf-8"
	// writePiece is the most of a large write that is queued at once.
	writePiece = budget.LargestPiece
	// unknownLength is the length of a body that is streamed.
	unknownLength = -1
)

var errCommitted = errors.New("server: the response has already begun")

// Response is the answer to a request. A whole reply, or the first Write, is queued without an await, up to
// Watermarks.Max and while the memory budget has room. Otherwise the methods that send await while the
// client is behind, and fail once the task is cancelled. All fail once the client has gone.
//
// Any goroutine may use it until its handler returns; there, sending blocks. After that, sending
// fails and changes are dropped, so nothing reaches another client, and the mistake is logged.
//
// A handler that sends nothing answers 200, or the status it set, with no body.
type Response handle

func (w *Response) handle() *handle { return (*handle)(w) }

// response is the state behind a [Response].
type response struct {
	request         *request
	header, trailer fieldList
	responseState
}

// responseState is the part that is set afresh for each request.
type responseState struct {
	status          int
	length, written int64
	committed       bool
	concluded       bool                                // by a Timeout, while the handler runs on
	sending         bool                                // some task is between beginSend and endSend
	headLost        bool                                // the client had gone by then
	undated         bool                                // it gets no Date unasked
	successor       func(*reactor.Conn) reactor.Handler // of HTTP, on this connection
	sendErr         error
	pipeErr         error  // what its sink was ended with
	endEvents       func() // set while the body is a stream of server-sent events
	accessLine      *accessLine
	render          func(*handle, errorReply) (contentType string, body []byte) // makes the body for an error
	lost            error                                                       // why a send failed that the handler may not know of
	answersTimeout  bool                                                        // it began after a Timeout had passed
	backlogState
}

// Header returns the fields to send. Changes after the response has begun have no effect.
func (w *Response) Header() *Header { return &Header{of: section{handle: w.handle()}} }

// Trailer returns the fields to send after a streamed body, which needs HTTP/1.1
// and no Content-Length. Those set before the body begins are announced in the header.
func (w *Response) Trailer() *Header { return &Header{of: section{handle: w.handle(), trailer: true}} }

// SetStatus sets the status, from 200 to 999, unless the response has begun.
func (w *Response) SetStatus(status int) {
	h := w.handle()
	if !h.onLoop() {
		_ = h.editLater(func() { w.SetStatus(status) }) // a mistake is logged
		return
	}
	if r, err := h.inHandler(); err == nil && !r.response.committed {
		r.response.status = status
	}
}

// Status returns the status that was set or sent. [Response.StatusFor] also knows what an error becomes.
func (w *Response) Status() int {
	return ask(w.handle(), 0, func(r *request) int { return r.response.status })
}

// Committed reports whether the response has begun, after which its status and header are fixed.
func (w *Response) Committed() bool {
	return ask(w.handle(), true, func(r *request) bool { return r.response.committed })
}

// Write streams p as part of the body, which is chunked unless Content-Length is
// set, and plain text unless Content-Type is. What is written leaves when the
// handler next awaits or returns.
//
// A response to HEAD, or of status 204 or 304, has no body. Write discards
// the first 64 KiB of one, then returns [http.ErrBodyNotAllowed] to spare the
// work; a handler that returns this error has not failed.
func (w *Response) Write(p []byte) (int, error) {
	if !w.handle().onLoop() {
		own := bytes.Clone(p)
		if err := w.handle().sendOffLoop(len(own), func(w *response) error { _, err := w.write(own); return err }); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	state, err := w.handle().beginSend()
	if err != nil {
		return 0, err
	}
	defer state.endSend()
	return state.write(p)
}

func (w *response) write(p []byte) (int, error) {
	if err := w.begin(plainText); err != nil {
		return 0, err
	}
	if w.length != unknownLength && w.written+int64(len(p)) > w.length {
		return 0, http.ErrContentLength
	}
	if w.hasBody() {
		return w.sendBody(p)
	}
	w.request.setCancelOnHalfClose() // with nothing sent, no write would ever fail
	if w.written += int64(len(p)); w.written > writePiece {
		return 0, http.ErrBodyNotAllowed
	}
	return len(p), nil
}

// WriteString is Write for a string.
func (w *Response) WriteString(s string) (int, error) { return w.Write(bytesOf(s)) }

// Flush begins the response, if it has not begun, and sends what was written without waiting for an await.
func (w *Response) Flush() error { return w.handle().send((*response).flush) }

func (w *response) flush() error {
	if err := w.begin(plainText); err != nil {
		return err
	}
	w.request.transport.flush()
	return w.sendErr
}

// Inform sends an interim response, such as 103 Early Hints, with the header
// fields set so far. An HTTP/1.0 client gets nothing.
func (w *Response) Inform(status int) error {
	return w.handle().send(func(w *response) error { return w.informChecked(status) })
}

func (w *response) informChecked(status int) error {
	switch {
	case status < 100 || status > 199 || status == http.StatusSwitchingProtocols:
		return fmt.Errorf("server: %d is not an interim status", status)
	case w.committed:
		return errCommitted
	case w.header.err != nil:
		return w.header.err
	}
	return w.inform(status, &w.header)
}

func (w *response) inform(status int, fields *fieldList) error {
	if err := w.awaitRoom(); err != nil {
		return err
	}
	return w.noteSend(w.request.transport.inform(status, fields))
}

// awaitRoom fails if the caller is another task, and the handler has returned meanwhile.
func (w *response) awaitRoom() error {
	r := w.request
	if !r.mayAwait() {
		return w.checkBacklog(0)
	}
	err := r.transport.awaitRoom(r.caller())
	if !r.inHandler {
		return errLate
	}
	return w.noteSend(err)
}

// begin commits a streamed response.
func (w *response) begin(contentType string) (err error) {
	if w.committed {
		return w.sendErr
	}
	if w.length, err = w.declaredLength(); err != nil {
		return err
	}
	return w.commit(contentType, false)
}

func (w *response) declaredLength() (int64, error) {
	text := w.header.Get("Content-Length")
	if text == "" {
		return unknownLength, nil
	}
	length, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("server: the response's Content-Length, %q, is not a length", text)
	}
	return int64(length), nil
}

func (w *response) commit(contentType string, whole bool) error {
	if !isFinalStatus(w.status) {
		return fmt.Errorf("server: %d is not a final status", w.status)
	}
	return w.sendHead(contentType, whole)
}

func (w *response) sendHead(contentType string, whole bool) error {
	if w.header.err != nil {
		return w.header.err
	}
	w.committed, w.answersTimeout = true, w.request.timeout.passed()
	if !whole {
		w.request.timeline.Stream()
	}
	err := w.request.transport.sendHead(w, contentType, whole)
	if err != nil {
		w.sendErr, w.headLost = err, true
	}
	return err
}

func (w *response) sendBody(p []byte) (sent int, err error) {
	if w.written == 0 && w.endEvents == nil && w.mayQueue(len(p)) {
		return w.queue(p)
	}
	if !w.request.mayAwait() {
		if err := w.checkBacklog(len(p)); err != nil {
			return 0, err
		}
		return w.queue(p)
	}
	transport := w.request.transport
	for sent < len(p) {
		if !transport.hasRoom() {
			if err := w.awaitRoom(); err != nil {
				return sent, err
			}
		}
		if w.ahead {
			w.caughtUp()
		}
		piece := p[sent:]
		if len(piece) > budget.SmallestPiece {
			piece = piece[:budget.Piece(min(len(piece), writePiece))]
		}
		if err := w.noteSend(transport.sendBody(piece)); err != nil {
			return sent, err
		}
		sent += len(piece)
		w.written += int64(len(piece))
	}
	return sent, nil
}

// noteSend remembers a failure, so that a handler which ignores it cannot pass a broken body off as whole.
func (w *response) noteSend(err error) error {
	if err != nil {
		w.sendErr = err
	}
	return err
}

func (w *response) hasBody() bool { return statusAllowsBody(w.status) && !w.request.isHead() }

func isFinalStatus(status int) bool { return status >= 200 && status <= 999 }

func statusAllowsBody(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified && status != http.StatusSwitchingProtocols
}

// bytesOf spares a copy. The result is only ever read.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
