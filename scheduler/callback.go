package scheduler

import (
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/tracking"
)

// callback refuses nil while the caller at fault is still on the stack.
func callback(fn func()) seam.Func {
	if fn == nil {
		panic("scheduler: nil callback")
	}
	return fn
}

// NextTick runs fn once the current callback returns, before any microtask.
func (l *Loop) NextTick(fn func()) { l.queueMicro((*core.Loop).QueueTick, tracking.Tick, callback(fn)) }

// QueueMicrotask runs fn after the current callback and its ticks, in one
// queue with the reactions of futures.
func (l *Loop) QueueMicrotask(fn func()) {
	l.queueMicro((*core.Loop).QueueMicrotask, tracking.Microtask, callback(fn))
}

func (l *Loop) queueMicro(queue func(*core.Loop, core.Job), kind tracking.Kind, fn seam.Func) {
	if !l.core.OnLoop() {
		l.core.Forward(func() { l.queueMicro(queue, kind, fn) })
		return
	}
	queue(&l.core, l.core.Job(l.core.Resources().Once(kind, fn)))
}
