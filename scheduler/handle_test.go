package scheduler

import (
	"testing"
	"time"
)

func TestImmediateStopReportsWhetherItWasStillToRun(t *testing.T) {
	onLoop(t, func(r *rig) {
		stopped, ran := r.SetImmediate(r.noting("stopped")), r.SetImmediate(r.noting("ran"))
		r.note(stopped.Stop())
		r.note(stopped.Stop())
		r.SetImmediate(func() { r.note(ran.Stop()) })
		r.expect("true false ran false")
	})
}

func TestUnreferencedImmediateRunsOnlyIfTheLoopLives(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.SetImmediate(r.noting("first")).Unref()
		r.SetImmediate(func() { r.SetImmediate(r.noting("second")).Unref() })
		r.expect("first")
	})
}

func TestEndlessImmediatesLetTimersFire(t *testing.T) {
	onLoop(t, func(r *rig) {
		var again func()
		again = func() {
			if time.Sleep(ms); time.Since(r.epoch) < 9*ms {
				r.SetImmediate(again)
			}
		}
		r.SetImmediate(again)
		r.SetTimeout(3*ms, r.stamping("timer"))
		r.expect("timer@3ms")
	})
}

func TestOnlyAnIdleWatcherKeepsThePollAwake(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.hookPoller().wait = func(d time.Duration) { r.note(d); time.Sleep(d) }
		turns := 0
		var idle *Watcher
		idle = r.OnIdle(func() {
			if turns++; turns == 3 {
				idle.Stop()
			}
		})
		prepare, check := r.OnPrepare(func() {}), r.OnCheck(func() {})
		r.SetTimeout(5*ms, func() { prepare.Stop(); check.Stop() })
		r.expect("0s 0s 5ms 0s")
	})
}

func TestWatchersChangedDuringTheirPhase(t *testing.T) {
	onLoop(t, func(r *rig) {
		var first, second, third *Watcher
		first = r.OnIdle(func() {
			r.note(second.Stop())
			r.note(second.Stop())
			first.Stop()
			third = r.OnIdle(func() { r.note("third"); third.Stop() })
		})
		second = r.OnIdle(r.noting("second"))
		r.OnCheck(r.noting("check")).Unref()
		r.expect("true false check third check")
	})
}

func TestNilCallbackIsRefusedWhereItIsGiven(t *testing.T) {
	onLoop(t, func(r *rig) {
		for _, misuse := range []func(){
			func() { r.SetTimeout(ms, nil) },
			func() { r.SetImmediate(nil) },
			func() { r.OnIdle(nil) },
			func() { r.NextTick(nil) },
			func() { r.QueueMicrotask(nil) },
			func() { r.post(nil) },
		} {
			r.expectPanic("nil callback", misuse)
		}
		r.run()
	})
}
