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
// the whole service, use [Cluster.Singleton].
func (w *Worker) Go(job func(*scheduler.Task) error) {
	if phases := w.core; !phases.OnLoop() {
		phases.Deliver(seam.Func(func() { w.Go(job) }))
		return
	}
	ctx := w.loop.Context()
	w.startJob(ctx, func(t *scheduler.Task) error {
		err := job(t)
		if stopped := t.Err() != nil && isCancellation(err); err != nil && !stopped {
			w.loop.Logger().ErrorContext(ctx, "a worker's job failed", "worker", w.id, "error", err)
		}
		return nil
	})
}

func isCancellation(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, ErrDraining)
}

// startJob starts a task that the worker cancels, and waits for, before OnStop.
func (w *Worker) startJob(ctx context.Context, job func(*scheduler.Task) error) *scheduler.Future[struct{}] {
	ctx, cancel := context.WithCancelCause(ctx)
	done := scheduler.Go(ctx, w.loop.Loop, func(t *scheduler.Task) (struct{}, error) { return struct{}{}, job(t) })
	w.jobs[done] = cancel
	if w.jobsCancelled {
		cancel(ErrDraining)
	}
	done.OnSettled(func(struct{}, error) { // the loop has logged a panic
		cancel(nil)
		delete(w.jobs, done)
		w.advance()
	})
	return done
}

// endJobs cancels the jobs, and queues next once they have returned.
func (w *Worker) endJobs(next func()) {
	w.jobsCancelled = true
	for _, cancel := range w.jobs {
		cancel(ErrDraining)
	}
	w.when(func() bool { return len(w.jobs) == 0 }, next)
}
