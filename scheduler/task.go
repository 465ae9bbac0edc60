package scheduler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/coro"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/metrics"
)

// Task is straight-line code on a loop. A call that takes or belongs to a task
// may await: it suspends the task, and the loop serves others meanwhile. Once
// the task is cancelled, awaits return an error that matches
// [context.Canceled] or [context.DeadlineExceeded].
//
// Only the task's own code can await on it, and only until the task ends. Anyone else,
// such as another goroutine, gets an error, and the mistake is logged.
type Task struct {
	loop  *Loop
	node  list.Node[*Task]
	body  seam.TaskBody
	coro  *coro.Coro
	crash *PanicError
	woken bool // a resume is queued
	alarm timerwheel.Timer

	place    list.Node[*Task] // among the sliced jobs
	untimed  int32            // checkpoints that may pass without a look at the clock
	unwanted bool             // nobody may want its result, so it does not wait in a queue

	label    *string           // names its work in stall reports; may be nil
	timeline *metrics.Timeline // notes its waits; may be nil
	record   *tracking.Record

	account   *usage.Account // is charged for its work; may be nil
	chargedTo time.Duration

	exposed atomic.Bool // users' code may keep it

	// mu guards the rest against other goroutines. Only ctx and cancelCtx are ever written by one.
	mu        sync.Mutex
	values    context.Context // what callbacks scheduled from here inherit; may be nil
	scope     context.Context // if set, its end is what cancels an await
	ctx       context.Context // made on first use
	cancelCtx context.CancelCauseFunc
	err       error
	shielded  bool // scope does not end with the task's cancellation
	ended     bool
}

// Loop returns the loop that the task runs on. It is safe from any goroutine.
func (t *Task) Loop() *Loop { return t.loop }

// Sleep awaits the passing of d. It returns early, with an error, if the task is cancelled.
// If d is not positive, it awaits the next turn.
func (t *Task) Sleep(d time.Duration) error {
	if err := t.mayAwait(); err != nil {
		return err
	}
	if d <= 0 {
		return t.nextTurn()
	}
	t.setAlarm(d)
	defer t.loop.core.Disarm(&t.alarm)
	for t.alarm.Armed() {
		if err := t.suspend(); err != nil {
			return err
		}
	}
	return nil
}

func (t *Task) setAlarm(d time.Duration) {
	t.loop.core.Arm(&t.alarm, t.loop.core.After(d), (*taskWake)(t))
}

// nextTurn lets the rest of this turn run first.
func (t *Task) nextTurn() error {
	if err := t.beginAwait(); err != nil {
		return err
	}
	l := t.loop
	l.core.PendNextTurn((*taskWake)(t))
	for turn := l.core.Turns(); l.core.Turns() == turn; {
		if err := t.suspend(); err != nil {
			return err
		}
	}
	return nil
}

// suspend parks the task until it is woken or cancelled. Wake-ups may be
// spurious, so callers wait in a loop around their own condition; in return,
// nobody has to revoke a wake-up that is already on its way.
func (t *Task) suspend() error { return t.suspendFor(metrics.Dependency) }

func (t *Task) suspendFor(awaited metrics.Activity) error {
	if err := t.beginAwait(); err != nil {
		return err
	}
	t.park(awaited)
	return t.cancellation()
}

// beginAwait returns why t cannot wait now: the caller is not its own code, or it was cancelled.
func (t *Task) beginAwait() error {
	if err := t.mayAwait(); err != nil {
		return err
	}
	return t.cancellation()
}

// park is suspend that waits for a wake-up even if the task is cancelled.
func (t *Task) park(awaited metrics.Activity) {
	t.untimed = 0
	if !t.timeline.Open() {
		t.coro.Yield()
		return
	}
	l, next := t.loop, metrics.Running
	t.timeline.Wait(l.core.Meter().Label(), awaited, l.core.Clock())
	t.coro.Yield()
	if l.slices.until != 0 {
		next = metrics.Compute
	}
	t.timeline.Resume(next, l.core.Recently())
}

// wake always goes through the queue: resuming at once could re-enter a task
// that is further up the stack.
func (t *Task) wake() {
	if !t.woken && t.node.Linked() {
		t.woken = true
		t.loop.core.QueueMicrotask(core.Job{Run: (*taskResume)(t)})
	}
}
