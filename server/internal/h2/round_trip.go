package h2

import (
	"time"

	"github.com/rota/rota/internal/wire/http2"
)

const (
	// assumedRoundTrip stands in until one has been measured.
	assumedRoundTrip = 100 * time.Millisecond
	longestRoundTrip = time.Second
	// roundTripAge is how old a measurement may be, before an upload has it repeated.
	roundTripAge = time.Second
)

var roundTripPing = [8]byte([]byte("rtt-ping"))

// roundTrip is the time from a frame to the client's answer. The connection's settings are timed first, and later a PING.
type roundTrip struct {
	length  time.Duration
	askedAt time.Duration
	pending bool
}

func (r *roundTrip) answered(now time.Duration) {
	if r.pending {
		r.length, r.pending = min(now-r.askedAt, longestRoundTrip), false
	}
}

func (c *conn) refreshRoundTrip(now time.Duration) {
	if r := &c.roundTrip; !r.pending && now-r.askedAt > roundTripAge {
		r.askedAt, r.pending = now, true
		c.out = http2.AppendPing(c.buffer(), roundTripPing, false)
	}
}
