package scheduler

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"
)

const lost = "a future failed, and nobody observed it"

func (r *rig) failing() *Future[int] {
	return Go(context.Background(), r.Loop, func(*Task) (int, error) { return 0, errBoom })
}

func same(n int) (int, error) { return n, nil }

func TestUnobservedFailureIsReportedOnce(t *testing.T) {
	for name, scenario := range map[string]func(*rig){
		"a task":    func(r *rig) { r.failing() },
		"Rejected":  func(r *rig) { Rejected[int](r.Loop, errBoom) },
		"Then":      func(r *rig) { Then(Then(r.failing(), same), same) },
		"Chain":     func(r *rig) { Chain(Resolved(r.Loop, 1), func(int) *Future[int] { return r.failing() }) },
		"All":       func(r *rig) { All(r.Loop, r.failing(), r.failing()) },
		"Timeout":   func(r *rig) { r.failing().Timeout(time.Second) },
		"Catch too": func(r *rig) { r.failing().Catch(func(err error) (int, error) { return 0, err }) },
		"an offloaded panic, which nothing logged": func(r *rig) {
			Go(context.Background(), r.Loop, func(t *Task) (int, error) {
				return Offload(t, func(context.Context) (int, error) { panic("boom") })
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				scenario(r)
				r.run()
				r.expectLog(lost, "boom")
			})
		})
	}
}

func TestFailureIsReportedOnceItsFutureIsGarbage(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.Track(Hooks{})
		kept := Go(labelled(context.Background(), "job"), r.Loop, func(*Task) (int, error) { return 0, errBoom })
		r.SetTimeout(time.Minute, func() {
			if runtime.GC(); kept == nil || len(r.logged()) > 0 {
				t.Errorf("logged %v while the future could be awaited", r.logged())
			}
			kept = nil
			runtime.GC()
		})
		r.SetTimeout(time.Hour, func() { r.expectLog(lost, "label=job", "error=boom", "created=", "unobserved_test.go") })
		r.run()
	})
}

func TestFailureThatIsAwaitedLaterIsNotReported(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.spawn(context.Background(), func(task *Task) {
			early := r.failing()
			_ = task.Sleep(time.Minute)
			runtime.GC()
			_ = task.Sleep(time.Hour)
			_, err := early.Await(task)
			r.note(err)
		})
		r.expect("boom")
	})
}

func TestLoggedPanicIsNotReportedAgain(t *testing.T) {
	onLoop(t, func(r *rig) {
		Then(r.spawn(context.Background(), func(*Task) { panic("boom") }), same)
		r.run()
		r.expectLog("callback crashed")
	})
}

func TestCancellationsAreNotReported(t *testing.T) {
	onLoop(t, func(r *rig) {
		owner, cancel := context.WithTimeoutCause(context.Background(), ms, errBoom)
		defer cancel()
		for _, result := range []func(*Task) error{
			(*Task).Err,
			func(*Task) error { return owner.Err() },
			func(*Task) error { return context.Cause(owner) },
		} {
			f := Go(owner, r.Loop, func(t *Task) (int, error) {
				_ = t.Sleep(time.Hour)
				return 0, result(t)
			})
			All(r.Loop, Then(f, same))
		}
		errStop := errors.New("stop")
		running, stop := context.WithTimeoutCause(context.Background(), time.Second, errStop)
		defer stop()
		Go(context.Background(), r.Loop, func(t *Task) (int, error) {
			_ = t.Sleep(time.Hour)
			return 0, context.Cause(t.Context())
		})
		r.expectErr(r.Run(running), errStop)
	})
}

func TestReportsAreRateLimitedAndTheRestCounted(t *testing.T) {
	onLoop(t, func(r *rig) {
		for range lossBurst + 90 {
			r.failing()
		}
		r.run()
		for range lossBurst {
			r.expectLog(lost)
		}
		r.expectLog("more futures failed", "suppressed=90")
	})
}
