package gnetcompat_test

import (
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/gnetcompat"
)

func TestAnotherGoroutinesWritesAndCloseKeepTheirOrder(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, hooks{traffic: func(c gnet.Conn) gnet.Action {
			c.SetContext(c.Context())
			return gnet.None
		}})
		c := s.dial()
		c.send("traffic meanwhile")
		c.conn.SetContext("any")
		_ = c.conn.Context() // for the race detector
		_, first := c.conn.Write([]byte("a"))
		second := c.conn.AsyncWrite([]byte("b"), nil)
		n, third := c.conn.Writev([][]byte{[]byte("c"), []byte("d")})
		_, fourth := c.conn.ReadFrom(strings.NewReader("e"))
		r.Must(errors.Join(first, second, third, fourth, c.conn.Flush(), c.conn.EventLoop().Close(c.conn)))
		expectEqual(r, n, 2)
		_, err := c.conn.Write([]byte("too late"))
		expectIs(r, err, net.ErrClosed)
		c.expectLast("abcde")
		s.expectReason(nil)
	})
}

func TestWriteOfAGoroutineThatOnTrafficWaitsForPrecedesItsClose(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		c := serve(r, gnetcompat.Config{}, hooks{traffic: func(c gnet.Conn) gnet.Action {
			var helper sync.WaitGroup
			helper.Go(func() { _, _ = c.Write([]byte("reply")) })
			helper.Wait()
			return gnet.Close
		}}).dial()
		c.send("x")
		c.expectLast("reply")
	})
}

func TestAnotherGoroutinesWriteThatIsRefusedEndsTheConnection(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{MaxQueued: 1}, hooks{})
		c := s.dial()
		errs := onLoop(r, c.conn, func() (errs [3]error) {
			done := make(chan struct{})
			go func() {
				defer close(done)
				errs[0] = c.conn.AsyncWrite([]byte("a"), nil)
				_, errs[1] = c.conn.Write([]byte("b"))
				_, errs[2] = c.conn.Write([]byte("c"))
			}()
			<-done
			return errs
		})
		for i, want := range []error{nil, scheduler.ErrQueueFull, net.ErrClosed} {
			expectIs(r, errs[i], want)
		}
		c.expectLast("a")
		s.expectReason(scheduler.ErrQueueFull)
	})
}

func TestAnotherGoroutineReadsNothingAndIsToldWhy(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, hooks{traffic: func(c gnet.Conn) gnet.Action {
			if c.InboundBuffered() < len("whole") {
				return gnet.None
			}
			return echo(c)
		}})
		c := s.dial()
		c.send("who")
		_, peekErr := c.conn.Peek(-1)
		_, nextErr := c.conn.Next(1)
		_, discardErr := c.conn.Discard(1)
		_, readErr := c.conn.Read(make([]byte, 1))
		_, copyErr := c.conn.WriteTo(io.Discard)
		for _, err := range []error{peekErr, nextErr, discardErr, readErr, copyErr} {
			if err == nil || !strings.Contains(err.Error(), "OnTraffic") {
				r.Errorf("got %v, want advice", err)
			}
		}
		expectEqual(r, c.conn.InboundBuffered()+c.conn.OutboundBuffered(), 0)
		r.AwaitLog("goroutine_test.go")
		c.send("le")
		c.expect("whole")
	})
}

func TestConnKeptAfterOnCloseReachesNoOtherClient(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, hooks{})
		old := s.dial()
		old.send("left over")
		old.Close()
		s.expectReason(io.EOF)
		c := s.dial()
		c.send("private")
		r.Eventually("the input is kept", func() bool { return onLoop(r, c.conn, c.conn.InboundBuffered) == len("private") })
		misuse := func() bool {
			p, _ := old.conn.Next(-1)
			_, err := old.conn.Write([]byte("stale"))
			return len(p) == 0 && err != nil && old.conn.Flush() != nil && old.conn.Close() == nil
		}
		expectEqual(r, onLoop(r, c.conn, misuse), true)
		expectEqual(r, misuse(), true)
		onLoop(r, c.conn, func() gnet.Action { return echo(c.conn) })
		c.expect("private")
	})
}

func TestDebugModeOverwritesBorrowedBytesButNotTheUnconsumedInput(t *testing.T) {
	t.Setenv("ROTA_DEBUG", "on")
	virtual(t, func(r *rig.Rig) {
		lent := make(chan []byte, 1)
		s := serve(r, gnetcompat.Config{}, hooks{traffic: func(c gnet.Conn) gnet.Action {
			p, _ := c.Peek(-1)
			_, _ = c.Write(p)
			_, _ = c.Discard(1)
			lent <- p
			return gnet.None
		}})
		c := s.dial()
		for _, step := range [][2]string{{"abc", "abc"}, {"d", "bcd"}, {"e", "cde"}} {
			c.send(step[0])
			c.expect(step[1])
			kept := rig.Receive(r, lent)
			expectEqual(r, onLoop(r, c.conn, func() bool { return strings.ContainsAny(string(kept), "abcde") }), false)
		}
	})
}

func TestOnTrafficMayLockItsThread(t *testing.T) {
	for name, unlock := range map[string]func(){"and unlock it": runtime.UnlockOSThread, "for good": func() {}} {
		t.Run(name, func(t *testing.T) {
			rig.Real(t, func(r *rig.Rig) {
				s := serve(r, gnetcompat.Config{}, hooks{traffic: func(c gnet.Conn) gnet.Action {
					runtime.LockOSThread()
					defer unlock()
					return echo(c)
				}})
				c, other := s.dial(), s.dial()
				poured := c.pour(plenty) // enough to fill the output, so that the handler's task waits
				other.expectEcho("ping")
				c.expectLast(plenty)
				r.Must(rig.Receive(r, poured))
				r.Must(other.conn.Wake(nil))
				other.expectEcho("pong")
			})
		})
	}
}
