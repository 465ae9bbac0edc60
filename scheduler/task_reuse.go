package scheduler

import (
	"context"

	"github.com/rota/rota/internal/loop/core"
)

// A server runs many requests on one Task, to spare each an allocation. Once a handler has been
// given that Task it may keep it, so the next request gets a new one.

func (*internals) Expose(t *Task) *Task {
	if !t.exposed.Load() {
		t.exposed.Store(true)
	}
	return t
}

func (*internals) Reusable(t *Task) *Task {
	if t.exposed.Load() {
		return new(Task)
	}
	return t
}

func (*internals) Renew(t *Task) *Task {
	l := t.loop
	if t.exposed.Load() {
		t = l.replaceCurrent()
	} else if t.cancelCtx != nil {
		t.cancelCtx(nil)
		t.ctx, t.cancelCtx = nil, nil
	}
	if l.core.Stopped() == nil {
		t.err = nil
	}
	return t
}

func (l *Loop) replaceCurrent() *Task {
	old := l.current
	t := &Task{loop: l, body: old.body, coro: old.coro, unwanted: old.unwanted, label: old.label, record: old.record, err: old.err}
	t.node.Value, l.current = t, t
	l.tasks.PushBack(&t.node)
	l.tasks.Remove(&old.node)
	old.body, old.coro, old.timeline, old.record = nil, nil, nil, nil
	old.endContext()
	return t
}

func (p *internals) EndedTask() *Task {
	return &Task{loop: p.loop, ended: true, err: core.Matching(context.Canceled, errTaskEnded)}
}
