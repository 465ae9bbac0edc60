package scheduler

import (
	"cmp"
	"context"
)

// Go starts fn as a task, in a microtask, and returns its result as a future.
// The task is cancelled when ctx ends, and keeps the loop alive until it
// returns. A panic in fn is logged and fails the future with a [*PanicError].
func Go[T any](ctx context.Context, l *Loop, fn func(*Task) (T, error)) *Future[T] {
	g := &goTask[T]{fn: fn, future: Future[T]{loop: l}}
	g.start(ctx)
	return &g.future
}

func (g *goTask[T]) start(ctx context.Context) {
	l := g.future.loop
	if !l.core.OnLoop() {
		l.core.Forward(func() { g.start(ctx) })
		return
	}
	l.prepareTask(&g.task, g)
	g.task.exposed.Store(true)
	g.task.values = ctx
	if g.task.record != nil {
		g.future.outcome = &outcome{record: g.task.record}
	}
	if ctx.Done() != nil {
		// Watch the context that Err reads, not its parent: woken by the parent,
		// the task could find its own still live, and sleep on.
		g.task.scope = g.task.Context()
		g.unwatch = g.task.watch(g.task.scope)
	}
	g.task.wake()
}

type goTask[T any] struct {
	task    Task
	future  Future[T]
	fn      func(*Task) (T, error)
	unwatch func() bool
	value   T
	err     error
}

func (g *goTask[T]) Run() {
	if g.unwatch != nil {
		defer g.unwatch() // before the task's end cancels the context
		defer g.task.keepCancellation()
	}
	g.value, g.err = g.fn(&g.task)
}

func (g *goTask[T]) Ended(crash error) {
	if crash != nil {
		g.task.loop.report(g.task.values, g.task.crash)
	}
	if err := cmp.Or(crash, g.err); err != nil {
		g.task.loop.settleFor(cmp.Or(g.task.values, context.Background()), func() { g.future.settle(g.value, err) })
		return
	}
	g.future.settle(g.value, nil)
}
