package scheduler

// This file is the loop's side of a task: starting it, resuming it and ending it.

import (
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/coro"
	"github.com/rota/rota/internal/loop/tracking"
)

func (l *Loop) prepareTask(t *Task, body seam.TaskBody) {
	t.loop, t.body, t.node.Value = l, body, t
	t.err, t.crash, t.values, t.untimed, t.unwanted, t.label = nil, nil, nil, 0, false, nil
	t.ctx, t.cancelCtx, t.ended = nil, nil, false
	t.account = nil
	if l.current != nil { // it works for the task that starts it
		t.account = l.current.account
	}
	l.tasks.PushBack(&t.node)
	l.liveTasks++
	if l.core.Stopped() != nil {
		t.err = core.Matching(context.Canceled, l.core.Stopped())
	}
	t.record = l.core.Resources().Begin(tracking.Task, "")
}

func (t *Task) resume() {
	l := t.loop
	if t.record != nil {
		defer t.record.Enter().Leave()
	}
	if t.coro == nil {
		t.coro = l.coros.Get((*taskMain)(t))
	}
	outer := l.core.Values
	l.current, l.core.Values = t, t.values
	if t.label != nil {
		l.core.Meter().SetLabel(t.label)
	}
	if t.account != nil {
		t.chargedTo = l.core.Clock()
	}
	resumer := l.core.SwapGoroutine(t.coro.Goroutine())
	ended := l.coros.Resume(t.coro)
	l.core.SwapGoroutine(resumer)
	t = l.current // Renew may have replaced it
	if t.account != nil {
		t.chargeRun()
	}
	if t.label != nil {
		l.core.Meter().SetLabel(nil)
	}
	l.current, l.core.Values = nil, outer
	if !ended {
		return
	}
	t.coro = nil
	l.tasks.Remove(&t.node)
	l.liveTasks--
	t.record.End()
	t.endContext()
	if t.crash != nil {
		t.body.Ended(t.crash)
	} else {
		t.body.Ended(nil)
	}
}

// A task plays three parts as a callback; these names keep them out of its API.
type (
	taskMain   Task
	taskResume Task
	taskWake   Task
)

// Run recovers on the task's own stack, which would be lost any later.
func (t *taskMain) Run() {
	l, returned := t.loop, false
	defer func() {
		if !returned {
			l.current.crash = newPanicError(recover())
		}
		if coro.UnlockThread() {
			_ = l.core.LogMistake(errThreadsLocked)
		}
	}()
	if t.record != nil {
		defer l.core.Resources().Bind()()
	}
	t.body.Run()
	returned = true
}

func (t *taskResume) Run() {
	if t.account == nil || !t.node.Linked() || !(*Task)(t).postpone() {
		(*Task)(t).resumeWoken()
	}
}

func (t *Task) resumeWoken() {
	t.woken = false
	if t.node.Linked() {
		t.resume()
	}
}

func (t *taskWake) Run() { (*Task)(t).wake() }
