package gnetcompat_test

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/panjf2000/gnet/v2"
	"go.uber.org/goleak"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/gnetcompat"
)

// Importing gnet starts the goroutines of its pool.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// hooks is a handler made of functions, any of which may be nil.
type hooks struct {
	boot     func(gnet.Engine) gnet.Action
	tick     func() (time.Duration, gnet.Action)
	shutdown func()
	open     func(gnet.Conn) ([]byte, gnet.Action)
	traffic  func(gnet.Conn) gnet.Action
	close    func(gnet.Conn, error) gnet.Action

	opened  chan gnet.Conn
	reasons chan error
}

func (h hooks) recording() *hooks {
	h.opened, h.reasons = make(chan gnet.Conn, 64), make(chan error, 64)
	return &h
}

func (h *hooks) OnBoot(engine gnet.Engine) gnet.Action {
	if h.boot == nil {
		return gnet.None
	}
	return h.boot(engine)
}

func (h *hooks) OnTick() (time.Duration, gnet.Action) { return h.tick() }

func (h *hooks) OnShutdown(gnet.Engine) {
	if h.shutdown != nil {
		h.shutdown()
	}
}

func (h *hooks) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	if h.opened <- c; h.open == nil {
		return nil, gnet.None
	}
	return h.open(c)
}

func (h *hooks) OnTraffic(c gnet.Conn) gnet.Action {
	if h.traffic == nil {
		return gnet.None
	}
	return h.traffic(c)
}

func (h *hooks) OnClose(c gnet.Conn, err error) gnet.Action {
	if h.reasons <- err; h.close == nil {
		return gnet.None
	}
	return h.close(c, err)
}

func echo(c gnet.Conn) gnet.Action {
	_, _ = c.WriteTo(c)
	return gnet.None
}

func asyncEcho(c gnet.Conn) gnet.Action {
	p, _ := c.Next(-1)
	if c.AsyncWrite(p, nil) != nil {
		return gnet.Close
	}
	return gnet.None
}

// running is a handler being served, on either engine.
type running struct {
	*rig.Rig
	*hooks
	addr net.Addr
	wait func() error
	stop func()
}

func serve(r *rig.Rig, cfg gnetcompat.Config, h hooks) *running {
	r.Helper()
	return serveAt(r, "127.0.0.1:0", cfg, h)
}

func serveAt(r *rig.Rig, address string, cfg gnetcompat.Config, h hooks) *running {
	r.Helper()
	started, result := make(chan struct{}), make(chan error, 1)
	cfg.Ticker, h.tick = true, func() (time.Duration, gnet.Action) {
		close(started)
		return math.MaxInt64, gnet.None
	}
	srv := server.New(server.Config{Workers: 1, Driver: reactor.Driver(r.Driver), Logger: r.Logger})
	ctx, stop := context.WithCancel(context.Background())
	s := &running{Rig: r, hooks: h.recording(), stop: stop, wait: sync.OnceValue(func() error { return rig.Receive(r, result) })}
	adapter := gnetcompat.New(s.hooks, cfg)
	ln := adapter.Listen(srv, address)
	go func() { result <- adapter.Run(ctx, srv) }()
	r.Cleanup(s.end)
	rig.Receive(r, started)
	s.addr = ln.Addr()
	return s
}

func (s *running) end() {
	s.stop()
	s.Must(s.wait())
}

// virtual runs test on the virtual clock alone.
func virtual(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), sim.Faults{}, test)
}

// onLoop runs fn on c's loop, after whatever was queued before.
func onLoop[T any](r *rig.Rig, c gnet.Conn, fn func() T) T {
	r.Helper()
	result := make(chan T, 1)
	r.Must(c.EventLoop().Execute(context.Background(), gnet.RunnableFunc(func(context.Context) error {
		result <- fn()
		return nil
	})))
	return rig.Receive(r, result)
}

// report is a callback that sends its error to results.
func report(results chan<- error) gnet.AsyncCallback {
	return func(_ gnet.Conn, err error) error {
		results <- err
		return nil
	}
}

func expectIs(r *rig.Rig, got, want error) {
	r.Helper()
	if !errors.Is(got, want) {
		r.Fatalf("got the error %v, want %v", got, want)
	}
}

func expectEqual[T comparable](r *rig.Rig, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("got %v, want %v", got, want)
	}
}

func (s *running) expectReason(want error) {
	s.Helper()
	expectIs(s.Rig, rig.Receive(s, s.reasons), want)
}

// client is both ends of a connection.
type client struct {
	rig.Client
	r    *rig.Rig
	conn gnet.Conn
}

func (s *running) dial() client {
	s.Helper()
	return client{s.Dial(s.addr), s.Rig, rig.Receive(s, s.opened)}
}

func (c client) send(text string) {
	c.r.Helper()
	_, err := io.WriteString(c, text)
	c.r.Must(err)
}

// pour sends text and half-closes, in the background.
func (c client) pour(text string) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := io.WriteString(c, text)
		result <- errors.Join(err, c.CloseWrite())
	}()
	return result
}

func (c client) expect(want string) {
	c.r.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); err != nil || string(got) != want {
		c.r.Fatalf("read %d bytes, %.80q, %v; want %d, %.80q", n, got[:n], err, len(want), want)
	}
}

func (c client) expectEcho(text string) {
	c.r.Helper()
	c.send(text)
	c.expect(text)
}

// expectLast reads want and then a FIN, and closes.
func (c client) expectLast(want string) {
	c.r.Helper()
	c.expect(want)
	_, err := c.Read(make([]byte, 1))
	expectIs(c.r, err, io.EOF)
	c.Close()
}
