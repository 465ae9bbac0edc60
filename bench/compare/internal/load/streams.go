//go:build linux

package load

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/rota/rota/reactor"
)

// maxOpening bounds the event streams that wait for their first event, so that
// opening them is not an overload of its own.
const maxOpening = 256

// Streams is a set of event streams like the demo's, each read and checked as it arrives. They share
// an event loop: thousands of runnable goroutines would delay a [Bench] on the same core.
type Streams struct {
	loop   *reactor.Loop
	ctx    context.Context // Its cause is the first failure.
	fail   context.CancelCauseFunc
	ended  chan struct{}
	heard  chan struct{} // Gets a value when an awaited stream has an event.
	events atomic.Int64

	// Only the loop touches these.
	all  []*stream
	want transcript
}

type stream struct {
	eventStream
	awaited bool
}

// OpenStreams returns when each of count streams has had an event. Close them unless it fails.
func OpenStreams(ctx context.Context, port int, path string, count int) (*Streams, error) {
	loop, err := reactor.New(reactor.Config{StallThreshold: reactor.NoStallReports})
	if err != nil {
		return nil, err
	}
	s := &Streams{loop: loop, ended: make(chan struct{}), heard: make(chan struct{}, count)}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	loop.Hold()
	go func() {
		defer close(s.ended)
		s.fail(loop.Run(s.ctx))
	}()
	for opened := 0; opened < count; opened += maxOpening {
		if err := s.await(min(maxOpening, count-opened), func(int) { s.open(port, path) }); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *Streams) open(port int, path string) {
	one := &stream{awaited: true}
	s.all = append(s.all, one)
	lost := func(_ *reactor.Conn, err error) {
		s.fail(fmt.Errorf("%w: an event stream: %w", ErrLost, cmp.Or(err, io.EOF)))
	}
	handler := reactor.Funcs{Data: func(_ *reactor.Conn, p []byte) { s.receive(one, p) }, Close: lost}
	s.loop.Dial(s.ctx, address(port), handler).OnSettled(func(conn *reactor.Conn, err error) {
		if err == nil {
			_, err = conn.Write(request(path))
		}
		if err != nil {
			lost(conn, err)
		}
	})
}

func (s *Streams) receive(one *stream, p []byte) {
	before := one.events
	if err := one.take(p, &s.want); err != nil {
		s.fail(fmt.Errorf("%w: an event stream: %w: %.300q", ErrWrongReply, err, p))
	}
	s.events.Add(int64(one.events - before))
	if one.awaited && one.events > before {
		one.awaited = false
		s.heard <- struct{}{}
	}
}

// await calls expect count times on the loop, and waits until as many streams have had an event.
func (s *Streams) await(count int, expect func(i int)) error {
	err := s.loop.Post(func() {
		for i := range count {
			expect(i)
		}
	})
	if err != nil {
		s.fail(err)
	}
	timeout := time.After(replyTimeout)
	for ; count > 0 && s.ctx.Err() == nil; count-- {
		select {
		case <-s.heard:
		case <-s.ctx.Done():
		case <-timeout:
			s.fail(fmt.Errorf("%w: %d event streams are silent", ErrLost, count))
		}
	}
	return context.Cause(s.ctx)
}

// Events returns how many have arrived so far, on all the streams.
func (s *Streams) Events() int64 { return s.events.Load() }

// Check waits for one more event on every stream: a server that
// abandoned some would otherwise seem to serve them cheaply.
func (s *Streams) Check() error {
	return s.await(cap(s.heard), func(i int) { s.all[i].awaited = true })
}

// Close ends the loop and its connections.
func (s *Streams) Close() {
	s.fail(nil)
	<-s.ended
}
