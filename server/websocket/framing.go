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

func (f framing) admits(h ws.Header) bool {
	state := ws.StateServerSide
	if h.OpCode == ws.OpContinuation {
		state |= ws.StateFragmented // only the connection knows better
	}
	return ws.CheckHeader(h, state) == nil && (h.OpCode.IsControl() || h.Length <= int64(f.maxMessage))
}

// Append is for published messages.
func (f framing) Append(dst, message []byte) ([]byte, error) {
	op, err := Message{message, f.binary}.opCode()
	if err != nil {
		return dst, err
	}
	dst, err = appendHeader(dst, op, len(message))
	return append(dst, message...), err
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
