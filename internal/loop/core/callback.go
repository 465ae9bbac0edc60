package core

// This file runs callbacks, and has the pending and close phases.

import (
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/metrics"
)

// Job is a callback with the context values of whoever scheduled it.
type Job struct {
	Run    seam.Runner
	Values context.Context // may be nil
}

// Job gives r the values of the running callback.
func (l *Loop) Job(r seam.Runner) Job { return Job{r, l.Values} }

// Call runs r as a phase callback, followed by its ticks and microtasks.
func (l *Loop) Call(r seam.Runner) { l.CallJob(Job{Run: r}) }

// CallJob is Call with j's values.
func (l *Loop) CallJob(j Job) {
	l.invoke(j)
	if !l.micro.empty() {
		l.Settle()
	}
}

// Invoke runs r inside the current callback, and logs a panic in it.
func (l *Loop) Invoke(r seam.Runner) { l.invoke(Job{Run: r}) }

func (l *Loop) invoke(j Job) {
	defer func() {
		if v := recover(); v != nil {
			l.crashed(l.Values, v) // not j's: a timer brings its own
		}
		l.Values = nil
	}()
	l.Values, l.untimed = j.Values, true
	l.callsSinceClock++
	l.meter.Call(l.now)
	j.Run.Run()
}

// Under calls fn with these context values in place of the running callback's, for work that is
// not done on that one's behalf. A panic leaves them in place, for its report. fn must not await.
func (l *Loop) Under(values context.Context, fn func()) {
	outer := l.Values
	l.Values = values
	fn()
	l.Values = outer
}

// Enter begins a phase. Most run nothing, and are not worth a reading of the clock.
func (l *Loop) Enter(phase metrics.Phase) {
	if l.untimed {
		l.untimed = false
		l.Clock()
	}
	l.meter.Enter(phase, l.now)
}

// BeginTurn takes up what the last turn left for this one.
func (l *Loop) BeginTurn() {
	l.turns++
	l.nextTurn.MoveTo(&l.pending)
	l.resumeCarried()
}

// Turns returns how many turns have begun.
func (l *Loop) Turns() uint64 { return l.turns }

// Pend queues r for the pending phase.
func (l *Loop) Pend(r seam.Runner) { l.pending.Push(l.Job(r)) }

// PendNextTurn queues r for the pending phase of the next turn, even if this one's is still to come.
func (l *Loop) PendNextTurn(r seam.Runner) { l.nextTurn.Push(Job{Run: r}) }

// RunPending is the pending phase.
func (l *Loop) RunPending() {
	for range l.pending.Len() {
		l.CallJob(l.pending.Pop())
	}
}

// Closing queues r for the close phase.
func (l *Loop) Closing(r seam.Runner) { l.closing = append(l.closing, l.Job(r)) }

// RunClosing is the close phase.
func (l *Loop) RunClosing() {
	l.closed, l.closing = l.closing, l.closed[:0]
	for i := len(l.closed) - 1; i >= 0; i-- {
		l.CallJob(l.closed[i])
	}
	clear(l.closed)
}
