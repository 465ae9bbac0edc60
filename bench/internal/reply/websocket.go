package reply

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"

	"github.com/gobwas/ws"
)

const (
	finalBit     = 0x80
	reservedBits = 0x70
	opcodeBits   = 0x0f
	// The second byte of a header is a length, or one of these, which say where the length is.
	lengthIn2Bytes, lengthIn8Bytes = 126, 127
)

var errFrame = fmt.Errorf("%w: a WebSocket frame is malformed", ErrBad)

// WebSocket is a [Reader] of the response to an upgrade, and then of messages that repeat one.
type WebSocket struct {
	message []byte
	accept  string
	upgrade *HTTP // nil once it has succeeded

	header     [10]byte
	headerRead int
	left       uint64 // of the frame's payload
	fragmented bool   // a message has begun and not ended
	matched    int
	control    []byte
}

// NewWebSocket returns a reader for an upgrade that was asked for with key.
func NewWebSocket(key string, message []byte) *WebSocket {
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")) // RFC 6455, section 1.3
	return &WebSocket{message: message, accept: base64.StdEncoding.EncodeToString(sum[:]), upgrade: new(HTTP)}
}

// Ping returns the payload of the ping that Next has just reported. It is borrowed until the next call.
func (w *WebSocket) Ping() []byte { return w.control }

// End implements [Reader].
func (*WebSocket) End() Event { return Event{} }

// Next implements [Reader].
func (w *WebSocket) Next(p []byte) (n int, event Event, err error) {
	if w.upgrade != nil {
		return w.readUpgrade(p)
	}
	for n < len(p) && event.Kind == Nothing && err == nil {
		if w.left > 0 {
			piece := p[n:][:min(uint64(len(p)-n), w.left)]
			n, err = n+len(piece), w.addPayload(piece)
		} else {
			w.header[w.headerRead] = p[n]
			n++
			w.headerRead++
			if w.headerRead < w.headerSize() {
				continue
			}
			err = w.beginFrame()
		}
		if w.left == 0 && err == nil {
			event, err = w.endFrame()
		}
	}
	return n, event, err
}

func (w *WebSocket) readUpgrade(p []byte) (int, Event, error) {
	n, event, err := w.upgrade.Next(p)
	switch status := w.upgrade.reader.Status; {
	case status >= http.StatusOK:
		return 0, Event{}, fmt.Errorf("%w: the server answered with status %d", ErrUpgrade, status)
	case err != nil:
		return 0, Event{}, fmt.Errorf("%w: %w", ErrUpgrade, err)
	case event.Kind == Nothing:
		return n, event, nil
	case w.upgrade.accept != w.accept:
		return 0, Event{}, fmt.Errorf("%w: the server's Sec-WebSocket-Accept is wrong", ErrUpgrade)
	}
	w.upgrade = nil
	return n, Event{Kind: Opened}, nil
}

func (w *WebSocket) opcode() ws.OpCode { return ws.OpCode(w.header[0] & opcodeBits) }
func (w *WebSocket) final() bool       { return w.header[0]&finalBit != 0 }

// headerSize is at least 2, so a second byte that is left from the last frame does no harm.
func (w *WebSocket) headerSize() int {
	switch w.header[1] {
	case lengthIn2Bytes:
		return 2 + 2
	case lengthIn8Bytes:
		return 2 + 8
	default:
		return 2
	}
}

func (w *WebSocket) beginFrame() error {
	switch w.headerRead, w.left = 0, uint64(w.header[1]); w.left {
	case lengthIn2Bytes:
		w.left = uint64(binary.BigEndian.Uint16(w.header[2:]))
	case lengthIn8Bytes:
		w.left = binary.BigEndian.Uint64(w.header[2:])
	}
	masked := w.header[1] > lengthIn8Bytes
	switch op := w.opcode(); {
	case masked || w.header[0]&reservedBits != 0 || op.IsReserved():
		return errFrame
	case op.IsControl():
		w.control = w.control[:0]
		if !w.final() || w.left > ws.MaxControlFramePayloadSize {
			return errFrame
		}
	case w.fragmented != (op == ws.OpContinuation):
		return errFrame
	}
	return nil
}

func (w *WebSocket) addPayload(piece []byte) error {
	switch w.left -= uint64(len(piece)); {
	case w.opcode().IsControl():
		w.control = append(w.control, piece...)
	case bytes.HasPrefix(w.message[w.matched:], piece):
		w.matched += len(piece)
	default:
		return errNotEcho
	}
	return nil
}

func (w *WebSocket) endFrame() (Event, error) {
	switch w.opcode() {
	case ws.OpPing:
		return Event{Kind: Ping}, nil
	case ws.OpClose:
		return Event{Kind: Closed}, nil
	case ws.OpPong:
		return Event{}, nil
	}
	w.fragmented = !w.final()
	if w.fragmented {
		return Event{}, nil
	}
	if w.matched < len(w.message) {
		return Event{}, errNotEcho
	}
	w.matched = 0
	return Event{Kind: Whole}, nil
}
