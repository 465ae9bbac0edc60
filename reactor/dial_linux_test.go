package reactor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// unanswered returns a loopback address whose listen queue is full, so that a dial to it waits.
func (w *world) unanswered() string {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	w.Must(err)
	w.Cleanup(func() { unix.Close(fd) })
	w.Must(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	w.Must(unix.Listen(fd, 0))
	bound, err := unix.Getsockname(fd)
	w.Must(err)
	at := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bound.(*unix.SockaddrInet4).Port}
	w.Dial(at)
	w.Eventually("the queue is full", func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n == 1
	})
	return at.String()
}

func TestWaitingDialTimesOutAsPackageNetsDoes(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		w := start(r, reactor.Config{DialTimeout: brief})
		address := w.unanswered()
		_, err := w.dial(w.Context(), address, nil)
		op, _ := errors.AsType[*net.OpError](err)
		if op == nil || !op.Timeout() || err.Error() != "dial tcp "+address+": i/o timeout" {
			w.Errorf("the dial failed with %v", err)
		}
		if w.Driver == string(reactor.Epoll) {
			w.wantErr(err, os.ErrDeadlineExceeded)
			w.wantErr(err, context.DeadlineExceeded)
		}
	})
}

func TestWaitingDialEndsWithItsContextOrItsLoop(t *testing.T) {
	onSockets(t, func(w *world) {
		address, failures := w.unanswered(), make(chan error, 2)
		cancelled, stopped := errors.New("changed my mind"), errors.New("time to go")
		ctx, cancel := context.WithCancelCause(w.Context())
		w.do(func() {
			for _, ctx := range []context.Context{ctx, w.Context()} {
				w.loop.Dial(ctx, address, nil).OnSettled(func(_ *reactor.Conn, err error) { failures <- err })
			}
		})
		cancel(cancelled)
		w.wantErr(rig.Receive(w, failures), cancelled)
		w.cancel(stopped)
		w.wantErr(rig.Receive(w, failures), stopped)
	})
}

func TestDialAloneKeepsALoopRunningAndLosesNoGreeting(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		ln, err := net.Listen("tcp", anyPort)
		r.Must(err)
		go func() {
			conn, err := ln.Accept()
			ln.Close()
			if err == nil {
				_, _ = io.WriteString(conn, "hello")
				conn.Close()
			}
		}()
		loop, err := reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver)})
		r.Must(err)
		address := ln.Addr().String()
		var greeting, refusal string
		loop.Dial(r.Context(), address, reactor.Funcs{
			Data: func(_ *reactor.Conn, p []byte) { greeting += string(p) },
			Close: func(*reactor.Conn, error) {
				loop.Dial(r.Context(), address, nil).OnSettled(func(_ *reactor.Conn, err error) { refusal = fmt.Sprint(err) })
			},
		})
		r.Must(loop.Run(r.Context()))
		if greeting != "hello" || refusal != "dial tcp "+address+": connect: connection refused" {
			r.Errorf("got %q, then %q", greeting, refusal)
		}
	})
}
