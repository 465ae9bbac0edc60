package scheduler

import (
	"context"
	"slices"
)

// handle is what timers, immediates and watchers share: while active and
// referenced, it keeps its loop running.
type handle struct {
	loop          *Loop
	fn            func()
	values        context.Context
	active, unref bool
}

func (l *Loop) handle(fn func()) handle {
	return handle{loop: l, fn: callback(fn), values: l.values}
}

// Ref undoes Unref.
func (h *handle) Ref() { h.set(h.active, false) }

// Unref lets the loop end without waiting for this callback. It still runs
// while something else keeps the loop alive.
func (h *handle) Unref() { h.set(h.active, true) }

func (h *handle) setActive(active bool) (was bool) {
	was = h.active
	h.set(active, h.unref)
	return was
}

func (h *handle) set(active, unref bool) {
	if h.active && !h.unref {
		h.loop.refs--
	}
	if h.active, h.unref = active, unref; active && !unref {
		h.loop.refs++
	}
}

// handleCall keeps a Run method out of the public types that embed handle.
type handleCall handle

func (h *handleCall) Run() { h.fn() }

func (h *handle) call() { h.loop.call(job{(*handleCall)(h), h.values}) }

// Immediate is a callback waiting for the check phase.
type Immediate struct{ handle }

// SetImmediate runs fn in the next check phase to begin.
func (l *Loop) SetImmediate(fn func()) *Immediate {
	im := &Immediate{l.handle(fn)}
	im.setActive(true)
	l.immediates.Push(im)
	return im
}

// Stop cancels the callback, and reports whether it was still to run.
func (im *Immediate) Stop() bool { return im.setActive(false) }

func (l *Loop) runImmediates() {
	for range l.immediates.Len() {
		if im := l.immediates.Pop(); im.setActive(false) {
			im.call()
		}
	}
}

// Watcher is a callback that runs on every turn until it is stopped.
type Watcher struct {
	handle
	phase *watchers
}

// OnIdle runs fn on every turn, before the prepare watchers. While an idle
// watcher is active the loop never sleeps.
func (l *Loop) OnIdle(fn func()) *Watcher { return l.idle.add(l.handle(fn)) }

// OnPrepare runs fn on every turn, just before the poll.
func (l *Loop) OnPrepare(fn func()) *Watcher { return l.prepare.add(l.handle(fn)) }

// OnCheck runs fn on every turn, after the immediates.
func (l *Loop) OnCheck(fn func()) *Watcher { return l.check.add(l.handle(fn)) }

// Stop ends the watcher, and reports whether it was active.
func (w *Watcher) Stop() bool {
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

func (ws *watchers) add(h handle) *Watcher {
	w := &Watcher{h, ws}
	w.setActive(true)
	ws.all = append(ws.all, w)
	ws.active++
	return w
}

func (ws *watchers) run() {
	for _, w := range ws.all {
		if w.active {
			w.call()
		}
	}
	if ws.active < len(ws.all) {
		ws.all = slices.DeleteFunc(ws.all, func(w *Watcher) bool { return !w.active })
	}
}
