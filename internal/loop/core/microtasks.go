package core

// Ticks and microtasks follow each callback. A chain of them that starves I/O goes on in the next turn.

import (
	"time"

	"github.com/rota/rota/internal/base/list"
)

// A run of callbacks yields to I/O once it has passed both limits. The count
// keeps a short run whole on a descheduled thread; the time keeps a long run of
// cheap callbacks whole.
const (
	floodCallbacks = 1000
	floodTime      = 10 * time.Millisecond
)

// QueueTick queues j for when the running callback returns, before any microtask.
func (l *Loop) QueueTick(j Job) { l.micro.ticks.Push(j) }

// QueueMicrotask queues j for after the running callback and its ticks.
func (l *Loop) QueueMicrotask(j Job) { l.micro.tasks.Push(j) }

type microQueues struct{ ticks, tasks list.Ring[Job] }

func (q *microQueues) empty() bool { return q.ticks.Len()|q.tasks.Len() == 0 }

func (q *microQueues) moveTo(dst *microQueues) {
	q.ticks.MoveTo(&dst.ticks)
	q.tasks.MoveTo(&dst.tasks)
}

// Settle runs the ticks and microtasks that are queued.
func (l *Loop) Settle() { l.alternate(&l.micro.ticks, &l.micro.tasks) }

// alternate drains the two micro queues in turn until both are empty, or flood.
func (l *Loop) alternate(q, other *list.Ring[Job]) {
	for flood := (floodGauge{}); !l.micro.empty(); q, other = other, q {
		if !l.drain(q, &flood) {
			l.ticksFlooded = q == &l.micro.ticks
			l.carry(flood)
			return
		}
	}
}

// carry sets the rest aside, so that other callbacks still get their ticks on time.
func (l *Loop) carry(flood floodGauge) {
	l.micro.moveTo(&l.carried)
	l.starvation.Do(func() {
		l.log.Warn("a chain of ticks or microtasks is starving I/O; it continues on the next turn",
			"callbacks", flood.count, "duration", l.now-flood.start)
	})
}

func (l *Loop) drain(q *list.Ring[Job], flood *floodGauge) (emptied bool) {
	for q.Len() > 0 {
		if flood.passed(l) {
			return false
		}
		l.invoke(q.Pop())
	}
	return true
}

// resumeCarried starts with the queue that did not flood. Otherwise endless
// ticks would strand the tasks behind them, and a cancelled Run with those.
func (l *Loop) resumeCarried() {
	if l.carried.empty() {
		return
	}
	l.carried.moveTo(&l.micro)
	if l.ticksFlooded {
		l.alternate(&l.micro.tasks, &l.micro.ticks)
	} else {
		l.Settle()
	}
}

// floodGauge measures a run of callbacks. Most runs are short, so it leaves the
// clock alone for the first few.
type floodGauge struct {
	count int
	start time.Duration
}

func (f *floodGauge) passed(l *Loop) bool {
	const untimed = 4
	f.count++
	if f.count == untimed {
		f.start = l.Clock()
	}
	return f.count > floodCallbacks && l.Clock()-f.start > floodTime
}
