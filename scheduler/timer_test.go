package scheduler

import (
	"math"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/timerwheel"
)

func TestTimersFireByDeadlineThenInTheOrderSet(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.SetTimeout(time.Hour, r.stamping("d"))
		r.SetTimeout(time.Hour-ms, func() { r.SetTimeout(ms, r.stamping("e")) })
		r.SetTimeout(1500*time.Microsecond, r.stamping("c"))
		r.SetTimeout(0, r.stamping("a"))
		r.SetTimeout(-time.Second, r.stamping("b"))
		r.expect("a@1ms b@1ms c@2ms d@1h0m0s e@1h0m0s")
	})
}

func TestDelayCountsFromTheCallNotFromTheTurn(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.post(func() {
			time.Sleep(20 * ms)
			r.SetTimeout(5*ms, r.stamping("timer"))
		})
		r.expect("timer@25ms")
	})
}

func TestLongestDurationDoesNotWrapAround(t *testing.T) {
	onLoop(t, func(r *rig) {
		time.Sleep(ms)
		r.SetTimeout(math.MaxInt64, r.noting("never")).Unref()
		r.SetTimeout(time.Hour, r.noting("hour"))
		r.expect("hour")
	})
}

func TestStoppedTimerNeitherFiresNorHoldsTheLoop(t *testing.T) {
	onLoop(t, func(r *rig) {
		far, near := r.SetTimeout(time.Hour, r.noting("far")), r.SetTimeout(ms, r.noting("near"))
		r.SetTimeout(2*ms, func() {
			r.note(far.Stop())
			r.note(far.Stop())
			r.note(near.Stop())
		})
		r.run()
		r.stamp("end")
		r.expectTrace("near true false false end@2ms")
	})
}

func TestResetMovesOrRevivesATimer(t *testing.T) {
	onLoop(t, func(r *rig) {
		waiting := r.SetTimeout(3*ms, r.stamping("waiting"))
		fired := r.SetTimeout(ms, r.stamping("fired"))
		stopped := r.SetTimeout(ms, r.stamping("stopped"))
		stopped.Stop()
		r.SetTimeout(2*ms, func() {
			waiting.Reset(10 * ms)
			fired.Reset(20 * ms)
			stopped.Reset(30 * ms)
		})
		r.expect("fired@1ms waiting@12ms fired@22ms stopped@32ms")
	})
}

func TestResetAllocatesNothing(t *testing.T) {
	timer := mustNew(t, Config{}).SetTimeout(ms, func() {})
	allocs := testing.AllocsPerRun(100, func() {
		timer.Reset(time.Hour)
		timer.Reset(ms)
		timer.Stop()
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestUnreferencedTimerFiresOnlyWhileTheLoopLives(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.SetTimeout(ms, r.noting("early")).Unref()
		held := r.SetTimeout(2*ms, r.noting("held"))
		held.Unref()
		held.Unref()
		held.Ref()
		late := r.SetTimeout(ms, r.noting("late"))
		late.Ref()
		late.Unref()
		late.Reset(3 * ms)
		r.expect("early held")
	})
}

func TestIntervalSkipsMissedBeatsWithoutDrifting(t *testing.T) {
	onLoop(t, func(r *rig) {
		work := []time.Duration{3 * ms, 35 * ms, 0}
		var interval *Timer
		interval = r.SetInterval(10*ms, func() {
			if r.stamp("beat"); len(work) == 0 {
				interval.Stop()
				return
			}
			time.Sleep(work[0])
			work = work[1:]
		})
		r.expect("beat@10ms beat@20ms beat@60ms beat@70ms")
	})
}

func TestIntervalResetFromItsOwnCallbackTakesTheNewPeriod(t *testing.T) {
	onLoop(t, func(r *rig) {
		var interval *Timer
		interval = r.SetInterval(10*ms, func() {
			if r.stamp("beat"); len(r.trace) == 1 {
				interval.Reset(3 * ms)
			}
		})
		r.SetTimeout(17*ms, func() { interval.Stop() })
		r.expect("beat@10ms beat@13ms beat@16ms")
	})
}

func TestTimerSetFromACloseCallbackFiresWithNoOtherEvent(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.core.Closing(seam.Func(func() { r.SetTimeout(5*ms, r.stamping("timer")) }))
		r.expect("timer@5ms")
	})
}

func TestFloodOfDueTimersLetsThePollIn(t *testing.T) {
	onLoop(t, func(r *rig) {
		fired := 0
		for i := range 1500 {
			r.SetTimeout(ms, func() {
				if i != fired {
					r.t.Errorf("timer %d fired in place %d", i, fired)
				}
				if fired++; fired == 1 {
					r.post(func() { r.note(fired) })
				}
				time.Sleep(ms)
			})
		}
		r.run()
		r.note(fired)
		r.expectTrace("1000 1500")
	})
}

func TestArmByOnlyBringsADeadlineForward(t *testing.T) {
	onLoop(t, func(r *rig) {
		var deadline, disarmed, distant timerwheel.Timer
		for _, d := range []time.Duration{5 * ms, 3 * ms, 7 * ms} {
			r.core.ArmBy(&deadline, r.core.After(d), seam.Func(r.stamping("deadline")))
		}
		r.core.ArmBy(&disarmed, ms, seam.Func(r.noting("disarmed")))
		r.core.Disarm(&disarmed)
		r.core.ArmBy(&distant, time.Hour, seam.Func(r.noting("held-the-loop")))
		r.SetTimeout(9*ms, func() {})
		r.expect("deadline@3ms")
	})
}

func TestStopOnTheLoopCancelsWhatAnotherGoroutineHasJustScheduled(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.SetImmediate(func() {
			ran, made := func() { r.note("ran") }, make(chan []func() bool)
			go func() {
				made <- []func() bool{r.SetTimeout(0, ran).Stop, r.SetImmediate(ran).Stop, r.OnCheck(ran).Stop}
			}()
			for _, stop := range <-made {
				r.note(stop())
			}
			r.SetTimeout(time.Second, func() {})
		})
		r.expect("true true true")
	})
}
