package scheduler

import (
	"context"
	"testing"
	"time"
)

func TestTasksStartLaterAndInterleaveAtAwaits(t *testing.T) {
	onLoop(t, func(r *rig) {
		child := Go(r.t.Context(), r.Loop, func(task *Task) (int, error) {
			r.stamp("child")
			return 7, task.Sleep(5 * ms)
		})
		stampResult(r, Go(r.t.Context(), r.Loop, func(task *Task) (int, error) {
			r.stamp("parent")
			v, err := child.Await(task)
			return v + 1, err
		}))
		r.SetTimeout(2*ms, r.stamping("timer"))
		r.note("caller")
		r.expect("caller child@0s parent@0s timer@2ms 8@5ms")
	})
}

func TestAwaitOfASettledFutureStillQueues(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.spawn(r.t.Context(), func(task *Task) {
			r.QueueMicrotask(r.noting("earlier"))
			_, err := Rejected[int](r.Loop, errBoom).Await(task)
			r.note(err)
		})
		r.expect("earlier boom")
	})
}

func TestSpuriousWakeUpEndsNoAwait(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.spawn(r.t.Context(), func(task *Task) {
			r.SetInterval(ms, func() { r.inside.Wake(task) }).Unref()
			r.stamp(task.Sleep(5 * ms))
			v, _ := after(r, 5*ms, 7, nil).Await(task)
			r.stamp(v)
		})
		r.expect("<nil>@5ms 7@10ms")
	})
}

func TestZeroSleepLetsTheRestOfTheTurnRun(t *testing.T) {
	for name, before := range map[string]func(*rig, *Task){
		"from the timers phase":  func(r *rig, task *Task) { r.expectErr(task.Sleep(ms), nil) },
		"from the pending phase": func(r *rig, task *Task) { r.expectErr(task.Sleep(0), nil) },
		"with a wake-up on its way": func(r *rig, task *Task) {
			r.expectErr(task.Sleep(0), nil)
			r.inside.Wake(task)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				r.spawn(r.t.Context(), func(task *Task) {
					before(r, task)
					r.post(r.noting("poll"))
					r.SetImmediate(r.noting("check"))
					r.note(task.Sleep(0))
				})
				r.expect("poll check <nil>")
			})
		})
	}
}

type taskFunc struct{ run, ended func() }

func (b taskFunc) Run()        { b.run() }
func (b taskFunc) Ended(error) { b.ended() }

func TestStartedTaskRunsAtOnceUnlessAnotherIsRunning(t *testing.T) {
	onLoop(t, func(r *rig) {
		var outer, inner Task
		r.post(func() {
			r.inside.Start(&outer, taskFunc{func() {
				r.inside.Start(&inner, taskFunc{r.noting("inner"), r.noting("inner-ended")})
				r.note("outer")
			}, r.noting("outer-ended")})
			r.note("caller")
		})
		r.expect("outer outer-ended caller inner inner-ended")
	})
}

func TestRenewedOrRestartedTaskForgetsItsCancellation(t *testing.T) {
	onLoop(t, func(r *rig) {
		var task Task
		second := taskFunc{func() { r.note(task.Sleep(ms)) }, func() {}}
		first := taskFunc{func() {
			old := task.Context()
			r.SetImmediate(func() { r.inside.Cancel(&task, errBoom) })
			r.expectErr(task.Sleep(time.Hour), context.Canceled, errBoom)
			r.inside.Renew(&task)
			r.expectErr(context.Cause(old), errBoom)
			r.note(task.Context().Err())
			r.inside.Cancel(&task, nil)
			r.note(task.Err())
		}, func() { r.inside.Start(&task, second) }}
		r.post(func() { r.inside.Start(&task, first) })
		r.expect("<nil> context canceled <nil>")
	})
}

func TestReusedTaskAllocatesNothing(t *testing.T) {
	l := mustNew(t, Config{})
	var task Task
	body := &taskFunc{func() {}, func() {}}
	l.SetImmediate(func() {
		if allocs := testing.AllocsPerRun(100, func() { (&internals{loop: l}).Start(&task, body) }); allocs != 0 {
			t.Errorf("%v allocations", allocs)
		}
	})
	if err := l.Run(t.Context()); err != nil {
		t.Error(err)
	}
}
