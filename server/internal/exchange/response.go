package exchange

import (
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
	// PlainText is the default type of a body.
	PlainText = "text/plain; charset=utf-8"
	// WritePiece is the most of a large write that is queued at once.
	WritePiece = budget.LargestPiece
	// UnknownLength is the length of a body that is streamed.
	UnknownLength = -1
)

// ErrCommitted means that the status and the header can no longer change.
var ErrCommitted = errors.New("server: the response has already begun")

// Response is the state behind a server.Response.
type Response struct {
	Request         *Request
	Header, Trailer Fields
	responseState
}

// responseState is the part that is set afresh for each request.
type responseState struct {
	Status          int
	Length, Written int64
	Committed       bool
	FinishedEarly   bool                                // by a Timeout, while the handler runs on
	sending         bool                                // some task is between BeginSend and EndSend
	headLost        bool                                // the client had gone by then
	Undated         bool                                // add no automatic Date field
	UpgradeTo       func(*reactor.Conn) reactor.Handler // of HTTP, on this connection
	WriterEncoding  string                              // the Content-Encoding that middleware's writer gives any body
	SendErr         error
	PipeErr         error  // what its sink was ended with
	EndEvents       func() // set while the body is a stream of server-sent events
	accessLine      *accessLine
	Render          func(*Handle, ErrorReply) (contentType string, body []byte) // makes the body for an error
	lost            error                                                       // why a send failed that the handler may not know of
	answersTimeout  bool                                                        // it began after a Timeout had passed
	backlogState
}

// Write streams p as part of the body. It may await.
func (w *Response) Write(p []byte) (int, error) {
	if err := w.Begin(PlainText); err != nil {
		return 0, err
	}
	if w.Length != UnknownLength && w.Written+int64(len(p)) > w.Length {
		return 0, http.ErrContentLength
	}
	if w.HasBody() {
		return w.sendBody(p)
	}
	w.Request.SetCancelOnHalfClose() // with nothing sent, no write would ever fail
	w.Written += int64(len(p))
	if w.Written > WritePiece {
		return 0, http.ErrBodyNotAllowed
	}
	return len(p), nil
}

// Flush begins the response, and sends what was written.
func (w *Response) Flush() error {
	if err := w.Begin(PlainText); err != nil {
		return err
	}
	w.Request.Transport.Flush()
	return w.SendErr
}

// InformChecked is Inform for a handler's own status and the header set so far.
func (w *Response) InformChecked(status int) error {
	switch {
	case status < 100 || status > 199 || status == http.StatusSwitchingProtocols:
		return fmt.Errorf("server: %d is not an interim status", status)
	case w.Committed:
		return ErrCommitted
	case w.Header.err != nil:
		return w.Header.err
	}
	return w.Inform(status, &w.Header)
}

// Inform sends an interim response. It may await.
func (w *Response) Inform(status int, fields *Fields) error {
	if err := w.awaitRoom(); err != nil {
		return err
	}
	return w.NoteSend(w.Request.Transport.Inform(status, fields))
}

// awaitRoom fails if the caller is another task, and the handler has returned meanwhile.
func (w *Response) awaitRoom() error {
	r := w.Request
	if !r.mayAwait() {
		return w.checkBacklog(0)
	}
	err := r.Transport.AwaitRoom(r.caller())
	if !r.InHandler {
		return errLate
	}
	return w.NoteSend(err)
}

// Begin commits a streamed response.
func (w *Response) Begin(contentType string) (err error) {
	if w.Committed {
		return w.SendErr
	}
	if w.Length, err = w.declaredLength(); err != nil {
		return err
	}
	return w.Commit(contentType, false)
}

func (w *Response) declaredLength() (int64, error) {
	text := w.Header.Get("Content-Length")
	if text == "" {
		return UnknownLength, nil
	}
	length, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("server: the response's Content-Length, %q, is not a length", text)
	}
	return int64(length), nil
}

// Commit sends the head. whole says that the handler has no more to do with the request.
func (w *Response) Commit(contentType string, whole bool) error {
	if !isFinalStatus(w.Status) {
		return fmt.Errorf("server: %d is not a final status", w.Status)
	}
	return w.sendHead(contentType, whole)
}

func (w *Response) sendHead(contentType string, whole bool) error {
	if w.Header.err != nil {
		return w.Header.err
	}
	w.Header.DropProvisional()
	w.Committed, w.answersTimeout = true, w.Request.Timeout.Passed()
	if !whole {
		w.Request.Timeline.Stream()
	}
	err := w.Request.Transport.SendHead(w, contentType, whole)
	if err != nil {
		w.SendErr, w.headLost = err, true
	}
	return err
}

func (w *Response) sendBody(p []byte) (sent int, err error) {
	if w.Written == 0 && w.EndEvents == nil && w.MayQueue(len(p)) {
		return w.queue(p)
	}
	if !w.Request.mayAwait() {
		if err := w.checkBacklog(len(p)); err != nil {
			return 0, err
		}
		return w.queue(p)
	}
	transport := w.Request.Transport
	for sent < len(p) {
		if !transport.HasRoom() {
			if err := w.awaitRoom(); err != nil {
				return sent, err
			}
		}
		if w.ahead {
			w.caughtUp()
		}
		piece := p[sent:]
		if len(piece) > budget.SmallestPiece {
			piece = piece[:budget.Piece(min(len(piece), WritePiece))]
		}
		if err := w.NoteSend(transport.SendBody(piece)); err != nil {
			return sent, err
		}
		sent += len(piece)
		w.Written += int64(len(piece))
	}
	return sent, nil
}

// NoteSend remembers a failure, so that a handler which ignores it cannot pass a broken body off as whole.
func (w *Response) NoteSend(err error) error {
	if err != nil {
		w.SendErr = err
	}
	return err
}

// HasBody reports whether the status and the method allow one.
func (w *Response) HasBody() bool { return StatusAllowsBody(w.Status) && !w.Request.IsHead() }

func isFinalStatus(status int) bool { return status >= 200 && status <= 999 }

// StatusAllowsBody is false for 101, 204 and 304.
func StatusAllowsBody(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified && status != http.StatusSwitchingProtocols
}

// BytesOf spares a copy. The result is only ever read.
func BytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// CommitSwitch sends the head of a 101.
func (w *Response) CommitSwitch() error {
	if w.Request.Owner == nil {
		return fmt.Errorf("server: %s cannot switch protocols", w.Request.Transport.Proto())
	}
	w.Request.LiftTimeouts()
	w.Status, w.Length = http.StatusSwitchingProtocols, UnknownLength
	return w.sendHead("", false)
}
