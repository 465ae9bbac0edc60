package cluster

// A worker's life is a chain of callbacks and not one task. A task would be
// cancelled with an abandoned loop, and run the remaining steps out of order.

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

var (
	// ErrDraining is the cause of whatever ends because its worker is stopping.
	ErrDraining = errors.New("the server is shutting down")
	// ErrDrainTimeout means that a stop had to cut something off.
	ErrDrainTimeout = errors.New("the drain timeout passed")

	errDrainingPanicked = errors.New("OnDraining panicked")
)

// DrainingHandler is a handler that wants to know when its worker begins to stop.
type DrainingHandler interface {
	reactor.Handler
	// OnDraining should close the connection once its work is done. A connection
	// that was only just accepted gets it before the data that is waiting.
	OnDraining(c *reactor.Conn)
}

// run is the worker's goroutine. started gets OnStart's result; died is called if the loop dies.
func (w *Worker) run(loopCtx, startCtx context.Context, cfg Config, started chan<- error, died func(error)) {
	returned := false
	defer func() {
		if !returned {
			err := fmt.Errorf("worker %d: a callback called runtime.Goexit outside a task", w.id)
			w.err = errors.Join(w.err, err)
			w.loop.Logger().Error("a worker's loop died", "error", err, "stack", string(debug.Stack()))
			died(err)
		}
		close(w.ended)
	}()
	w.loop.Hold()
	w.runHook(startCtx, "OnStart", cfg.OnStart, func(err error) {
		if started <- err; err != nil {
			w.abandon(ErrDraining)
			return
		}
		w.when(func() bool { return w.told }, func() { w.drain(cfg) })
	})
	_ = w.loop.Run(loopCtx) // it always ends by being cancelled
	returned = true
}

func (w *Worker) runHook(ctx context.Context, name string, hook func(*scheduler.Task, *Worker) error, next func(error)) {
	if hook == nil {
		w.pend(func() { next(nil) })
		return
	}
	scheduler.Go(ctx, w.loop.Loop, func(t *scheduler.Task) (struct{}, error) {
		return struct{}{}, hook(t, w)
	}).OnSettled(func(_ struct{}, err error) {
		if err != nil {
			err = fmt.Errorf("worker %d: %s: %w", w.id, name, err)
		}
		next(err)
	})
}

// step is the next part of a worker's life, and what it waits for.
type step struct {
	ready func() bool
	run   func()
}

// when queues run once ready holds. Whatever may make it hold calls advance.
func (w *Worker) when(ready func() bool, run func()) {
	w.next = &step{ready, run}
	w.advance()
}

func (w *Worker) advance() {
	if next := w.next; next != nil && next.ready() {
		w.next = nil
		w.pend(next.run)
	}
}

func (w *Worker) pend(fn func()) { seam.Open(w.loop.Loop).Pend(seam.Func(fn)) }

// tellToStop is safe from any goroutine.
func (w *Worker) tellToStop() {
	w.startDraining(ErrDraining)
	w.post(func() {
		w.told = true
		w.advance()
	})
}

func (w *Worker) drain(cfg Config) {
	w.loop.SetTimeout(cfg.DrainTimeout, w.abortAll)
	w.admitSome(inboxSize)
	for _, c := range seam.Open(w.loop).Conns() {
		w.pend(func() { w.signal(c) }) // a callback each, so that a panic spares the others
	}
	w.when(func() bool { return w.connections == 0 }, func() {
		w.runHook(context.Background(), "OnStop", cfg.OnStop, func(err error) {
			w.err = errors.Join(w.err, err)
			w.closeDialled()
		})
	})
}

func (w *Worker) signal(c *reactor.Conn) {
	h, ok := c.Handler().(DrainingHandler)
	if !ok || seam.Open(w.loop).Closing(c) {
		return
	}
	returned := false
	defer func() {
		if !returned {
			c.Abort(errDrainingPanicked) // nobody is left to close it
		}
	}()
	h.OnDraining(c)
	returned = true
}

func (w *Worker) abortAll() {
	left := seam.Open(w.loop).Conns()
	if len(left) > 0 {
		w.err = errors.Join(w.err, fmt.Errorf("worker %d: %w: %d connections were aborted", w.id, ErrDrainTimeout, len(left)))
	}
	for _, c := range left {
		c.Abort(ErrDrainTimeout)
	}
}

// closeDialled waits only for the connections that are open now: a client that
// redials when it is closed would keep the loop from ever being empty.
func (w *Worker) closeDialled() {
	const lookEvery = 10 * time.Millisecond
	conns := seam.Open(w.loop)
	dismissed := map[*reactor.Conn]bool{}
	for _, c := range conns.Conns() {
		dismissed[c] = true
		conns.Dismiss(c)
	}
	conns.OnEmpty(w.advance)
	w.loop.SetInterval(lookEvery, w.advance)
	w.when(func() bool {
		return !slices.ContainsFunc(conns.Conns(), func(c *reactor.Conn) bool { return dismissed[c] })
	}, func() { w.abandon(ErrDraining) })
}
