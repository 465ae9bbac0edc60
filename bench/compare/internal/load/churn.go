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

// Churn is a Generator with a new connection for every request, which asks the server to
// close it. [Bench] costs more for a connection than most servers, and would rank them all
// alike. Depth and TLS are ignored, and P99 runs from the connect to the server's FIN.
func Churn(ctx context.Context, job Job, mark func()) (Result, error) {
	if job.Warmup > 0 {
		if _, err := visit(ctx, job, job.Warmup); err != nil {
			return Result{}, err
		}
	}
	mark()
	defer mark()
	return visit(ctx, job, job.Duration)
}

func visit(ctx context.Context, job Job, duration time.Duration) (Result, error) {
	closing := append(bytes.TrimSuffix(request(job.Path), []byte("\r\n")), "Connection: close\r\n\r\n"...)
	conn, err := Dial(ctx, job.Port)
	if err != nil {
		return Result{}, err
	}
	reply, err := conn.roundTrip(closing, checkGreeting)
	conn.Close()
	if err != nil {
		return Result{}, err
	}
	client, err := NewClient()
	if err != nil {
		return Result{}, err
	}
	defer client.Close()
	c := &churn{
		client: client, server: &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: job.Port},
		request: closing, pattern: newPattern(reply, 1), buffer: make([]byte, len(reply)+1),
	}
	return c.run(ctx, job.Connections, duration)
}

type churn struct {
	client           *Client
	server           *unix.SockaddrInet4
	request, buffer  []byte
	pattern          *pattern
	opened, answered int64
	stopping         bool
	latency          histogram
}

func (c *churn) run(ctx context.Context, visitors int, duration time.Duration) (Result, error) {
	runtime.LockOSThread() // The CPU clock is the thread's.
	defer runtime.UnlockOSThread()
	start, startCPU := time.Now(), threadCPUTime()
	for range visitors {
		v := &visitor{churn: c}
		v.slot = c.client.enrol(-1, v)
		if err := v.connect(); err != nil {
			return Result{}, err
		}
	}
	for time.Since(start) < duration {
		if err := c.client.poll(ctx); err != nil {
			return Result{}, err
		}
	}
	c.stopping = true
	if err := c.client.await(ctx, func() int64 { return c.opened - c.answered }); err != nil {
		return Result{}, err
	}
	return Result{Replies: c.answered, Elapsed: time.Since(start), ClientCPU: threadCPUTime() - startCPU, P99: c.latency.percentile(99)}, nil
}

// visitor has one connection at a time, in its slot of the client.
type visitor struct {
	*churn
	slot  int32
	sent  bool
	began time.Time
}

func (v *visitor) connect() error {
	v.began = time.Now()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open a socket: %w", err)
	}
	v.client.sockets[v.slot] = socket(fd)
	v.opened++
	// The reset also ends the server's side, which closed first and would otherwise enter TIME_WAIT.
	lingerErr := unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	if err := errors.Join(lingerErr, nthSource(int(v.opened)).bind(fd)); err != nil {
		return fmt.Errorf("prepare a socket: %w", err)
	}
	if err := unix.Connect(fd, v.server); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return fmt.Errorf("connect: %w", err)
	}
	return v.send(unix.EPOLL_CTL_ADD) // On loopback the handshake is nearly always over already.
}

func (v *visitor) send(operation int) error {
	s := v.client.sockets[v.slot]
	// Waking only for the server's FIN makes one read enough.
	event := unix.EpollEvent{Events: unix.EPOLLRDHUP, Fd: v.slot}
	_, err := s.Write(v.request)
	if v.sent = err == nil; errors.Is(err, unix.EAGAIN) {
		event.Events = unix.EPOLLOUT
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	return unix.EpollCtl(v.client.epoll, operation, int(s), &event)
}

func (v *visitor) receive() error {
	if !v.sent {
		return v.send(unix.EPOLL_CTL_MOD)
	}
	s := v.client.sockets[v.slot]
	n, err := s.Read(v.buffer)
	if err != nil {
		return readFailure(err)
	}
	if n != len(v.pattern.want) || !v.pattern.matches(0, v.buffer[:n]) {
		return fmt.Errorf("%w: %.300q", ErrWrongReply, v.buffer[:n])
	}
	v.answered++
	v.latency.add(time.Since(v.began))
	v.client.sockets[v.slot] = -1
	if err := unix.Close(int(s)); err != nil || v.stopping {
		return err
	}
	return v.connect()
}
