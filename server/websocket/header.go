package websocket

import (
	"bytes"
	"io"
	"sync"

	"github.com/gobwas/ws"
)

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

func writeHeader(to io.Writer, op ws.OpCode, length int) error {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	return w.write(to, op, length)
}

func appendHeader(dst []byte, op ws.OpCode, length int) ([]byte, error) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	w.out.Reset()
	err := w.write(&w.out, op, length)
	return append(dst, w.out.Bytes()...), err
}

func (w *workspace) write(to io.Writer, op ws.OpCode, length int) error {
	return ws.WriteHeaderBuffer(to, ws.Header{Fin: true, OpCode: op, Length: int64(length)}, w.scratch[:])
}
