//go:build linux

package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// pollMilliseconds bounds how late a cancellation or a stall is noticed.
const pollMilliseconds = 50

// Run does the job on one thread, without allocating while it measures. When
// the time is up it waits for the replies still owed, so a dropped request is
// an error. Cancelling ctx closes the connections and returns ctx's error.
func Run(ctx context.Context, job Job) (Result, error) {
	reply, err := probe(ctx, job)
	if err != nil {
		return Result{}, err
	}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return Result{}, fmt.Errorf("create an epoll set: %w", err)
	}
	c := &client{
		epoll:    epoll,
		requests: bytes.Repeat(request(job.Path), job.Depth),
		pattern:  newPattern(reply, job.Depth),
		buffer:   make([]byte, len(reply)*job.Depth+1), // The extra byte reveals an overlong reply.
		events:   make([]unix.EpollEvent, job.Connections),
	}
	defer c.close()
	for range job.Connections {
		if err := c.connect(ctx, job.Port); err != nil {
			return Result{}, err
		}
	}

	runtime.LockOSThread() // The CPU clock is the thread's.
	defer runtime.UnlockOSThread()
	start, startCPU := time.Now(), threadCPUTime()
	if err := c.loop(ctx, start.Add(job.Duration)); err != nil {
		return Result{}, err
	}
	return Result{
		Replies:   c.answered * int64(job.Depth),
		Elapsed:   time.Since(start),
		ClientCPU: threadCPUTime() - startCPU,
	}, nil
}

// probe fetches the reply that all later ones are compared with.
func probe(ctx context.Context, job Job) ([]byte, error) {
	conn, err := Dial(ctx, job.Port)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Ask(job.Path)
}

type client struct {
	epoll    int
	streams  []stream
	events   []unix.EpollEvent
	requests []byte
	pattern  *pattern
	buffer   []byte

	sent, answered int64 // Batches.
}

type stream struct {
	fd       int
	received int // Bytes of the current batch's replies.
}

func (c *client) connect(ctx context.Context, port int) error {
	fd, err := dialRaw(ctx, port)
	if err != nil {
		return err
	}
	// Edge triggering saves the kernel a second look at each socket. It is safe
	// because one read always has room for all that is owed.
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(len(c.streams))}
	c.streams = append(c.streams, stream{fd: fd})
	if err := unix.EpollCtl(c.epoll, unix.EPOLL_CTL_ADD, fd, &event); err != nil {
		return fmt.Errorf("watch a connection: %w", err)
	}
	return nil
}

func (c *client) close() {
	for _, s := range c.streams {
		_ = unix.Close(s.fd)
	}
	_ = unix.Close(c.epoll)
}

func (c *client) loop(ctx context.Context, end time.Time) error {
	for i := range c.streams {
		if err := c.send(&c.streams[i]); err != nil {
			return err
		}
	}
	for c.answered < c.sent {
		if err := ctx.Err(); err != nil {
			return err
		}
		left := time.Until(end)
		if left < -replyTimeout {
			return fmt.Errorf("%w: %d never answered", ErrLost, c.sent-c.answered)
		}
		if err := c.poll(left > 0); err != nil {
			return err
		}
	}
	return nil
}

// poll reads each ready connection and, if again is set, sends the next batch
// on those that have all their replies.
func (c *client) poll(again bool) error {
	ready, err := unix.EpollWait(c.epoll, c.events, pollMilliseconds)
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("wait for replies: %w", err)
	}
	for _, event := range c.events[:ready] {
		s := &c.streams[event.Fd]
		complete, err := c.receive(s)
		if complete && again {
			err = c.send(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *client) receive(s *stream) (complete bool, err error) {
	n, errno := transfer(unix.SYS_RECVFROM, s.fd, c.buffer, 0)
	switch {
	case errno == unix.EAGAIN:
		return false, nil
	case errno != 0:
		return false, fmt.Errorf("%w: %w", ErrLost, errno)
	case n == 0:
		return false, fmt.Errorf("%w: closed by the server", ErrLost)
	case !c.pattern.matches(s.received, c.buffer[:n]):
		return false, fmt.Errorf("%w: at byte %d of a batch: %.300q", ErrWrongReply, s.received, c.buffer[:n])
	}
	s.received += n
	if s.received < len(c.pattern.want) {
		return false, nil
	}
	c.answered++
	return true, nil
}

// send expects the whole batch to fit: the last one was answered, so the
// socket's buffer is empty.
func (c *client) send(s *stream) error {
	n, errno := transfer(unix.SYS_SENDTO, s.fd, c.requests, unix.MSG_NOSIGNAL)
	if errno != 0 {
		return fmt.Errorf("%w: %w", ErrLost, errno)
	}
	if n < len(c.requests) {
		return fmt.Errorf("a batch of %d bytes does not fit the socket's buffer", len(c.requests))
	}
	s.received = 0
	c.sent++
	return nil
}
