//go:build linux

package load

import (
	"bytes"
	"net/http"
)

var dateHeader = []byte("\r\ndate: ")

// pattern is the bytes that a batch of requests must get back: one reply that
// was checked in full, repeated. Only the value of Date may differ.
type pattern struct {
	want               []byte
	replySize          int
	dateStart, dateEnd int // Within one reply; both 0 if it has no date.
}

func newPattern(reply []byte, depth int) *pattern {
	p := &pattern{want: bytes.Repeat(reply, depth), replySize: len(reply)}
	if i := bytes.Index(bytes.ToLower(reply), dateHeader); i >= 0 {
		p.dateStart = i + len(dateHeader)
		p.dateEnd = p.dateStart + len(http.TimeFormat)
	}
	return p
}

// matches reports whether got is right for this offset into the batch. It
// adopts a new date, so that all but a few calls are one memory comparison.
func (p *pattern) matches(offset int, got []byte) bool {
	if offset+len(got) > len(p.want) {
		return false
	}
	want := p.want[offset : offset+len(got)]
	if bytes.Equal(got, want) {
		return true
	}
	for i := range got {
		at := (offset + i) % p.replySize
		if got[i] != want[i] && (at < p.dateStart || at >= p.dateEnd) {
			return false
		}
	}
	copy(want, got)
	return true
}
