package reply

import (
	"bytes"
	"fmt"

	"github.com/rota/rota/internal/wire/http1"
)

// maxLine bounds the only thing that is buffered: a line of the head that came in pieces.
const maxLine = 64 << 10

var (
	trailerLimits = http1.Limits{HeaderBytes: maxLine, HeaderCount: 1000}

	errLongLine = fmt.Errorf("%w: a line of its head is longer than 64 KiB", ErrBad)
	errChunks   = fmt.Errorf("%w: its chunks are malformed", ErrBad)
)

// part is where in a response the next byte belongs. After the fields comes one kind of body, or none.
type part uint8

const (
	statusLine part = iota
	fields
	sizedBody
	chunkedBody
	endlessBody // until the connection closes
	complete
)

// HTTP is a [Reader] of HTTP/1 responses, which passes over interim ones. The zero value is ready.
type HTTP struct {
	// Bodiless is for the responses to HEAD.
	Bodiless bool

	part    part
	head    head
	partial []byte
	chunks  http1.Chunks
}

// Next implements [Reader].
func (h *HTTP) Next(p []byte) (n int, event Event, err error) {
	for n < len(p) {
		var took int
		switch rest := p[n:]; h.part {
		case sizedBody:
			took = h.skipSized(rest)
		case chunkedBody:
			took, err = h.skipChunk(rest)
		case endlessBody:
			took = len(rest)
		default:
			took, err = h.readLine(rest)
		}
		if err != nil {
			return 0, Event{}, err
		}
		n += took
		if h.part == complete {
			h.part = statusLine
			return n, Event{Kind: Whole, Status: h.head.status, Last: h.head.last()}, nil
		}
	}
	return n, Event{}, nil
}

// End implements [Reader].
func (h *HTTP) End() Event {
	if h.part != endlessBody {
		return Event{}
	}
	return Event{Kind: Whole, Status: h.head.status, Last: true}
}

func (h *HTTP) readLine(p []byte) (n int, err error) {
	line, _, whole := bytes.Cut(p, []byte{'\n'})
	if len(h.partial)+len(line) > maxLine {
		return 0, errLongLine
	}
	if !whole {
		h.partial = append(h.partial, line...)
		if h.part == statusLine && !mayStartResponse(h.partial) {
			return 0, errNotHTTP
		}
		return len(p), nil
	}
	n = len(line) + 1
	if len(h.partial) > 0 {
		h.partial = append(h.partial, line...)
		line, h.partial = h.partial, h.partial[:0]
	}
	if end := len(line) - 1; end >= 0 && line[end] == '\r' {
		line = line[:end]
	}
	switch {
	case h.part == fields && len(line) > 0:
		err = h.head.addField(line)
	case h.part == fields:
		h.part = h.head.next(h.Bodiless)
	case len(line) > 0: // some servers end a body with a spare line break
		h.part, err = fields, h.head.begin(line)
	}
	return n, err
}

func (h *HTTP) skipSized(p []byte) int {
	n := min(int64(len(p)), h.head.length)
	h.head.length -= n
	if h.head.length == 0 {
		h.part = complete
	}
	return int(n)
}

func (h *HTTP) skipChunk(p []byte) (int, error) {
	_, n, err := h.chunks.Next(p, len(p), &trailerLimits)
	if err != nil {
		return 0, errChunks
	}
	if h.chunks.Done() {
		h.chunks.Reset()
		h.part = complete
	}
	return n, nil
}
