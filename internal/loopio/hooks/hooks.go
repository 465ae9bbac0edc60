// Package hooks declares the optional methods of a connection's handler that are not in the public API.
// The reactor looks for them at run time, so a handler that has one should assert that it does.
package hooks

import "time"

// Ending is a handler that wants to know at once when its peer leaves.
type Ending interface {
	// OnEnding reports that the peer's FIN waits behind input that is not being read. OnEnd still follows that input.
	OnEnding()
}

// WriteDeadline is a handler whose peer may stall past the loop's write timeout. C is *reactor.Conn.
type WriteDeadline[C any] interface {
	// WriteDeadline returns the deadline of the output that c is sending, or the zero time.
	WriteDeadline(c C) time.Time
}

// KeepAlive is a handler whose idle connection can make way for a new client, at the connection limit.
// The one that has been idle longest is chosen, unless bytes are on their way on it. C is *reactor.Conn.
type KeepAlive[C any] interface {
	// IdleFor returns how long ago c finished its last request. idle is false if
	// it has had none, or another has begun. It is asked of every connection, so it must be quick.
	IdleFor(c C) (d time.Duration, idle bool)
	// OnMakeWay may queue a last message, such as GOAWAY. The connection is closed when it returns.
	OnMakeWay(c C)
}
