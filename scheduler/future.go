package scheduler

import (
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
)

// Future is a value or an error that arrives later. It belongs to one loop.
// Reactions to it always run as microtasks, in the order they were added, never
// inside the call that added them or that settled it.
//
// If it fails and nobody ever awaits it or adds a reaction, the error is logged once
// the future has been garbage collected, or when the loop ends. Cancellations are not.
type Future[T any] struct {
	loop      *Loop
	reactions list.List[core.Job]
	value     T
	err       error
	outcome   *outcome
	settled   bool
	observed  bool
	cancelled bool // err is only that
}

func newFuture[T any](l *Loop) *Future[T] {
	f := &Future[T]{loop: l}
	if l.core.OnLoop() && l.core.Resources() != nil {
		f.track()
	}
	return f
}

// NewFuture returns an unsettled future and the function that settles it, of
// which only the first call counts. Any goroutine may call that.
func NewFuture[T any](l *Loop) (f *Future[T], settle func(T, error)) {
	f = newFuture[T](l)
	return f, f.settle
}

// Resolved returns a future that already holds value.
func Resolved[T any](l *Loop, value T) *Future[T] {
	f := newFuture[T](l)
	f.settle(value, nil)
	return f
}

// Rejected returns a future that has already failed with err.
func Rejected[T any](l *Loop, err error) *Future[T] {
	f := newFuture[T](l)
	f.fail(err)
	return f
}

// OnSettled calls fn with the result, exactly once.
func (f *Future[T]) OnSettled(fn func(T, error)) { f.subscribe(fn) }

// Await suspends t until the future settles. If t is cancelled first, Await
// returns that error, and the work behind the future carries on. A task of another loop gets an error.
func (f *Future[T]) Await(t *Task) (T, error) {
	var zero T
	if err := t.mayAwait(); err != nil {
		return zero, err
	}
	if t.loop != f.loop {
		return zero, t.loop.core.LogMistake(errOtherLoop)
	}
	f.observe()
	reaction := f.react((*taskResume)(t))
	defer f.reactions.Remove(reaction)
	for {
		if err := t.suspend(); err != nil {
			return zero, err
		}
		if f.settled {
			return f.value, f.err
		}
	}
}

func (f *Future[T]) settle(value T, err error) {
	if !f.loop.core.OnLoop() {
		f.loop.core.Deliver(seam.Func(func() { f.settle(value, err) }))
		return
	}
	if f.settled {
		return
	}
	f.value, f.err, f.settled = value, err, true
	for f.reactions.Front() != nil {
		f.queue(f.reactions.PopFront().Value)
	}
	if err != nil || f.outcome != nil {
		f.conclude()
	}
}

func (f *Future[T]) queue(reaction core.Job) {
	if f.loop.core.Resources() != nil {
		reaction.Run = f.loop.trackReaction(reaction.Run, f.outcome)
	}
	f.loop.core.QueueMicrotask(reaction)
}

func (f *Future[T]) fail(err error) {
	var zero T
	f.settle(zero, err)
}

func (f *Future[T]) subscribe(fn func(T, error)) *list.Node[core.Job] {
	if !f.loop.core.OnLoop() {
		f.loop.core.Forward(func() { f.subscribe(fn) })
		return new(list.Node[core.Job])
	}
	f.observe()
	return f.react(seam.Func(func() {
		if f.cancelled { // and so is whatever fn passes the error on to
			f.loop.expecting(func() { fn(f.value, f.err) }, f.err)
		} else {
			fn(f.value, f.err)
		}
	}))
}

// tidy calls fn once f has settled. That does not count as observing it.
func (f *Future[T]) tidy(fn func()) {
	if !f.loop.core.OnLoop() {
		f.loop.core.Forward(func() { f.tidy(fn) })
		return
	}
	f.react(seam.Func(fn))
}

// react returns the reaction's place, so that one who loses interest can leave
// and a long-lived future does not collect them.
func (f *Future[T]) react(r seam.Runner) *list.Node[core.Job] {
	reaction := &list.Node[core.Job]{Value: f.loop.core.Job(r)}
	if f.settled {
		f.queue(reaction.Value)
	} else {
		f.reactions.PushBack(reaction)
	}
	return reaction
}
