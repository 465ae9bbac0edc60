package backpressure

import (
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/scheduler"
)

// crew is the tasks that work for a stage. They are cancelled with the task that made it.
type crew struct {
	loop    *scheduler.Loop
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running int
	left    cond.Signal
}

func newCrew(t *scheduler.Task) *crew {
	c := &crew{loop: t.Loop()}
	c.ctx, c.cancel = context.WithCancelCause(t.Context())
	return c
}

// start runs work as a task, and then gives done its error or panic.
func (c *crew) start(work func(*scheduler.Task) error, done func(error)) {
	c.running++
	scheduler.Go(c.ctx, c.loop, func(t *scheduler.Task) (struct{}, error) {
		return struct{}{}, work(t)
	}).OnSettled(func(_ struct{}, err error) {
		c.running--
		c.left.Wake()
		done(failure(err))
	})
}

// join waits even if t is cancelled, so that nothing the crew uses is released under it.
func (c *crew) join(t *scheduler.Task) {
	c.left.Outlast(t, func() bool { return c.running == 0 })
	c.cancel(nil)
}

// whenDone calls fn on l once ctx has ended, unless stop is called first.
func whenDone(ctx context.Context, l *scheduler.Loop, fn func()) (stop func() bool) {
	return context.AfterFunc(ctx, func() { seam.Open(l).Deliver(seam.Func(fn)) })
}
