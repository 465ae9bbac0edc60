package backpressure

import (
	"bytes"
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/scheduler"
)

// stake is a stage's part of the memory budget. It is held in the name of the task that
// reads the stage: an eviction cancels that task, and its end gives back a forgotten stake.
type stake struct {
	account budget.Account
	task    *scheduler.Task
	ctx     context.Context
	unwatch func() bool
	partial bool // it holds part of a value, and awaits the rest from its source
}

func (s *stake) set(t *scheduler.Task, capacity int) {
	if capacity > budget.Allowance && s.ctx != t.Context() {
		s.release()
		ctx := t.Context()
		s.task, s.ctx = t, ctx
		s.unwatch = whenDone(ctx, t.Loop(), func() {
			if s.ctx == ctx {
				s.release()
			}
		})
	}
	s.account.Set(seam.Open(t.Loop()).Ledger(), s, capacity)
}

func (s *stake) release() {
	if s.account.Release(); s.ctx != nil {
		s.unwatch()
		s.task, s.ctx, s.unwatch = nil, nil, nil
	}
}

// Evict implements [budget.Holder].
func (s *stake) Evict() {
	if s.ctx.Err() == nil { // or the task may be serving someone else by now
		seam.Open(s.task.Loop()).Cancel(s.task, ErrMemoryBudget)
	}
}

// AwaitsPeer implements [budget.Staller]. Other stages wait for the next, which has an account of its own.
func (s *stake) AwaitsPeer() bool { return s.partial }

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
