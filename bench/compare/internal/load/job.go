//go:build linux

package load

import (
	"bytes"
	"crypto/tls"
	"errors"
	"slices"
	"time"
)

// The paths that select 64-byte echo messages instead of HTTP requests.
const (
	Echo      = "echo" // Over bare TCP.
	WebSocket = "/ws"  // Over a WebSocket opened at this path.
	Datagram  = "udp"  // Over UDP. Only for Bench.
)

// CompressedWebSocket selects the echo of 1 KiB of JSON, compressed each way, over a WebSocket at /ws. Only for IdleSet.
const CompressedWebSocket = "deflate"

// The paths whose reply is not the greeting as text.
const (
	JSON     = "/json"
	Download = "/bytes?n=65536"
	File     = "/files/4k.txt"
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

	Warmup, Duration time.Duration
	Loops            int         // 0 for half of the cores.
	TLS              *tls.Config // Nil for none.
	HTTP2            bool        // Only for H2Load and IdleSet.

	// Only for Bench.
	Interval       time.Duration // Makes an open loop, which waits for all its replies.
	NewConnections bool          // Whether each request has its own, whose opening counts as latency.
	While          func() error  // Runs after the warm-up. The measurement lasts until it returns, instead of for Duration.

	source Source
}

func (job Job) request() []byte {
	if job.NewConnections {
		return bytes.Replace(request(job.Path), []byte("\r\n\r\n"), []byte("\r\nConnection: close\r\n\r\n"), 1)
	}
	return request(job.Path)
}

// timeout is longer in an open loop, which is there to measure how slow an overloaded server gets.
func (job Job) timeout() time.Duration {
	if job.Interval > 0 {
		return 6 * replyTimeout
	}
	return replyTimeout
}

// Result is the outcome of a run in which every reply was right.
type Result struct {
	Replies   int64
	Elapsed   time.Duration
	ClientCPU time.Duration // Includes whatever else the client did meanwhile.
	P50, P99  time.Duration
	Starved   bool // Whether some request, unanswered at the end, had waited longer than any that was answered.
}

// Rate returns the replies per second.
func (r Result) Rate() float64 {
	return float64(r.Replies) / r.Elapsed.Seconds()
}

// percentile sorts latencies, which must not be empty.
func percentile(latencies []time.Duration, percent int) time.Duration {
	slices.Sort(latencies)
	return latencies[len(latencies)*percent/100]
}
