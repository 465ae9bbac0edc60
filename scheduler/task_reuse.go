package scheduler

import "context"

// A server runs many requests on one Task, to spare each an allocation. Once a handler has been
// given that Task it may keep it, so the next request gets a new one.

// Expose returns t, and notes that users' code may keep it. It is safe from any goroutine.
func (*plumbing) Expose(t *Task) *Task {
	if !t.exposed.Load() {
		t.exposed.Store(true)
	}
	return t
}

// Reusable returns t, which has ended, for another Start, or a new task if t was exposed.
func (*plumbing) Reusable(t *Task) *Task {
	if t.exposed.Load() {
		return new(Task)
	}
	return t
}

// Renew ends the running task's context and, unless the loop is stopping, forgets its cancellation, so
// that it can serve the next request. If it was exposed, it ends, and its code goes on as the result.
func (p *plumbing) Renew(t *Task) *Task {
	l := p.loop
	if t.exposed.Load() {
		t = l.replaceCurrent()
	} else if t.cancelCtx != nil {
		t.cancelCtx(nil)
		t.ctx, t.cancelCtx = nil, nil
	}
	if l.stopped == nil {
		t.err = nil
	}
	return t
}

func (l *Loop) replaceCurrent() *Task {
	old := l.current
	t := &Task{loop: l, body: old.body, coro: old.coro, deserted: old.deserted, route: old.route, record: old.record, err: old.err}
	t.node.Value, l.current = t, t
	l.tasks.PushBack(&t.node)
	l.tasks.Remove(&old.node)
	old.body, old.coro, old.timeline, old.record = nil, nil, nil, nil
	old.endContext()
	return t
}

// EndedTask returns a task on which every await fails. It is safe from any goroutine.
func (p *plumbing) EndedTask() *Task {
	return &Task{loop: p.loop, ended: true, err: matching(context.Canceled, errTaskEnded)}
}
