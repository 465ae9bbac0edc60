package scheduler

import (
	"context"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/tracking"
)

// A run of callbacks yields to I/O once it has passed both limits. The count
// keeps a short run whole on a descheduled thread; the time keeps a long run of
// cheap callbacks whole.
const (
	floodCallbacks = 1000
	floodTime      = 10 * time.Millisecond
)

// job is a callback with the context values of whoever scheduled it.
type job struct {
	run    seam.Runner
	values context.Context
}

func (l *Loop) job(r seam.Runner) job { return job{r, l.values} }

// callback refuses nil while the caller at fault is still on the stack.
func callback(fn func()) seam.Func {
	if fn == nil {
		panic("scheduler: nil callback")
	}
	return fn
}

// NextTick runs fn once the current callback returns, before any microtask.
func (l *Loop) NextTick(fn func()) { l.queueMicro(&l.micro.ticks, tracking.Tick, callback(fn)) }

// QueueMicrotask runs fn after the current callback and its ticks, in one
// queue with the reactions of futures.
func (l *Loop) QueueMicrotask(fn func()) {
	l.queueMicro(&l.micro.tasks, tracking.Microtask, callback(fn))
}

func (l *Loop) queueMicro(q *list.Ring[job], kind tracking.Kind, fn seam.Func) {
	if !l.onLoop() {
		l.forward(func() { l.queueMicro(q, kind, fn) })
		return
	}
	q.Push(l.job(l.resources.Once(kind, fn)))
}

// call runs one phase callback, then its ticks and microtasks.
func (l *Loop) call(j job) {
	l.invoke(j)
	if !l.micro.empty() {
		l.settle()
	}
}

func (l *Loop) invoke(j job) {
	defer func() {
		if v := recover(); v != nil {
			l.report(l.values, newPanicError(v)) // not j's: a timer brings its own
		}
		l.values = nil
	}()
	l.values, l.untimed = j.values, true
	l.callsSinceClock++
	l.meter.Call(l.now)
	j.run.Run()
}

type microQueues struct{ ticks, tasks list.Ring[job] }

func (q *microQueues) empty() bool { return q.ticks.Len()|q.tasks.Len() == 0 }

func (q *microQueues) moveTo(dst *microQueues) {
	q.ticks.MoveTo(&dst.ticks)
	q.tasks.MoveTo(&dst.tasks)
}

func (l *Loop) settle() { l.alternate(&l.micro.ticks, &l.micro.tasks) }

// alternate drains the two micro queues in turn until both are empty, or flood.
func (l *Loop) alternate(q, other *list.Ring[job]) {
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

func (l *Loop) drain(q *list.Ring[job], flood *floodGauge) (emptied bool) {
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
		l.settle()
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
	if f.count++; f.count == untimed {
		f.start = l.clock()
	}
	return f.count > floodCallbacks && l.clock()-f.start > floodTime
}
