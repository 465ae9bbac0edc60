package primary

// This file starts workers, and keeps each ID served.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// workerSlot is one worker ID.
type workerSlot struct {
	restarts      int
	budget        restartBudget
	exhausted     bool
	stopReplacing func() // nil unless a replacement is under way
}

func (s *workerSlot) cancelReplacement() {
	if s.stopReplacing != nil {
		s.stopReplacing()
	}
	s.stopReplacing, s.exhausted = nil, false
}

// launch starts the workers with IDs from first up to end, and awaits the readiness of all. If it fails, they are on their way out.
func (p *Primary) launch(t *scheduler.Task, g *generation, first, end int, captureStderr bool) (launched []*workerProc, err error) {
	size := end
	if g == p.current {
		size = max(end, len(p.slots))
	}
	for id := first; id < end && err == nil; id++ {
		var m *workerProc
		if m, err = p.spawnWorker(g, id, size, captureStderr); err != nil {
			p.emit(Event{Kind: EventExited, Worker: id, Err: err})
			err = fmt.Errorf("worker %d failed to start: %w", id, err)
			break
		}
		launched, err = append(launched, m), t.Yield() // a fork takes milliseconds, and clients are waiting
	}
	failed := func(m *workerProc) bool { return m.state != Starting }
	if err == nil {
		err = p.changed.Until(t, func() bool {
			return slices.ContainsFunc(launched, failed) || !slices.ContainsFunc(launched, func(m *workerProc) bool { return !m.ready })
		})
	}
	firstFailed := slices.IndexFunc(launched, failed)
	if err = cmp.Or(t.Err(), err); err == nil && firstFailed < 0 {
		return launched, nil
	}
	for _, m := range launched {
		m.abortStart()
	}
	if err != nil {
		return nil, err
	}
	return nil, p.awaitReason(t, launched[firstFailed])
}

func (p *Primary) awaitReason(t *scheduler.Task, m *workerProc) error {
	if err := p.changed.Until(t, func() bool { return m.exited }); err != nil {
		return err
	}
	if words := m.stderr.String(); words != "" {
		return fmt.Errorf("worker %d failed to start: %w; it wrote:\n%s", m.id, m.failure, words)
	}
	return fmt.Errorf("worker %d failed to start: %w", m.id, m.failure)
}

// install puts ready workers in the places of those that have their IDs.
func (p *Primary) install(launched []*workerProc) {
	var old []*workerProc
	for _, m := range launched {
		old = append(old, p.servingAs(m.id)...)
		p.slots[m.id].cancelReplacement()
		m.serve()
	}
	for _, m := range old {
		m.retire()
	}
	p.noteExhaustion()
}

func (p *Primary) servingAs(id int) []*workerProc {
	return slices.DeleteFunc(slices.Clone(p.workers), func(m *workerProc) bool { return m.id != id || m.state != Serving })
}

// replace starts workers in place of m until one is ready.
func (p *Primary) replace(m *workerProc) {
	s, clock := p.slots[m.id], tasks.Core(p.loop.Loop).Clock
	if s.stopReplacing != nil || p.ctx.Err() != nil {
		return
	}
	var ctx context.Context
	ctx, s.stopReplacing = context.WithCancel(p.ctx)
	life := clock() - m.servingAt
	scheduler.Go(ctx, p.loop.Loop, func(t *scheduler.Task) (none struct{}, _ error) {
		for ; t.Err() == nil; life = 0 {
			wait, exhausted := s.budget.spend(clock(), life)
			s.exhausted = exhausted
			if exhausted {
				m.emit(EventCrashLoop, fmt.Errorf("it was replaced %d times within %v; the next try is in %v",
					s.budget.limit, s.budget.window, wait.Round(time.Millisecond)))
			}
			p.noteExhaustion()
			if t.Sleep(wait) != nil {
				break
			}
			s.restarts++
			if launched, err := p.launch(t, p.current, m.id, m.id+1, false); err == nil { // an event tells of a failure
				p.install(launched)
			}
		}
		return none, nil
	})
}

func (p *Primary) noteExhaustion() {
	recoverable := len(p.portSet.balancer.Targets) > 0 || len(p.slots) == 0 || slices.ContainsFunc(p.slots, func(s *workerSlot) bool { return !s.exhausted })
	p.allExhausted.Store(!recoverable)
}

func (p *Primary) freshBudget() restartBudget {
	return restartBudget{limit: p.current.limits.MaxRestarts, window: p.current.limits.RestartWindow}
}
