package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/valyala/bytebufferpool"
)

// Bytes sends a whole response. A Content-Type in the header takes precedence
// over contentType. body is not kept.
func (w *Response) Bytes(status int, contentType string, body []byte) error {
	return w.sendWhole(status, contentType, body, 0)
}

// sendWhole counts held, the memory that body takes, against the budget.
func (w *Response) sendWhole(status int, contentType string, body []byte, held int) error {
	if !w.handle().onLoop() {
		own := bytes.Clone(body)
		return doOnLoop(w.handle(), func() error { return w.sendWhole(status, contentType, own, cap(own)) })
	}
	state, err := w.beginSend()
	if err != nil {
		return err
	}
	defer state.endSend()
	if held > 0 && len(body) > writePiece { // less is sent without an await
		state.request.transport.hold(held)
	}
	return state.sendWhole(status, contentType, body)
}

func (w *response) sendWhole(status int, contentType string, body []byte) error {
	if w.committed {
		return errCommitted
	}
	w.status, w.length = status, int64(len(body))
	if err := w.commit(contentType, true); err != nil || !w.hasBody() {
		return err
	}
	_, err := w.sendBody(body)
	return err
}

// Text sends a whole response of plain text.
func (w *Response) Text(status int, text string) error {
	return w.Bytes(status, plainText, bytesOf(text))
}

var jsonBuffers bytebufferpool.Pool

// JSON sends v, encoded by package encoding/json, as a whole response. If that fails, nothing is sent.
func (w *Response) JSON(status int, v any) error {
	buf := jsonBuffers.Get()
	defer jsonBuffers.Put(buf)
	if err := json.NewEncoder(buf).Encode(v); err != nil {
		return fmt.Errorf("encode the response: %w", err)
	}
	return w.sendWhole(status, "application/json", buf.B[:len(buf.B)-len("\n")], cap(buf.B))
}

// Redirect sends the client to location, with a status from 300 to 399. Bytes
// that a URL cannot hold are percent-escaped.
func (w *Response) Redirect(status int, location string) error {
	if status < 300 || status > 399 {
		return fmt.Errorf("server: %d is not a redirect status", status)
	}
	var escaped strings.Builder
	for _, b := range []byte(location) {
		if b <= ' ' || b >= 0x7f || b == '\\' {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	if err := w.Header().of.edit((*fieldList).Set, "Location", escaped.String()); err != nil {
		return err
	}
	return w.Bytes(status, "", nil)
}

// SetCookie adds a Set-Cookie field, or says why the cookie cannot be sent as it is.
func (w *Response) SetCookie(cookie *http.Cookie) error {
	if err := cookie.Valid(); err != nil {
		return err
	}
	return w.Header().of.edit((*fieldList).Add, "Set-Cookie", cookie.String())
}
