//go:build linux

package load

import (
	"crypto/tls"
	"errors"
	"time"
)

// The paths that select 64-byte echo messages instead of HTTP requests.
const (
	Echo      = "echo" // Over bare TCP.
	WebSocket = "/ws"  // Over a WebSocket opened at this path.
)

// The paths whose reply is not the greeting as text.
const (
	JSON     = "/json"
	Download = "/bytes?n=65536"
	Upload   = "/size" // Its request is a POST of peer.Filler.
)

// replyTimeout is how long a server may leave a request unanswered. Tests shorten it.
var replyTimeout = 5 * time.Second

// The ways in which a server fails a run.
var (
	ErrWrongReply = errors.New("wrong reply")
	ErrLost       = errors.New("connection lost")
)

// Job describes a run.
type Job struct {
	Port        int
	Connections int
	Depth       int    // Requests sent at once on each connection.
	Path        string // An HTTP path that answers "Hello, World!", or one of the constants.

	// For a Generator.
	Warmup, Duration time.Duration
	Loops            int         // 0 for half of the cores.
	TLS              *tls.Config // Nil for none.

	// For a Client.
	Timed          bool          // Whether to find the percentiles, which costs two clock readings a batch.
	Interval       time.Duration // Makes an open loop, which is Timed and opens connections as it needs them.
	NewConnections bool          // Whether each request of an open loop has its own, whose opening counts as latency.

	source Source
}

// Result is the outcome of a run in which every reply was right.
type Result struct {
	Replies   int64
	Elapsed   time.Duration
	ClientCPU time.Duration // For all the jobs and event streams of the run.
	P50, P99  time.Duration // Of the time from sending a batch to its last reply.
	Starved   bool          // Whether some request, unanswered at the end, had waited longer than any that was answered.
}

// Rate returns the replies per second.
func (r Result) Rate() float64 {
	return float64(r.Replies) / r.Elapsed.Seconds()
}
