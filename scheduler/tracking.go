package scheduler

// What the loop does for its tracker, kept apart from the code that it follows.

import (
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/tracking"
)

type trackerDoor = seam.Door[trackerPlumbing] //nolint:unused // reached through seam.Open

// trackerPlumbing leads package looptest from any kind of loop to the one inside it.
type trackerPlumbing struct{ Loop *Loop }

// Resources returns the loop's tracker, which is nil unless Track was called.
func (p *plumbing) Resources() *tracking.Tracker { return p.loop.resources }

func (l *Loop) startTracking() {
	l.inbox.resources.Store(l.resources)
	if l.started.Load() {
		l.resources.BindUntilClosed() // the caller, who may be a task
	}
	l.micro.ticks.Push(job{run: seam.Func(l.resources.BindUntilClosed)})
	for _, t := range l.tasks.Values() {
		t.record = l.resources.Adopt(tracking.Task)
	}
	l.reconcileTracking()
}

func (l *Loop) reconcileTracking() {
	if l.resources != nil {
		l.resources.Reconcile(l.refs, l.reserved)
	}
}

// stopTracking comes before a stop cancels the tasks, which would hide that they were left running.
func (l *Loop) stopTracking() {
	if l.resources == nil {
		return
	}
	l.resources.Stop()
	for _, t := range l.tasks.Values() {
		if t.Err() == nil {
			t.record.Abandon()
		}
	}
}

func (l *Loop) closeTracking() {
	if l.resources != nil {
		l.resources.Close()
	}
}

func (l *Loop) contain(hook func()) {
	defer func() {
		if v := recover(); v != nil {
			l.report(l.values, newPanicError(v))
		}
	}()
	hook()
}

// track follows a change of h. Each spell of activity is a resource of its own.
func (h *handle) track() {
	if !h.active {
		ended := h.record
		h.record = nil // first, as a hook may revive h
		ended.End()
		return
	}
	if h.record == nil {
		h.loop.resources.BeginIn(&h.record, h.kind, !h.unref)
		return
	}
	h.record.Keep(!h.unref)
}

func (l *Loop) postTracked(resources *tracking.Tracker, fn seam.Runner) error {
	record := resources.BeginAnywhere(tracking.Post)
	err := l.post(record.Last(fn))
	if err != nil {
		record.EndAnywhere()
	}
	return err
}

// trackReaction makes a reaction a callback of the future that is settling, or else a microtask.
func (l *Loop) trackReaction(reaction seam.Runner, future *fate) seam.Runner {
	if _, isAwait := reaction.(*taskResume); isAwait { // which counts as the task's
		return reaction
	}
	if future != nil && future.unsettled {
		return future.record.Wrap(reaction)
	}
	return l.resources.Once(tracking.Microtask, reaction)
}
