// Package reply finds the ends of a server's replies, for a load generator. It does no I/O, and
// keeps no bodies. The way the network splits the bytes never changes what it finds.
package reply

import "errors"

var (
	// ErrBad means that a reply is malformed, or is not the echo of what was sent.
	ErrBad = errors.New("bad reply")
	// ErrUpgrade means that the server did not agree to speak WebSocket.
	ErrUpgrade = errors.New("the WebSocket upgrade failed")
)

// Kind is what a [Reader] came to.
type Kind uint8

// The kinds. The last three are WebSocket's.
const (
	Nothing Kind = iota // yet
	Whole               // a reply has ended
	Opened
	Ping
	Closed
)

// Event is a point in the input at which the client has something to do.
type Event struct {
	Kind Kind
	// Last means that no reply will follow this one on its connection.
	Last bool
	// Status is 0 for an echo.
	Status int
}

// Reader reads the input of one connection.
type Reader interface {
	// Next consumes p up to the next event, or all of it. An error ends the reader's use.
	Next(p []byte) (n int, event Event, err error)
	// End returns the reply, if any, that the end of the input makes whole.
	End() Event
}
