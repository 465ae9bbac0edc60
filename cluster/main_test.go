package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// programVariable names the entry of programs that the test binary is to play instead of testing.
const programVariable = "ROTA_TEST_PROGRAM"

var programs = map[string]func() error{}

func TestMain(m *testing.M) {
	play := programs[os.Getenv(programVariable)]
	if play == nil {
		goleak.VerifyTestMain(m)
	} else if err := play(); err != nil {
		fmt.Fprintln(os.Stderr, "the program failed:", err)
		os.Exit(1)
	}
}

const anyPort = "127.0.0.1:0"

var errBoom = errors.New("boom")

// eachSize runs test on every driver, with a worker that accepts for itself and with several.
func eachSize(t *testing.T, test func(r *rig.Rig, workers int)) { sizes(t, rig.Each, test) }

func sizes(t *testing.T, on func(*testing.T, func(*rig.Rig)), test func(r *rig.Rig, workers int)) {
	for _, workers := range []int{1, 3} {
		t.Run(fmt.Sprint(workers, "workers"), func(t *testing.T) { on(t, func(r *rig.Rig) { test(r, workers) }) })
	}
}

// simulated is for tests that need the virtual clock: no loop stalls by accident, and timeouts are free.
func simulated(t *testing.T, test func(*rig.Rig)) { rig.Simulate(t, rig.Seed(t), sim.Faults{}, test) }

// fixture is a cluster that is stopped when the test ends.
type fixture struct {
	*Cluster
	r      *rig.Rig
	ctx    context.Context
	cancel context.CancelFunc
}

func newFixture(r *rig.Rig, cfg Config) *fixture {
	cfg.Loop.Driver = reactor.Driver(r.Driver)
	if cfg.Loop.Logger == nil {
		cfg.Loop.Logger = r.Logger
	}
	f := &fixture{Cluster: New(cfg), r: r}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	r.Cleanup(func() {
		f.cancel()
		_ = f.wait() // tests that care have looked
		for _, w := range f.workers {
			rig.Receive(r, w.ended)
		}
	})
	return f
}

// serve starts a cluster with one listener.
func serve(r *rig.Rig, cfg Config, open func(*Worker, *reactor.Conn) reactor.Handler) (*fixture, *Listener) {
	r.Helper()
	f := newFixture(r, cfg)
	ln := f.Listen(anyPort, open)
	r.Must(f.begin())
	return f, ln
}

func inBackground(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}

func (f *fixture) begin() error {
	f.r.Helper()
	return rig.Receive(f.r, inBackground(func() error { return f.Start(f.ctx) }))
}

func (f *fixture) wait() error {
	f.r.Helper()
	return rig.Receive(f.r, inBackground(f.Wait))
}

func (f *fixture) shutDown() error {
	f.r.Helper()
	f.cancel()
	return f.wait()
}

// stall blocks a worker's loop until release is called or the test ends.
func (f *fixture) stall(id int) (release func()) {
	f.r.Helper()
	blocked, released := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	f.r.Cleanup(release)
	f.r.Must(f.workers[id].Loop().Post(func() {
		close(blocked)
		<-released
	}))
	rig.Receive(f.r, blocked)
	return release
}

// identify answers each byte with the worker's ID.
func identify(w *Worker, _ *reactor.Conn) reactor.Handler {
	return reactor.Funcs{Data: func(c *reactor.Conn, p []byte) {
		for range p {
			_, _ = c.Write([]byte{byte(w.ID())}) // the client notices a loss
		}
	}}
}

// drainer adds OnDraining to a handler.
type drainer struct {
	reactor.Handler
	draining func(*reactor.Conn)
}

func (d drainer) OnDraining(c *reactor.Conn) { d.draining(c) }

// call connects and sends a byte, whether or not anybody has accepted yet.
func call(r *rig.Rig, ln *Listener) rig.Client {
	r.Helper()
	return ask(r, r.Dial(ln.Addr()))
}

func ask(r *rig.Rig, client rig.Client) rig.Client {
	r.Helper()
	_, err := client.Write([]byte{0})
	r.Must(err)
	return client
}

func answer(r *rig.Rig, client rig.Client) int {
	r.Helper()
	var reply [1]byte
	_, err := io.ReadFull(client, reply[:])
	r.Must(err)
	return int(reply[0])
}

// answers makes n calls, one after the other.
func answers(r *rig.Rig, ln *Listener, n int) (got []int) {
	r.Helper()
	for range n {
		got = append(got, answer(r, call(r, ln)))
	}
	return got
}

// settle lets whatever could happen happen, where the clock is virtual.
func settle(r *rig.Rig) {
	if r.Simulated() {
		time.Sleep(10 * balance.StallThreshold)
		synctest.Wait()
	}
}

// expectFree binds addr, as a dial could reach whoever has the port next.
func expectFree(r *rig.Rig, addr net.Addr) {
	r.Helper()
	f := newFixture(r, Config{Workers: 1})
	f.Listen(addr.String(), identify)
	r.Must(f.begin())
	r.Must(f.shutDown())
}

func expectEqual[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func expectIs(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("the error is %v, want %v", err, want)
	}
}

func expectMention(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, want one about %q", err, part)
		}
	}
}

// trace keeps each worker's events in order.
type trace struct {
	mu     sync.Mutex
	events map[int][]string
}

func (tr *trace) note(w *Worker, event string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.events == nil {
		tr.events = map[int][]string{}
	}
	tr.events[w.ID()] = append(tr.events[w.ID()], event)
}

func (tr *trace) of(id int) []string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clone(tr.events[id])
}

func (tr *trace) hook(event string) func(*scheduler.Task, *Worker) error {
	return func(_ *scheduler.Task, w *Worker) error {
		tr.note(w, event)
		return nil
	}
}
