package metrics

import "sync/atomic"

// Reset is why an HTTP/2 stream was reset.
type Reset uint8

// The reasons.
const (
	ResetByClient Reset = iota
	ResetRefused        // before its handler ran, so the client may send it again
	ResetProtocol       // the client broke the rules of the stream
	ResetAborted        // by the server: a failed handler, a write timeout or an eviction
	resets
)

func (r Reset) String() string { return [...]string{"client", "refused", "protocol", "aborted"}[r] }

// GoAway is why the server closed an HTTP/2 connection with an error.
type GoAway uint8

// The reasons.
const (
	GoAwayResetFlood GoAway = iota
	GoAwayControlFlood
	GoAwayOversized // a header block or a SETTINGS frame was far over the limits
	GoAwayTimeout
	GoAwayProtocol
	goAways
)

func (g GoAway) String() string {
	return [...]string{"reset_flood", "control_flood", "oversized", "timeout", "protocol"}[g]
}

// HTTP2Meter is one loop's, so only a reader ever shares its counters. It is safe from any goroutine.
type HTTP2Meter struct {
	Open, Connections, Streams atomic.Int64

	resets  [resets]atomic.Int64
	goAways [goAways]atomic.Int64
}

// Reset counts a stream.
func (m *HTTP2Meter) Reset(why Reset) { m.resets[why].Add(1) }

// GoAway counts a connection.
func (m *HTTP2Meter) GoAway(why GoAway) { m.goAways[why].Add(1) }

// Read returns the counts.
func (m *HTTP2Meter) Read() HTTP2 {
	return HTTP2{
		Open: m.Open.Load(), Connections: m.Connections.Load(), Streams: m.Streams.Load(),
		Resets: byReason[Reset](m.resets[:]), GoAways: byReason[GoAway](m.goAways[:]),
	}
}
