package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/coro"
	"github.com/rota/rota/internal/list"
	"github.com/rota/rota/internal/resource"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/internal/vitals"
	"github.com/rota/rota/internal/wheel"
)

// Task is straight-line code on a loop. A call that takes or belongs to a task
// may await: it suspends the task, and the loop serves others meanwhile. Once
// the task is cancelled, awaits return an error that matches
// [context.Canceled] or [context.DeadlineExceeded].
//
// Only the task's own code may await on it, and only until the task ends.
type Task struct {
	loop  *Loop
	node  list.Node[*Task]
	body  seam.TaskBody
	coro  *coro.Coro
	crash *PanicError
	woken bool // a resume is queued
	alarm wheel.Timer

	place    list.Node[*Task] // among the sliced jobs
	untimed  int32            // checkpoints that may pass without a look at the clock
	deserted bool

	route    *string          // of the request that it serves, or nil
	timeline *vitals.Timeline // of that request; may be nil
	record   *resource.Record

	values    context.Context // what callbacks scheduled from here inherit; may be nil
	ctx       context.Context // made on first use
	cancelCtx context.CancelCauseFunc
	err       error
}

// Loop returns the loop that the task runs on.
func (t *Task) Loop() *Loop { return t.loop }

// Context returns the task's context, which any goroutine may keep and use. It
// is cancelled when the task is cancelled or ends.
func (t *Task) Context() context.Context {
	if t.ctx == nil {
		t.ctx, t.cancelCtx = context.WithCancelCause(cmp.Or(t.values, context.Background()))
		if t.err != nil || !t.node.Linked() {
			t.cancelCtx(t.err)
		}
	}
	return t.ctx
}

// Err returns why the task was cancelled, or nil.
func (t *Task) Err() error {
	if t.err == nil && t.ctx != nil && t.ctx.Err() != nil {
		return matching(t.ctx.Err(), context.Cause(t.ctx))
	}
	return t.err
}

// With calls fn with ctx as the task's context, to give part of a task a
// deadline or further values. Derive ctx from [Task.Context].
func (t *Task) With(ctx context.Context, fn func() error) error {
	t.mustBeRunning()
	outer, outerValues := t.Context(), t.values
	unwatch := t.watch(ctx)
	defer func() {
		unwatch()
		t.ctx, t.values, t.loop.values = outer, outerValues, outerValues
	}()
	t.ctx, t.values, t.loop.values = ctx, ctx, ctx
	return fn()
}

// Sleep awaits the passing of d. It returns early, with an error, if the task is cancelled.
// If d is not positive, it awaits the next turn.
func (t *Task) Sleep(d time.Duration) error {
	t.mustBeRunning()
	if d <= 0 {
		return t.nextTurn()
	}
	t.setAlarm(d)
	defer t.loop.timers.Remove(&t.alarm)
	for t.alarm.Armed() {
		if err := t.suspend(); err != nil {
			return err
		}
	}
	return nil
}

func (t *Task) setAlarm(d time.Duration) {
	t.loop.timers.Set(&t.alarm, tickAt(t.loop.clock()+min(d, longestDelay)), (*taskWake)(t))
}

// nextTurn lets the rest of this turn run first.
func (t *Task) nextTurn() error {
	t.mustBeRunning()
	if err := t.Err(); err != nil {
		return err
	}
	l := t.loop
	l.yielded.Push(job{run: (*taskWake)(t)})
	for turn := l.turns; l.turns == turn; {
		if err := t.suspend(); err != nil {
			return err
		}
	}
	return nil
}

// suspend parks the task until it is woken or cancelled. Wake-ups may be
// spurious, so callers wait in a loop around their own condition; in return,
// nobody has to revoke a wake-up that is already on its way.
func (t *Task) suspend() error { return t.suspendFor(vitals.Dependency) }

func (t *Task) suspendFor(awaited vitals.Activity) error {
	t.mustBeRunning()
	if err := t.Err(); err != nil {
		return err
	}
	t.park(awaited)
	return t.Err()
}

// park is suspend that waits for a wake-up even if the task is cancelled.
func (t *Task) park(awaited vitals.Activity) {
	if t.untimed = 0; !t.timeline.Open() {
		t.coro.Yield()
		return
	}
	l, next := t.loop, vitals.Running
	t.timeline.Wait(l.meter.Route(), awaited, l.clock())
	if t.coro.Yield(); l.slices.until != 0 {
		next = vitals.Compute
	}
	t.timeline.Resume(next, l.recently())
}

// wake always goes through the queue: resuming at once could re-enter a task
// that is further up the stack.
func (t *Task) wake() {
	if !t.woken && t.node.Linked() {
		t.woken = true
		t.loop.micro.tasks.Push(job{run: (*taskResume)(t)})
	}
}

func (t *Task) cancel(cause error) {
	if t.err != nil {
		return
	}
	t.err, t.untimed = matching(context.Canceled, cmp.Or(cause, context.Canceled)), 0
	if t.cancelCtx != nil {
		t.cancelCtx(cause)
	}
	t.wake()
}

func (t *Task) watch(ctx context.Context) (unwatch func() bool) {
	l := t.loop
	return context.AfterFunc(ctx, func() { l.deliver(job{run: (*taskWake)(t)}) })
}

// endContext cancels the context that was handed out, so that the next is a new one.
func (t *Task) endContext() {
	if t.cancelCtx != nil {
		t.cancelCtx(nil)
		t.ctx, t.cancelCtx = nil, nil
	}
}

func (t *Task) mustBeRunning() {
	if t.loop == nil || t.loop.insiders != nil || t.loop.current != t {
		t.checkRunning()
	}
}

// checkRunning is apart, so that its caller can be inlined.
func (t *Task) checkRunning() {
	if t.loop != nil {
		t.loop.mustBeOnLoop()
	}
	if t.loop == nil || t.loop.current != t {
		panic("scheduler: await outside the task: a callback, another task or another goroutine cannot await on it")
	}
}

// matching returns an error that errors.Is matches with both kind and cause.
func matching(kind, cause error) error {
	if errors.Is(cause, kind) {
		return cause
	}
	return fmt.Errorf("%w: %w", kind, cause)
}
