package server

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/rota/rota/server/internal/exchange"
)

var (
	// ErrFrameTooLarge means that a frame passed [TCPHandler.MaxFrame], or what its length field can say.
	ErrFrameTooLarge = errors.New("the frame is too large")
	// ErrBadFrame means that bytes could not be a frame.
	ErrBadFrame = errors.New("malformed frame")
)

// Framing cuts a stream of bytes into frames, and back. All connections share
// one, on every worker, so it keeps no state.
type Framing interface {
	// Split finds the frame at the start of data, and returns it and the number of
	// bytes that it takes up. If it is incomplete, size is 0, or the size it will
	// have once that is known. An earlier call found no frame in the first seen
	// bytes, so a search can resume there. An error closes the connection.
	Split(data []byte, seen int) (frame []byte, size int, err error)
	// Append appends frame to dst, as it is sent.
	Append(dst, frame []byte) ([]byte, error)
}

// Lines frames text by lines, which may end in "\n" or "\r\n". A frame has no line ending.
type Lines struct {
	// CRLF ends written lines with "\r\n" and not "\n".
	CRLF bool
}

// Split implements [Framing].
func (Lines) Split(data []byte, seen int) (frame []byte, size int, err error) {
	frame, size, err = Delimited{"\n"}.Split(data, seen)
	return bytes.TrimSuffix(frame, []byte("\r")), size, err
}

// Append implements [Framing]. It refuses a frame that holds "\n". One that ends
// in "\r" always gets "\r\n", or its last byte would be read as part of the ending.
func (l Lines) Append(dst, frame []byte) ([]byte, error) {
	dst, err := Delimited{"\n"}.Append(dst, frame)
	if err == nil && (l.CRLF || bytes.HasSuffix(frame, []byte("\r"))) {
		dst = append(dst[:len(dst)-1], "\r\n"...)
	}
	return dst, err
}

// Delimited ends each frame with a delimiter, which is not part of the frame.
type Delimited struct{ Delimiter string }

// Split implements [Framing].
func (d Delimited) Split(data []byte, seen int) (frame []byte, size int, err error) {
	from := max(seen-len(d.Delimiter)+1, 0)
	i := bytes.Index(data[from:], exchange.BytesOf(d.Delimiter))
	if i < 0 {
		return nil, 0, nil
	}
	return data[:from+i], from + i + len(d.Delimiter), nil
}

// Append implements [Framing]. It refuses a frame that the peer would take for two.
func (d Delimited) Append(dst, frame []byte) ([]byte, error) {
	out := append(append(dst, frame...), d.Delimiter...)
	if bytes.Index(out[len(dst):], exchange.BytesOf(d.Delimiter)) < len(frame) {
		return dst, fmt.Errorf("%w: it holds its delimiter, %q", ErrBadFrame, d.Delimiter)
	}
	return out, nil
}

func (d Delimited) check(maxFrame int) error {
	switch {
	case d.Delimiter == "":
		return errors.New("Delimited.Delimiter is empty")
	case len(d.Delimiter) > maxFrame:
		return fmt.Errorf("MaxFrame is %d: that leaves no room for Delimited.Delimiter", maxFrame)
	default:
		return nil
	}
}

// LengthPrefixed frames by a header that ends in a length field. Its zero value
// is a 4-byte big-endian length, then that many bytes.
type LengthPrefixed struct {
	// Width is the size of the length field, from 1 to 8 bytes. The default is 4.
	Width int
	// LittleEndian puts the low byte first.
	LittleEndian bool
	// Offset is the number of header bytes before the length field.
	Offset int
	// Adjust is added to the length to give the number of bytes after the field.
	// If the length counts the header too, it is -(Offset + Width).
	Adjust int
	// KeepHeader makes the header part of each frame, read or written; the length
	// of a written one is filled in. Otherwise frames are what follows the
	// header, and the bytes before the length field are written as zeros.
	KeepHeader bool
}

func (p LengthPrefixed) width() int {
	if p.Width == 0 {
		return 4
	}
	return p.Width
}

// Split implements [Framing].
func (p LengthPrefixed) Split(data []byte, _ int) (frame []byte, size int, err error) {
	header := p.Offset + p.width()
	if len(data) < header {
		return nil, 0, nil
	}
	var word [8]byte
	field := word[len(word)-p.width():]
	copy(field, data[p.Offset:])
	if p.LittleEndian {
		slices.Reverse(field)
	}
	length := binary.BigEndian.Uint64(word[:])
	if length > math.MaxInt/2 {
		return nil, 0, fmt.Errorf("%w: its length is %d", ErrFrameTooLarge, length)
	}
	switch size = header + int(length) + p.Adjust; {
	case size < header:
		return nil, 0, fmt.Errorf("%w: its length, %d, ends inside its header", ErrBadFrame, length)
	case size > len(data):
		return nil, size, nil
	case p.KeepHeader:
		return data[:size], size, nil
	default:
		return data[header:size], size, nil
	}
}

// Append implements [Framing].
func (p LengthPrefixed) Append(dst, frame []byte) ([]byte, error) {
	header, out := p.Offset+p.width(), dst
	if !p.KeepHeader {
		out = append(out, make([]byte, header)...)
	}
	out = append(out, frame...)
	rest := len(out) - len(dst) - header
	length := rest - p.Adjust
	switch {
	case rest < 0 || length < 0:
		return dst, fmt.Errorf("%w: %d bytes are too few for its header", ErrBadFrame, len(frame))
	case uint64(length)>>(8*p.width()) != 0:
		return dst, fmt.Errorf("%w: a %d-byte field cannot hold the length %d", ErrFrameTooLarge, p.width(), length)
	}
	var word [8]byte
	binary.BigEndian.PutUint64(word[:], uint64(length))
	field := out[len(dst)+p.Offset:][:p.width()]
	copy(field, word[len(word)-len(field):])
	if p.LittleEndian {
		slices.Reverse(field)
	}
	return out, nil
}

func (p LengthPrefixed) check(maxFrame int) error {
	switch {
	case p.Width < 0 || p.Width > 8:
		return fmt.Errorf("LengthPrefixed.Width is %d: it must be from 1 to 8, or zero for the default", p.Width)
	case p.Offset < 0:
		return fmt.Errorf("LengthPrefixed.Offset is %d: it cannot be negative", p.Offset)
	case p.Offset > maxFrame-p.width():
		return fmt.Errorf("MaxFrame is %d: that leaves no room for LengthPrefixed.Offset, %d, and Width, %d", maxFrame, p.Offset, p.width())
	default:
		return nil
	}
}
