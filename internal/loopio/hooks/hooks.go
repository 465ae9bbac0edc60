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
