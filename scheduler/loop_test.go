package scheduler

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
)

func TestATurnRunsItsPhasesInOrder(t *testing.T) {
	onLoop(t, func(r *rig) {
		// Registered backwards, so that arrival order cannot pass for phase order.
		r.core.Closing(seam.Func(r.noting("close")))
		r.OnCheck(r.noting("check")).Unref()
		r.SetImmediate(r.noting("immediate"))
		r.post(r.noting("posted"))
		r.hookPoller().dispatch = r.noting("io")
		r.OnPrepare(r.noting("prepare")).Unref()
		r.OnIdle(r.noting("idle")).Unref()
		r.core.Pend(seam.Func(r.noting("pending")))
		r.SetTimeout(ms, r.noting("timer"))
		r.QueueMicrotask(r.noting("micro"))
		r.NextTick(r.noting("tick"))
		time.Sleep(ms)
		r.expect("tick micro timer pending idle prepare io posted immediate check close")
	})
}

func TestPendingFromPendingWaitsATurn(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.core.Pend(seam.Func(func() { r.core.Pend(seam.Func(r.noting("second"))) }))
		r.SetImmediate(r.noting("immediate"))
		r.expect("immediate second")
	})
}

func TestALoopRunsOnce(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.run()
		if err := r.Run(r.t.Context()); err == nil {
			r.t.Error("a second Run succeeded")
		}
	})
}

func TestNegativeLimitIsRefusedByName(t *testing.T) {
	if _, err := New(Config{MaxPosted: -1}); err == nil || !strings.Contains(err.Error(), "MaxPosted") {
		t.Errorf("New returned %v", err)
	}
}

func TestCancelledRunAbortsIOAndWaitsForTasksAndDeliveries(t *testing.T) {
	onLoop(t, func(r *rig) {
		ctx, cancel := context.WithCancelCause(r.t.Context())
		time.AfterFunc(5*ms, func() { cancel(errBoom) })

		p := r.hookPoller()
		p.abort = func(cause error) {
			r.stamp(cause)
			r.core.Closing(seam.Func(r.noting("closed")))
		}
		p.close = r.stamping("released")
		r.Hold()
		r.SetTimeout(time.Hour, r.noting("timer"))
		deliver := r.core.Reserve()
		time.AfterFunc(9*ms, func() { deliver(r.stamping("delivered")) })
		r.spawn(context.Background(), func(task *Task) {
			r.expectErr(task.Sleep(time.Hour), context.Canceled, errBoom)
			r.expectErr(context.Cause(task.Context()), errBoom)
			r.expectErr(r.Post(func() {}), ErrClosed)
			r.note("task")
			r.spawn(context.Background(), func(late *Task) {
				r.expectErr(late.Sleep(time.Hour), context.Canceled, errBoom)
				r.note("late")
			})
		})

		r.expectErr(r.Run(ctx), errBoom)
		r.expectTrace("boom@5ms task late closed delivered@9ms released@9ms")
	})
}

func TestRunReportsCancellationThatItsTasksNoticedFirst(t *testing.T) {
	onLoop(t, func(r *rig) {
		ctx, cancel := context.WithCancelCause(r.t.Context())
		r.spawn(ctx, func(task *Task) {
			cancel(errBoom)
			r.expectErr(task.Sleep(time.Hour), errBoom)
		})
		r.expectErr(r.Run(ctx), errBoom)
	})
}
