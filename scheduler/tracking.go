package scheduler

// What the loop does for its tracker, kept apart from the code that it follows.

import (
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/tracking"
)

type trackerHidden = seam.Hidden[trackerInternals] //nolint:unused // reached through package seam

// trackerInternals leads package looptest from any kind of loop to the one inside it.
type trackerInternals struct{ Loop *Loop }

func (l *Loop) startTracking() {
	if l.started.Load() {
		l.core.Resources().BindUntilClosed() // the caller, who may be a task
	}
	l.core.QueueTick(core.Job{Run: seam.Func(l.core.Resources().BindUntilClosed)})
	for _, t := range l.tasks.Values() {
		t.record = l.core.Resources().Adopt(tracking.Task)
	}
	l.core.ReconcileTracking()
}

// stopTracking comes before a stop cancels the tasks, which would hide that they were left running.
func (l *Loop) stopTracking() {
	if l.core.Resources() == nil {
		return
	}
	l.core.Resources().Stop()
	for _, t := range l.tasks.Values() {
		if t.Err() == nil {
			t.record.Abandon()
		}
	}
}

func (l *Loop) closeTracking() {
	if l.core.Resources() != nil {
		l.core.Resources().Close()
	}
}

func (l *Loop) contain(hook func()) {
	defer func() {
		if v := recover(); v != nil {
			l.reportPanic(l.core.Values, v)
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
		h.loop.core.Resources().BeginIn(&h.record, h.kind, !h.unref)
		return
	}
	h.record.Keep(!h.unref)
}

// trackReaction makes a reaction a callback of the future that is settling, or else a microtask.
func (l *Loop) trackReaction(reaction seam.Runner, future *outcome) seam.Runner {
	if _, isAwait := reaction.(*taskResume); isAwait { // which counts as the task's
		return reaction
	}
	if future != nil && future.unsettled {
		return future.record.Wrap(reaction)
	}
	return l.core.Resources().Once(tracking.Microtask, reaction)
}
