package websocket

import (
	"bytes"
	"io"
	"sync"

	"github.com/gobwas/ws"
)

// compressedBit is RSV1, as [ws.Header.Rsv] has it. It marks the first frame of a compressed message.
const compressedBit = 0b100

// workspace holds what package ws would otherwise allocate for each frame's header.
type workspace struct {
	in      bytes.Reader
	out     bytes.Buffer
	scratch [ws.MaxHeaderSize]byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func readHeader(data []byte) (header ws.Header, size int, err error) {
	w := workspaces.Get().(*workspace)
	w.in.Reset(data)
	header, err = ws.ReadHeaderBuffer(&w.in, w.scratch[:])
	size = len(data) - w.in.Len()
	w.in.Reset(nil)
	workspaces.Put(w)
	return header, size, err
}

func plainHeader(op ws.OpCode, length int) ws.Header {
	return ws.Header{Fin: true, OpCode: op, Length: int64(length)}
}

func writeHeader(to io.Writer, op ws.OpCode, length int) error {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	return ws.WriteHeaderBuffer(to, plainHeader(op, length), w.scratch[:])
}

func appendHeader(dst []byte, header ws.Header) []byte {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	w.out.Reset()
	_ = ws.WriteHeaderBuffer(&w.out, header, w.scratch[:]) // every length fits, and a bytes.Buffer never fails
	return append(dst, w.out.Bytes()...)
}

func appendFrame(dst []byte, op ws.OpCode, payload []byte) []byte {
	return append(appendHeader(dst, plainHeader(op, len(payload))), payload...)
}
