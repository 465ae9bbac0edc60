//go:build linux

package load

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// maxJoining bounds the event streams that wait for their first event, so that
// opening them is not an overload of its own.
const maxJoining = 256

// audience is what a client's event streams share.
type audience struct {
	subscribers []*subscriber
	transcript  transcript
	buffer      [maxReply]byte
	events      int64
	awaited     int64 // Subscribers that owe an event.
}

type subscriber struct {
	audience *audience
	wire     io.ReadWriter
	stream   eventStream
	awaited  bool
}

// Subscribe opens count event streams like the demo's, and returns when each has
// had an event. From then on they are read and checked whenever the client runs.
func (c *Client) Subscribe(ctx context.Context, port int, path string, count int) (err error) {
	a := &c.audience
	for range count {
		s := &subscriber{audience: a}
		// Level triggering, as nothing bounds what may have arrived.
		if s.wire, err = c.connect(ctx, Job{Port: port, Path: path}, unix.EPOLLIN, s); err != nil {
			return err
		}
		if _, err := s.wire.Write(request(path)); err != nil {
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
		a.subscribers = append(a.subscribers, s)
		s.expectEvent()
		if err := c.await(ctx, func() int64 { return a.awaited - maxJoining }); err != nil {
			return err
		}
	}
	return c.CheckStreams(ctx)
}

// Events returns how many have arrived so far, on all the streams.
func (c *Client) Events() int64 { return c.audience.events }

// CheckStreams waits for one more event on every stream: a server that
// abandoned some would otherwise seem to serve them cheaply.
func (c *Client) CheckStreams(ctx context.Context) error {
	for _, s := range c.audience.subscribers {
		s.expectEvent()
	}
	return c.await(ctx, func() int64 { return c.audience.awaited })
}

func (s *subscriber) expectEvent() {
	if !s.awaited {
		s.awaited = true
		s.audience.awaited++
	}
}

func (s *subscriber) receive() error {
	a := s.audience
	n, err := s.wire.Read(a.buffer[:])
	if err != nil {
		return readFailure(err)
	}
	before := s.stream.events
	if err := s.stream.take(a.buffer[:n], &a.transcript); err != nil {
		return fmt.Errorf("%w: an event stream: %w: %.300q", ErrWrongReply, err, a.buffer[:n])
	}
	a.events += int64(s.stream.events - before)
	if s.awaited && s.stream.events > before {
		s.awaited = false
		a.awaited--
	}
	return nil
}
