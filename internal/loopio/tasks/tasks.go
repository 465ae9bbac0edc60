// Package tasks starts, suspends and wakes tasks, for Rota's own packages. Its
// functions are loop-only unless they say otherwise.
package tasks

import (
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

// anyLoop serves the calls that are given a task, which knows its own loop, or need none.
var anyLoop = seam.Open(new(scheduler.Loop))

// Core returns the machinery beneath l. It is safe from any goroutine.
func Core(l *scheduler.Loop) *core.Loop { return seam.Open(l).Core() }

// Start runs body as t, which must be new or come from Reusable. It starts at once, unless another task is running.
func Start(l *scheduler.Loop, t *scheduler.Task, body seam.TaskBody) { seam.Open(l).Start(t, body) }

// Current returns the task that is running on l, or nil in a callback.
func Current(l *scheduler.Loop) *scheduler.Task { return seam.Open(l).Current() }

// Ended returns a task of l on which every await fails. It is safe from any goroutine.
func Ended(l *scheduler.Loop) *scheduler.Task { return seam.Open(l).EndedTask() }

// Expose returns t, and notes that users' code may keep it. It is safe from any goroutine.
func Expose(t *scheduler.Task) *scheduler.Task { return anyLoop.Expose(t) }

// Reusable returns t, which has ended, for another Start, or a new task if t was exposed.
func Reusable(t *scheduler.Task) *scheduler.Task { return anyLoop.Reusable(t) }

// Renew ends the running task's context and, unless the loop is stopping, forgets its cancellation, so
// that it can do another piece of work. If it was exposed, it ends, and its code goes on as the result.
func Renew(t *scheduler.Task) *scheduler.Task { return anyLoop.Renew(t) }

// MayAwait logs and returns an error that says what to do instead, unless the caller is t's own code. It is safe from any goroutine.
func MayAwait(t *scheduler.Task) error { return anyLoop.MayAwait(t) }

// BeginAwait is MayAwait that also fails if t was cancelled.
func BeginAwait(t *scheduler.Task) error { return anyLoop.BeginAwait(t) }

// Suspend parks t until Wake or its cancellation. Wake-ups may be spurious.
func Suspend(t *scheduler.Task) error { return anyLoop.Suspend(t) }

// SuspendInQueue is Suspend for a wait that metrics count as queueing.
func SuspendInQueue(t *scheduler.Task) error { return anyLoop.SuspendInQueue(t) }

// Park is Suspend for a wait that cancellation must not cut short. The caller must be t's own code.
func Park(t *scheduler.Task) { anyLoop.Park(t) }

// NextTurn suspends t until the rest of this turn has run.
func NextTurn(t *scheduler.Task) error { return anyLoop.NextTurn(t) }

// Wake resumes t in a microtask, if it has not ended.
func Wake(t *scheduler.Task) { anyLoop.Wake(t) }

// Cancel makes t's awaits fail with cause.
func Cancel(t *scheduler.Task, cause error) { anyLoop.Cancel(t, cause) }

// Cancelled returns why t was cancelled, even inside a With that hides it from awaits.
func Cancelled(t *scheduler.Task) error { return anyLoop.Cancelled(t) }

// SetUnwanted notes, until t ends, whether its result may be wanted by nobody. Such a task gives up its place in a queue.
func SetUnwanted(t *scheduler.Task, unwanted bool) { anyLoop.SetUnwanted(t, unwanted) }

// Unwanted returns what SetUnwanted noted, except during clean-up, which must go on.
func Unwanted(t *scheduler.Task) bool { return anyLoop.Unwanted(t) }

// SetLabel names the work of t, which is running, in stall reports from now on.
func SetLabel(t *scheduler.Task, label *string) { anyLoop.SetLabel(t, label) }

// SetTimeline has t's waits noted in timeline, whenever that is open.
func SetTimeline(t *scheduler.Task, timeline *metrics.Timeline) { anyLoop.SetTimeline(t, timeline) }

// SetAccount charges t's work from now on to account, which may be nil. So is that of the tasks that t starts.
func SetAccount(t *scheduler.Task, account *usage.Account) { anyLoop.SetAccount(t, account) }

// Account returns what t's work is charged to, or nil.
func Account(t *scheduler.Task) *usage.Account { return anyLoop.Account(t) }

// Crash describes the result of recover as a [*scheduler.PanicError], in a deferred function on any goroutine.
func Crash(recovered any) error { return anyLoop.Crash(recovered) }

// SettleFor calls settle, whose futures ctx owns: a failure that nobody observes is reported with its values, unless its end caused that.
func SettleFor(ctx context.Context, l *scheduler.Loop, settle func()) {
	seam.Open(l).SettleFor(ctx, settle)
}

// CarryOn is [scheduler.OffloadTo] for work that has begun, which a full queue must not break off. Only ctx cancels it.
func CarryOn(ctx context.Context, t *scheduler.Task, pool *scheduler.Pool, fn func() error) error {
	return anyLoop.CarryOn(ctx, t, pool, fn)
}

// FilePool returns the pool for calls on files, each of which holds a thread. It is safe from any goroutine.
func FilePool(l *scheduler.Loop) *scheduler.Pool { return seam.Open(l).FilePool() }

// NewBlockingPool returns a pool of this size for SetBlockingPool, or the one that the environment has sized.
func NewBlockingPool(l *scheduler.Loop, size int) *scheduler.Pool {
	return seam.Open(l).NewBlockingPool(size)
}

// SetBlockingPool sets the pool that Offload uses on l.
func SetBlockingPool(l *scheduler.Loop, pool *scheduler.Pool) { seam.Open(l).SetBlockingPool(pool) }
