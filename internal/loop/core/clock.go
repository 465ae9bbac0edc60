package core

// This file is the loop's clock, and the timers on it.

import (
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/timerwheel"
)

const (
	// Resolution is that of timers.
	Resolution = time.Millisecond
	// LongestDelay keeps sums of times from overflowing.
	LongestDelay = 100 * 365 * 24 * time.Hour
)

// Clock reads the time since the loop was made.
func (l *Loop) Clock() time.Duration {
	l.now, l.callsSinceClock = time.Since(l.epoch), 0
	return l.now
}

// Now returns the clock's last reading, which is at most a turn old.
func (l *Loop) Now() time.Duration { return l.now }

// Recently is Clock, unless the running callback is the only one that has begun since the last reading.
func (l *Loop) Recently() time.Duration {
	if l.callsSinceClock > 1 {
		return l.Clock()
	}
	return l.now
}

// After returns the clock reading that lies d ahead.
func (l *Loop) After(d time.Duration) time.Duration { return l.Clock() + min(d, LongestDelay) }

// Arm has t run r at due. It does not keep the loop alive.
func (l *Loop) Arm(t *timerwheel.Timer, due time.Duration, r seam.Runner) {
	l.timers.Set(t, tickAt(due), r)
}

// ArmBy is Arm, unless t is set for earlier already.
func (l *Loop) ArmBy(t *timerwheel.Timer, due time.Duration, r seam.Runner) {
	if tick := tickAt(due); !t.Armed() || tick < t.Tick() {
		l.timers.Set(t, tick, r)
	}
}

// Disarm cancels t, if it is armed.
func (l *Loop) Disarm(t *timerwheel.Timer) { l.timers.Remove(t) }

func tickAt(due time.Duration) int64 { return int64((due + Resolution - 1) / Resolution) }

// RunTimers is the timers phase.
func (l *Loop) RunTimers() {
	now := int64(l.Clock() / Resolution)
	for flood := (floodGauge{}); !flood.passed(l); {
		due := l.timers.Pop(now)
		if due == nil {
			return
		}
		l.Call(due)
	}
}
