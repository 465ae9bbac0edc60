package scheduler

import (
	"context"
	"testing"
	"time"
)

func TestCancellationEndsThisAwaitAndEveryLaterOne(t *testing.T) {
	for name, await := range map[string]func(*rig, *Task) error{
		"sleep":  func(_ *rig, task *Task) error { return task.Sleep(time.Hour) },
		"future": func(r *rig, task *Task) error { _, err := never(r).Await(task); return err },
	} {
		t.Run(name, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				ctx, cancel := context.WithCancelCause(r.t.Context())
				time.AfterFunc(5*ms, func() { cancel(errBoom) })
				r.spawn(ctx, func(task *Task) {
					for _, err := range []error{await(r, task), await(r, task), task.Sleep(0), task.Err()} {
						r.expectErr(err, context.Canceled, errBoom)
					}
				})
				r.run()
				r.stamp("end")
				r.expectTrace("end@5ms")
			})
		})
	}
}

// staggered is a context that tells its children of its end one at a time, a
// millisecond apart. Standard contexts do so too, only faster and in any order.
type staggered struct {
	context.Context
	children []func()
}

func (*staggered) Value(any) any { return nil }

func (c *staggered) AfterFunc(fn func()) (stop func() bool) {
	c.children = append(c.children, fn)
	return func() bool { return true }
}

func TestCancellationIsNotLostWhileItSpreads(t *testing.T) {
	onLoop(t, func(r *rig) {
		parent, cancel := context.WithCancel(r.t.Context())
		ctx := &staggered{Context: parent}
		r.spawn(ctx, func(task *Task) {
			r.expectErr(task.Sleep(time.Hour), context.Canceled)
			r.note(time.Since(r.epoch) < time.Hour)
		})
		r.SetImmediate(func() {
			cancel()
			for i, tell := range ctx.children {
				time.AfterFunc(time.Duration(i+1)*ms, tell)
			}
		})
		r.expect("true")
	})
}

func TestTaskContextEndsWithTheTask(t *testing.T) {
	onLoop(t, func(r *rig) {
		var early context.Context
		var late *Task
		r.spawn(context.Background(), func(task *Task) { early = task.Context(); r.note(early.Err()) })
		r.spawn(context.Background(), func(task *Task) { late = task })
		r.expect("<nil>")
		r.expectErr(early.Err(), context.Canceled)
		r.expectErr(late.Context().Err(), context.Canceled)
	})
}

func TestWithLimitsADeadlineAndValuesToPartOfATask(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.spawn(labelled(r.t.Context(), "outer"), func(task *Task) {
			labels := func() { r.stamp(labelOf(task.Context()) + "/" + labelOf(r.Context())) }
			ctx, cancel := context.WithTimeout(labelled(task.Context(), "inner"), 5*ms)
			defer cancel()
			r.expectErr(task.With(ctx, func() error {
				defer labels()
				return task.Sleep(time.Hour)
			}), context.DeadlineExceeded)
			labels()
			r.stamp(task.Sleep(ms))
		})
		r.expect("inner/inner@5ms outer/outer@5ms <nil>@6ms")
	})
}

func TestOuterCancellationReachesIntoWith(t *testing.T) {
	onLoop(t, func(r *rig) {
		ctx, cancel := context.WithTimeout(r.t.Context(), 5*ms)
		defer cancel()
		r.spawn(ctx, func(task *Task) {
			inner, cancel := context.WithCancel(task.Context())
			defer cancel()
			r.expectErr(task.With(inner, func() error { return task.Sleep(time.Hour) }), context.DeadlineExceeded)
			r.stamp(task.Err())
		})
		r.expect("context deadline exceeded@5ms")
	})
}

func TestValuesButNotCancellationFollowWork(t *testing.T) {
	for name, schedule := range schedulers {
		t.Run(name, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				seen := map[string]string{}
				for _, label := range []string{"a", "b"} {
					ctx, cancel := context.WithCancel(labelled(r.t.Context(), label))
					r.spawn(ctx, func(*Task) {
						defer cancel()
						schedule(r, func() {
							schedule(r, func() {
								seen[label] = labelOf(r.Context())
								r.expectErr(r.Context().Err(), nil)
							})
						})
					})
				}
				r.SetTimeout(9*ms, func() { r.note(seen); r.note("unrelated:" + labelOf(r.Context())) })
				r.expect("map[a:a b:b] unrelated:")
			})
		})
	}
}

func TestReactionSeesTheValuesOfItsSubscriberNotItsSettler(t *testing.T) {
	onLoop(t, func(r *rig) {
		f, settle := NewFuture[int](r.Loop)
		r.spawn(labelled(r.t.Context(), "subscriber"), func(task *Task) {
			f.Finally(func() { r.note(labelOf(r.Context())) })
			_, _ = f.Await(task)
			r.note(labelOf(r.Context()))
		})
		r.spawn(labelled(r.t.Context(), "settler"), func(*Task) { settle(0, nil) })
		r.expect("subscriber subscriber")
	})
}

func TestErrStillGivesTheCancellationOnceTheTaskHasEnded(t *testing.T) {
	onLoop(t, func(r *rig) {
		ctx, cancel := context.WithTimeoutCause(r.t.Context(), ms, errBoom)
		defer cancel()
		var cancelled, finished *Task
		r.spawn(ctx, func(task *Task) { cancelled = task; r.expectErr(task.Sleep(time.Hour), errBoom) })
		r.spawn(ctx, func(task *Task) { finished = task })
		r.run()
		r.expectErr(cancelled.Err(), context.DeadlineExceeded, errBoom)
		r.expectErr(finished.Err(), nil)
	})
}
