package scheduler

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/rota/rota/internal/base/seam"
)

// explode has a name to look for in stacks.
func explode() { panic(errBoom) }

// schedulers are the ways to queue a callback that inherits context values.
var schedulers = map[string]func(*rig, func()){
	"tick":      (*rig).NextTick,
	"microtask": (*rig).QueueMicrotask,
	"timeout":   func(r *rig, fn func()) { r.SetTimeout(ms, fn) },
	"pending":   func(r *rig, fn func()) { r.core.Pend(seam.Func(fn)) },
	"delivery":  func(r *rig, fn func()) { r.core.Reserve()(fn) },
	"immediate": func(r *rig, fn func()) { r.SetImmediate(fn) },
	"close":     func(r *rig, fn func()) { r.core.Closing(seam.Func(fn)) },
	"reaction":  func(r *rig, fn func()) { after(r, ms, 0, nil).Finally(fn) },
	"watcher": func(r *rig, fn func()) {
		var w *Watcher
		w = r.OnIdle(func() { w.Stop(); fn() })
	},
}

func TestPanickingCallbackIsLoggedAndTheLoopCarriesOn(t *testing.T) {
	for name, schedule := range schedulers {
		t.Run(name, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				r.spawn(labelled(r.t.Context(), "request"), func(*Task) {
					schedule(r, func() { r.NextTick(r.noting("its-tick")); explode() })
				})
				r.SetTimeout(5*ms, r.noting("later"))
				r.expect("its-tick later")
				r.expectLog("panic: boom", "scheduler.explode", "label=request")
			})
		})
	}
}

func TestIntervalOutlivesItsPanic(t *testing.T) {
	onLoop(t, func(r *rig) {
		interval := r.SetInterval(2*ms, explode)
		r.SetTimeout(5*ms, func() { interval.Stop() })
		r.run()
		r.expectLog("boom")
		r.expectLog("boom")
	})
}

func TestPanickingReactionFailsItsFuture(t *testing.T) {
	onLoop(t, func(r *rig) {
		Resolved(r.Loop, 1).Finally(explode).OnSettled(func(_ int, err error) {
			r.expectErr(err, errBoom)
			r.note(err)
		})
		r.expect("panic: boom")
		r.expectLog("scheduler.explode")
	})
}

func TestCrashCostsOnlyItsTask(t *testing.T) {
	for _, c := range []struct {
		crash          func()
		message, frame string
	}{
		{explode, "panic: boom", "scheduler.explode"},
		{runtime.Goexit, "runtime.Goexit was called", "runtime.Goexit()"},
	} {
		t.Run(c.message, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				r.spawn(labelled(r.t.Context(), "request"), func(task *Task) {
					defer r.note("deferred")
					r.expectErr(task.Sleep(ms), nil)
					c.crash()
				}).OnSettled(func(_ int, err error) {
					if crash, ok := errors.AsType[*PanicError](err); !ok || !strings.Contains(crash.Stack, c.frame) {
						r.t.Errorf("error %#v lacks the frame %s", err, c.frame)
					}
					r.note(err)
					r.spawn(context.Background(), func(*Task) { r.note("next") })
				})
				r.expect("deferred " + c.message + " next")
				r.expectLog(c.message, c.frame, "label=request")
			})
		})
	}
}
