//go:build linux

package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Churn is a Generator with a new connection for every request, which asks the server to close it.
// It makes the system calls itself: [Bench] costs more for a connection than most servers, and would
// rank them all alike. Depth and TLS are ignored, and P99 runs from the connect to the server's FIN.
func Churn(ctx context.Context, job Job, mark func()) (Result, error) {
	job.NewConnections = true
	reply, err := probe(ctx, job)
	if err != nil {
		return Result{}, err
	}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return Result{}, fmt.Errorf("create an epoll set: %w", err)
	}
	c := &churn{
		epoll: epoll, server: &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: job.Port}, open: map[int]time.Time{},
		request: job.request(), want: reply, buffer: make([]byte, len(reply)+1),
		dateAt: bytes.Index(bytes.ToLower(reply), []byte(dateField)) + len(dateField), // The probe made sure of one.
	}
	defer c.close()
	if job.Warmup > 0 {
		if _, err := c.run(ctx, job.Connections, job.Warmup); err != nil {
			return Result{}, err
		}
	}
	mark()
	defer mark()
	return c.run(ctx, job.Connections, job.Duration)
}

const dateField = "\r\ndate: "

type churn struct {
	epoll                 int
	server                *unix.SockaddrInet4
	request, want, buffer []byte
	dateAt                int               // Where in want the date begins, which alone may differ.
	open                  map[int]time.Time // When each descriptor began to connect.
	opened                int
	latencies             []time.Duration
}

// run keeps so many connections open for the duration, and then waits for their replies.
func (c *churn) run(ctx context.Context, connections int, duration time.Duration) (Result, error) {
	runtime.LockOSThread() // The CPU clock is the thread's.
	defer runtime.UnlockOSThread()
	c.latencies = c.latencies[:0]
	start, startCPU := time.Now(), threadCPUTime()
	for range connections {
		if err := c.connect(); err != nil {
			return Result{}, err
		}
	}
	for ready := make([]unix.EpollEvent, connections); len(c.open) > 0; {
		const pollMilliseconds = 50 // Bounds how late a cancellation is noticed.
		count, err := unix.EpollWait(c.epoll, ready, pollMilliseconds)
		switch {
		case ctx.Err() != nil:
			return Result{}, ctx.Err()
		case time.Since(start) > duration+replyTimeout:
			return Result{}, fmt.Errorf("%w: %d never answered", ErrLost, len(c.open))
		case err != nil && !errors.Is(err, unix.EINTR):
			return Result{}, fmt.Errorf("wait for replies: %w", err)
		}
		more := time.Since(start) < duration
		for _, event := range ready[:max(count, 0)] {
			if err := c.handle(event, more); err != nil {
				return Result{}, err
			}
		}
	}
	result := Result{Replies: int64(len(c.latencies)), Elapsed: time.Since(start), ClientCPU: threadCPUTime() - startCPU}
	result.P99 = percentile(c.latencies, 99)
	return result, nil
}

func (c *churn) connect() error {
	began := time.Now()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open a socket: %w", err)
	}
	c.open[fd] = began
	c.opened++
	// The reset also ends the server's side, which closed first and would otherwise enter TIME_WAIT.
	lingerErr := unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	if err := errors.Join(lingerErr, nthSource(c.opened).bind(fd)); err != nil {
		return fmt.Errorf("prepare a socket: %w", err)
	}
	if err := unix.Connect(fd, c.server); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return fmt.Errorf("connect: %w", err)
	}
	return c.send(fd, unix.EPOLL_CTL_ADD) // On loopback the handshake is nearly always over already.
}

func (c *churn) send(fd, operation int) error {
	// Waking only for the server's FIN makes one read enough.
	event := unix.EpollEvent{Events: unix.EPOLLRDHUP, Fd: int32(fd)}
	if _, errno := transfer(unix.SYS_SENDTO, fd, c.request, unix.MSG_NOSIGNAL); errno == unix.EAGAIN {
		event.Events = unix.EPOLLOUT
	} else if errno != 0 {
		return fmt.Errorf("%w: %w", ErrLost, errno)
	}
	return unix.EpollCtl(c.epoll, operation, fd, &event)
}

// handle sends a request that had to wait, or checks a reply and, if more are wanted, connects again.
func (c *churn) handle(event unix.EpollEvent, more bool) error {
	fd := int(event.Fd)
	if event.Events&unix.EPOLLOUT != 0 {
		return c.send(fd, unix.EPOLL_CTL_MOD)
	}
	n, errno := transfer(unix.SYS_RECVFROM, fd, c.buffer, 0)
	if errno != 0 {
		return fmt.Errorf("%w: %w", ErrLost, errno)
	} else if n == 0 {
		return fmt.Errorf("%w: closed by the server", ErrLost)
	}
	copy(c.want[c.dateAt:][:len(http.TimeFormat)], c.buffer[c.dateAt:])
	if !bytes.Equal(c.buffer[:n], c.want) {
		return fmt.Errorf("%w: %.300q", ErrWrongReply, c.buffer[:n])
	}
	c.latencies = append(c.latencies, time.Since(c.open[fd]))
	delete(c.open, fd)
	if err := unix.Close(fd); err != nil || !more {
		return err
	}
	return c.connect()
}

func (c *churn) close() {
	for fd := range c.open {
		_ = unix.Close(fd)
	}
	_ = unix.Close(c.epoll)
}

// transfer calls recvfrom or sendto, which skip the file layer that read and
// write pass through. It cannot block, so the Go scheduler need not be told.
func transfer(call uintptr, fd int, p []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

func threadCPUTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // Linux always has this clock.
	return time.Duration(used.Nano())
}
