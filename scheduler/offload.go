package scheduler

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/metrics"
)

// Offload runs fn, which may block, on a goroutine of its own, and awaits its result. fn may
// read the request, but cannot await. The blocking pool bounds how many such calls run at once:
// to ROTA_POOL_SIZE if that is set, or else to a server's MaxGoroutines, or without a server to 65,536.
//
// If t is cancelled while the call is queued, it never runs. If it is running,
// its context is cancelled and Offload still waits for its result, so whatever
// it borrowed outlives its use. A full queue gives [ErrQueueFull], and a panic
// in fn a [*PanicError].
//
// Callback code wraps the call in [Go]. [Named] sets the call apart in [OffloadStats].
func Offload[T any](t *Task, fn func(context.Context) (T, error), options ...CallOption) (T, error) {
	return OffloadTo(t, nil, fn, options...)
}

// Offload is [Offload] for a function that returns no value.
func (t *Task) Offload(fn func(context.Context) error, options ...CallOption) error {
	_, err := Offload(t, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx) }, Named(callName(fn, options)))
	return err
}

// Compute is [Offload] for work that keeps a core busy. Its pool runs one call
// for each core, within the CPU quota, and raises GOMAXPROCS as [PoolConfig] describes.
func Compute[T any](t *Task, fn func(context.Context) (T, error), options ...CallOption) (value T, err error) {
	pool, err := cpuPool()
	if err != nil {
		return value, err
	}
	return OffloadTo(t, pool, fn, options...)
}

// OffloadTo is [Offload] on pool, or on the blocking pool if that is nil.
func OffloadTo[T any](t *Task, pool *Pool, fn func(context.Context) (T, error), options ...CallOption) (value T, err error) {
	if err := t.beginAwait(); err != nil {
		return value, err
	}
	pool = cmp.Or(pool, t.loop.pools.blocking)
	name := callName(fn, options)
	defer pool.admitted.Add(-1)
	if pool.admitted.Add(1)-int64(pool.cfg.Size) > int64(pool.cfg.Queue) {
		pool.meter.Refuse(name)
		return value, fmt.Errorf("%w: a pool has %d calls waiting", ErrQueueFull, pool.cfg.Queue)
	}
	ctx := t.Context()
	err = t.awaitPool(ctx, pool, name, func() (err error) {
		if pool.lacksThread() {
			pool.meter.Refuse(name)
			return errNoThread
		}
		value, err = fn(ctx)
		return err
	})
	return value, err
}

func (t *Task) awaitPool(ctx context.Context, pool *Pool, name string, run func() error) (result error) {
	defer t.loop.core.Resources().Begin(tracking.Offload, name).End()
	deliver, done, passage := t.loop.core.Reserve(), false, pool.meter.Queue(name)
	job := t.account.Enqueue(usage.Pool)
	pool.start(ctx, func() error {
		passage.Run()
		job.Begin()
		return run()
	}, func(err error) {
		passage.Return()
		job.End()
		deliver(func() {
			result, done = err, true
			passage.Resume()
			t.wake()
		})
	})
	awaited := metrics.Dependency
	if pool.cfg.CPU {
		awaited = metrics.Compute
	}
	t.timeline.Offload(passage)
	for !done {
		t.park(awaited)
	}
	t.timeline.Offload(nil)
	return result
}
