package websocket

import (
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/rota/rota/server"
)

var errNotText = fmt.Errorf("%w: a text message must be valid UTF-8", server.ErrBadFrame)

// framing is a [server.Framing] whose frames keep their header. It refuses nothing, as only
// the connection can send a Close frame: of a frame that is bad or too large it yields the header alone.
type framing struct {
	maxMessage int
	binary     bool
}

func (f framing) Split(data []byte, _ int) (frame []byte, size int, err error) {
	header, size, err := readHeader(data)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, 0, nil
	case err == nil && f.admits(header):
		size += int(header.Length)
	}
	if size > len(data) {
		return nil, size, nil
	}
	return data[:size], size, nil
}

// Continues lets a message in fragments wait for memory once, before its first.
func (framing) Continues(data []byte) bool {
	header, _, err := readHeader(data)
	return err == nil && !header.Fin
}

// admits lets pass what may be part of a compressed message, as only the connection knows better.
func (f framing) admits(h ws.Header) bool {
	continues, limit := h.OpCode == ws.OpContinuation, f.maxMessage
	if continues || h.Rsv == compressedBit {
		limit = compressedLimit(limit)
	}
	return checkHeader(h, continues, true) == nil && (h.OpCode.IsControl() || h.Length <= int64(limit))
}

func checkHeader(h ws.Header, fragmented, compression bool) error {
	state := ws.StateServerSide
	if fragmented {
		state |= ws.StateFragmented
	}
	if compression && (h.OpCode == ws.OpText || h.OpCode == ws.OpBinary) {
		h.Rsv &^= compressedBit
	}
	return ws.CheckHeader(h, state)
}

// Append is for published messages, and does not compress.
func (f framing) Append(dst, message []byte) ([]byte, error) {
	op, err := Message{message, f.binary}.opCode()
	if err != nil {
		return dst, err
	}
	return appendFrame(dst, op, message), nil
}

func (m Message) opCode() (ws.OpCode, error) {
	switch {
	case m.Binary:
		return ws.OpBinary, nil
	case utf8.Valid(m.Data):
		return ws.OpText, nil
	default:
		return 0, errNotText
	}
}
