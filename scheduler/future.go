package scheduler

import (
	"github.com/rota/rota/internal/list"
	"github.com/rota/rota/internal/seam"
)

// Future is a value or an error that arrives later. It belongs to one loop.
// Reactions to it always run as microtasks, in the order they were added, never
// inside the call that added them or that settled it.
type Future[T any] struct {
	loop      *Loop
	reactions list.List[job]
	value     T
	err       error
	settled   bool
}

// NewFuture returns an unsettled future and the function that settles it, of
// which only the first call counts. From another goroutine, call that through [Loop.Post].
func NewFuture[T any](l *Loop) (f *Future[T], settle func(T, error)) {
	f = &Future[T]{loop: l}
	return f, f.settle
}

// Resolved returns a future that already holds value.
func Resolved[T any](l *Loop, value T) *Future[T] {
	return &Future[T]{loop: l, value: value, settled: true}
}

// Rejected returns a future that has already failed with err.
func Rejected[T any](l *Loop, err error) *Future[T] {
	return &Future[T]{loop: l, err: err, settled: true}
}

// OnSettled calls fn with the result, exactly once.
func (f *Future[T]) OnSettled(fn func(T, error)) { f.subscribe(fn) }

// Await suspends t until the future settles. If t is cancelled first, Await
// returns that error, and the work behind the future carries on.
func (f *Future[T]) Await(t *Task) (T, error) {
	if t.mustBeRunning(); t.loop != f.loop {
		panic("scheduler: a task awaited a future of another loop")
	}
	reaction := f.react((*taskResume)(t))
	defer f.reactions.Remove(reaction)
	for {
		if err := t.suspend(); err != nil {
			var zero T
			return zero, err
		}
		if f.settled {
			return f.value, f.err
		}
	}
}

func (f *Future[T]) settle(value T, err error) {
	if f.settled {
		return
	}
	f.value, f.err, f.settled = value, err, true
	for f.reactions.Front() != nil {
		f.loop.micro.tasks.Push(f.reactions.PopFront().Value)
	}
}

func (f *Future[T]) fail(err error) {
	var zero T
	f.settle(zero, err)
}

func (f *Future[T]) subscribe(fn func(T, error)) *list.Node[job] {
	return f.react(seam.Func(func() { fn(f.value, f.err) }))
}

// react returns the reaction's place, so that one who loses interest can leave
// and a long-lived future does not collect them.
func (f *Future[T]) react(r seam.Runner) *list.Node[job] {
	reaction := &list.Node[job]{Value: f.loop.job(r)}
	if f.settled {
		f.loop.micro.tasks.Push(reaction.Value)
	} else {
		f.reactions.PushBack(reaction)
	}
	return reaction
}
