package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/valyala/bytebufferpool"

	"github.com/rota/rota/internal/loop/budget"
)

// Bytes sends a whole response. A Content-Type in the header takes precedence
// over contentType. body is not kept.
func (w *Response) Bytes(status int, contentType string, body []byte) error {
	if !w.handle().onLoop() {
		own := bytes.Clone(body)
		return w.handle().sendOffLoop(len(own), func(w *response) error {
			if !w.mayQueue(len(own)) {
				w.request.transport.hold(len(own))
			}
			return w.sendWhole(status, contentType, own)
		})
	}
	state, err := w.handle().beginSend()
	if err != nil {
		return err
	}
	err = state.sendWhole(status, contentType, body)
	state.endSend()
	return err
}

// shortBody is the size up to which a body is copied behind its head, to be queued with it.
const shortBody = 512

func (w *response) sendWhole(status int, contentType string, body []byte) error {
	if len(body) <= shortBody && !w.committed && w.header.err == nil && isFinalStatus(status) {
		return w.sendShort(status, contentType, body)
	}
	if err := w.commitWhole(status, contentType, len(body)); err != nil || !w.hasBody() {
		return err
	}
	_, err := w.sendBody(body)
	return err
}

func (w *response) sendShort(status int, contentType string, body []byte) error {
	w.status, w.length, w.committed = status, int64(len(body)), true
	if !w.hasBody() {
		body = nil
	}
	if err := w.request.transport.sendShort(w, contentType, body); err != nil {
		w.sendErr, w.headLost = err, true
		return err
	}
	w.written = int64(len(body))
	return nil
}

func (w *response) commitWhole(status int, contentType string, length int) error {
	if w.committed {
		return errCommitted
	}
	w.status, w.length = status, int64(length)
	return w.commit(contentType, true)
}

// Text sends a whole response of plain text.
func (w *Response) Text(status int, text string) error {
	return w.Bytes(status, plainText, bytesOf(text))
}

var jsonBuffers bytebufferpool.Pool

// JSON sends v, encoded by package encoding/json, as a whole response. It never awaits the client. If
// encoding fails, or the memory budget has no room for the result, nothing is sent.
func (w *Response) JSON(status int, v any) error {
	buf := jsonBuffers.Get()
	defer jsonBuffers.Put(buf)
	if err := json.NewEncoder(buf).Encode(v); err != nil {
		return fmt.Errorf("encode the response: %w", err)
	}
	body := buf.B[:len(buf.B)-len("\n")]
	if !w.handle().onLoop() {
		own := bytes.Clone(body)
		return w.handle().sendOffLoop(len(own), func(w *response) error { return w.sendJSON(status, own) })
	}
	state, err := w.handle().beginSend()
	if err != nil {
		return err
	}
	defer state.endSend()
	return state.sendJSON(status, body)
}

func (w *response) sendJSON(status int, body []byte) error {
	if len(body) <= budget.Allowance {
		return w.sendWhole(status, "application/json", body)
	}
	if !w.committed && !w.request.isHead() {
		if err := w.admitEncoded(len(body)); err != nil {
			return err
		}
	}
	if err := w.commitWhole(status, "application/json", len(body)); err != nil || !w.hasBody() {
		return err
	}
	_, err := w.queue(body)
	return err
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
