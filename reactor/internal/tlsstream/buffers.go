package tlsstream

// A tls.Conn keeps its input buffers at the largest size that they have had, about 40 KiB after
// an upload, and has no method to let them go. So they are reached by reflection. A connection
// borrows its loop's buffer while it opens records, and keeps only a record that is incomplete.

import (
	"bytes"
	"crypto/tls"
	"reflect"
	"unsafe"
)

// connBuffers are fields of a tls.Conn.
type connBuffers struct {
	records   *bytes.Buffer // read, and not yet opened
	plain     *bytes.Reader // opened, and not yet returned; it points into records
	handshake *bytes.Buffer
}

var (
	recordsField, hasRecords     = connField[bytes.Buffer]("rawInput")
	plainField, hasPlain         = connField[bytes.Reader]("input")
	handshakeField, hasHandshake = connField[bytes.Buffer]("hand")

	// buffersKnown is false on a release of Go that has changed those fields. crypto/tls then keeps its buffers.
	buffersKnown = hasRecords && hasPlain && hasHandshake
)

func connField[T any](name string) (offset uintptr, found bool) {
	field, found := reflect.TypeFor[tls.Conn]().FieldByName(name)
	return field.Offset, found && len(field.Index) == 1 && field.Type == reflect.TypeFor[T]()
}

func buffersOf(conn *tls.Conn) connBuffers {
	base := unsafe.Pointer(conn)
	return connBuffers{
		records:   (*bytes.Buffer)(unsafe.Add(base, recordsField)),
		plain:     (*bytes.Reader)(unsafe.Add(base, plainField)),
		handshake: (*bytes.Buffer)(unsafe.Add(base, handshakeField)),
	}
}

// lendBuffer gives conn the host's buffer, until takeBuffer.
func (h *Host) lendBuffer(conn *tls.Conn) {
	if buffersKnown {
		*buffersOf(conn).records = h.records
	}
}

// takeBuffer leaves conn no buffer, and lends the input that it has read and not opened. All that it has opened must have been read.
func (h *Host) takeBuffer(conn *tls.Conn) (unopened []byte) {
	if !buffersKnown {
		h.warning.Do(func() {
			h.loop.Logger().Warn("with this release of Go, each idle TLS connection keeps up to 64 KiB of buffers: upgrade Rota")
		})
		return nil
	}
	b := buffersOf(conn)
	unopened = b.records.Bytes()
	if b.records.Cap() >= h.records.Cap() { // a handshake brings a buffer of its own
		h.records = *b.records
		h.records.Reset()
	}
	*b.records, *b.plain = bytes.Buffer{}, bytes.Reader{}
	if b.handshake.Len() == 0 {
		*b.handshake = bytes.Buffer{}
	}
	return unopened
}
