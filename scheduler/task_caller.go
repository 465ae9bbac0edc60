package scheduler

// This file makes sure that only a task's own code awaits on it.

import (
	"errors"

	"github.com/petermattis/goid"
)

var (
	errTaskEnded     = errors.New("scheduler: the task has ended, as a handler's does when it returns: start work that outlives a request with Worker.Go")
	errOtherTask     = errors.New("scheduler: only a task's own code can await on it: await on the running task, or start one with scheduler.Go")
	errOffLoopAwait  = errors.New("scheduler: another goroutine cannot await on a task: block on the task's Context, or return the result from Offload")
	errOtherLoop     = errors.New("scheduler: a future of another loop cannot be awaited or combined: make one with NewFuture, and settle that from OnSettled")
	errThreadsLocked = errors.New("scheduler: a task ended while locked to its thread, which Rota has unlocked: call runtime.UnlockOSThread, or lock inside Offload")
)

// isCaller reports whether the caller is t's own code.
func (t *Task) isCaller() bool {
	return t.loop.core.Goroutine() == goid.Get() && t.loop.current == t
}

// mayAwait fails unless the caller is t's own code. It must come before anything else of t or its loop is touched.
func (t *Task) mayAwait() error {
	if t.isCaller() {
		return nil
	}
	t.mu.Lock()
	mistake := errOtherTask
	if t.ended {
		mistake = errTaskEnded
	} else if !t.loop.core.OnLoop() {
		mistake = errOffLoopAwait
	}
	t.mu.Unlock()
	return t.loop.core.LogMistake(mistake)
}
