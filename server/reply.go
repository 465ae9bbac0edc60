package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/valyala/bytebufferpool"
)

// Bytes sends a whole response. A Content-Type in the header takes precedence
// over contentType. body is not kept.
func (w *Response) Bytes(status int, contentType string, body []byte) error {
	if w.mustBeInHandler(); w.committed {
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
	if w.mustBeInHandler(); buf.Len() > writePiece { // less is sent without an await
		w.request.transport.hold(cap(buf.B))
	}
	return w.Bytes(status, "application/json", buf.B[:len(buf.B)-len("\n")])
}

// Redirect sends the client to location, with a status from 300 to 399. Bytes
// that a URL cannot hold are percent-escaped.
func (w *Response) Redirect(status int, location string) error {
	if w.mustBeInHandler(); status < 300 || status > 399 {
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
	w.header.Set("Location", escaped.String())
	return w.Bytes(status, "", nil)
}

// SetCookie adds a Set-Cookie field, or says why the cookie cannot be sent as it is.
func (w *Response) SetCookie(cookie *http.Cookie) error {
	if err := cookie.Valid(); err != nil {
		return err
	}
	w.Header().Add("Set-Cookie", cookie.String())
	return nil
}
