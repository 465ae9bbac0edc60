package reactor_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	anyPort = "127.0.0.1:0"
	// plenty is more than the kernel takes for a peer that does not read.
	plenty = 8 << 20
	// brief is a timeout that a test means to expire.
	brief = 30 * time.Millisecond
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// payload has no period, so that lost, repeated and swapped bytes all show.
var payload = sync.OnceValue(func() []byte {
	p := make([]byte, 32<<20)
	random := rand.NewChaCha8([32]byte{})
	_, _ = random.Read(p) // it cannot fail
	return p
})

// world is a running loop, which the test's goroutine steers through do.
type world struct {
	*rig.Rig
	loop   *reactor.Loop
	cancel context.CancelCauseFunc
	ended  chan error // Run's result; closed afterwards
}

func start(r *rig.Rig, cfg reactor.Config) *world {
	r.Helper()
	cfg.Driver, cfg.Logger = reactor.Driver(r.Driver), r.Logger
	loop, err := reactor.New(cfg)
	r.Must(err)
	ctx, cancel := context.WithCancelCause(context.Background())
	w := &world{r, loop, cancel, make(chan error, 1)}
	loop.Hold()
	go func() {
		defer close(w.ended)
		w.ended <- loop.Run(ctx)
	}()
	r.Cleanup(w.stop)
	return w
}

func (w *world) stop() {
	w.cancel(nil)
	_ = rig.Receive(w, w.ended) // the tests that care have taken it
}

// each runs test on every driver, with a loop of that config.
func each(t *testing.T, cfg reactor.Config, test func(*world)) {
	t.Helper()
	rig.Each(t, func(r *rig.Rig) { test(start(r, cfg)) })
}

// onSockets is each with the default config and without the simulator.
func onSockets(t *testing.T, test func(*world)) {
	t.Helper()
	rig.Real(t, func(r *rig.Rig) { test(start(r, reactor.Config{})) })
}

// onVirtualTime is each with only the simulator, where sleeping is exact and free.
func onVirtualTime(t *testing.T, cfg reactor.Config, test func(*world)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) { test(start(r, cfg)) })
}

// do runs fn on the loop and waits for it.
func (w *world) do(fn func()) {
	w.Helper()
	done := make(chan struct{})
	w.Must(w.loop.Post(func() { defer close(done); fn() }))
	rig.Receive(w, done)
}

// task starts fn as a task and returns its result.
func (w *world) task(fn func(*scheduler.Task) error) <-chan error {
	result := make(chan error, 1)
	w.do(func() {
		scheduler.Go(context.Background(), w.loop.Loop, func(t *scheduler.Task) (struct{}, error) {
			result <- fn(t)
			return struct{}{}, nil
		})
	})
	return result
}

// settle gives an event that must not come the chance to.
func (w *world) settle() {
	w.Helper()
	w.Must(rig.Receive(w, w.task(func(t *scheduler.Task) error { return t.Sleep(brief) })))
}

func (w *world) tryListen(address string, open func(*reactor.Conn) reactor.Handler) (ln *reactor.Listener, err error) {
	w.do(func() { ln, err = w.loop.Listen(address, open) })
	return ln, err
}

// serve gives h to every connection to address.
func (w *world) serve(address string, h reactor.Handler) *reactor.Listener {
	w.Helper()
	ln, err := w.tryListen(address, func(*reactor.Conn) reactor.Handler { return h })
	w.Must(err)
	return ln
}

func (w *world) close(ln *reactor.Listener) {
	w.Helper()
	var err error
	w.do(func() { err = ln.Close() })
	w.Must(err)
}

// probe is a connection with a record of its events.
type probe struct {
	*reactor.Conn
	reactor.Funcs
	received int // loop-only
	closed   chan error
}

func (w *world) newProbe(h reactor.Funcs) *probe {
	p := &probe{Funcs: h, closed: make(chan error, 1)}
	closes := 0
	p.Data = func(c *reactor.Conn, data []byte) {
		if closes > 0 {
			w.Error("OnData followed OnClose")
		}
		p.received += len(data)
		h.OnData(c, data)
	}
	p.Funcs.Close = func(c *reactor.Conn, err error) {
		if closes++; closes > 1 {
			w.Error("OnClose was called again")
			return
		}
		p.closed <- err
		h.OnClose(c, err)
	}
	return p
}

// accept returns a connection that the loop accepted for h, and its peer.
func (w *world) accept(h reactor.Funcs) (*probe, rig.Client) {
	w.Helper()
	p, opened := w.newProbe(h), make(chan *reactor.Conn, 1)
	ln, err := w.tryListen(anyPort, func(c *reactor.Conn) reactor.Handler { opened <- c; return p.Funcs })
	w.Must(err)
	client := w.Dial(ln.Addr())
	p.Conn = rig.Receive(w, opened)
	w.close(ln)
	return p, client
}

func (w *world) dial(ctx context.Context, address string, h reactor.Handler) (c *reactor.Conn, err error) {
	err = rig.Receive(w, w.task(func(t *scheduler.Task) (err error) {
		c, err = w.loop.Dial(ctx, address, h).Await(t)
		return err
	}))
	return c, err
}

// connect returns a connection that the loop dialled for h.
func (w *world) connect(to net.Addr, h reactor.Funcs) *probe {
	w.Helper()
	p := w.newProbe(h)
	var err error
	p.Conn, err = w.dial(context.Background(), to.String(), p.Funcs)
	w.Must(err)
	return p
}

// stall keeps the loop from polling until resume is called.
func (w *world) stall() (resume func()) {
	stalled, resumed := make(chan struct{}), make(chan struct{})
	w.Must(w.loop.Post(func() { close(stalled); <-resumed }))
	rig.Receive(w, stalled)
	resume = sync.OnceFunc(func() { close(resumed) })
	w.Cleanup(resume)
	return resume
}

// write queues data from the test's goroutine.
func (w *world) write(p *probe, data []byte) (more bool) {
	w.Helper()
	var err error
	w.do(func() { more, err = p.Write(data) })
	w.Must(err)
	return more
}

func (w *world) received(p *probe) (n int) {
	w.do(func() { n = p.received })
	return n
}

func (w *world) wantOpen(p *probe) {
	w.Helper()
	var closing bool
	if w.do(func() { closing = seam.Open(w.loop).Closing(p.Conn) }); closing {
		w.Fatal("the connection was closed")
	}
}

func (w *world) wantErr(got, want error) {
	w.Helper()
	if !errors.Is(got, want) {
		w.Fatalf("got the error %v, want %v", got, want)
	}
}

func (w *world) wantClosed(p *probe, reason error) {
	w.Helper()
	w.wantErr(rig.Receive(w, p.closed), reason)
}

func (w *world) send(client rig.Client, text string) {
	w.Helper()
	_, err := io.WriteString(client, text)
	w.Must(err)
}

// sendAll writes data and half-closes, on a goroutine that ends with the client.
func sendAll(client rig.Client, data []byte) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := client.Write(data)
		result <- errors.Join(err, client.CloseWrite())
	}()
	return result
}

func (w *world) wantBytes(client rig.Client, want []byte) {
	w.Helper()
	buf := make([]byte, min(len(want), 64<<10))
	for at := 0; at < len(want); {
		n, err := client.Read(buf[:min(len(buf), len(want)-at)])
		if err != nil || !bytes.Equal(buf[:n], want[at:at+n]) {
			w.Fatalf("at byte %d of %d: read %.40q, %v; want %.40q", at, len(want), buf[:n], err, want[at:])
		}
		at += n
	}
}

func (w *world) wantEOF(client rig.Client) {
	w.Helper()
	_, err := client.Read(make([]byte, 1))
	w.wantErr(err, io.EOF)
}

func (w *world) wantReset(client rig.Client) {
	w.Helper()
	if _, err := io.Copy(io.Discard, client); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		w.Fatalf("the stream ended with %v, want a reset", err)
	}
}

func (w *world) wantEcho(client rig.Client) {
	w.Helper()
	w.send(client, "ping")
	w.wantBytes(client, []byte("ping"))
}

// put is for handlers whose failed writes show in OnClose.
func put(c *reactor.Conn, p []byte) { _, _ = c.Write(p) }

var echo = reactor.Funcs{Data: put}

// stayOpen is an End that keeps the connection.
func stayOpen(*reactor.Conn) {}

// socketPath avoids t.TempDir, whose names can outgrow a socket's address.
func (w *world) socketPath() string {
	dir, err := os.MkdirTemp("", "rota")
	w.Must(err)
	w.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func needIPv6(t *testing.T) {
	t.Helper()
	ln, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("this system has no IPv6 loopback:", err)
	}
	ln.Close()
}

func (w *world) empty() (empty bool) {
	w.do(func() { empty = seam.Open(w.loop).Empty() })
	return empty
}
