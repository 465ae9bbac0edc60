// Package tlsrecord is the record layer of TLS 1.3 (RFC 8446, section 5), for a server whose handshake
// crypto/tls has done. It does no I/O. Unlike a tls.Conn, its whole state is a few bytes that can be exported.
//
// It accepts and refuses the same records as crypto/tls.
package tlsrecord

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// HeaderSize is that of a record, whose length is in its last two bytes.
	HeaderSize    = 5
	maxPlaintext  = 16 << 10
	maxCiphertext = maxPlaintext + 256
	// maxUseless bounds the records and messages in a row that carry no data.
	maxUseless = 16
	// recordLimit is how many records one key seals. It is below AES-GCM's limit of 2^24.5 (section 5.5).
	recordLimit = 1 << 24
)

// The types of record.
const (
	changeCipherSpec = 20
	alert            = 21
	handshake        = 22
	applicationData  = 23
)

// The alerts.
const (
	closeNotify       tls.AlertError = 0
	unexpectedMessage tls.AlertError = 10
	badRecordMAC      tls.AlertError = 20
	recordOverflow    tls.AlertError = 22
	decodeError       tls.AlertError = 50
	protocolVersion   tls.AlertError = 70
	userCanceled      tls.AlertError = 90
)

// keyUpdateHeader begins the only handshake message that a client may still send. One byte follows: whether it asks for one in return.
const keyUpdateHeader = "\x18\x00\x00\x01"

// ErrEnded means that nothing more can be sealed: an alert was sent, or the state was exported.
var ErrEnded = errors.New("tls: the connection has ended")

// Conn is the state of one connection. It must not be copied.
type Conn struct {
	in, out half
	partial uint8 // bytes of a KeyUpdate that have come
	useless uint8
	readErr error // io.EOF after close_notify
}

// Open opens each whole record at the start of in, and returns the rest. It appends their data to plain, and to
// reply any records that must be sent in answer. An error is final, and io.EOF is the peer's orderly end.
func (c *Conn) Open(plain, reply, in []byte) (_, _, rest []byte, _ error) {
	for c.readErr == nil && len(in) >= HeaderSize {
		size := HeaderSize + int(binary.BigEndian.Uint16(in[3:]))
		switch {
		case binary.BigEndian.Uint16(in[1:]) != tls.VersionTLS12:
			reply = c.refuse(reply, protocolVersion)
		case size > HeaderSize+maxCiphertext:
			reply = c.refuse(reply, recordOverflow)
		case size > len(in):
			return plain, reply, in, nil
		default:
			plain, reply = c.openRecord(plain, reply, in[:size])
			in = in[size:]
		}
	}
	return plain, reply, in, c.readErr
}

func (c *Conn) openRecord(plain, reply, record []byte) (_, _ []byte) {
	if record[0] == changeCipherSpec { // the only kind that is not encrypted
		return plain, c.onControl(reply, changeCipherSpec, record[HeaderSize:])
	}
	opened, err := c.in.open(slices.Grow(plain, len(record)), record)
	if err != nil {
		return plain, c.refuse(reply, badRecordMAC)
	}
	// The content is followed by its real type, and then by any number of zeros.
	content, kind := opened[len(plain):], byte(applicationData)
	if len(content) > maxPlaintext+1 {
		return plain, c.refuse(reply, recordOverflow)
	}
	for more := len(content) > 0; more; more = kind == 0 && len(content) > 0 {
		content, kind = content[:len(content)-1], content[len(content)-1]
	}
	switch {
	case record[0] != applicationData:
		return plain, c.refuse(reply, unexpectedMessage)
	case kind == applicationData && len(content) > 0 && c.partial == 0:
		c.useless = 0
		return opened[:len(plain)+len(content)], reply
	default:
		return plain, c.onControl(reply, kind, content)
	}
}

// onControl acts on a record that gives no data.
func (c *Conn) onControl(reply []byte, kind byte, content []byte) []byte {
	switch {
	case kind == handshake && len(content) > 0:
		return c.onKeyUpdate(reply, content)
	case c.partial > 0:
		return c.refuse(reply, unexpectedMessage)
	case kind == changeCipherSpec && string(content) != "\x01":
		return c.refuse(reply, decodeError)
	case kind == changeCipherSpec, kind == applicationData:
		return c.countUseless(reply)
	case kind != alert || len(content) != 2:
		return c.refuse(reply, unexpectedMessage)
	}
	switch received := tls.AlertError(content[1]); received {
	case userCanceled:
		return c.countUseless(reply)
	case closeNotify:
		c.readErr = io.EOF
	default:
		c.readErr = fmt.Errorf("remote error: %w", received)
	}
	return reply
}

// onKeyUpdate takes some of one. It may span records, but must end with its last, as the next has a new key.
func (c *Conn) onKeyUpdate(reply, content []byte) []byte {
	for ; len(content) > 0 && int(c.partial) < len(keyUpdateHeader); content = content[1:] {
		if content[0] != keyUpdateHeader[c.partial] {
			return c.refuse(reply, unexpectedMessage)
		}
		c.partial++
	}
	switch {
	case len(content) == 0:
		return reply
	case len(content) > 1:
		return c.refuse(reply, unexpectedMessage)
	case content[0] > 1:
		return c.refuse(reply, decodeError)
	case content[0] == 1 && c.out.usable():
		reply = c.updateKey(reply, false)
	}
	c.partial = 0
	c.in.nextKey()
	return c.countUseless(reply)
}

func (c *Conn) countUseless(reply []byte) []byte {
	c.useless++
	if c.useless > maxUseless {
		return c.refuse(reply, unexpectedMessage)
	}
	return reply
}

// refuse ends both directions with a fatal alert.
func (c *Conn) refuse(reply []byte, reason tls.AlertError) []byte {
	const fatal = 2
	c.readErr = fmt.Errorf("local error: %w", reason)
	return c.end(reply, fatal, reason)
}

// Seal appends the records that carry p.
func (c *Conn) Seal(dst, p []byte) ([]byte, error) {
	if !c.out.usable() {
		return dst, ErrEnded
	}
	for content := range slices.Chunk(p, maxPlaintext) {
		// Not every peer keeps to the limit by itself. One that ignores the request is asked again only at each further limit.
		if asks := c.in.seq >= recordLimit && c.in.asked < c.in.seq/recordLimit; asks || c.out.seq >= recordLimit {
			c.in.asked = c.in.seq / recordLimit
			dst = c.updateKey(dst, asks)
		}
		dst = c.out.seal(dst, applicationData, content)
	}
	return dst, nil
}

func (c *Conn) updateKey(dst []byte, askPeer bool) []byte {
	message := []byte(keyUpdateHeader + "\x00")
	if askPeer {
		message[len(keyUpdateHeader)] = 1
	}
	dst = c.out.seal(dst, handshake, message)
	c.out.nextKey()
	return dst
}

// Close appends close_notify, unless the output has ended already. Records can still be opened.
func (c *Conn) Close(dst []byte) []byte {
	const warning = 1
	return c.end(dst, warning, closeNotify)
}

func (c *Conn) end(dst []byte, level byte, reason tls.AlertError) []byte {
	if c.out.usable() {
		dst = c.out.seal(dst, alert, []byte{level, byte(reason)})
		c.out.destroy()
	}
	return dst
}
