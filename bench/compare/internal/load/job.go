//go:build linux

package load

import (
	"errors"
	"time"
)

// Echo is the path that selects 64-byte echo messages instead of HTTP.
const Echo = "echo"

// replyTimeout is how long a server may leave a request unanswered. Tests shorten it.
var replyTimeout = 5 * time.Second

// The ways in which a server fails a run.
var (
	ErrWrongReply = errors.New("wrong reply")
	ErrLost       = errors.New("connection lost")
)

// Job describes a closed-loop run.
type Job struct {
	Port        int
	Connections int
	Duration    time.Duration
	Depth       int    // Requests sent at once on each connection.
	Path        string // An HTTP path that answers "Hello, World!", or Echo.
}

// Result is the outcome of a run in which every reply was right.
type Result struct {
	Replies   int64
	Elapsed   time.Duration
	ClientCPU time.Duration
}

// Rate returns the replies per second.
func (r Result) Rate() float64 {
	return float64(r.Replies) / r.Elapsed.Seconds()
}
