// Package h2client is the client's side of an HTTP/2 connection, for a load generator: it sends a few requests
// over and over, and keeps no bodies. It does no I/O, and has no clock.
package h2client

import (
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/wire/http2"
)

const (
	// receiveWindow is so large that a server never waits for it.
	receiveWindow = 1 << 30
	// maxResets is how many streams a connection resets before it is given up. Servers take many more for an attack.
	maxResets = 100
)

var (
	// ErrNotHTTP2 means that the server began with something other than its settings.
	ErrNotHTTP2 = errors.New("the server does not speak HTTP/2")
	// ErrRefused means that the server turned a request away unseen, with REFUSED_STREAM or a GOAWAY that accepts nothing.
	ErrRefused = errors.New("the server refused the stream")
	// ErrLeftOver means that a request came after the last one that the connection served.
	ErrLeftOver = errors.New("the server went away before it saw the request")
	// ErrReset means that the server reset a stream before its reply was whole.
	ErrReset = errors.New("the server reset the stream")
	// ErrGoAway means that the server ended the connection with an error code.
	ErrGoAway = errors.New("the server sent GOAWAY")
)

// Request is what a stream sends. Sessions share it, and only read it.
type Request struct {
	// Fields begins with the pseudo-fields.
	Fields []http2.Field
	Body   []byte
	// Bodiless is for HEAD, whose replies state a length and have no body.
	Bodiless bool
}

// Session is one connection. T is what the caller knows a request by.
type Session[T any] struct {
	done func(tag T, status int, err error)

	streams map[uint32]*stream[T]
	spare   []*stream[T]
	nextID  uint32
	resets  int
	ready   bool
	closing bool

	reader   http2.Reader
	decoder  http2.Decoder
	head     http2.Head
	received int // since the last WINDOW_UPDATE

	// What the server allows.
	maxStreams, streamWindow, window int

	encoder http2.Encoder
	block   []byte // the last header block, if it did not change the table
	blockOf *Request
	out     []byte            // frames other than DATA
	senders list.Ring[uint32] // streams with a body to send, which may have ended since
}

// stream lasts until both of its sides have ended.
type stream[T any] struct {
	tag      T
	bodiless bool
	id       uint32
	answered bool // its outcome has been reported

	unsent []byte
	window int
	queued bool // it is among the senders

	status   int   // 0 until the final head
	left     int64 // of the reply's stated length
	sized    bool
	received int // since the last WINDOW_UPDATE
}

// New returns a session whose preface is waiting in [Session.Output].
// done gets each request's outcome, once, and must not call the session.
func New[T any](done func(tag T, status int, err error)) *Session[T] {
	out := http2.AppendSettings([]byte(http2.Preface),
		http2.Setting{ID: http2.EnablePush}, http2.Setting{ID: http2.InitialWindowSize, Value: receiveWindow})
	return &Session[T]{
		done: done, streams: map[uint32]*stream[T]{}, nextID: 1,
		maxStreams: http2.MaxStream, streamWindow: http2.InitialWindow, window: http2.InitialWindow,
		out: http2.AppendWindowUpdate(out, 0, receiveWindow-http2.InitialWindow),
	}
}

// Ready reports whether the server's first settings have come.
func (s *Session[T]) Ready() bool { return s.ready }

// MaxStreams returns the server's limit.
func (s *Session[T]) MaxStreams() int { return s.maxStreams }

// Len returns how many streams are open.
func (s *Session[T]) Len() int { return len(s.streams) }

// CanOpen reports whether [Session.Open] may be called.
func (s *Session[T]) CanOpen() bool { return s.ready && !s.closing && len(s.streams) < s.maxStreams }

// Closing reports whether the session will never open another stream.
func (s *Session[T]) Closing() bool { return s.closing }

// StopOpening makes the session a closing one. Its open streams go on.
func (s *Session[T]) StopOpening() { s.closing = true }

// Unanswered yields the requests that have no outcome yet, in no order.
func (s *Session[T]) Unanswered() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, st := range s.streams {
			if !st.answered && !yield(st.tag) {
				return
			}
		}
	}
}

// CancelIf resets the streams that cancel picks. Those with no outcome yet get err.
func (s *Session[T]) CancelIf(cancel func(T) bool, err error) {
	for _, st := range s.streams {
		if cancel(st.tag) {
			s.reset(st, http2.Cancel, err)
		}
	}
}

// Abort gives err to every request that has no outcome, when the connection is lost.
func (s *Session[T]) Abort(err error) { s.dropAbove(0, err) }

// dropAbove stops opening streams, and ends those after last, the oldest first.
func (s *Session[T]) dropAbove(last uint32, err error) {
	s.closing = true
	for _, id := range slices.Sorted(maps.Keys(s.streams)) {
		if id > last {
			s.drop(s.streams[id], err)
		}
	}
}

func (s *Session[T]) reset(st *stream[T], code http2.Code, err error) {
	s.out = http2.AppendReset(s.out, st.id, code)
	s.resets++
	s.closing = s.closing || s.resets >= maxResets
	s.drop(st, err)
}

func (s *Session[T]) drop(st *stream[T], err error) {
	if !st.answered {
		s.done(st.tag, 0, err)
	}
	s.release(st)
}

func (s *Session[T]) release(st *stream[T]) {
	delete(s.streams, st.id)
	s.spare = append(s.spare, st)
}
