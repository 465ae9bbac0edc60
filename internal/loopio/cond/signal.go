// Package cond lets tasks wait for a condition on their own loop.
package cond

import (
	"slices"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// Signal is the tasks that wait for some state to change. It is loop-only, and its zero value is ready.
type Signal struct{ waiting []*scheduler.Task }

// Until suspends t until ready reports true, which it asks at once and after
// each Wake. If t is cancelled first, it returns that error.
func (s *Signal) Until(t *scheduler.Task, ready func() bool) error {
	if err := tasks.MayAwait(t); err != nil || ready() {
		return err
	}
	s.waiting = append(s.waiting, t)
	defer s.leave(t)
	for {
		if err := tasks.Suspend(t); err != nil || ready() {
			return err
		}
	}
}

// Outlast is Until for a wait that cancellation must not cut short.
func (s *Signal) Outlast(t *scheduler.Task, ready func() bool) {
	if tasks.MayAwait(t) != nil { // which has logged the mistake
		return
	}
	s.waiting = append(s.waiting, t)
	defer s.leave(t)
	for !ready() {
		tasks.Park(t)
	}
}

func (s *Signal) leave(t *scheduler.Task) {
	i := slices.Index(s.waiting, t)
	s.waiting = slices.Delete(s.waiting, i, i+1)
}

// Wake has the waiters look again, in a microtask.
func (s *Signal) Wake() {
	for _, t := range s.waiting {
		tasks.Wake(t)
	}
}

// Awaited reports whether a task is waiting.
func (s *Signal) Awaited() bool { return len(s.waiting) > 0 }
