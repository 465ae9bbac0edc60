package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/valyala/bytebufferpool"

	"github.com/rota/rota/server/internal/exchange"
)

// Bytes sends a whole response. A Content-Type in the header takes precedence
// over contentType. body is not kept.
func (w *Response) Bytes(status int, contentType string, body []byte) error {
	if !w.handle().OnLoop() {
		own := bytes.Clone(body)
		return w.handle().SendOffLoop(len(own), func(w *exchange.Response) error {
			if !w.MayQueue(len(own)) {
				w.Request.Transport.Hold(len(own))
			}
			return w.SendWhole(status, contentType, own)
		})
	}
	state, err := w.handle().BeginSend()
	if err != nil {
		return err
	}
	err = state.SendWhole(status, contentType, body)
	state.EndSend()
	return err
}

// Text sends a whole response of plain text.
func (w *Response) Text(status int, text string) error {
	return w.Bytes(status, exchange.PlainText, exchange.BytesOf(text))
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
	if !w.handle().OnLoop() {
		own := bytes.Clone(body)
		return w.handle().SendOffLoop(len(own), func(w *exchange.Response) error { return w.SendJSON(status, own) })
	}
	state, err := w.handle().BeginSend()
	if err != nil {
		return err
	}
	defer state.EndSend()
	return state.SendJSON(status, body)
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
	if err := w.Header().of.edit((*exchange.Fields).Set, "Location", escaped.String()); err != nil {
		return err
	}
	return w.Bytes(status, "", nil)
}

// SetCookie adds a Set-Cookie field, or says why the cookie cannot be sent as it is.
func (w *Response) SetCookie(cookie *http.Cookie) error {
	if err := cookie.Valid(); err != nil {
		return err
	}
	return w.Header().of.edit((*exchange.Fields).Add, "Set-Cookie", cookie.String())
}
