//go:build linux

package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// pollMilliseconds bounds how late a cancellation or a stall is noticed.
const pollMilliseconds = 50

// Client serves all its connections from one epoll set on one thread: two
// threads on its one core would add their time slices to each other's latency.
// After any error, a cancellation included, it is only good for Close.
type Client struct {
	epoll     int
	sockets   []socket
	receivers []receiver // One for each socket.
	ready     []unix.EpollEvent
	teams     []*team
	audience  audience
}

// receiver takes in, and checks, what has arrived on a connection.
type receiver interface{ receive() error }

// NewClient returns a client without connections.
func NewClient() (*Client, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create an epoll set: %w", err)
	}
	return &Client{epoll: epoll}, nil
}

// Close resets every connection.
func (c *Client) Close() {
	for _, s := range c.sockets {
		_ = unix.Close(int(s))
	}
	_ = unix.Close(c.epoll)
}

// Add opens a job's connections, handshakes included, for every later Run.
func (c *Client) Add(ctx context.Context, job Job) error {
	reply, err := probe(ctx, job)
	if err != nil {
		return err
	}
	t := newTeam(job, reply)
	c.teams = append(c.teams, t)
	if job.Interval > 0 {
		t.job.Timed, t.pacer = true, &pacer{client: c, team: t}
		return nil
	}
	for range job.Connections {
		a := &asker{team: t}
		// Edge triggering saves the kernel a second look at each socket. It is
		// safe because an asker reads until it has all that is owed or there is no more.
		if a.wire, err = c.connect(ctx, job, unix.EPOLLIN|unix.EPOLLET, a); err != nil {
			return err
		}
		t.askers = append(t.askers, a)
	}
	return nil
}

func (c *Client) connect(ctx context.Context, job Job, events uint32, r receiver) (io.ReadWriter, error) {
	conn, err := open(ctx, job)
	if err != nil {
		return nil, err
	}
	s, err := conn.detach()
	if err != nil {
		return nil, err
	}
	event := unix.EpollEvent{Events: events, Fd: c.enrol(s, r)}
	if err := unix.EpollCtl(c.epoll, unix.EPOLL_CTL_ADD, int(s), &event); err != nil {
		return nil, fmt.Errorf("watch a connection: %w", err)
	}
	return s, nil
}

// enrol returns the slot by which the socket's events must name it.
func (c *Client) enrol(s socket, r receiver) int32 {
	c.sockets, c.receivers, c.ready = append(c.sockets, s), append(c.receivers, r), append(c.ready, unix.EpollEvent{})
	return int32(len(c.sockets) - 1)
}

// Run does all the jobs at once, and returns their results in the order in which
// they were added. When the time is up it waits for the replies still owed, so a
// dropped request is an error. Cancelling ctx returns ctx's error.
func (c *Client) Run(ctx context.Context, duration time.Duration) ([]Result, error) {
	end := time.Now().Add(duration)
	return c.runWhile(ctx, func() bool { return time.Until(end) > 0 })
}

func (c *Client) runWhile(ctx context.Context, more func() bool) ([]Result, error) {
	runtime.LockOSThread() // The CPU clock is the thread's.
	defer runtime.UnlockOSThread()
	start, startCPU := time.Now(), threadCPUTime()
	for _, t := range c.teams {
		if err := t.start(); err != nil {
			return nil, err
		}
	}
	for more() {
		if err := c.poll(ctx); err != nil {
			return nil, err
		}
	}
	for _, t := range c.teams {
		t.stopping = true
	}
	if err := c.await(ctx, c.unanswered); err != nil {
		return nil, err
	}
	elapsed, used := time.Since(start), threadCPUTime()-startCPU
	results := make([]Result, len(c.teams))
	for i, t := range c.teams {
		results[i] = Result{
			Replies: t.answered * int64(t.job.Depth), Elapsed: elapsed, ClientCPU: used,
			P50: t.latency.percentile(50), P99: t.latency.percentile(99),
		}
	}
	return results, nil
}

func (c *Client) unanswered() (count int64) {
	for _, t := range c.teams {
		count += t.sent - t.answered
	}
	return count
}

// await polls until the server owes nothing.
func (c *Client) await(ctx context.Context, owed func() int64) error {
	for start := time.Now(); owed() > 0; {
		if time.Since(start) > replyTimeout {
			return fmt.Errorf("%w: %d never answered", ErrLost, owed())
		}
		if err := c.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) poll(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	timeout := pollMilliseconds
	for _, t := range c.teams {
		if t.pacer != nil {
			if err := t.pacer.sendDue(); err != nil {
				return err
			}
			timeout = 1
		}
	}
	count, err := unix.EpollWait(c.epoll, c.ready, timeout)
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("wait for replies: %w", err)
	}
	for _, event := range c.ready[:count] {
		if err := c.receivers[event.Fd].receive(); err != nil {
			return err
		}
	}
	return nil
}
