package backpressure

import (
	"bytes"
	"context"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// memAccount is a stage's part of the memory budget. It is held in the name of the task that
// reads the stage: an eviction cancels that task, and its end gives back a forgotten account.
type memAccount struct {
	account budget.Account
	task    *scheduler.Task
	ctx     context.Context
	unwatch func() bool
	partial bool // it holds part of a value, and awaits the rest from its source
}

func (m *memAccount) set(t *scheduler.Task, capacity int) {
	// Comparing the contexts themselves would panic for some types.
	if capacity > budget.Allowance && (m.task != t || m.ctx.Done() != t.Context().Done()) {
		m.release()
		ctx := t.Context()
		m.task, m.ctx = t, ctx
		m.unwatch = whenDone(ctx, t.Loop(), func() {
			if m.ctx != nil && m.ctx.Done() == ctx.Done() {
				m.release()
			}
		})
	}
	m.account.Set(tasks.Core(t.Loop()).Ledger(), m, capacity)
}

func (m *memAccount) release() {
	m.account.Release()
	if m.ctx != nil {
		m.unwatch()
		m.task, m.ctx, m.unwatch = nil, nil, nil
	}
}

// Evict implements [budget.Holder].
func (m *memAccount) Evict() {
	if m.ctx.Err() == nil { // or the task may be serving someone else by now
		tasks.Cancel(m.task, ErrMemoryBudget)
	}
}

// AwaitsPeer implements [budget.Staller]. Other stages wait for the next, which has an account of its own.
func (m *memAccount) AwaitsPeer() bool { return m.partial }

// length returns the size of bytes or a string.
func length[T any](v T) (n int, sized bool) {
	switch v := any(&v).(type) {
	case *[]byte:
		return len(*v), true
	case *string:
		return len(*v), true
	default:
		return 0, false
	}
}

// owned returns v, or a copy if it is borrowed.
func owned[T any](v T) T {
	if p, borrowed := any(&v).(*[]byte); borrowed {
		*p = bytes.Clone(*p)
	}
	return v
}
