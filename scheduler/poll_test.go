package scheduler

import (
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
)

func TestWorkQueuedJustBeforeThePollIsNotSleptOn(t *testing.T) {
	for name, queue := range map[string]func(*rig, func()){
		"pending":   func(r *rig, fn func()) { r.core.Pend(seam.Func(fn)) },
		"post":      (*rig).post,
		"immediate": func(r *rig, fn func()) { r.SetImmediate(fn) },
		"close":     func(r *rig, fn func()) { r.core.Closing(seam.Func(fn)) },
		"tick":      (*rig).NextTick,
	} {
		t.Run(name, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				r.SetTimeout(time.Hour, func() {})
				p := r.hookPoller()
				p.prepare = func() {
					p.prepare = func() {}
					queue(r, r.stamping("ran"))
				}
				r.expect("ran@0s")
			})
		})
	}
}

func TestMicrotaskQueuedByThePollerItselfRunsBeforeTheLoopEnds(t *testing.T) {
	onLoop(t, func(r *rig) {
		release := r.Hold()
		p := r.hookPoller()
		p.wait = func(time.Duration) {}
		p.dispatch = func() {
			release()
			r.QueueMicrotask(r.noting("ran"))
		}
		r.expect("ran")
	})
}

func TestBusyCountsOnlyTimeSpentInCallbacks(t *testing.T) {
	onLoop(t, func(r *rig) {
		busy := func() { r.note(r.core.Busy()) }
		time.Sleep(time.Second)
		busy()
		r.NextTick(busy)
		p := r.hookPoller()
		p.wait = func(d time.Duration) { time.Sleep(d); busy() }
		r.post(func() { time.Sleep(3 * ms); busy() })
		r.run()
		time.Sleep(time.Second)
		busy()
		r.expectTrace("0s 0s 0s 3ms 0s")
	})
}
