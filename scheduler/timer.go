package scheduler

import (
	"time"

	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loop/tracking"
)

// Timer is a timeout or an interval. Its resolution is 1 ms, and it never fires early.
type Timer struct {
	handle
	place  timerwheel.Timer
	due    time.Duration
	delay  time.Duration
	queued queuedChange
}

// SetTimeout runs fn once, in the first timers phase after d. Less than 1 ms counts as 1 ms.
func (l *Loop) SetTimeout(d time.Duration, fn func()) *Timer {
	t := &Timer{handle: l.handle(tracking.Timeout, fn)}
	t.Reset(d)
	return t
}

// SetInterval runs fn every d until it is stopped. It does not drift, and beats
// that a busy loop missed are skipped. Less than 1 ms counts as 1 ms.
func (l *Loop) SetInterval(d time.Duration, fn func()) *Timer {
	t := &Timer{handle: l.handle(tracking.Interval, fn)}
	t.Reset(d)
	return t
}

// Reset starts the timer afresh with delay or period d, even if it has fired or
// was stopped. It is O(1) and allocates nothing.
func (t *Timer) Reset(d time.Duration) {
	if !t.loop.core.OnLoop() {
		t.queued.forward(t.loop, true, func() { t.start(d) })
		return
	}
	t.queued.drop()
	t.start(d)
}

func (t *Timer) start(d time.Duration) {
	t.delay = min(max(d, core.Resolution), core.LongestDelay)
	t.arm(t.loop.core.Clock() + t.delay)
	t.setActive(true)
}

// Stop cancels the timer, and reports whether it was still to fire.
func (t *Timer) Stop() bool {
	if !t.loop.core.OnLoop() {
		t.queued.forward(t.loop, false, func() { t.stop() })
		return false
	}
	starting := t.queued.drop()
	return t.stop() || starting
}

func (t *Timer) stop() bool {
	t.loop.core.Disarm(&t.place)
	return t.setActive(false)
}

func (t *Timer) arm(due time.Duration) {
	t.due = due
	t.loop.core.Arm(&t.place, due, (*timerFire)(t))
}

type timerFire Timer

func (f *timerFire) Run() {
	t := (*Timer)(f)
	j := t.job()
	if t.kind == tracking.Interval {
		defer t.nextBeat()
	} else {
		t.setActive(false)
	}
	t.loop.core.Values = j.Values
	j.Run.Run()
}

func (t *Timer) nextBeat() {
	if t.active && !t.place.Armed() {
		missed := (t.loop.core.Clock() - t.due) / t.delay
		t.arm(t.due + (missed+1)*t.delay)
	}
}
