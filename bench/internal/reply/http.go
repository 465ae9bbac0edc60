package reply

import (
	"fmt"
	"net/http"

	"github.com/rota/rota/internal/wire/http1"
)

var limits = http1.Limits{HeaderBytes: 256 << 10, HeaderCount: 1024}

// HTTP is a [Reader] of HTTP/1 responses, which passes over interim ones. The zero value is ready.
type HTTP struct {
	// Bodiless is for the responses to HEAD.
	Bodiless bool

	reader http1.ResponseReader
	accept string // the Sec-WebSocket-Accept of a 101
}

// Next implements [Reader].
func (h *HTTP) Next(p []byte) (n int, event Event, err error) {
	r := &h.reader
	r.Bodiless = h.Bodiless
	for n < len(p) {
		part, data, took, err := r.Next(p[n:], &limits)
		if err != nil {
			return 0, Event{}, fmt.Errorf("%w: %w", ErrBad, err)
		}
		n += took
		if part == http1.Head && r.Status == http.StatusSwitchingProtocols {
			h.noteAccept(data)
		}
		if r.Done() {
			return n, Event{Kind: Whole, Status: r.Status, Last: r.Close}, nil
		}
	}
	return n, Event{}, nil
}

func (h *HTTP) noteAccept(head []byte) {
	for _, f := range h.reader.Fields {
		if http1.EqualFold(f.Name.Of(head), "sec-websocket-accept") {
			h.accept = string(f.Value.Of(head))
		}
	}
}

// End implements [Reader].
func (h *HTTP) End() Event {
	if !h.reader.EndsWithConnection() {
		return Event{}
	}
	return Event{Kind: Whole, Status: h.reader.Status, Last: true}
}
