package http2

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/net/http2/hpack"
)

// Encoder compresses the fields of one connection. Its zero value is ready, and it must not be
// copied. Blocks must be sent in the order in which they were encoded.
type Encoder struct {
	hpack *hpack.Encoder
	out   appender
	// indexed has the first fields that took one byte each since the table last changed. Most
	// heads repeat the last one, and comparing a few strings costs far less than a search of the tables.
	indexed [6]Field
	codes   [6]byte
	known   int
}

type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

func (e *Encoder) table() *hpack.Encoder {
	if e.hpack == nil {
		e.hpack = hpack.NewEncoder(&e.out)
	}
	return e.hpack
}

// SetTableSize applies the peer's [HeaderTableSize], between two blocks.
func (e *Encoder) SetTableSize(size uint32) {
	if table := e.table(); min(size, tableSize) != table.MaxDynamicTableSize() {
		table.SetMaxDynamicTableSize(size)
		e.known = 0
	}
}

// AppendField appends a field whose name is in lower case, and whose value is clean.
func (e *Encoder) AppendField(dst []byte, name, value string) []byte {
	for i := range e.indexed[:e.known] {
		if f := &e.indexed[i]; f.Value == value && f.Name == name {
			return append(dst, e.codes[i])
		}
	}
	start := len(dst)
	e.out = dst
	// A secret in the table could be guessed by whoever shares the connection (RFC 7541, section 7.1).
	secret := name == "set-cookie" || name == "authorization"
	_ = e.table().WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: secret}) // an appender cannot fail
	dst, e.out = e.out, nil
	switch {
	case len(dst) > start+1:
		e.known = 0
	case e.known < len(e.indexed):
		e.indexed[e.known], e.codes[e.known] = Field{name, value}, dst[start]
		e.known++
	}
	return dst
}

// AppendStatus appends :status, which must come first in a response.
func (e *Encoder) AppendStatus(dst []byte, status int) []byte {
	if status == 200 {
		return e.AppendField(dst, ":status", "200")
	}
	return e.AppendField(dst, ":status", strconv.Itoa(status))
}

// AppendLength appends content-length. It stays out of the table, from which its many values would push the fields that repeat.
func AppendLength(dst []byte, length int64) []byte {
	dst = append(dst, 0x0f, 28-0x0f, 0) // a literal, with the name of static entry 28
	start := len(dst)
	dst = strconv.AppendInt(dst, length, 10)
	dst[start-1] = byte(len(dst) - start)
	return dst
}

// AppendPath appends :path, which stays out of the table for the same reason.
func AppendPath(dst []byte, target string) []byte {
	const longer = 0x7f
	dst = append(dst, 4) // a literal, with the name of static entry 4
	if len(target) < longer {
		return append(append(dst, byte(len(target))), target...)
	}
	return append(binary.AppendUvarint(append(dst, longer), uint64(len(target)-longer)), target...)
}
