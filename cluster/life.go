package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

var (
	// ErrDraining is the cause of whatever ends because its worker is stopping.
	ErrDraining = errors.New("the server is shutting down")
	// ErrDrainTimeout means that a stop had to cut something off.
	ErrDrainTimeout = errors.New("the drain timeout passed")
)

// DrainingHandler is a handler that wants to know when its worker begins to stop.
type DrainingHandler interface {
	reactor.Handler
	// OnDraining should close the connection once its work is done.
	OnDraining(c *reactor.Conn)
}

// run is the worker's goroutine. started gets one result; failed is called if the loop dies.
func (w *Worker) run(loopCtx, startCtx context.Context, cfg Config, started chan<- error, failed func(error)) {
	returned := false
	defer func() {
		if !returned {
			w.err = fmt.Errorf("worker %d: a callback called runtime.Goexit outside a task", w.id)
			w.loop.Logger().Error("a worker's loop died", "error", w.err, "stack", string(debug.Stack()))
			failed(w.err)
		}
		close(w.ended)
	}()
	scheduler.Go(context.Background(), w.loop.Loop, func(t *scheduler.Task) (struct{}, error) {
		defer w.abandon(ErrDraining)
		w.life = t
		err := w.runHook(startCtx, "OnStart", cfg.OnStart)
		if started <- err; err == nil {
			w.await(func() bool { return w.told })
			w.err = w.stop(cfg)
		}
		return struct{}{}, nil
	})
	_ = w.loop.Run(loopCtx) // it always ends by being cancelled
	returned = true
}

// runHook gives the hook a task of its own, so that a crash in it is an error here.
func (w *Worker) runHook(ctx context.Context, name string, hook func(*scheduler.Task, *Worker) error) error {
	if hook == nil {
		return nil
	}
	_, err := scheduler.Go(ctx, w.loop.Loop, func(t *scheduler.Task) (struct{}, error) {
		return struct{}{}, hook(t, w)
	}).Await(w.life)
	if err != nil {
		return fmt.Errorf("worker %d: %s: %w", w.id, name, err)
	}
	return nil
}

func (w *Worker) await(done func() bool) {
	for !done() {
		if seam.Open(w.loop.Loop).Suspend(w.life) != nil {
			return // the loop was abandoned
		}
	}
}

func (w *Worker) wake() { seam.Open(w.loop.Loop).Wake(w.life) }

// tellToStop is safe from any goroutine.
func (w *Worker) tellToStop() {
	w.startDraining(ErrDraining)
	w.post(func() {
		w.told = true
		w.wake()
	})
}

func (w *Worker) stop(cfg Config) error {
	conns := seam.Open(w.loop)
	var cutOff error
	abortAll := func() {
		left := conns.Conns()
		if cutOff == nil && len(left) > 0 {
			cutOff = fmt.Errorf("worker %d: %w: %d connections were aborted", w.id, ErrDrainTimeout, len(left))
		}
		for _, c := range left {
			c.Abort(ErrDrainTimeout)
		}
	}
	w.loop.SetTimeout(cfg.DrainTimeout, abortAll)

	w.admitSome(inboxSize)
	for _, c := range conns.Conns() {
		w.signal(c)
	}
	w.await(func() bool { return w.connections == 0 })
	hookErr := w.runHook(context.Background(), "OnStop", cfg.OnStop)

	conns.OnEmpty(w.wake)
	for _, c := range conns.Conns() {
		conns.Dismiss(c)
	}
	w.await(conns.Empty)
	return errors.Join(cutOff, hookErr)
}

// signal runs each handler as a callback of its own, so that a panic costs only that call.
func (w *Worker) signal(c *reactor.Conn) {
	seam.Open(w.loop.Loop).Pend(seam.Func(func() {
		if h, ok := c.Handler().(DrainingHandler); ok && !seam.Open(w.loop).Closing(c) {
			h.OnDraining(c)
		}
	}))
}
