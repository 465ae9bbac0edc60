package reply

import (
	"bytes"
	"fmt"
)

var errNotEcho = fmt.Errorf("%w: it is not the echo of what was sent", ErrBad)

// Echo is a [Reader] of a stream that repeats Message, which must not be empty.
type Echo struct {
	Message []byte
	matched int
}

// Next implements [Reader].
func (e *Echo) Next(p []byte) (int, Event, error) {
	n := min(len(p), len(e.Message)-e.matched)
	if !bytes.HasPrefix(e.Message[e.matched:], p[:n]) {
		return 0, Event{}, errNotEcho
	}
	e.matched += n
	if e.matched < len(e.Message) {
		return n, Event{}, nil
	}
	e.matched = 0
	return n, Event{Kind: Whole}, nil
}

// End implements [Reader].
func (*Echo) End() Event { return Event{} }
