package scheduler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

// elsewhere runs fn on another goroutine, and waits for it.
func elsewhere(fn func()) {
	var done sync.WaitGroup
	done.Go(fn)
	done.Wait()
}

func TestLoopOnlyCallsFromAnotherGoroutineAreMadeOnTheLoop(t *testing.T) {
	onLoop(t, func(r *rig) {
		stopped := r.SetTimeout(ms, r.noting("stopped"))
		future, settle := NewFuture[int](r.Loop)
		r.spawn(r.t.Context(), func(task *Task) {
			elsewhere(func() {
				stopped.Stop()
				r.NextTick(r.noting("tick"))
				r.SetImmediate(r.noting("immediate"))
				r.SetTimeout(2*ms, r.stamping("timeout"))
				r.OnCheck(r.noting("watcher")).Stop()
				r.SetInterval(time.Hour, r.noting("interval")).Unref()
				r.spawn(r.t.Context(), func(*Task) { r.note("task") })
				future.OnSettled(func(n int, _ error) { r.note(n) })
				settle(7, nil)
			})
			r.note("first")
			r.note(task.Sleep(5 * ms))
		})
		r.expect("first tick task 7 immediate timeout@2ms <nil>")
	})
}

func TestDebugModeLogsALoopOnlyCallFromAnotherGoroutine(t *testing.T) {
	onLoopWith(t, Config{Debug: true}, func(r *rig) {
		r.NextTick(func() { elsewhere(func() { r.NextTick(r.noting("tick")) }) })
		r.expect("tick")
		r.expectLog("another goroutine", "goroutine_test.go")
	})
}

func TestOnlyATasksOwnCodeCanAwaitOnIt(t *testing.T) {
	for advice, misuse := range map[string]func(r *rig, await func()){
		"return the result from Offload": func(_ *rig, await func()) { elsewhere(await) },
		"await on the running task":      func(r *rig, await func()) { r.NextTick(await) },
		"start one with scheduler.Go":    func(r *rig, await func()) { r.spawn(r.t.Context(), func(*Task) { await() }) },
		"the task has ended":             func(r *rig, await func()) { r.SetTimeout(time.Second, await) },
	} {
		onLoop(t, func(r *rig) {
			const awaits = 6
			r.spawn(r.t.Context(), func(victim *Task) {
				misuse(r, func() {
					_, futureErr := never(r).Await(victim)
					for _, err := range [awaits]error{
						victim.Sleep(ms), victim.Yield(), victim.Checkpoint(), victim.With(r.t.Context(), nil), futureErr,
						victim.Offload(func(context.Context) error { return nil }),
					} {
						if !strings.Contains(fmt.Sprint(err), advice) {
							t.Errorf("got %v, want %q", err, advice)
						}
					}
				})
				r.note(victim.Sleep(ms))
			})
			r.expect("<nil>")
			for range awaits {
				r.expectLog(advice, "goroutine_test.go")
			}
		})
	}
}

func TestTasksContextIsSafeFromAnyGoroutine(t *testing.T) {
	onLoop(t, func(r *rig) {
		cause := errors.New("enough")
		r.spawn(context.Background(), func(task *Task) {
			r.SetTimeout(ms, func() { r.inside.Cancel(task, cause) })
			r.expectErr(task.Offload(func(context.Context) error {
				<-task.Context().Done()
				return task.Err()
			}), cause)
		})
		r.run()
	})
}

func TestEnvironmentTurnsDebugModeOn(t *testing.T) {
	for text, want := range map[string]bool{"": false, "OFF": false, " On ": true, "1": true} {
		t.Setenv(debugVariable, text)
		if got := mustNew(t, Config{}).core.Debug(); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
	t.Setenv(debugVariable, "loud")
	if _, err := New(Config{}); err == nil || !strings.Contains(err.Error(), `ROTA_DEBUG is "loud"`) {
		t.Errorf("got %v", err)
	}
}
