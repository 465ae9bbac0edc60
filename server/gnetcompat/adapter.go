package gnetcompat

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/server"
)

// readSize is the most new input that one OnTraffic sees, as under gnet.
const readSize = 64 << 10

var errNotRunning = errors.New("gnetcompat: start the server with Adapter.Run, which calls OnBoot first")

// Config tunes an [Adapter]. A zero field takes its default.
type Config struct {
	_ setting.Growable

	// Ticker turns OnTick on, like [gnet.WithTicker].
	Ticker bool
	// MaxInbound bounds the input that OnTraffic may leave unconsumed. More closes
	// the connection with [server.ErrFrameTooLarge]. The default is 4 MiB.
	MaxInbound int
	// MaxQueued bounds the bytes of the asynchronous calls that wait for one worker.
	// Each call counts 256 besides its data. From half of it OnTraffic waits, and past
	// it calls fail with [scheduler.ErrQueueFull]. The default is 16 MiB.
	MaxQueued int
}

// Adapter is a gnet handler as a Rota service. It runs once, on any number of
// one server's listeners. Its methods are safe from any goroutine.
type Adapter struct {
	handler  gnet.EventHandler
	cfg      Config
	problems setting.Problems
	loops    *cluster.Local[eventLoop]
	stop     atomic.Pointer[context.CancelFunc] // nil until Run
}

// New returns an adapter for handler. Run reports what is wrong with cfg.
func New(handler gnet.EventHandler, cfg Config) *Adapter {
	a := &Adapter{handler: handler, cfg: cfg}
	if handler == nil {
		a.problems.Add(errors.New("the gnet handler is nil"))
	}
	setting.Default(&a.problems, "MaxInbound", &a.cfg.MaxInbound, 4<<20)
	setting.Default(&a.problems, "MaxQueued", &a.cfg.MaxQueued, 16<<20)
	a.loops = cluster.NewLocal(func(w *cluster.Worker) eventLoop { return eventLoop{adapter: a, rota: w.Loop()} })
	return a
}

// Service returns what to give to a TCP or TLS listener of the server that Run will run.
func (a *Adapter) Service() server.TCPService {
	return server.TCPHandler[conn]{
		MaxFrame: readSize,
		Open: func(c *server.Conn[conn]) error {
			if a.stop.Load() == nil {
				c.Worker().Loop().Logger().Error("connection refused", "error", errNotRunning)
				return errNotRunning
			}
			c.State.onOpen(c, a.loops.Get(c.Worker()))
			return nil
		},
		Frame: func(c *server.Conn[conn], p []byte) error { return c.State.onData(p) },
		End:   func(c *server.Conn[conn]) error { return c.State.onEnd() },
		Close: func(c *server.Conn[conn], cause error) {
			if opened := c.State.socket != nil; opened {
				c.State.onGone(cause)
			}
		},
	}
}

// Run takes the place of [server.Server.Run]. It calls OnBoot, and serves until ctx
// ends or a callback returns [gnet.Shutdown]. Then it stops the server gracefully
// and calls OnShutdown, which it also does if the server fails to start.
// If OnBoot returns Shutdown, nothing more happens.
//
// OnBoot, OnTick and OnShutdown run on the caller's goroutine.
func (a *Adapter) Run(ctx context.Context, srv *server.Server) (err error) {
	if err := a.problems.Err(); err != nil {
		return err
	}
	// Shutdown must not reach Start: the first client can come before it returns, and would make it fail.
	serving, stopServer := context.WithCancel(ctx)
	defer stopServer()
	running, stop := context.WithCancel(ctx)
	defer stop()
	if !a.stop.CompareAndSwap(nil, &stop) {
		return errors.New("gnetcompat: an Adapter runs only once")
	}
	if a.handler.OnBoot(gnet.Engine{}) == gnet.Shutdown {
		return nil
	}
	defer a.handler.OnShutdown(gnet.Engine{})
	if err := srv.Start(serving); err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() {
		stopped <- srv.Wait()
		stop() // the server may have failed by itself
	}()
	defer func() { // also if OnTick panics
		stopServer()
		err = <-stopped
	}()
	if a.cfg.Ticker {
		context.AfterFunc(running, stopServer) // a slow OnTick must not delay the stop
		a.tick(running)
	}
	<-running.Done()
	return nil
}

func (a *Adapter) tick(ctx context.Context) {
	for ctx.Err() == nil {
		delay, action := a.handler.OnTick()
		if action == gnet.Shutdown {
			a.shutDown()
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}

func (a *Adapter) shutDown() { (*a.stop.Load())() }
