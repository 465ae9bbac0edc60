// Package window sizes the receive window of an HTTP/2 stream, on either side of a connection. The window is the
// stream's backpressure: it opens only as its bytes are read. It grows with the link, within the memory budget.
package window

import (
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/wire/http2"
)

const (
	// assumedRoundTrip stands in until one has been measured.
	assumedRoundTrip = 100 * time.Millisecond
	longestRoundTrip = time.Second
	// roundTripAge is how old a measurement may be, before a stream that is receiving has it repeated.
	roundTripAge = time.Second
)

// Ping is the content of a PING that measures the round trip.
var Ping = [8]byte([]byte("rtt-ping"))

// Default returns a first window that keeps a connection's worth of unread bodies to about a quarter of the memory budget.
func Default() int { return int(min(max(budget.Limit()/1024, 64<<10), 256<<10)) }

// Link is what the streams of one connection share. Times are on the loop's clock.
type Link struct {
	first, largest int
	roundTrip      time.Duration
	askedAt        time.Duration
	asking         bool
	sawData        bool // since the last answer. A gRPC server closes a connection that pings it while it sends none
	unreturned     int  // of the connection's own window
}

// NewLink is for a connection that sends its settings now, which are the first frame to be timed.
func NewLink(first, largest int, now time.Duration) Link {
	return Link{first: first, largest: largest, roundTrip: assumedRoundTrip, askedAt: now, asking: true}
}

// First returns the window that each stream begins with.
func (l *Link) First() int { return l.first }

// AppendOpening follows the settings. It opens the connection's window wide, so that a stream which is not read holds up no other.
func AppendOpening(out []byte) []byte {
	return http2.AppendWindowUpdate(out, 0, http2.MaxWindow-http2.InitialWindow)
}

// Received counts a DATA frame, and returns how much to give back to the connection's window, which is mostly 0.
func (l *Link) Received(length int) (increment int) {
	l.unreturned += length
	l.sawData = true
	if l.unreturned > http2.MaxWindow/2 {
		increment, l.unreturned = l.unreturned, 0
	}
	return increment
}

// Answered follows the acknowledgement of the settings, or of [Ping].
func (l *Link) Answered(now time.Duration) {
	if l.asking {
		l.roundTrip, l.asking, l.sawData = min(now-l.askedAt, longestRoundTrip), false, false
	}
}

// Window is one stream's.
type Window struct {
	// Credit is what the peer may still send. The owner takes from it.
	Credit    int
	size      int // the most that may be unread or on its way
	grantedAt time.Duration
}

// Open returns the window of a stream that begins now.
func (l *Link) Open(now time.Duration) Window {
	return Window{Credit: l.first, size: l.first, grantedAt: now}
}

// Due reports whether the reader has made enough room to be worth a frame.
func (w *Window) Due(unread int) bool { return w.size-w.Credit-unread >= w.size/4 }

// AppendGrant gives the peer that room. First it doubles a window that would
// hold up a reader which keeps pace with the link, or halves one when memory is short.
func (w *Window) AppendGrant(out []byte, l *Link, stream uint32, unread int, now time.Duration) []byte {
	keepsPace := now-w.grantedAt < l.roundTrip*3/2 && unread <= w.size/2
	w.grantedAt = now
	switch {
	case budget.Tight():
		w.size = max(w.size/2, l.first)
	case keepsPace && budget.Estimate()+int64(w.size) <= budget.Limit()/8:
		w.size += min(w.size, l.largest-w.size)
	}
	if room := w.size - w.Credit - unread; room > 0 {
		w.Credit += room
		out = http2.AppendWindowUpdate(out, stream, room)
	}
	if !l.asking && l.sawData && now-l.askedAt > roundTripAge {
		l.askedAt, l.asking = now, true
		out = http2.AppendPing(out, Ping, false)
	}
	return out
}

// Promised returns the memory that a window which has grown may yet take, beyond what is buffered.
func (w *Window) Promised(l *Link, buffered int) int {
	if w.size <= l.first {
		return 0
	}
	return max(w.size-buffered, 0)
}
