package gnetcompat

import (
	"errors"

	"github.com/rota/rota/scheduler"
)

// job is handler code that no I/O event started. It runs as a task, because only that contains a Goexit.
type job struct {
	task scheduler.Task
	conn *conn // which a crash costs; may be nil
	run  func(*scheduler.Task)
}

func (j *job) Run() { j.run(&j.task) }

func (j *job) Ended(err error) {
	if crash, ok := errors.AsType[*scheduler.PanicError](err); ok {
		j.task.Loop().Logger().Error("handler failed", "error", crash, "stack", crash.Stack)
	}
	if j.conn == nil {
		return
	}
	if err != nil {
		j.conn.fail(err)
	}
	j.conn.keepInput()
}
