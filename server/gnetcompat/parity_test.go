package gnetcompat_test

// Every test here runs on gnet itself and on Rota, and expects the same of both.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/panjf2000/gnet/v2"
	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/logging"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server/gnetcompat"
)

func onBothEngines(t *testing.T, h hooks, test func(*running)) {
	t.Run("gnet", func(t *testing.T) { test(serveOnGnet(t, "tcp://127.0.0.1:0", h)) })
	rig.Each(t, func(r *rig.Rig) { test(serve(r, gnetcompat.Config{}, h)) })
}

type quietLogger struct{ logging.Logger }

func (quietLogger) Debugf(string, ...any) {}
func (quietLogger) Infof(string, ...any)  {}

var gnetLogger = quietLogger{logging.GetDefaultLogger()}

func serveOnGnet(t *testing.T, address string, h hooks) *running {
	if runtime.GOOS == "windows" {
		t.Skip("gnet's port cannot be learned from its descriptor here")
	}
	r, booted, result := &rig.Rig{T: t}, make(chan error, 1), make(chan error, 1)
	s := &running{Rig: r, hooks: h.recording(), wait: sync.OnceValue(func() error { return rig.Receive(t, result) })}
	s.boot = func(engine gnet.Engine) gnet.Action {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		s.stop = func() { _ = engine.Stop(ended) } // which then does not poll for the end
		var err error
		s.addr, err = boundAddr(engine)
		booted <- err
		return gnet.None
	}
	go func() { result <- gnet.Run(s.hooks, address, gnet.WithLogger(gnetLogger)) }()
	t.Cleanup(s.end)
	r.Must(rig.Receive(t, booted))
	return s
}

func boundAddr(engine gnet.Engine) (net.Addr, error) {
	fd, err := engine.Dup()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	if socket, err := net.FilePacketConn(file); err == nil {
		defer socket.Close()
		return socket.LocalAddr(), nil
	}
	ln, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	defer ln.Close()
	return ln.Addr(), nil
}

const headerSize = 4

func frame(body string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(body)))) + body
}

func nextMessage(c gnet.Conn) (body string, whole bool) {
	header, err := c.Peek(headerSize)
	if err != nil {
		return "", false
	}
	message, err := c.Peek(headerSize + int(binary.BigEndian.Uint32(header)))
	if err != nil {
		return "", false
	}
	body = string(message[headerSize:])
	_, _ = c.Discard(len(message))
	return body, true
}

// protocol takes one length-prefixed command in each OnTraffic, and wakes itself for the next.
var protocol = hooks{
	open: func(c gnet.Conn) ([]byte, gnet.Action) {
		c.SetContext(0)
		return []byte(frame("hello")), gnet.None
	},
	traffic: func(c gnet.Conn) gnet.Action {
		body, whole := nextMessage(c)
		if !whole {
			return gnet.None
		}
		c.SetContext(c.Context().(int) + 1)
		switch reply := []byte(frame(body)); body {
		case "quit":
			return gnet.Close
		case "shutdown":
			return gnet.Shutdown
		case "evict":
			_ = c.EventLoop().Close(c)
			return gnet.None
		case "async":
			go func() { _ = c.AsyncWritev([][]byte{reply[:2], reply[2:]}, nil) }()
		case "copy":
			_, _ = c.ReadFrom(bytes.NewReader(reply))
			_ = c.Flush()
		default:
			_, _ = c.Writev([][]byte{reply[:headerSize], reply[headerSize:]})
		}
		_ = c.Wake(nil)
		return gnet.None
	},
	close: func(c gnet.Conn, _ error) gnet.Action {
		_, _ = io.WriteString(c, frame(fmt.Sprint("bye after ", c.Context())))
		return gnet.None
	},
}

func (s *running) greeted() client {
	s.Helper()
	c := s.dial()
	c.expect(frame("hello"))
	return c
}

func TestConversation(t *testing.T) {
	onBothEngines(t, protocol, func(s *running) {
		c := s.greeted()
		c.expectEcho(frame("one") + frame("") + frame("three"))
		c.expectEcho(frame("async"))
		c.expectEcho(frame("copy"))
		c.expectEcho(frame(strings.Repeat("large", 30_000)))
		split := frame("split")
		c.send(frame("whole") + split[:2])
		c.expect(frame("whole"))
		c.send(split[2:])
		c.expect(split)
		c.send(frame("quit"))
		c.expectLast(frame("bye after 9"))
		s.expectReason(nil)
	})
}

func TestEventLoopClosesAtOnce(t *testing.T) {
	onBothEngines(t, protocol, func(s *running) {
		c := s.greeted()
		c.send(frame("evict"))
		c.expectLast(frame("bye after 1"))
		s.expectReason(nil)
	})
}

func TestPeersFINIsAReadErrorOfEOF(t *testing.T) {
	onBothEngines(t, protocol, func(s *running) {
		c := s.greeted()
		s.Must(rig.Receive(s, c.pour(frame("unfinished")[:6])))
		c.expectLast(frame("bye after 0"))
		reason := rig.Receive(s, s.reasons)
		expectIs(s.Rig, reason, io.EOF)
		expectEqual(s.Rig, reason.Error(), "read: EOF")
	})
}

func TestResetIsASystemError(t *testing.T) {
	onBothEngines(t, protocol, func(s *running) {
		s.Reset(s.greeted().Client)
		s.expectReason(syscall.ECONNRESET)
	})
}

func TestShutdownActionEndsRun(t *testing.T) {
	onBothEngines(t, protocol, func(s *running) {
		c := s.greeted()
		c.send(frame("shutdown"))
		c.Close()
		s.Must(s.wait())
		expectEqual(s.Rig, len(s.reasons), 1)
	})
}

func TestCallsFromAnotherGoroutineKeepTheirOrder(t *testing.T) {
	onBothEngines(t, protocol, func(s *running) {
		c, want, results := s.greeted(), "", make(chan error, 128)
		for i := range 100 {
			want += fmt.Sprint(i, " ")
			s.Must(c.conn.AsyncWrite(fmt.Append(nil, i, " "), report(results)))
		}
		s.Must(c.conn.Wake(report(results)))
		s.Must(c.conn.CloseWithCallback(report(results)))
		c.expectLast(want + frame("bye after 0"))
		for range 102 {
			s.Must(rig.Receive(s, results))
		}

		s.Must(c.conn.AsyncWrite([]byte("late"), report(results)))
		expectIs(s.Rig, rig.Receive(s, results), net.ErrClosed)
		s.Must(c.conn.Wake(report(results)))
		s.Must(c.conn.CloseWithCallback(report(results)))
		s.Must(errors.Join(rig.Receive(s, results), rig.Receive(s, results), c.conn.Close()))
		expectEqual(s.Rig, onLoop(s.Rig, c.conn, c.conn.Context), nil)
		expectEqual(s.Rig, len(results), 0)
		expectEqual(s.Rig, len(s.reasons), 1)
	})
}

func TestReaderEdges(t *testing.T) {
	reads := hooks{traffic: func(c gnet.Conn) gnet.Action {
		if c.InboundBuffered() < 10 {
			return gnet.None
		}
		text := func(p []byte, err error) { fmt.Fprintf(c, "%s,%v ", p, err) }
		count := func(n int, err error) { fmt.Fprintf(c, "%d,%v ", n, err) }
		text(c.Peek(11))
		text(c.Next(11))
		text(c.Peek(0))
		text(c.Next(2))
		count(c.Discard(2))
		count(c.Read(make([]byte, 2)))
		text(c.Peek(-1))
		count(c.Discard(0))
		count(c.Discard(5))
		count(c.Read(make([]byte, 2)))
		count(c.Read(nil))
		return gnet.Close
	}}
	onBothEngines(t, reads, func(s *running) {
		c := s.dial()
		c.send("0123456789")
		c.expectLast(",short buffer ,short buffer 0123456789,<nil> 01,<nil> 2,<nil> 2,<nil> 6789,<nil> " +
			"4,<nil> 0,<nil> 0,short buffer 0,<nil> ")
	})
}

func TestAddressesOptionsAndRefusals(t *testing.T) {
	onBothEngines(t, protocol, func(s *running) {
		c := s.greeted()
		expectEqual(s.Rig, onLoop(s.Rig, c.conn, c.conn.RemoteAddr).String(), c.LocalAddr().String())
		expectEqual(s.Rig, onLoop(s.Rig, c.conn, c.conn.LocalAddr).Network(), "tcp")
		expectEqual(s.Rig, c.conn.EventLoop(), s.greeted().conn.EventLoop())
		s.Must(setEveryOption(c.conn))
		c.expectEcho(frame("still here"))

		_, err := c.conn.SendTo(nil, s.addr)
		expectIs(s.Rig, err, gneterrors.ErrUnsupportedOp)
		expectIs(s.Rig, c.conn.EventLoop().Schedule(s.Context(), nil, 0), gneterrors.ErrUnsupportedOp)
		expectIs(s.Rig, c.conn.EventLoop().Execute(s.Context(), nil), gneterrors.ErrNilRunnable)
	})
}

func TestLingerOfZeroResets(t *testing.T) {
	onBothEngines(t, hooks{}, func(s *running) {
		c := s.dial()
		s.Must(errors.Join(c.conn.SetLinger(0), c.conn.Close()))
		_, err := io.ReadAll(c)
		expectIs(s.Rig, err, syscall.ECONNRESET)
		s.expectReason(nil)
	})
}
