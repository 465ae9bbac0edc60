package backpressure

import (
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// taskGroup is the tasks that work for a stage. They are cancelled with the task that made it.
type taskGroup struct {
	loop    *scheduler.Loop
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running int
	left    cond.Signal
}

func newTaskGroup(t *scheduler.Task) *taskGroup {
	g := &taskGroup{loop: t.Loop()}
	g.ctx, g.cancel = context.WithCancelCause(t.Context())
	return g
}

// start runs work as a task, and then gives done its error or panic.
func (g *taskGroup) start(work func(*scheduler.Task) error, done func(error)) {
	g.running++
	scheduler.Go(g.ctx, g.loop, func(t *scheduler.Task) (struct{}, error) {
		return struct{}{}, work(t)
	}).OnSettled(func(_ struct{}, err error) {
		g.running--
		g.left.Wake()
		done(failure(err))
	})
}

// join waits even if t is cancelled, so that nothing the group uses is released under it.
func (g *taskGroup) join(t *scheduler.Task) {
	g.left.Outlast(t, func() bool { return g.running == 0 })
	g.cancel(nil)
}

// whenDone calls fn on l once ctx has ended, unless stop is called first.
func whenDone(ctx context.Context, l *scheduler.Loop, fn func()) (stop func() bool) {
	return context.AfterFunc(ctx, func() { tasks.Core(l).Deliver(seam.Func(fn)) })
}
