package cluster

import (
	"context"
	"errors"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/scheduler"
)

// Go runs job as a task that belongs to the worker, and so outlives the request or hook that starts it.
// It is safe from any goroutine. The task has the context values of a caller on the loop, and its error is logged.
//
// A job is cancelled, with [ErrDraining], once the worker's last connection has closed, and OnStop waits for it
// to return. One that should end sooner can watch [Worker.Draining]. If one is enough for
// the whole service, start it in OnStart where the ID is 0; at a reload, the old and the new then overlap.
func (w *Worker) Go(job func(*scheduler.Task) error) {
	if phases := w.core; !phases.OnLoop() {
		phases.Deliver(seam.Func(func() { w.Go(job) }))
		return
	}
	ctx, cancel := context.WithCancelCause(w.loop.Context())
	done := scheduler.Go(ctx, w.loop.Loop, func(t *scheduler.Task) (struct{}, error) {
		err := job(t)
		if stopped := t.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, ErrDraining)); err != nil && !stopped {
			w.loop.Logger().ErrorContext(ctx, "a worker's job failed", "worker", w.id, "error", err)
		}
		return struct{}{}, nil
	})
	w.jobs[done] = cancel
	if w.jobsCancelled {
		cancel(ErrDraining)
	}
	done.OnSettled(func(struct{}, error) { // the loop has logged a panic
		cancel(nil)
		delete(w.jobs, done)
		w.advance()
	})
}

// endJobs cancels the jobs, and queues next once they have returned.
func (w *Worker) endJobs(next func()) {
	w.jobsCancelled = true
	for _, cancel := range w.jobs {
		cancel(ErrDraining)
	}
	w.when(func() bool { return len(w.jobs) == 0 }, next)
}
