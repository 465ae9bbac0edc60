package server_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// tcpState is the state of the tests' connections.
type tcpState struct {
	user           string
	frames, closes int
}

type (
	tcpHandler = server.TCPHandler[tcpState]
	tcpConn    = server.Conn[tcpState]
)

var errTCPRefused = errors.New("refused by the test's handler")

// tcpServer is a running server with one TCP listener.
type tcpServer struct {
	*rig.Rig
	addr    net.Addr
	reasons chan error // what Close was given
	drain   func()
	wait    func() error
}

// tcpStart serves h as it is, on one worker unless cfg says otherwise.
func tcpStart(r *rig.Rig, cfg server.Config, h server.TCPService) *tcpServer {
	r.Helper()
	cfg.Driver, cfg.Logger, cfg.Workers = reactor.Driver(r.Driver), r.Logger, max(cfg.Workers, 1)
	srv := server.New(cfg)
	ln := srv.TCP("127.0.0.1:0", h)
	ctx, cancel := context.WithCancel(context.Background())
	s := &tcpServer{Rig: r, drain: cancel, wait: sync.OnceValue(srv.Wait)}
	r.Must(srv.Start(ctx))
	r.Cleanup(func() { _ = s.stop() })
	s.addr = ln.Addr()
	return s
}

// tcpServe is tcpStart that also records reasons, and checks that each connection gets Close exactly once.
func tcpServe(r *rig.Rig, cfg server.Config, h tcpHandler) *tcpServer {
	r.Helper()
	var conns sync.Map
	r.Cleanup(func() {
		for c := range conns.Range {
			if closes := c.(*tcpConn).State.closes; closes != 1 {
				r.Errorf("Close was called %d times", closes)
			}
		}
	})
	inner, reasons := h, make(chan error, 256)
	h.Open = func(c *tcpConn) error {
		if conns.Store(c, nil); inner.Open == nil {
			return nil
		}
		return inner.Open(c)
	}
	h.Frame = func(c *tcpConn, frame []byte) error {
		if c.State.frames++; c.State.closes > 0 {
			r.Error("Frame was called after Close")
		}
		return inner.Frame(c, frame)
	}
	h.Close = func(c *tcpConn, reason error) {
		defer func() { reasons <- reason }()
		if c.State.closes++; inner.Close != nil {
			inner.Close(c, reason)
		}
	}
	s := tcpStart(r, cfg, h)
	s.reasons = reasons
	return s
}

// tcpVirtual runs test on the virtual clock alone.
func tcpVirtual(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), sim.Faults{Short: 0.5}, test)
}

func tcpEcho(c *tcpConn, frame []byte) error {
	_, err := c.WriteFrame(frame)
	return err
}

func tcpEchoLines() tcpHandler { return tcpHandler{Framing: server.Lines{}, Frame: tcpEcho} }

func (s *tcpServer) stop() error {
	s.drain()
	return s.wait()
}

// expectReason awaits one Close, whose reason must match every one of want.
func (s *tcpServer) expectReason(want ...error) {
	s.Helper()
	got := rig.Receive(s, s.reasons)
	for _, w := range want {
		if !errors.Is(got, w) {
			s.Fatalf("Close got %v, want %v", got, w)
		}
	}
}

// expectAbout checks the virtual time since start. Deadlines are a few milliseconds late by design.
func (s *tcpServer) expectAbout(start time.Time, want time.Duration) {
	s.Helper()
	if took := time.Since(start); took < want || took > want+200*time.Millisecond {
		s.Fatalf("it took %v, want %v", took, want)
	}
}

type tcpClient struct {
	rig.Client
	r *rig.Rig
}

func (s *tcpServer) dial() tcpClient {
	s.Helper()
	return tcpClient{s.Dial(s.addr), s.Rig}
}

func (c tcpClient) send(text string) {
	c.r.Helper()
	_, err := io.WriteString(c, text)
	c.r.Must(err)
}

// finish sends text and half-closes.
func (c tcpClient) finish(text string) {
	c.r.Helper()
	c.send(text)
	c.r.Must(c.CloseWrite())
}

func (c tcpClient) expect(want string) {
	c.r.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); err != nil || string(got) != want {
		c.r.Fatalf("read %.80q, %v; want %.80q", got[:n], err, want)
	}
}

func (c tcpClient) roundTrip(text string) {
	c.r.Helper()
	c.send(text)
	c.expect(text)
}

// expectLast reads want and then a FIN, and closes.
func (c tcpClient) expectLast(want string) {
	c.r.Helper()
	if got, err := io.ReadAll(c); err != nil || string(got) != want {
		c.r.Fatalf("read %d bytes, %.80q, %v; want %d, %.80q, and the end", len(got), got, err, len(want), want)
	}
	c.Close()
}
