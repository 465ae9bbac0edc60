package scheduler

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/tracking"
)

// handle is what timers, immediates and watchers share: while active and
// referenced, it keeps its loop running.
type handle struct {
	loop          *Loop
	fn            func()
	values        context.Context
	record        *tracking.Record
	kind          tracking.Kind
	active, unref bool
}

func (l *Loop) handle(kind tracking.Kind, fn func()) handle {
	h := handle{loop: l, fn: callback(fn), kind: kind}
	if l.core.OnLoop() {
		h.values = l.core.Values
	}
	return h
}

// Ref undoes Unref.
func (h *handle) Ref() { h.setUnref(false) }

// Unref lets the loop end without waiting for this callback. It still runs
// while something else keeps the loop alive.
func (h *handle) Unref() { h.setUnref(true) }

func (h *handle) setUnref(unref bool) {
	if !h.loop.core.OnLoop() {
		h.loop.core.Forward(func() { h.setUnref(unref) })
		return
	}
	h.set(h.active, unref)
}

func (h *handle) setActive(active bool) (was bool) {
	was = h.active
	h.set(active, h.unref)
	return was
}

func (h *handle) set(active, unref bool) {
	if h.active && !h.unref {
		h.loop.core.Ref(-1)
	}
	h.active, h.unref = active, unref
	if active && !unref {
		h.loop.core.Ref(1)
	}
	if h.loop.core.Resources() != nil {
		h.track()
	}
}

// handleCall keeps a Run method out of the public types that embed handle.
type handleCall handle

func (h *handleCall) Run() { h.fn() }

func (h *handle) job() core.Job {
	return core.Job{Run: h.record.Wrap((*handleCall)(h)), Values: h.values}
}

// queuedChange is the latest start or stop from another goroutine. A later one, from anywhere, takes its place.
type queuedChange struct{ latest atomic.Pointer[change] }

type change struct{ starts bool }

func (q *queuedChange) forward(l *Loop, starts bool, apply func()) {
	c := &change{starts}
	q.latest.Store(c)
	l.core.Forward(func() {
		if q.latest.CompareAndSwap(c, nil) {
			apply()
		}
	})
}

// drop reports whether a start was queued.
func (q *queuedChange) drop() bool {
	c := q.latest.Load()
	return c != nil && q.latest.CompareAndSwap(c, nil) && c.starts
}

// Immediate is a callback waiting for the check phase.
type Immediate struct {
	handle
	queued queuedChange
}

// SetImmediate runs fn in the next check phase to begin.
func (l *Loop) SetImmediate(fn func()) *Immediate {
	im := &Immediate{handle: l.handle(tracking.Immediate, fn)}
	if l.core.OnLoop() {
		im.queue()
	} else {
		im.queued.forward(l, true, im.queue)
	}
	return im
}

func (im *Immediate) queue() {
	im.loop.immediates.Push(im)
	im.setActive(true)
}

// Stop cancels the callback, and reports whether it was still to run.
func (im *Immediate) Stop() bool {
	if !im.loop.core.OnLoop() {
		im.queued.forward(im.loop, false, func() { im.setActive(false) })
		return false
	}
	starting := im.queued.drop()
	return im.setActive(false) || starting
}

func (l *Loop) runImmediates() {
	for range l.immediates.Len() {
		if im := l.immediates.Pop(); im.active {
			j := im.job()
			im.setActive(false)
			l.core.CallJob(j)
		}
	}
}

// Watcher is a callback that runs on every turn until it is stopped.
type Watcher struct {
	handle
	phase  *watchers
	queued queuedChange
}

// OnIdle runs fn on every turn, before the prepare watchers. While an idle
// watcher is active the loop never sleeps.
func (l *Loop) OnIdle(fn func()) *Watcher { return l.idle.add(l, fn) }

// OnPrepare runs fn on every turn, just before the poll.
func (l *Loop) OnPrepare(fn func()) *Watcher { return l.prepare.add(l, fn) }

// OnCheck runs fn on every turn, after the immediates.
func (l *Loop) OnCheck(fn func()) *Watcher { return l.check.add(l, fn) }

// Stop ends the watcher, and reports whether it was active.
func (w *Watcher) Stop() bool {
	if !w.loop.core.OnLoop() {
		w.queued.forward(w.loop, false, func() { w.stop() })
		return false
	}
	starting := w.queued.drop()
	return w.stop() || starting
}

func (w *Watcher) stop() bool {
	was := w.setActive(false)
	if was {
		w.phase.active--
	}
	return was
}

type watchers struct {
	all    []*Watcher
	active int
}

func (ws *watchers) add(l *Loop, fn func()) *Watcher {
	w := &Watcher{handle: l.handle(tracking.Watcher, fn), phase: ws}
	if l.core.OnLoop() {
		w.start()
	} else {
		w.queued.forward(l, true, w.start)
	}
	return w
}

func (w *Watcher) start() {
	w.setActive(true)
	w.phase.all = append(w.phase.all, w)
	w.phase.active++
}

func (ws *watchers) run() {
	for _, w := range ws.all {
		if w.active {
			w.loop.core.CallJob(w.job())
		}
	}
	if ws.active < len(ws.all) {
		ws.all = slices.DeleteFunc(ws.all, func(w *Watcher) bool { return !w.active })
	}
}
