package scheduler

import (
	"cmp"
	"context"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/metrics"
)

// plumbing is what the packages above need from a loop, and users do not. They
// reach it through seam.Open. Methods are loop-only unless they say otherwise.
type plumbing struct{ loop *Loop }

// SetPoller joins I/O to the loop, before it runs.
func (p *plumbing) SetPoller(poller seam.Poller) { p.loop.poller = poller }

// Call runs r as a phase callback, followed by its ticks and microtasks.
func (p *plumbing) Call(r seam.Runner) { p.loop.call(job{run: r}) }

// Invoke runs r inside the current callback, and logs a panic in it.
func (p *plumbing) Invoke(r seam.Runner) { p.loop.invoke(job{run: r}) }

// Pend queues r for the pending phase.
func (p *plumbing) Pend(r seam.Runner) { p.loop.pending.Push(p.loop.job(r)) }

// Closing queues r for the close phase.
func (p *plumbing) Closing(r seam.Runner) { p.loop.closing = append(p.loop.closing, p.loop.job(r)) }

// Ref changes the count of handles that keep the loop alive.
func (p *plumbing) Ref(delta int) { p.loop.refs += delta }

// Stopped returns why the loop was cancelled, or nil.
func (p *plumbing) Stopped() error { return p.loop.stopped }

// Reserve promises one result from another goroutine. The loop waits for it even
// when cancelled, and always has room. Call deliver exactly once, from anywhere;
// its function runs in the poll phase with the context values of this call.
func (p *plumbing) Reserve() (deliver func(func())) { return p.loop.reserve() }

// Deliver is Post without the limit, for senders that bound themselves. It is
// safe from any goroutine, and reports false once the loop has ended.
func (p *plumbing) Deliver(r seam.Runner) bool { return p.loop.deliver(job{run: r}) }

// Rouse makes a sleeping loop turn once. It is safe from any goroutine.
func (p *plumbing) Rouse() { p.loop.rouse() }

// Clock reads the time since the loop was made.
func (p *plumbing) Clock() time.Duration { return p.loop.clock() }

// Now returns the clock's last reading, which is at most a turn old.
func (p *plumbing) Now() time.Duration { return p.loop.now }

// Recently returns a reading from the last callback or this one.
func (p *plumbing) Recently() time.Duration { return p.loop.recently() }

// Busy returns how long the loop has gone without polling. It is safe from any goroutine.
func (p *plumbing) Busy() time.Duration {
	since := p.loop.busySince.Load()
	if since == asleep {
		return 0
	}
	return time.Since(p.loop.epoch) - time.Duration(since)
}

// Meter returns the loop's meter. It is safe from any goroutine.
func (p *plumbing) Meter() *metrics.LoopMeter { return &p.loop.meter }

// SetRoute names the request that t, which is running, serves from now on.
func (p *plumbing) SetRoute(t *Task, pattern *string) {
	if t.route != pattern {
		t.route = pattern
		p.loop.meter.SetRoute(pattern)
	}
}

// SetTimeline has t's waits noted in timeline, whenever that is open.
func (*plumbing) SetTimeline(t *Task, timeline *metrics.Timeline) { t.timeline = timeline }

// WatchLag sets the length from which a turn is slow.
func (p *plumbing) WatchLag(limit time.Duration) { p.loop.lag.limit = limit }

// Overloaded reports whether new work has waited past that limit, and turns have been slow for a second.
func (p *plumbing) Overloaded() bool {
	l := p.loop
	if l.now-l.lag.countedTo < sustainedLag && l.lag.level > 0 {
		l.clock() // worth its cost only now
	}
	return l.lag.overloaded(l.now)
}

// Ledger returns the loop's part of the memory budget.
func (p *plumbing) Ledger() *budget.Ledger { return &p.loop.ledger }

// Evicted is for the ledger. It logs later, as its caller may be in the middle of a write.
func (p *plumbing) Evicted() {
	p.Pend(seam.Func(func() {
		p.loop.log.Warn("the memory budget is exhausted: aborting holders that have stalled, or that cannot fit", "budget", budget.Limit())
	}))
}

// After returns the clock reading that lies d ahead.
func (p *plumbing) After(d time.Duration) time.Duration { return p.loop.clock() + min(d, longestDelay) }

// ArmBy makes sure that t runs r no later than due. A timer that is set for
// earlier stays as it is. It does not keep the loop alive.
func (p *plumbing) ArmBy(t *timerwheel.Timer, due time.Duration, r seam.Runner) {
	if tick := tickAt(due); !t.Armed() || tick < t.Tick() {
		p.loop.timers.Set(t, tick, r)
	}
}

// Disarm cancels t, if it is armed.
func (p *plumbing) Disarm(t *timerwheel.Timer) { p.loop.timers.Remove(t) }

// Start runs body as the task t, which must be new or come from Reusable.
// It starts at once, unless another task is running.
func (p *plumbing) Start(t *Task, body seam.TaskBody) {
	if p.loop.prepareTask(t, body); p.loop.current == nil {
		t.resume()
	} else {
		t.wake()
	}
}

// Suspend parks t until Wake or cancellation. Wake-ups may be spurious.
func (*plumbing) Suspend(t *Task) error { return t.suspend() }

// SuspendInQueue is Suspend in a wait for a permit.
func (*plumbing) SuspendInQueue(t *Task) error { return t.suspendFor(metrics.Queue) }

// Park is Suspend for a wait that cancellation must not cut short. The caller must be t's own code.
func (*plumbing) Park(t *Task) { t.park(metrics.Dependency) }

// CarryOn is OffloadTo for work that has begun, which a full queue must not break off. Only ctx cancels it.
func (*plumbing) CarryOn(ctx context.Context, t *Task, pool *Pool, fn func() error) error {
	if err := t.mayAwait(); err != nil {
		return err
	}
	return t.awaitPool(ctx, cmp.Or(pool, t.loop.pools.blocking), "stream", fn)
}

// SetDeserted notes, until t ends, whether the client whom it serves may have left.
func (*plumbing) SetDeserted(t *Task, deserted bool) {
	if t.deserted = deserted; deserted {
		t.wake()
	}
}

// Deserted returns what SetDeserted noted, except during clean-up, which must go on.
func (*plumbing) Deserted(t *Task) bool { return t.deserted && !t.shielded }

// NextTurn suspends t until the rest of this turn has run.
func (*plumbing) NextTurn(t *Task) error { return t.nextTurn() }

// Wake resumes t in a microtask, if it has not ended.
func (*plumbing) Wake(t *Task) { t.wake() }

// Cancel makes t's awaits fail with cause.
func (*plumbing) Cancel(t *Task, cause error) { t.cancel(cause) }

// Crash describes the result of recover, in a deferred function on any goroutine.
func (*plumbing) Crash(recovered any) error { return newPanicError(recovered) }
