package websocket

import (
	"crypto/sha1"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/rota/rota/server"
)

// keySuffix is from RFC 6455, section 1.3.
const keySuffix = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

func (e *endpoint[S]) upgrade(w *server.Response, r *server.Request) (err error) {
	if err := e.check(w, r); err != nil {
		return err
	}
	var state S
	subprotocol := e.chooseSubprotocol(r)
	if e.Accept != nil {
		state, err = e.Accept(w, r)
		if err != nil || w.Committed() {
			return err
		}
	}
	sum := sha1.Sum([]byte(r.Header("Sec-WebSocket-Key") + keySuffix))
	w.Header().Set("Sec-WebSocket-Accept", base64.StdEncoding.EncodeToString(sum[:]))
	if subprotocol != "" {
		w.Header().Set("Sec-WebSocket-Protocol", subprotocol)
	}
	return e.protocol.Switch(w, r, Conn[S]{State: state, endpoint: e, subprotocol: subprotocol, windowBits: e.agreeOnCompression(w, r)})
}

func (e *endpoint[S]) agreeOnCompression(w *server.Response, r *server.Request) (windowBits uint8) {
	const field = "Sec-WebSocket-Extensions"
	if !e.Compression {
		return 0
	}
	answer, windowBits := negotiate(strings.Join(r.Headers().Values(field), ","), r.Header("User-Agent"))
	if answer != "" {
		w.Header().Set(field, answer)
	}
	return windowBits
}

func (e *endpoint[S]) check(w *server.Response, r *server.Request) error {
	const keyBytes = 16
	if r.Method() != http.MethodGet {
		w.Header().Set("Allow", http.MethodGet)
		return server.Error(http.StatusMethodNotAllowed, "a WebSocket is opened with GET")
	}
	if err := e.protocol.Check(w, r); err != nil {
		return err
	}
	if r.Header("Sec-WebSocket-Version") != "13" {
		w.Header().Set("Sec-WebSocket-Version", "13")
		w.Header().Set("Connection", "Upgrade") // every 426 must name a protocol
		w.Header().Set("Upgrade", "websocket")
		return server.Error(http.StatusUpgradeRequired, "Sec-WebSocket-Version must be 13")
	}
	if key, err := base64.StdEncoding.DecodeString(r.Header("Sec-WebSocket-Key")); err != nil || len(key) != keyBytes {
		return server.Error(http.StatusBadRequest, "Sec-WebSocket-Key must be 16 bytes in base64")
	}
	if !e.origins.allow(r.Header("Origin"), r.Host()) {
		return server.Error(http.StatusForbidden, "pages of that origin may not open this WebSocket")
	}
	return nil
}

func (e *endpoint[S]) chooseSubprotocol(r *server.Request) string {
	if len(e.Subprotocols) == 0 {
		return ""
	}
	offered := strings.Join(r.Headers().Values("Sec-WebSocket-Protocol"), ",")
	for _, name := range e.Subprotocols {
		for offer := range strings.SplitSeq(offered, ",") {
			if strings.TrimSpace(offer) == name {
				return name
			}
		}
	}
	return ""
}
